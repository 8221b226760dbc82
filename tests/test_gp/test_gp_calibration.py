"""What a user of `GPCalibration` can count on."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, log_softmax, logit, softmax, xlogy

from gpcal import GPCalibration, TemperatureScaling

from support import draw_labels, mean_loss, real_split, simulate

KNOWN_MAPS = {
    "identity": lambda z: z,
    "temperature": lambda z: 0.4 * z,
    "class shift": lambda z: 0.7 * z + np.linspace(-1, 1, z.shape[1]),
    "slight shift": lambda z: z + np.linspace(-0.25, 0.25, z.shape[1]),
    "curve": lambda z: -2 * np.log1p(-log_softmax(z, axis=1)),
}


@pytest.mark.parametrize("truth", KNOWN_MAPS)
@pytest.mark.parametrize("n_classes", [2, 5, 10])
@pytest.mark.slow
def test_ninety_percent_intervals_cover_the_truth(truth, n_classes):
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        logits = 2.5 * rng.normal(size=(1050, n_classes))
        latent = KNOWN_MAPS[truth](logits)
        calibrator = GPCalibration(logits=True).fit(logits[50:], draw_labels(latent[50:], rng))
        lower, upper = calibrator.predict_interval(logits[:50], level=0.9)
        p = softmax(latent[:50], axis=1)
        covered.append((lower <= p) & (p <= upper))
    print(f"coverage, {truth}, {n_classes} classes: {np.mean(covered):.3f}")
    assert 0.80 <= np.mean(covered) <= 0.97


WARPS = {
    "signed square": lambda z: z * np.abs(z),
    "cube": lambda z: z**3,
    "sinh": np.sinh,
    "tanh": lambda z: 4 * np.tanh(z / 3),
    "signed root": lambda z: np.sign(z) * np.sqrt(np.abs(z)),
}


@pytest.mark.parametrize("warp", WARPS)
@pytest.mark.parametrize("n_rows", [300, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_intervals_cover_the_truth_behind_warped_log_odds(warp, n_rows):
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = 2 * rng.normal(size=n_rows + 100)
        scores, labels = WARPS[warp](truth), rng.random(len(truth)) < expit(truth)
        calibrator = GPCalibration(logits=True).fit(scores[100:], labels[100:])
        lower, upper = (end[:, 1] for end in calibrator.predict_interval(scores[:100]))
        covered.append((lower <= expit(truth[:100])) & (expit(truth[:100]) <= upper))
    print(f"coverage, {warp}, {n_rows} rows: {np.mean(covered):.3f}")
    assert 0.80 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("seed", range(8))
def test_the_central_step_never_falls(seed):
    logits, labels = simulate(1000, 2, seed=seed)
    calibrator = GPCalibration(logits=True).fit(2 * np.diff(logits)[:, 0], labels)
    assert (np.diff(calibrator.predict_proba(np.linspace(-0.2, 0.2, 81))[:, 1]) > 0).all()


def test_intervals_widen_with_the_level_and_narrow_with_rows():
    logits, labels = simulate(5000)

    def width(n_rows, level):
        calibrator = GPCalibration(logits=True).fit(logits[:n_rows], labels[:n_rows])
        return np.ptp(calibrator.predict_interval(logits[:30], level), axis=0)

    assert (width(200, 0.99) > width(200, 0.5)).all()
    assert width(5000, 0.9).mean() < width(200, 0.9).mean() / 2
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        width(200, 90)


def test_monte_carlo_is_seeded():
    logits, labels = simulate()

    def predict(seed):
        calibrator = GPCalibration(logits=True, monte_carlo=True, random_state=seed)
        first = calibrator.fit(logits, labels).predict_proba(logits)
        assert_array_equal(calibrator.predict_proba(logits), first)
        return first

    assert_array_equal(predict(1), predict(1))
    assert_array_equal(predict(np.random.default_rng(1)), predict(np.random.default_rng(1)))
    assert not np.array_equal(predict(1), predict(2))
    assert not np.array_equal(predict(None), predict(None))


def test_the_shared_curve_is_the_whole_of_a_classwise_false_fit():
    truth, labels = simulate(3000)
    p = softmax(1.5 * truth + 0.1 * truth**2, axis=1)
    calibrator = GPCalibration(classwise=False).fit(p, labels)
    mean, variance = calibrator.latent(p)
    assert_allclose(softmax(mean, axis=1), calibrator.predict_proba(p), atol=2e-4)
    assert (variance > 0).all()
    on_logits = GPCalibration(logits=True, classwise=False).fit(np.log(p), labels)
    assert_allclose(on_logits.latent(logit(p[:5]))[0], mean[:5], atol=1e-6)
    assert np.isfinite(calibrator.latent([0, 1])).all()


@pytest.mark.parametrize("n_classes", [4, 30])
def test_the_summary_names_what_is_wrong(n_classes):
    truth, labels = simulate(3000, n_classes)
    hot = GPCalibration(logits=True).fit(3 * truth, labels)
    assert hot.temperature_ == pytest.approx(3, rel=0.05)
    assert re.search(rf"temperature +{hot.temperature_:.3g}", hot.summary())
    assert "matters" not in hot.summary()
    shifted = GPCalibration(logits=True).fit(truth + np.linspace(-1, 1, n_classes), labels)
    assert re.findall(r"(\w+) +matters", shifted.summary()) == ["offsets"]


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("kangsepp_cifar10_resnet110", 1.01),
        ("ferrer_cifar10_vgg19_bn", 0.95),
        ("ferrer_agnews_gpt2", 0.7),
        ("ji_adult_gaussiannb", 0.95),
        ("cleanlab_20news", 0.75),
        ("imagenet_val1300_resnet50", 0.97),
    ],
)
def test_real_scores_against_temperature_scaling(name, most):
    logits, fit, (scores, labels) = real_split(name)
    ours, theirs = (
        mean_loss(calibrator(logits=logits).fit(*fit).predict_proba(scores), labels)
        for calibrator in (GPCalibration, TemperatureScaling)
    )
    assert ours <= most * theirs


def test_offsets_are_found_among_many_classes():
    truth, labels = simulate(5000, 100, spread=3)
    logits = truth + np.linspace(-1.5, 1.5, 100)
    p = GPCalibration(logits=True).fit(logits[:1000], labels[:1000]).predict_proba(logits[1000:])
    best, untouched = (mean_loss(softmax(z[1000:], axis=1), labels[1000:]) for z in (truth, logits))
    assert mean_loss(p, labels[1000:]) - best < (untouched - best) / 3


def pooled_and_exact_loss(fit, test):
    losses = []
    for exact in (False, True):
        calibrator = GPCalibration(logits=True, exact=exact).fit(*fit)
        assert bool(len(calibrator.fit_.posterior.deviations)) == (not losses)  # the path taken
        losses.append(mean_loss(calibrator.predict_proba(test[0]), test[1]))
    print(f"pooled / exact log-loss: {losses[0] / losses[1]:.4f}")
    return losses


@pytest.mark.parametrize("shift", [0, 1, 4])
def test_pooling_matches_the_exact_fit(shift):
    truth, labels = simulate(6000, 100, spread=3)
    logits = 1.5 * (truth + np.linspace(-shift, shift, 100))
    fit, test = (logits[:2000], labels[:2000]), (logits[2000:], labels[2000:])
    pooled, exact = pooled_and_exact_loss(fit, test)
    assert pooled == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(
    "name", ["ferrer_cifar100_repvgg_a2", "ferrer_cifar100_resnet20", "imagenet_val1300_resnet50"]
)
@pytest.mark.slow
def test_pooling_matches_the_exact_fit_on_real_scores(name):
    pooled, exact = pooled_and_exact_loss(*real_split(name, 500)[1:])
    assert pooled == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize("monte_carlo", [False, True])
@pytest.mark.parametrize(("n_classes", "spread"), [(2, 0.5), (2, 2), (10, 2), (10, 12)])
@pytest.mark.slow
def test_a_hundred_rows_do_a_calibrated_model_no_harm(n_classes, spread, monte_carlo):
    logits, labels = simulate(5000, n_classes, spread=spread)
    truth, test, losses = softmax(logits[2000:], axis=1), logits[2000:], []
    for rows in np.arange(2000).reshape(20, 100):
        calibrator = GPCalibration(logits=True, monte_carlo=monte_carlo, n_draws=30)
        p = calibrator.fit(logits[rows], labels[rows]).predict_proba(test)
        losses.append(xlogy(truth, p).sum() / xlogy(truth, truth).sum())
    assert np.mean(losses) < 1.02


def test_the_chance_of_no_change_matches_integration():
    """On constant scores the evidence is an integral over β and one difference of h."""
    labels = (np.arange(200) < 132).astype(int)
    posterior = (
        GPCalibration(classwise=False).fit([1 / (1 + np.exp(-1))] * 200, labels).fit_.posterior
    )

    def likelihood(log_odds):
        return np.exp(132 * log_expit(log_odds) + 68 * log_expit(-log_odds))

    curve = posterior.model.curve
    spread = np.linalg.norm(curve.basis[:, -1] - curve.basis[:, 0])
    spread *= np.sqrt(posterior.prior_variances[1])
    rng = np.random.default_rng(0)
    log_beta = (0.55 * rng.standard_cauchy(400_000)).clip(-30, 5)
    evidence = likelihood(np.exp(log_beta) + spread * rng.normal(size=400_000)).mean()
    expected = 1.5 * likelihood(1.0) / (1.5 * likelihood(1.0) + evidence)
    assert posterior.shrinkage == pytest.approx(expected, abs=0.1)
