"""The whole default fit against a plain implementation of docs/method.md that shares no code."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import cauchy
from sklearn.gaussian_process.kernels import Matern

from gpcal import GPCalibration

from support import simulate

NU, CAUCHY_SCALE = 0.4, 0.55


def log_odds(logits):
    rivals = [logsumexp(np.delete(logits, k, axis=1), axis=1) for k in range(logits.shape[1])]
    return logits - np.transpose(rivals)


def moments(values, mass):
    mean = np.average(values, weights=mass)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=mass))


def plain_terms(logits, beta):
    """Each term's prior scale and (n, K, size) basis, and the curve's unexplained variance."""
    (n, K), lp, u = logits.shape, log_softmax(logits, axis=1), log_odds(logits)
    q, own = softmax(beta * lp, axis=1), np.eye(K)[None]
    (u_mean, u_sd), (x_mean, x_sd) = (moments(v, q * (1 - q)) for v in (u, beta * lp))
    low, high = max(u_mean - 5 * u_sd, u.min()), min(u_mean + 5 * u_sd, u.max())
    kernel, inducing = Matern((high - low) / 2, nu=1.5), np.linspace(low, high, 16)[:, None]
    across = kernel(inducing, u.clip(low, high).reshape(-1, 1))
    curve = np.linalg.solve(np.linalg.cholesky(kernel(inducing)), across).T.reshape(n, K, 16)
    x = np.maximum((beta * lp - x_mean) / x_sd, -5)

    def of_whole_row(values):
        return np.einsum("kc,nj->nkcj", np.eye(K), values).reshape(n, K, K * K)

    terms = [(0.8, curve), (0.5 / min(K, 10), np.tile(own, (n, 1, 1))), (0.075, own * x[..., None])]
    if K == 2:
        terms.append((0.07, (beta * u / (np.abs(beta * u) + 0.02))[..., None]))
    else:
        terms.append((0.06, of_whole_row((x - x.mean(axis=1, keepdims=True)) / np.sqrt(K))))
    if K > 2 and n >= 20 * K**2:
        terms.append((0.06, of_whole_row(np.sqrt(q))))
    return terms, 1 - (curve**2).sum(axis=2)


def plain_fit(logits, labels):
    """Damped Newton steps in log β and the weights, between updates of the prior variances."""
    (n, K), lp = logits.shape, log_softmax(logits, axis=1)
    targets = np.eye(K)[labels]

    def tempered_loss(t):
        return -np.vdot(targets, log_softmax(np.exp(t) * lp, 1)) - cauchy.logpdf(t, 0, CAUCHY_SCALE)

    first_beta = np.exp(minimize_scalar(tempered_loss, bounds=(-4, 4)).x)
    terms, residual = plain_terms(logits, first_beta)
    scales, bases = np.array([s for s, _ in terms]), np.concatenate([b for _, b in terms], axis=2)
    owner = np.repeat(np.arange(len(terms)), [basis.shape[2] for _, basis in terms])
    t, w, v = np.log(first_beta), np.zeros(len(owner)), scales**2
    for _ in range(400):
        p = softmax(np.exp(t) * lp + bases @ w, axis=1)
        jacobian = np.concatenate([np.exp(t) * lp[..., None], bases], axis=2)
        centred = (jacobian - p[:, None] @ jacobian) * np.sqrt(p)[..., None]
        precisions = np.append(2 / (CAUCHY_SCALE**2 + t**2), 1 / v[owner])
        hessian = np.tensordot(centred, centred, [(0, 1), (0, 1)]) + np.diag(precisions)
        covariance = np.linalg.inv(hessian)
        gradient = np.tensordot(p - targets, jacobian, 2) + precisions * np.append(t, w)
        step = -0.5 * covariance @ gradient
        t, w = t + step[0], w + step[1:]
        unexplained = np.vdot(p * (1 - p), residual)
        gamma = np.bincount(owner, 1 - covariance.diagonal()[1:] / v[owner])
        gamma[0] += v[0] * unexplained
        v = (np.bincount(owner, w**2) + v) / (gamma + (1 + NU) * v / (scales**2 + v))

    latent = np.exp(t) * lp + bases @ w
    elbo = (
        np.vdot(targets, log_softmax(latent, 1)) - v[0] * unexplained / 2 - w @ (w / v[owner]) / 2
    )
    elbo -= (np.linalg.slogdet(hessian[1:, 1:])[1] + np.log(v[owner]).sum()) / 2
    occam = cauchy.logpdf(t, 0, CAUCHY_SCALE) + np.log(2 * np.pi * covariance[0, 0]) / 2
    unchanged = expit(np.vdot(targets, lp) + np.log(3 / 2) - elbo - occam)
    if K == 2 and w[-1] < 0:  # The central step may only rise.
        t, *w = np.append(t, w) - covariance[-1] * w[-1] / covariance[-1, -1]
        latent = np.exp(t) * lp + bases @ w
    f = (1 - unchanged) * latent + unchanged * np.sqrt(min(first_beta, 1)) * lp
    epsilon = 2.5 / min(K, 10) / (n + 2)
    p = (1 - epsilon) * softmax(f, axis=1) + epsilon * softmax(f / 4, axis=1)
    return SimpleNamespace(beta=first_beta, variances=v, elbo=elbo, unchanged=unchanged, p=p)


def distorted(n_rows, n_classes, strength):
    truth, labels = simulate(n_rows, n_classes)
    return truth + strength * (truth + 0.2 * truth**2 + np.linspace(1, -1, n_classes)), labels


CASES = {
    "two": (400, 2, 1),
    "nearly right": (80, 2, 0.1),
    "three": (300, 3, 1),
    "few": (60, 4, 0.4),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    logits, labels = distorted(*CASES[request.param])
    return logits, labels, plain_fit(logits, labels)


def test_run_to_the_end_the_fast_fit_is_the_plain_one(case, monkeypatch):
    logits, labels, plain = case
    for name, value in {"TOLERANCE": 1e-10, "RELATIVE_TOLERANCE": 0, "STALE": 0}.items():
        monkeypatch.setattr(f"gpcal.gp.solver.{name}", value)
    fast = GPCalibration(logits=True, increasing=False).fit(logits, labels)
    assert 1 / fast.temperature_ == pytest.approx(plain.beta, rel=2e-3)
    assert_allclose(fast.fit_.posterior.prior_variances[1:], plain.variances, rtol=5e-3)
    assert fast.elbo_ == pytest.approx(plain.elbo, abs=5e-3)
    assert fast.fit_.posterior.shrinkage == pytest.approx(plain.unchanged, abs=2e-3)
    assert_allclose(fast.predict_proba(logits), plain.p, atol=5e-4)


def test_stopping_early_changes_little(case):
    logits, labels, plain = case
    fast = GPCalibration(logits=True, increasing=False).fit(logits, labels)
    assert_allclose(fast.predict_proba(logits), plain.p, atol=0.015)


def test_sparse_products_give_the_fit_of_many_levels_that_dense_ones_give(monkeypatch):
    rng = np.random.default_rng(0)
    u, level = rng.normal(size=3000), rng.integers(120, size=3000)
    y, frame = rng.random(3000) < expit(u + np.sin(level)), pd.DataFrame({"site": level})
    results = []
    for share in (0, 1):
        monkeypatch.setattr("gpcal.gp.features.design.SPARSE_SHARE", share)
        fitted = GPCalibration(logits=True).fit(u, y, subgroups=frame)
        results.append(fitted.predict_interval(u[:50], subgroups=frame[:50]))
    assert_allclose(*results, atol=1e-9)
