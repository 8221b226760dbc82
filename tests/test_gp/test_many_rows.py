"""Binning, sampling and tabulating, against the fit and the prediction that read every score."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax

from gpcal import GPCalibration, metrics
from gpcal.gp import engine

from support import draw_labels, mean_loss, real_split, simulate


def many_real_rows(name, n_rows, variant):
    """Real scores with noise, and labels drawn from a fit on the real ones; then held-out rows."""
    logits, (scores, labels), _ = real_split(name, size=20_000)
    rng, teacher = np.random.default_rng(0), GPCalibration(logits=logits).fit(scores, labels)
    scores = scores[rng.integers(len(scores), size=n_rows + 100_000)]
    noise = 0.05 * rng.standard_normal(scores.shape, np.float32)
    scores = scores + noise if logits else scores * np.exp(noise)
    scores = scores if logits else scores / scores.sum(axis=1, keepdims=True)
    truth = teacher.predict_log_proba(scores)
    truth[:, -1] -= 6 * (variant == "rare class")
    labels = draw_labels(truth, rng)
    weights = rng.lognormal(0, 1, n_rows) if variant == "weights" else None
    return logits, (scores[:n_rows], labels[:n_rows], weights), (labels[n_rows:], scores[n_rows:])


def held_out_loss(fitted, labels, scores):
    return metrics.log_loss(labels, fitted.predict_proba(scores))


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["plain", "weights", "rare class"])
@pytest.mark.parametrize(
    "name",
    [
        "ferrer_fvcaus_plda",
        "rare_toxic_identity_hate",
        "ji_adult_gaussiannb",
        "kangsepp_cifar10_resnet110",
        "supernova_naive_bayes",
        "ferrer_cifar100_resnet20",
    ],
)
def test_real_scores_lose_under_a_thousandth_in_any_order(name, variant, monkeypatch):
    logits, rows, test = many_real_rows(name, 100_000, variant)
    order = np.argsort(rows[1], kind="stable")
    fits = [
        GPCalibration(logits=logits).fit(*own)
        for own in (rows, [part if part is None else part[order] for part in rows])
    ]
    is_pooled = rows[0].shape[1] > 24  # Pooling has its own test, and the exact fit takes minutes.
    monkeypatch.setattr(engine, "is_worth_sampling", lambda *_: False)
    exact = GPCalibration(logits=logits, exact=not is_pooled).fit(*rows)
    ratios = [held_out_loss(own, *test) / held_out_loss(exact, *test) for own in fits]
    widths = [np.subtract(*own.predict_interval(test[1][:100])).mean() for own in (fits[0], exact)]
    print(f"{name}, {variant}: {np.round(ratios, 5)}, intervals {widths[0] / widths[1]:.2f}")
    np.testing.assert_allclose(ratios, 1, atol=1e-3)
    assert widths[0] / widths[1] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_rows_give_the_exact_fit_every_time(n_classes):
    logits, labels = simulate(70_000, n_classes)
    scores = (2 * logits + np.sin(2 * logits) + np.arange(n_classes)).astype(np.float32)
    first, second, exact = (
        GPCalibration(logits=True, exact=own).fit(scores, labels) for own in (False, False, True)
    )
    np.testing.assert_array_equal(first.predict_proba(scores), second.predict_proba(scores))
    assert held_out_loss(first, labels, scores) / held_out_loss(exact, labels, scores) < 1.001
    assert first.elbo_ == pytest.approx(exact.elbo_, rel=1e-3)
    assert "on 70,000 rows\n" in first.summary()


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e-4, 7), (1, -40), (1e4, 0), (1e20, 0), (1e300, 0)]
)
def test_bins_suit_scores_of_any_scale_and_place(scale, shift):
    logits, labels = simulate(20_000, 2)
    scores = scale * np.diff(logits)[:, 0] + shift
    binned, exact = (
        GPCalibration(logits=True, exact=own).fit(scores, labels) for own in (False, True)
    )
    assert held_out_loss(binned, labels, scores) / held_out_loss(exact, labels, scores) < 1.001


@pytest.mark.parametrize("decimals", [1, 12])
def test_copies_among_many_rows_are_found_and_ties_are_not(decimals):
    logits, labels = simulate(20_000, 2)
    p = expit(np.diff(logits)[:, 0]).round(decimals)
    rows = np.random.default_rng(0).permutation(100_000) % 20_000
    assert GPCalibration().fit(p[rows], labels[rows]).fit_.weighting.discount == pytest.approx(
        5 if decimals > 1 else 1, rel=0.1
    )


def test_a_correction_that_does_not_settle_gives_way_to_all_rows(monkeypatch):
    rows = simulate(70_000, 3)
    monkeypatch.setattr(engine, "SMALL_GAIN", -1)
    fits = [GPCalibration(logits=True, exact=own).fit(*rows) for own in (False, True)]
    np.testing.assert_array_equal(*(own.fit_.posterior.mean for own in fits))


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3, 10, 30])
def test_a_million_rows_need_under_twice_their_memory(n_classes):
    logits, labels = simulate(10**6, n_classes)
    logits = logits.astype(np.float32)
    tracemalloc.start()
    GPCalibration(logits=True).fit(logits, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(n_classes, peak / logits.nbytes)
    assert peak < 2 * logits.nbytes


@pytest.mark.parametrize("scale", [1, 30])
def test_single_precision_of_many_classes_agrees_with_double(scale):
    logits, labels = simulate(600, 80, spread=3)
    scores = (2 * logits + 2 * np.sin(logits) + np.arange(80) % 3).astype(np.float32)
    fitted, new = GPCalibration(logits=True).fit(scores, labels), scale * scores
    new[0, 1:], new[1, :2], new[2, 5:] = -np.inf, 1e4, -np.inf
    assert fitted.fit_.posterior._tabulated is not None
    np.testing.assert_allclose(
        fitted.predict_proba(new), fitted.predict_proba(new.astype(float)), atol=5e-5
    )


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1000, 10), (8000, 5), (8000, 30)])
def test_single_precision_and_a_thinned_curvature_give_the_exact_fit(n_rows, n_classes):
    truth, labels = simulate(2 * n_rows, n_classes)
    logits = (2 * truth + np.sin(truth) + np.arange(n_classes) % 2).round(1)
    seen, held_out = slice(n_rows), slice(n_rows, None)
    fast, exact = (
        GPCalibration(logits=True, exact=own).fit(logits[seen], labels[seen])
        for own in (False, True)
    )
    for rows in (seen, held_out):
        losses = [mean_loss(fit.predict_proba(logits[rows]), labels[rows]) for fit in (fast, exact)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    widths = [np.ptp(fit.predict_interval(logits[:100]), axis=0).mean() for fit in (fast, exact)]
    assert widths[0] == pytest.approx(widths[1], rel=0.06)


def test_a_thinned_fit_ignores_the_order_of_rows_and_classes():
    truth, labels = simulate(6000, 5)
    logits, rows, columns = 2 * truth + [0, 1, 0, 1, 0], np.argsort(labels), [3, 0, 4, 1, 2]
    first = GPCalibration(logits=True).fit(logits, labels)
    second = GPCalibration(logits=True, classes=columns).fit(logits[rows][:, columns], labels[rows])
    np.testing.assert_allclose(
        second.predict_proba(logits[:, columns]), first.predict_proba(logits)[:, columns], atol=1e-5
    )


def test_many_rows_of_nearly_flat_scores_are_still_told_apart():
    truth, labels = simulate(4000, 4)
    flat, plain = (GPCalibration(logits=True).fit(own * truth, labels) for own in (1e-6, 1e-1))
    np.testing.assert_allclose(flat.predict_proba(1e-6 * truth), softmax(truth, axis=1), atol=0.12)
    assert mean_loss(flat.predict_proba(1e-6 * truth), labels) == pytest.approx(
        mean_loss(plain.predict_proba(1e-1 * truth), labels), rel=2e-3
    )


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_a_fit_to_binned_rows_still_knows_what_a_zero_and_a_huge_logit_are_worth(learn):
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 2, 20_000)
    y, rounded = rng.random(20_000) < expit(z), expit(3 * z).round(3)
    p = getattr(GPCalibration(), learn)(rounded, y).predict_proba([0])
    assert p[0, 1] == pytest.approx(y[rounded == 0].mean(), abs=0.01)
    huge = getattr(GPCalibration(logits=True), learn)(1e12 * z, y)
    assert huge.predict_proba([1e12])[0, 1] == pytest.approx(expit(1), abs=0.03)
    assert huge.temperature_ == pytest.approx(1e12, rel=0.1)
