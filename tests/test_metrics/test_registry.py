"""The registry of metrics, and metrics of the user's own."""

import pickle
from functools import partial

import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from gpcal import NoCalibration, cross_validate, metrics

from support import simulate

Z, Y = simulate(400, 2)
AUC = metrics.Metric(
    "auc", lambda y, p, **_: roc_auc_score(y, p[:, 1]), title="Area", greater_is_better=True
)


def compare(measures):
    """The scores point the wrong way, which Platt scaling fixes."""
    return cross_validate(-Z, Y, ["none", "platt"], logits=True, n_splits=2, measures=measures)


def test_every_metric_that_ranks_methods_is_registered():
    functions = {getattr(metrics, name) for name in metrics.__all__ if name.islower()}
    others = {
        metrics.per_label,
        metrics.bootstrap_interval,
        metrics.calibration_test,
        metrics.scorer,
        metrics.calibration_by_subgroup,
        metrics.net_benefit,
    }
    # Neither more nor less of these is better.
    others |= {
        metrics.observed_over_expected,
        metrics.calibration_slope,
        metrics.calibration_intercept,
        metrics.uncertainty,
        metrics.certain_scores,
    }
    assert {metric.function for metric in metrics.METRICS.values()} == functions - others


@pytest.mark.parametrize(
    ("measures", "name"),
    [
        ([AUC], "auc"),
        ({"renamed": AUC}, "renamed"),
        ("odds_correct", "odds_correct"),
        ({"odds": partial(metrics.odds_correct)}, "odds"),
        ({"wrong": lambda y, p: (p.argmax(axis=1) != y).mean()}, "wrong"),
        (None, "log_loss"),
    ],
)
def test_methods_rank_in_the_direction_of_the_metric(measures, name):
    summary = pickle.loads(pickle.dumps(compare(measures))).summary(name)
    assert summary[["method", "rank"]].to_numpy().tolist() == [["platt", 1], ["none", 2]]


def test_plots_and_scorers_read_the_title_and_direction():
    assert compare([AUC]).plot_learning_curve("auc", Figure().subplots()).get_ylabel() == "Area"
    score = metrics.scorer(AUC)(NoCalibration(logits=True).fit(Z, Y), Z, Y)
    assert score == pytest.approx(roc_auc_score(Y, Z[:, 1] - Z[:, 0]))


@pytest.mark.parametrize(
    ("measures", "message"),
    [(["aucc"], "must be one of"), ([AUC, AUC], "already has"), ({"a": 3}, "needs a function")],
)
def test_bad_metrics_are_named(measures, message):
    with pytest.raises(ValueError, match=message):
        compare(measures)
