"""Copies and large weights add no information, and honest ties lose none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal
from gpcal import GPCalibration
from gpcal._data.scores import check_scores
from gpcal._numerics import repeats

from support import mean_loss, real_split, simulate, simulate_labels

REAL = ["kangsepp_cifar10_resnet110", "cleanlab_imdb", "ferrer_cifar100_resnet20"]


def effect(z, y, weights=None):
    return repeats.discount(
        check_scores(z, logits=True), y, np.ones(len(y)) if weights is None else weights
    )


def tied(n_rows, n_scores, seed=0):
    """Few distinct log-odds, whose true ones lie off any smooth curve."""
    rng = np.random.default_rng(seed)
    scores = np.linspace(-3, 3, n_scores)
    truth, leaf = scores / 2 + 0.5 * rng.normal(size=n_scores), rng.integers(n_scores, size=n_rows)
    return scores[leaf], (rng.random(n_rows) < expit(truth[leaf])).astype(int)


@pytest.mark.parametrize("n_classes", [2, 10, 200])
def test_the_design_effect_is_that_of_kish(n_classes):
    z, y = simulate(3000, n_classes)
    assert effect(z, y) == 1
    assert effect(np.tile(z, (5, 1)), np.tile(y, 5)) == pytest.approx(5)
    weights = np.random.default_rng(1).exponential(1000, size=len(y))
    assert effect(z, y, weights) == pytest.approx((weights**2).sum() / weights.sum(), rel=0.1)


@pytest.mark.parametrize("n_scores", [2, 5, 30, 300])
@pytest.mark.parametrize("n_rows", [300, 10_000])
def test_honest_ties_lose_nothing(n_rows, n_scores, monkeypatch):
    def losses():
        for seed in range(5):
            z, y = tied(n_rows + 5000, n_scores, seed)
            calibrator = GPCalibration(logits=True, increasing=False).fit(z[5000:], y[5000:])
            yield mean_loss(calibrator.predict_proba(z[:5000]), y[:5000])

    discounted = list(losses())
    monkeypatch.setattr(repeats, "NEGLIGIBLE", np.inf)
    assert_allclose(discounted, list(losses()), rtol=0.002)


def test_a_table_of_counts_keeps_its_weight():
    z, y = tied(100_000, 12)
    pairs, counts = np.unique(z + 1j * y, return_counts=True)
    assert effect(pairs.real, pairs.imag.astype(int), counts.astype(float)) == 1


@pytest.mark.parametrize("separable", [False, True])
def test_copies_leave_a_calibrator_as_it_was(make, separable):
    z, y = simulate(100, 2)
    y = z.argmax(axis=1) if separable else y
    once, copied = make(logits=True).fit(z, y), make(logits=True).fit(z, y, np.full(100, 1000))
    # Platt's targets count the copies, which matters little unless the rows are separable.
    tolerance = 0.03 if isinstance(once, gpcal.PlattScaling) and not separable else 1e-3
    assert_allclose(copied.predict_proba(z), once.predict_proba(z), atol=tolerance)


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("case", ["adjacent", "shuffled", "in passes", "survey weights"])
@pytest.mark.slow
def test_real_scores_in_batch_and_in_streams(name, case, tmp_path):
    logits, (scores, labels), test = real_split(name)
    rng, rows = np.random.default_rng(0), np.arange(1000)
    weights = rng.integers(500, 1500, 1000) if case == "survey weights" else np.ones(1000)
    rows = {
        "adjacent": rows.repeat(5),
        "shuffled": rng.permutation(rows.repeat(5)),
        "in passes": np.tile(rows, 5),
    }.get(case, rows)

    def learn(method, part):
        return method(scores[part], labels[part], sample_weight=weights[part])

    def loss(calibrator):
        return mean_loss(calibrator.predict_proba(test[0]), test[1])

    first, *others = np.split(rows, 5)
    stream = learn(GPCalibration(logits=logits).partial_fit, first)
    learn(GPCalibration(logits=logits).fit, first).save(tmp_path / "model.json")
    resumed = gpcal.load(tmp_path / "model.json")
    for part in others:
        learn(stream.partial_fit, part), learn(resumed.partial_fit, part)
    batch = learn(GPCalibration(logits=logits).fit, rows)
    plain = loss(GPCalibration(logits=logits).fit(scores, labels))
    ratios = [loss(calibrator) / plain for calibrator in (batch, stream, resumed)]
    print(f"{name}, {case}: batch, stream, fit and then stream {np.round(ratios, 3)}")
    assert max(ratios) <= (1.04 if case == "survey weights" else 1.02)
    assert "for copies, groups or weights" in batch.summary()


def test_forgetting_counts_rows_whatever_their_weights():
    z, y = simulate(1500)
    plain, heavy = (GPCalibration(logits=True, forgetting=0.002) for _ in range(2))
    for rows in np.split(np.arange(1500), 5):
        plain.partial_fit(z[rows], y[rows])
        heavy.partial_fit(z[rows], y[rows], sample_weight=np.full(300, 1000))
    assert_allclose(heavy.predict_proba(z), plain.predict_proba(z), atol=1e-6)


@pytest.mark.parametrize("factor", [1e-3, 0.11, 37.3])
def test_the_scale_of_weights_that_are_not_whole_changes_nothing(make, factor):
    z, y = simulate(200, 3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)

    def fitted(weights):
        return make(logits=True).fit(3 * z, y, weights).predict_proba(3 * z)

    np.testing.assert_array_equal(fitted(np.full(200, factor)), fitted(None))
    np.testing.assert_allclose(fitted(factor * weights), fitted(weights), atol=1e-4)


def test_a_stream_keeps_the_ratios_of_weights_between_its_batches():
    z, y = simulate(600, 3)
    z[:200], weights = 4 * z[:200], np.repeat([1e-4, 3e-3, 2e-3], 200)
    stream = gpcal.GPCalibration(logits=True)
    for rows in np.split(np.arange(600), 3):
        stream.partial_fit(z[rows], y[rows], sample_weight=weights[rows])
    whole = gpcal.GPCalibration(logits=True).fit(z, y, 100 * weights)
    np.testing.assert_allclose(stream.predict_proba(z), whole.predict_proba(z), atol=1e-4)


def test_the_scale_of_weights_changes_nothing_among_several_labels():
    log_odds, labels = simulate_labels(200, 3)
    fits = (
        gpcal.MultilabelCalibration(logits=True).fit(3 * log_odds, labels, weights)
        for weights in (None, np.full(200, 1 / 200))
    )
    np.testing.assert_allclose(*(fit.predict_proba(log_odds) for fit in fits))
