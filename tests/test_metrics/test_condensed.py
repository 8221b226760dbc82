"""The commands' quick intervals and tests on many rows, against those that resample every row."""

import numpy as np
import pytest
from scipy.special import softmax

from gpcal import metrics
from gpcal._cli._verdict import judge
from gpcal.metrics._condensed import condensed, log_loss_test, quick_intervals
from gpcal.metrics._predictions import check_predictions

from support import draw_labels, simulate

OF_ANY = [metrics.METRICS[name] for name in ("ece", "log_loss", "brier", "error", "overconfidence")]
OF_TWO = [metrics.roc_auc, metrics.observed_over_expected]


def rows_of(variant, n_classes, seed, scale=1.0, n_rows=6000):
    rng = np.random.default_rng(seed)
    logits = simulate(n_rows // 3 if variant == "copies" else n_rows, n_classes, seed=seed)[0]
    logits[:, 0] += 10 * (variant == "rare")
    labels, weights = draw_labels(logits, rng), rng.lognormal(size=n_rows)
    rows = np.arange(n_rows) % len(labels)
    p = softmax(scale * logits, axis=1)[rows]
    return check_predictions(
        labels[rows], p, weights if variant == "weights" else None, np.arange(n_classes)
    )


@pytest.mark.parametrize("variant", ["plain", "weights", "copies"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.slow
def test_intervals_are_those_of_resampled_rows(n_classes, variant):
    rows, chosen = rows_of(variant, n_classes, 0, scale=1.5), OF_ANY + OF_TWO * (n_classes == 2)
    for metric in chosen:
        n = 1500 if metric is OF_ANY[0] else 300  # The ECE's bias must be estimated as well.
        (quick,) = quick_intervals(rows, [metric], 0.8, n, 0)
        slow = metrics.bootstrap_interval(
            rows.labels, rows, metric=metric, level=0.8, n_resamples=n
        )
        assert quick.estimate == slow.estimate
        np.testing.assert_allclose(quick[1:], slow[1:], atol=0.2 * (slow.high - slow.low))


def test_a_table_is_short_however_many_the_rows():
    assert len(condensed(rows_of("plain", 2, 0, n_rows=100_000)).labels) < 2000


@pytest.mark.parametrize("variant", ["plain", "weights", "copies", "rare"])
def test_the_closed_form_matches_redrawn_labels(variant):
    rows = rows_of(variant, 3, 1)
    drawn = metrics.calibration_test(rows.labels, rows, metric=metrics.log_loss, n_resamples=600)
    assert log_loss_test(rows).p_value == pytest.approx(drawn.p_value, abs=0.06)
    assert log_loss_test(rows).expected == pytest.approx(drawn.expected, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["plain", "weights", "copies", "rare"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_false_alarms_stay_below_five_percent_and_faults_are_found(n_classes, variant, monkeypatch):
    monkeypatch.setattr("gpcal._cli._verdict.count_resamples", lambda _: 140)
    monkeypatch.setattr("gpcal._cli._verdict.CLASSWISE_ENTRIES", 0)  # That test reads every row.
    alarms = [
        judge(rows.labels, rows, 0).miscalibrated
        for rows in (rows_of(variant, n_classes, seed) for seed in range(60))
    ]
    print(f"{n_classes} classes, {variant}: {sum(alarms)} of 60")
    assert sum(alarms) <= 7  # At a rate of 5%, more would have a chance of 1%.
    faulty = rows_of(variant, n_classes, 0, scale=2)
    assert judge(faulty.labels, faulty, 0).miscalibrated
