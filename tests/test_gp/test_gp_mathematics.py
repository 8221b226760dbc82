"""The engine's formulas against oracles that share no code with it."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process.kernels import Matern

from gpcal import GPCalibration
from gpcal._data.scores import check_scores
from gpcal._numerics.rows import compact_rows
from gpcal._numerics.softmax import to_log_odds
from gpcal.gp.class_curvature import FusedCurvature
from gpcal.gp.design import ScoreDesign
from gpcal.gp.engine import place_model
from gpcal.gp.increasing import rising_step
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.likelihood import Likelihood
from gpcal.gp.optional_terms import OPTIONAL_TERMS
from gpcal.gp.uncertainty import term_evidence

from support import draw_labels, simulate


def plain_curve_features(curve, u):
    """Whitened SVGP features of scikit-learn's Matérn kernel, with no table."""
    kernel = Matern((curve.high - curve.low) / 2, nu=1.5)
    inducing = np.linspace(curve.low, curve.high, len(curve.basis))[:, None]
    across = kernel(inducing, np.clip(u, curve.low, curve.high).reshape(-1, 1))
    features = np.linalg.solve(np.linalg.cholesky(kernel(inducing)), across)
    return features.T.reshape(*u.shape, -1)


def plain_latent(model, logits):
    """The formula of docs/method.md, as a function from log β and weights to (n, K) values."""
    n_classes = logits.shape[1]
    lp = log_softmax(logits, axis=1)
    rivals = [logsumexp(np.delete(logits, k, axis=1), axis=1) for k in range(n_classes)]
    curve = plain_curve_features(model.curve, logits - np.transpose(rivals))
    x = np.maximum((model.scaling.beta * lp - model.scaling.centre) / model.scaling.spread, -5)
    centred = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(n_classes)
    cross = np.hstack([centred, np.sqrt(softmax(model.scaling.beta * lp, axis=1))])

    def latent(theta):
        weights, by_class = np.split(theta[1:], [curve.shape[-1]])
        f = np.exp(theta[0]) * lp + curve @ weights
        if by_class.size:
            by_class = by_class.reshape(n_classes, -1)
            f += by_class[:, 0] + by_class[:, 1] * x
            f += cross[:, : by_class.shape[1] - 2] @ by_class[:, 2:].T
        return f

    return latent


def with_gaussian_beta(theta, mean):
    """A draw's first entry stands for β = exp(mean[0])·(1 + theta[0] − mean[0])."""
    return np.append(mean[0] + np.log(max(1 + theta[0] - mean[0], 0.01)), theta[1:])


def log_likelihood(latent, labels):
    return log_softmax(latent, axis=1)[np.arange(len(labels)), labels]


def differences(function, theta, h=1e-5):
    steps = h * np.eye(len(theta))
    return np.array([(function(theta + step) - function(theta - step)) / (2 * h) for step in steps])


def problem(n_classes, n_optional):
    logits, labels = simulate(80, n_classes)
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, size=len(labels))
    blocks = compact_rows(check_scores(logits, logits=True), labels, weights)
    model = place_model(blocks, n_classes, 0.8, 6).with_terms(*OPTIONAL_TERMS[:n_optional])
    theta = 0.3 * rng.normal(size=model.layout.size)
    theta[0] = np.exp(theta[0])
    return logits, labels, weights, Likelihood(ScoreDesign(model, blocks)), theta


@pytest.mark.parametrize("shifted", [[0, -1, -3], [0, 0, -2], [-40, 0, -41], [-900, -2000, 0]])
def test_log_odds_match_exact_arithmetic(shifted):
    with localcontext(prec=1000):
        mass = [Decimal(gap).exp() for gap in shifted]
        exact = [float((own / (sum(mass) - own)).ln()) for own in mass]
    assert_allclose(
        to_log_odds(np.array(shifted, dtype=float)[:, None])[0][:, 0], exact, rtol=1e-13
    )


@pytest.mark.parametrize(("n_classes", "n_optional"), [(2, 0), (2, 2), (4, 2), (3, 3), (4, 4)])
def test_loss_gradient_and_curvature_match_the_plain_formula(n_classes, n_optional):
    logits, labels, weights, likelihood, theta = problem(n_classes, n_optional)
    latent = plain_latent(likelihood.design.model, logits)

    def plain_loss(theta):
        return -weights @ log_likelihood(latent(np.append(np.log(theta[0]), theta[1:])), labels)

    loss, gradient = likelihood.loss_and_gradient(theta)
    assert loss == pytest.approx(plain_loss(theta), rel=1e-6)
    assert_allclose(gradient, differences(plain_loss, theta), atol=1e-3)

    hessian = differences(lambda at: differences(plain_loss, at, 1e-3), theta, 1e-3)
    scale = np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    assert np.abs((likelihood.curvature(theta).dense - hessian) / scale).max() < 5e-3


def test_the_fused_curvature_matches_the_general_one(monkeypatch):
    *_, likelihood, theta = problem(4, 4)
    assert FusedCurvature.suits(likelihood.design.model)
    fused = likelihood.curvature(theta).dense
    monkeypatch.setattr(FusedCurvature, "suits", lambda model: False)
    assert_allclose(fused, Likelihood(likelihood.design).curvature(theta).dense, atol=1e-10)


def test_pooled_derivatives_match_finite_differences():
    *_, likelihood, theta = problem(200, 2)
    assert len(likelihood.design.blocks[0].shifted) < 200
    expected = differences(lambda at: likelihood.loss_and_gradient(at)[0], theta)
    assert_allclose(likelihood.loss_and_gradient(theta)[1], expected, atol=1e-6)
    hessian = differences(lambda at: likelihood.loss_and_gradient(at)[1], theta)
    assert_allclose(likelihood.curvature(theta).diagonal, hessian.diagonal()[7:], atol=1e-6)


@pytest.fixture(scope="module")
def fitted():
    truth, labels = simulate(1500, 3)
    logits = 2 * truth + 0.2 * truth**2 + [1, 0, -1]
    calibrator = GPCalibration(logits=True).fit(logits, labels)
    return calibrator, logits, labels, plain_latent(calibrator.fit_.posterior.model, logits)


def test_the_mean_is_the_mode(fitted):
    calibrator, _, labels, latent = fitted
    posterior = calibrator.fit_.posterior
    variances = posterior.prior_variances[posterior.model.layout.term_numbers()]

    def objective(theta):
        return (theta**2 / variances).sum() / 2 - log_likelihood(latent(theta), labels).sum()

    assert objective(posterior.mean) - minimize(objective, posterior.mean).fun < 0.01


def test_the_elbo_matches_sampling(fitted):
    calibrator, _, labels, latent = fitted
    posterior = calibrator.fit_.posterior
    q = multivariate_normal(
        posterior.mean[1:], posterior.cholesky[1:, 1:] @ posterior.cholesky[1:, 1:].T
    )
    prior = norm(0, np.sqrt(posterior.prior_variances[posterior.model.layout.term_numbers()][1:]))
    samples = [
        log_likelihood(latent(np.append(posterior.mean[0], draw)), labels).sum()
        + prior.logpdf(draw).sum()
        - q.logpdf(draw)
        for draw in q.rvs(300, random_state=0)
    ]
    assert calibrator.elbo_ == pytest.approx(np.mean(samples), abs=0.3)  # of about -900


def test_monte_carlo_and_intervals_match_brute_force(fitted):
    _, logits, labels, _ = fitted
    calibrator = GPCalibration(logits=True, monte_carlo=True, n_draws=4000)
    posterior = calibrator.fit(logits[:300], labels[:300]).fit_.posterior
    latent = plain_latent(posterior.model, logits[:20])
    covariance = posterior.cholesky @ posterior.cholesky.T
    thetas = np.random.default_rng(5).multivariate_normal(posterior.mean, covariance, 8000)
    samples = softmax([latent(with_gaussian_beta(t, posterior.mean)) for t in thetas], axis=2)
    assert_allclose(calibrator.predict_proba(logits[:20]), samples.mean(axis=0), atol=5e-3)

    odds = np.exp([term_evidence(posterior, term) for term in range(2, 6)])
    needed = np.append([1, 1], odds / (odds + np.sqrt([3, 3, 9, 9])))
    added = ((1 / needed - 1) / posterior.prior_variances)[posterior.model.layout.term_numbers()]
    narrowed = np.linalg.inv(np.linalg.inv(covariance) + np.diag(added))
    thetas = np.random.default_rng(6).multivariate_normal(posterior.mean, narrowed, 8000)
    quantiles = np.quantile(
        softmax([latent(with_gaussian_beta(t, posterior.mean)) for t in thetas], axis=2),
        [0.1, 0.9],
        axis=0,
    )
    calibrator.set_params(monte_carlo=False)
    assert_allclose(calibrator.predict_interval(logits[:20], 0.8), quantiles, atol=0.015)


@pytest.mark.slow
def test_monte_carlo_matches_quadrature_for_two_classes():
    logits, labels = simulate(60, 2)
    calibrator = GPCalibration(logits=True, monte_carlo=True, n_draws=20000, classwise=False)
    posterior = calibrator.fit(8 * logits, labels).fit_.posterior
    assert posterior.shrinkage < 1e-6
    latent = plain_latent(posterior.model, np.array([[0.0, 20]]))
    # Given β, the logit gap is Gaussian: integrate over both.
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    slope = differences(lambda theta: np.diff(latent(theta)).item(), posterior.mean)
    deviation = np.linalg.norm(slope[1:] @ posterior.cholesky[1:, 1:])
    thetas = posterior.mean + np.outer(nodes, posterior.cholesky[:, 0])
    centres = [np.diff(latent(with_gaussian_beta(t, posterior.mean))).item() for t in thetas]
    shifted = np.array(centres)[:, None] + deviation * nodes
    p = (1 - posterior.mixture_weight) * expit(shifted) + posterior.mixture_weight * expit(
        shifted / 4
    )
    exact = weights @ p @ weights / (2 * np.pi)
    assert calibrator.predict_proba([[0, 20]])[0, 1] == pytest.approx(exact, abs=2e-3)
    plug_in = calibrator.set_params(monte_carlo=False).predict_proba([[0, 20]])[0, 1]
    assert abs(plug_in - exact) > 5e-3  # so the test can tell the two apart


def test_latent_matches_the_svgp_formulas(fitted):
    posterior = fitted[0].fit_.posterior
    u = np.linspace(-60, 60, 41)
    features = plain_curve_features(posterior.model.curve, u)
    trend = np.exp(posterior.mean[0]) * log_expit(u)
    spread = np.column_stack([trend, features]) @ posterior.cholesky[:17]
    unexplained = posterior.prior_variances[1] * (1 - (features**2).sum(axis=1))
    mean, variance = fitted[0].latent(u)
    assert_allclose(mean, trend + features @ posterior.mean[1:17], atol=1e-3)
    assert_allclose(variance, (spread**2).sum(axis=1) + unexplained, rtol=1e-3)


def test_term_evidence_is_the_density_ratio_at_zero(fitted):
    posterior = fitted[0].fit_.posterior
    offsets = posterior.model.layout.term_numbers() == 2
    covariance = (posterior.cholesky @ posterior.cholesky.T)[offsets][:, offsets]
    prior = 3 * norm(0, np.sqrt(posterior.prior_variances[2])).logpdf(0)
    expected = prior - multivariate_normal(posterior.mean[offsets], covariance).logpdf(np.zeros(3))
    assert term_evidence(posterior, 2) == pytest.approx(expected)


def test_the_monotone_step_solves_its_quadratic_programme():
    rng = np.random.default_rng(0)
    curve, step, cholesky = (
        MaternCurve(-4, 4, 5),
        2 * rng.normal(size=6),
        np.eye(6) + np.tril(rng.random((6, 6))),
    )
    nodes = np.linspace(-4, 4, 1025)
    slopes = np.column_stack([expit(-nodes[1:]), np.diff(curve.basis).T * 128])
    best = minimize(
        lambda d: (np.linalg.solve(cholesky, d - step) ** 2).sum(),
        np.zeros(6),
        constraints=LinearConstraint(slopes, lb=-slopes[:, 0]),
        tol=1e-10,
    )
    assert best.success
    assert np.abs(best.x - step).max() > 0.1  # the constraint bites
    assert_allclose(rising_step(curve, np.eye(6)[0], step, cholesky), best.x, atol=1e-3)


def test_the_monotone_curve_rises_where_the_free_one_falls():
    rng = np.random.default_rng(0)
    log_odds = rng.uniform(-6, 6, size=4000)
    labels = draw_labels(np.column_stack([0 * log_odds, log_odds / 2 + 2 * np.sin(log_odds)]), rng)
    grid = np.linspace(-8, 8, 2000)
    free, monotone = (
        GPCalibration(logits=True, classwise=False, monotone=flag, increasing=False)
        .fit(log_odds, labels)
        .latent(grid)[0]
        for flag in (False, True)
    )
    assert np.diff(free).min() < -1e-3
    assert np.diff(monotone).min() > -1e-9
