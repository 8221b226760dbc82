"""An offset and a slope for each level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, rel_entr
from sklearn.linear_model import LogisticRegression

import gpcal
from gpcal import GPCalibration

from support import data_folder, draw_labels, mean_loss, polars, run_python, simulate

QWEN = "llm_mmlupro_qwen3_32b_verbal_by_category"


def sites(n_rows, n_levels, spread=0.7):
    """Log-odds, labels, levels and true probabilities."""
    rng = np.random.default_rng(0)
    u, level = 1.5 * rng.normal(size=n_rows), rng.integers(n_levels, size=n_rows)
    offsets, slopes = spread * rng.normal(size=(2, n_levels))
    truth = expit(u * np.exp(slopes[level] / 3) + offsets[level])
    return u, (rng.random(n_rows) < truth).astype(int), level, truth


def test_large_levels_match_a_logistic_regression_each():
    sm = pytest.importorskip("statsmodels.api")
    u, y, level, _ = sites(30_000, 3)
    p = GPCalibration(logits=True).fit(u, y, subgroups=level).predict_proba(u, subgroups=level)
    for rows in (level == k for k in range(3)):
        expected = sm.Logit(y[rows], sm.add_constant(u[rows])).fit(disp=0).predict()
        assert np.abs(p[rows, 1] - expected).mean() < 0.01


@pytest.mark.parametrize(("spread", "most"), [(0, 1.001), (0.7, 0.97)])
def test_a_thousand_small_levels_borrow_from_each_other(spread, most):
    u, y, level, _ = sites(40_000, 1000, spread)
    fitted = GPCalibration(logits=True).fit(u[20_000:], y[20_000:], subgroups=level[20_000:])
    own, common = (fitted.predict_proba(u[:20_000], s) for s in (level[:20_000], ["new"] * 20_000))
    assert mean_loss(own, y[:20_000]) <= most * mean_loss(common, y[:20_000])


def test_many_classes_and_several_columns():
    (z, _), rng = simulate(8000, 4), np.random.default_rng(1)
    frame = pd.DataFrame({"topic": rng.choice([*"abc"], 8000), "idle": rng.integers(9, size=8000)})
    truth = z + np.where(frame[["topic"]] == "a", [1.5, 0, 0, -1.5], 0)
    y, best = draw_labels(truth, rng), np.exp(truth) / np.exp(truth).sum(axis=1, keepdims=True)
    fitted = GPCalibration(logits=True).fit(z[:4000], y[:4000], subgroups=frame[:4000])
    p = fitted.predict_proba(z[4000:], subgroups=frame.iloc[4000:, ::-1])
    assert mean_loss(p, y[4000:]) < 1.01 * mean_loss(best[4000:], y[4000:])
    assert "by topic" in fitted.summary()


def test_levels_in_any_form_new_ones_and_a_saved_file(tmp_path):
    u, y, level, _ = sites(2000, 3)
    GPCalibration(logits=True).fit(u, y, subgroups={"site": level}).save(tmp_path / "model.json")
    fitted = gpcal.load(tmp_path / "model.json")
    expected = GPCalibration(logits=True).fit(u, y, subgroups=level).predict_proba(u, level)
    forms = [
        level + 0.0,
        list(map(str, level)),
        pd.Categorical(level),
        polars().DataFrame({"site": level}),
    ]
    for form in forms:
        assert_array_equal(fitted.predict_proba(u, form), expected)
    assert_array_equal(fitted.predict(u, level), expected.argmax(axis=1))
    common = GPCalibration(logits=True).fit(u, y).predict_proba(u[:4])
    assert_allclose(fitted.predict_proba(u[:4], ["new", None, np.nan, pd.NA]), common)
    for subgroups, message in [({"x": level}, "lacks 'site'"), ([1], "subgroups has 1")]:
        with pytest.raises(ValueError, match=message):
            fitted.predict_proba(u, subgroups)
    with pytest.raises(ValueError, match="had no subgroups"):
        fitted.fit(u, y).predict_proba(u, level)


def test_weights_repeat_rows():
    u, y, level, _ = sites(600, 4)
    weights = np.arange(600) % 3
    rows = np.arange(600).repeat(weights)
    weighted = GPCalibration(logits=True).fit(u, y, weights, level)
    repeated = GPCalibration(logits=True).fit(u[rows], y[rows], subgroups=level[rows])
    assert_allclose(weighted.predict_proba(u, level), repeated.predict_proba(u, level), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Higher scores do not always")
@pytest.mark.parametrize(
    ("name", "size", "most"),
    [
        (QWEN, 100, 1.01),
        (QWEN, 5000, 0.98),
        ("census_employment_2016_on", 100, 1.01),
        ("census_employment_2016_on", 5000, 1.002),
        ("clinical_support_physician_6month", 100, 1.01),
        ("clinical_support_physician_6month", 5000, 1.002),
        ("llm_mmlu_llama13b_by_subject", 100, 1.01),
    ],
)
def test_real_groups(name, size, most):
    with np.load(data_folder() / "groups" / f"{name}.npz") as data:
        scores, labels, groups = data["scores"], data["labels"], data["groups"]
    losses = np.zeros(2)
    for seed in range(3):
        fit, test = np.split(np.random.default_rng(seed).permutation(len(labels)), [size])
        fitted = GPCalibration().fit(scores[fit], labels[fit], subgroups=groups[fit])
        losses += [
            mean_loss(fitted.predict_proba(scores[test], g), labels[test])
            for g in (groups[test], np.full(groups[test].shape, "new"))
        ]
    print(f"{name}, {size} rows: with subgroups / without {losses[0] / losses[1]:.4f}")
    assert losses[0] <= most * losses[1]


@pytest.mark.parametrize("other", ["zürich", "Zürich.", " Zürich", "Zu\u0308rich"])
def test_another_spelling_of_a_level_is_that_level(other):
    u, y, level, _ = sites(600, 2)
    clean = np.array(["Zürich", "Bern"], object)[level]
    typed = clean.copy()
    typed[np.flatnonzero(level == 0)[:2]] = other
    expected = GPCalibration(logits=True).fit(u, y, subgroups=clean).predict_proba(u, clean)
    calibrator = GPCalibration(logits=True).fit(u, y, subgroups=typed)
    assert_array_equal(calibrator.predict_proba(u, typed), expected)
    assert set(gpcal.plots.FeatureEffectDisplay.from_estimator(calibrator).curves["value"]) == {
        *clean
    }


DAYS = pd.date_range("2024-01-31", periods=3)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([0.1, 0.2, 0.3], np.array([0.1, 0.2, 0.3], "f4")),
        (np.array([0.1, 0.2, 0.3], "f4"), ["0.10", "0.2", "3e-1"]),
        ([1, 2, 3], ["01", " 2", "3.00"]),
        (["01", "02", "03"], [1.0, 2.0, 3.0]),
        (["FALSE", "TRUE", "unknown"], np.array([False, True, "Unknown"], object)),
        ([0, 1, 2], ["false", "True", "2"]),
        (DAYS.to_numpy(), ["2024-01-31", "2024-02-01", "2024-02-02"]),
        (DAYS.date, DAYS.to_numpy()),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (np.array([1, 2, 3], "m8[D]"), np.array([24, 48, 72], "m8[h]").astype("m8[ns]")),
    ],
)
def test_levels_match_by_value_across_types(fitted, later):
    u, y, level, _ = sites(600, 3)
    expected = GPCalibration(logits=True).fit(u, y, subgroups=level).predict_proba(u, level)
    calibrator = GPCalibration(logits=True).fit(u, y, subgroups=np.asarray(fitted)[level])
    assert_allclose(calibrator.predict_proba(u, np.asarray(later)[level]), expected)


def test_a_value_that_two_levels_share_is_neither_and_long_ids_stay_apart():
    u, y, level, _ = sites(900, 3)
    levels = np.array(["1.1", "1.10", str(2**60)])
    calibrator = GPCalibration(logits=True).fit(u, y, subgroups=levels[level])
    p = calibrator.predict_proba([0.0] * 5, ["1.1", "1.10", "01.1", str(2**60 + 1), "new"])[:, 1]
    assert len({*p[:3]}) == 3
    assert p[2] == p[3] == p[4]


def test_a_fit_with_subgroups_needs_them_and_known_ones():
    u, y, level, _ = sites(600, 3)
    fitted = GPCalibration(logits=True).fit(u, y, subgroups=level)
    methods = fitted.predict_proba, fitted.predict_log_proba, fitted.predict
    for method in (*methods, fitted.predict_interval, lambda u: fitted.score(u, y)):
        with pytest.raises(ValueError, match="Pass subgroups="):
            method(u)
    for column in (level + 10, np.full(600, np.nan)):
        with pytest.raises(ValueError, match=r"None of the 600 rows.*one new level"):
            fitted.predict_proba(u, column)
    p, (lower, upper) = fitted.predict_proba(u, level), fitted.predict_interval(u, subgroups=level)
    assert ((lower < p) & (p < upper)).all()
    assert fitted.score(u, y, subgroups=level) == np.mean(p.argmax(axis=1) == y)


def excess_loss(calibrator, u, level, truth):
    """The mean divergence of its predictions from the true probabilities."""
    p = calibrator.predict_proba(u, level)
    return rel_entr(np.column_stack([1 - truth, truth]), p).sum(axis=1).mean()


@pytest.mark.parametrize("order", ["shuffled", "one level after another"])
@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.slow
def test_a_stream_with_subgroups_is_as_good_as_one_fit(order, n_columns):
    u, y, level, truth = sites(6000, 6)
    rows = np.arange(6000) if order == "shuffled" else np.argsort(level, kind="stable")
    level = np.column_stack([level, np.arange(6000) % 3])[:, :n_columns]
    stream = GPCalibration(logits=True)
    for batch in np.split(rows, 24):
        stream.partial_fit(u[batch], y[batch], subgroups=level[batch])
    whole = GPCalibration(logits=True).fit(u, y, subgroups=level)
    plain = excess_loss(GPCalibration(logits=True).fit(u, y), u, None, truth)
    losses = [excess_loss(fit, u, level, truth) for fit in (stream, whole)]
    print(losses, plain)
    assert losses[0] < losses[1] + 0.05 * plain


def test_a_stream_forgets_old_corrections_and_learns_new_levels(tmp_path):
    u, y, level, truth = sites(9000, 4, spread=1.0)
    first = np.flatnonzero(level[:3000] < 3)
    fitted = GPCalibration(logits=True, forgetting=0.001)
    fitted.fit(u[first], y[first], subgroups=level[first]).save(tmp_path / "model.json")
    stream, swapped = gpcal.load(tmp_path / "model.json"), 3 - level
    with pytest.raises(ValueError, match="Pass subgroups="):
        stream.partial_fit(u[:9], y[:9])
    for batch in np.split(np.arange(3000, 9000), 20):
        stream.partial_fit(u[batch], y[batch], subgroups=swapped[batch])
    plain = excess_loss(GPCalibration(logits=True).fit(u, y), u, None, truth)
    assert excess_loss(stream, u, swapped, truth) < 0.1 * plain


def test_a_comparison_scores_the_fit_with_subgroups(tmp_path):
    u, y, level, _ = sites(2000, 4)
    is_fit, options = np.arange(2000) < 1000, {"logits": True, "cache": tmp_path}
    for subgroups in (level, level % 2, None):  # The cache must tell them apart.
        methods = ["temperature", "gp"]
        table = gpcal.cross_validate(u, y, methods, split=is_fit, subgroups=subgroups, **options)
        fit, test = (None, None) if subgroups is None else np.split(subgroups, 2)
        p = (
            GPCalibration(logits=True)
            .fit(u[:1000], y[:1000], None, fit)
            .predict_proba(u[1000:], test)
        )
        assert table.table["log_loss"].iloc[1] == pytest.approx(mean_loss(p, y[1000:]))
    by_site = gpcal.cross_validate(u, y, "gp", logits=True, groups=level, subgroups=level)
    assert not by_site.table["failed"].any()
    with pytest.raises(ValueError, match="None of these methods takes subgroups"):
        gpcal.cross_validate(u, y, "temperature", logits=True, subgroups=level)


def test_the_wrapper_passes_subgroups_to_its_calibrator():
    u, y, level, truth = sites(4000, 4)
    X, wrapper = u[:, None], gpcal.CalibratedClassifier(LogisticRegression())
    plain = excess_loss(wrapper.fit(X, y), X, None, truth)
    assert excess_loss(wrapper.fit(X, y, subgroups=level), X, level, truth) < 0.1 * plain
    p = wrapper.predict_proba(X, level)
    assert_allclose(np.exp(wrapper.predict_log_proba(X, level)), p)
    assert wrapper.score(X, y, subgroups=level) == np.mean(p.argmax(axis=1) == y)
    with pytest.raises(ValueError, match="takes no subgroups"):
        wrapper.set_params(calibrator="platt").fit(X, y, subgroups=level)


@pytest.mark.slow
def test_compare_by_scores_and_suggests_the_same_fit(tmp_path):
    u, y, level, _ = sites(3000, 4)
    pd.DataFrame({"score": expit(u), "label": y, "the site": level}).to_csv(tmp_path / "scores.csv")
    arguments = ["scores.csv", "--by", "the site", "--methods", "platt", "gp", "--n-splits", 3]
    shown = run_python("-m", "gpcal", "compare", *arguments, "--report", "r.html", cwd=tmp_path)
    assert "--method gp --by 'the site'" in shown.stdout


@pytest.mark.parametrize("name", ["CalibrationCurve", "Confidence", "Reliability"])
def test_displays_take_subgroups(name):
    (u, y, level, _), kind = sites(600, 3), getattr(gpcal.plots, f"{name}Display")
    fitted = GPCalibration(logits=True).fit(u, y, subgroups=level)
    expected = kind.from_predictions(y, fitted.predict_proba(u, level))
    np.testing.assert_equal(
        vars(kind.from_estimator(fitted, u, y, subgroups=level)), vars(expected)
    )
