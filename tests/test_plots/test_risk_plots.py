import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

from gpcal import TemperatureScaling, make_calibrator, plots

from support import simulate

CURVE = plots.CalibrationCurveDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def risks(base, n=5000):
    rng = np.random.default_rng(0)
    p = expit(rng.normal(base, 1.5, n))
    return (rng.random(n) < p).astype(int), p


@pytest.mark.parametrize("weighted", [False, True])
def test_the_band_is_clopper_and_pearson_s(weighted):
    p, y = np.repeat([0.1, 0.4, 0.8], 2), np.tile([0, 1], 3)
    counts = np.array([200, 0, 150, 90, 30, 120])
    if weighted:
        display = CURVE.from_predictions(y, p, n_bins=9, sample_weight=counts)
    else:
        display = CURVE.from_predictions(y.repeat(counts), p.repeat(counts), n_bins=9)
    hits, totals = counts[1::2], counts[::2] + counts[1::2]
    assert_allclose([display.predicted, display.observed], [p[::2], hits / totals])
    exact = pytest.importorskip("statsmodels.stats.proportion").proportion_confint
    assert_allclose([display.low, display.high], exact(hits, totals, 0.1, "beta"))


def test_rare_events_get_logarithmic_axes_that_all_models_share():
    assert CURVE.from_predictions(*risks(0)).plot().get_xscale() == "linear"
    y, p = risks(-6)
    figure = plots.compare_calibration_curves(y, {"$a_$": p, "low": p / 100})
    figure.canvas.draw()
    first, second = figure.axes
    assert (first.get_xscale(), first.get_yscale()) == ("log", "log")
    assert first.get_xlim() == second.get_xlim() == second.get_ylim()
    assert first.get_xlim()[0] == CURVE.from_predictions(y, p / 100).lowest < 1 / len(y)


@pytest.mark.parametrize("p", [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0], [0.3, 0.3]])
@pytest.mark.parametrize("log", [False, True])
def test_degenerate_scores_are_drawn(p, log):
    display = CURVE.from_predictions([0, 1], p, log=log)
    display.plot().figure.canvas.draw()
    assert np.all((display.low <= display.observed) & (display.observed <= display.high))


def test_the_worst_classes_get_a_panel():
    z, y = simulate(4000, 6)
    names = np.array(["f", "e", "$d_$", "c", "b", "a"])
    p = softmax(z + 1.0 * (np.arange(6) == 2), axis=1)
    figure = plots.compare_classes(names[y], p, classes=names, max_classes=2)
    figure.canvas.draw()
    assert [len(figure.axes), figure.axes[0].get_title()] == [2, "Class $d_$"]
    with pytest.raises(ValueError, match="compare_classes"):
        CURVE.from_predictions(y, p)


@pytest.mark.parametrize("method", ["gp", "isotonic", "platt", "bbq", "none"])
def test_the_map_is_what_the_calibrator_predicts(method):
    y, p = risks(-5, 1500)
    calibrator = make_calibrator(method).fit(p, np.array(["$a_$", "$b_$"])[y])
    display = plots.MapDisplay.from_estimator(calibrator)
    assert_allclose(display.probabilities[:, 0], calibrator.predict_proba(display.scores)[:, 1])
    ax = display.plot()
    ax.figure.canvas.draw()
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize("logits", [False, True])
def test_the_map_of_many_classes(logits):
    z, y = simulate(500, 4)
    fit = TemperatureScaling(logits=logits).fit(2 * z if logits else softmax(2 * z, axis=1), y)
    display = plots.MapDisplay.from_estimator(fit)
    lead = (display.scores if logits else logit(display.scores)) + np.log(3)
    expected = expit(lead / fit.temperature_ - np.log(3))
    assert_allclose(display.probabilities, np.tile(expected, (4, 1)).T, atol=1e-8)


def test_a_bin_of_three_rows_is_faint_except_in_the_papers_diagram():
    p = np.append([0.55, 0.56, 0.57], np.linspace(0.94, 0.99, 3000))
    display = plots.ReliabilityDisplay.from_predictions(np.arange(3003) % 30 > 0, p)
    few, many = (bar.get_facecolor()[3] for bar in display.plot().containers[0])
    assert few < 0.2 < 0.95 < many
    assert [bar.get_facecolor()[3] for bar in display.plot(emphasis=False).containers[0]] == [1, 1]
