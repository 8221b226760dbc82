"""The bins and the sample that stand for many rows."""

from functools import reduce

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from gpcal import GPCalibration, metrics
from gpcal._data.dense import FlatRows
from gpcal._data.scores import check_scores
from gpcal._summaries import strata
from gpcal._summaries.bins import FITTED_BINS, ScoreBins
from gpcal._summaries.sample import Sample

from support import mean_loss, simulate


def risks(n_rows, seed=0, centre=-1.0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(centre, 2, n_rows)
    labels = rng.logistic(size=n_rows) < 0.6 * log_odds + 0.3 * np.sin(log_odds)
    return expit(log_odds), labels.astype(int)


def binned(scores, labels, weights=None, logits=False, n_parts=1):
    parts = np.array_split(np.arange(len(labels)), n_parts)
    matrix = scores.reshape(len(labels), -1)
    of_parts = (
        ScoreBins.of(matrix[rows], logits, labels[rows], None if weights is None else weights[rows])
        for rows in parts
    )
    return reduce(ScoreBins.merged, of_parts)


def fitted_on(bins, **options):
    scores, labels, weights, census = bins.lines(FITTED_BINS)
    rows = FlatRows.of(scores, labels, weights, None)._replace(census=census)
    return GPCalibration(**options).fit(rows, labels)


def test_bins_do_not_depend_on_the_parts_or_on_the_order():
    scores, labels = risks(150_000)
    order = np.argsort(scores)
    whole, parts = binned(scores, labels), binned(scores[order], labels[order], n_parts=7)
    assert whole.shift == parts.shift > 0
    for first, second in zip(whole.lines()[:3], parts.lines()[:3], strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-9)


@pytest.mark.parametrize("form", ["plain", "crowded", "tree", "weighted"])
def test_bins_give_the_metrics_of_the_rows(form):
    scores, labels = risks(150_000)
    weights = np.random.default_rng(1).lognormal(size=len(labels)) if form == "weighted" else None
    scores = {"crowded": 0.03 + scores / 1e4, "tree": scores.round(1)}.get(form, scores)
    p, y, totals, _ = binned(scores, labels, weights, n_parts=3).lines()
    ece = metrics.expected_calibration_error
    for metric in (log_loss, brier_score_loss, roc_auc_score, ece):
        expected = metric(labels, scores, sample_weight=weights)
        assert metric(y, p[:, 0], sample_weight=totals) == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("form", ["plain", "copies", "weights", "zeros", "two logits"])
def test_a_fit_on_bins_is_as_good_and_as_sure_as_one_on_the_rows(form):
    (scores, labels), (new, truth) = risks(90_000), risks(50_000, seed=1)
    weights = np.random.default_rng(1).lognormal(size=len(labels)) if form == "weights" else None
    if form == "copies":
        scores, labels = scores[:18_000].repeat(5), labels[:18_000].repeat(5)
    if form == "zeros":
        scores, new = (np.where(p < 0.03, 0, p) for p in (scores, new))
    if logits := form == "two logits":
        scores, new = (np.log(np.column_stack([1 - p, p])) + 3 for p in (scores, new))
    whole = GPCalibration(logits=logits).fit(scores, labels, weights)
    ours = fitted_on(binned(scores, labels, weights, logits, n_parts=2), logits=logits)
    losses = [mean_loss(own.predict_proba(new), truth) for own in (ours, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert ours.fit_.n_independent_rows == pytest.approx(whole.fit_.n_independent_rows, rel=0.2)
    assert ours.fit_.n_rows == 90_000


def sampled(logits, labels, capacity, n_parts=4, weights=None):
    parts = []
    for part, rows in enumerate(np.array_split(np.arange(len(labels)), n_parts)):
        scores, sample = check_scores(logits[rows], logits=True), Sample(capacity, part)
        of_rows = None if weights is None else weights[rows]
        sample.add(strata.of_labelled_rows(scores, labels[rows], of_rows), lambda i, r=rows: [r[i]])
        parts.append(sample)
    sample = reduce(Sample.merged, parts)
    return np.concatenate([rows for (rows,) in sample.chunks()]), sample.counts()


def test_a_sample_has_every_row_that_it_has_room_for():
    rows, counts = sampled(*simulate(1000), capacity=1000)
    np.testing.assert_array_equal(rows, np.arange(1000))
    np.testing.assert_array_equal(counts, 1)


def test_a_sample_keeps_rare_classes_confident_mistakes_and_heavy_rows():
    logits, labels = simulate(100_000)
    logits, weights = np.pad(logits, [(0, 0), (0, 1)]), np.ones(len(labels))
    labels[:300], weights[300:320] = 4, 1000
    logits[np.arange(320, 350), labels[320:350]] = -25
    rows, counts = sampled(logits, labels, 10_000, weights=weights)
    assert 8000 < len(rows) < 10_400
    np.testing.assert_array_equal(rows[:350], np.arange(350))
    np.testing.assert_array_equal(counts[:350], 1)
    assert counts @ weights[rows] == pytest.approx(weights.sum())


@pytest.mark.parametrize("n_parts", [1, 9])
def test_a_sample_gives_the_metrics_of_all_rows(n_parts):
    logits, labels = simulate(200_000)
    order = np.argsort(labels)
    logits, labels = 1.5 * logits[order], labels[order]
    p, (rows, counts) = softmax(logits, axis=1), sampled(logits, labels, 20_000, n_parts)
    for metric in (log_loss, metrics.error_rate, metrics.expected_calibration_error):
        found = metric(labels[rows], p[rows], sample_weight=counts)
        assert found == pytest.approx(metric(labels, p), abs=4e-4)
