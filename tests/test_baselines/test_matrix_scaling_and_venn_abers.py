"""Vector scaling, Dirichlet calibration and Venn-Abers, against solvers that share no code."""

import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from gpcal import DirichletCalibration, TemperatureScaling, VectorScaling, VennAbers

from support import draw_labels, mean_loss, need_extra, simulate

TRUTH, LABELS = simulate(1500, 3)
LOGS = log_softmax([2, 3, 1] * TRUTH + [1, 0, -1], axis=1)


def minimiser(loss, size):
    return minimize(loss, np.zeros(size), method="BFGS", options={"gtol": 1e-8}).x


def test_vector_scaling_maximises_the_likelihood():
    def predict(theta):
        return softmax(theta[:3] * LOGS + theta[3:], axis=1)

    expected = predict(minimiser(lambda theta: mean_loss(predict(theta), LABELS), 6))
    p = VectorScaling(logits=True).fit(LOGS + TRUTH[:, :1], LABELS).predict_proba(LOGS)
    np.testing.assert_allclose(p, expected, atol=3e-4)


def test_dirichlet_calibration_without_a_penalty_is_logistic_regression():
    expected = LogisticRegression(tol=1e-10, max_iter=1000).fit(1e3 * LOGS, LABELS)
    p = DirichletCalibration(logits=True, penalty=0).fit(LOGS, LABELS).predict_proba(LOGS)
    np.testing.assert_allclose(p, expected.predict_proba(1e3 * LOGS), atol=3e-3)


def test_dirichlet_calibration_minimises_the_penalised_loss():
    x = LOGS / TemperatureScaling(logits=True).fit(LOGS, LABELS).temperature_

    def predict(theta):
        return softmax(x @ theta[:9].reshape(3, 3).T + theta[9:], axis=1)

    def loss(theta):
        off_diagonal = theta[:9].reshape(3, 3)[~np.eye(3, dtype=bool)]
        return mean_loss(predict(theta), LABELS) + 0.5 * (
            np.mean(off_diagonal**2) + np.mean(theta[9:] ** 2)
        )

    p = DirichletCalibration(logits=True, penalty=0.5).fit(LOGS, LABELS).predict_proba(LOGS)
    np.testing.assert_allclose(p, predict(minimiser(loss, 12)), atol=1e-3)


def test_cross_validation_weakens_the_penalty_only_where_classes_are_confused():
    truth, labels = simulate(1500, 5)
    confused = draw_labels(np.roll(truth, 1, axis=1), np.random.default_rng(0))
    plain, mixed = (DirichletCalibration(logits=True).fit(truth, y) for y in (labels, confused))
    assert plain.penalty_ >= 100 * mixed.penalty_
    assert (
        abs(mixed.predict_proba(truth) - softmax(np.roll(truth, 1, axis=1), axis=1)).mean() < 0.02
    )


@pytest.mark.parametrize(
    ("options", "n_classes", "message"),
    [({}, 300, "up to 256"), ({"penalty": -1}, 3, "at least 0")],
)
def test_dirichlet_calibration_refuses(options, n_classes, message):
    with pytest.raises(ValueError, match=message):
        DirichletCalibration(logits=True, **options).fit(*simulate(20, n_classes))


@pytest.mark.parametrize("seed", range(6))
def test_venn_abers_is_two_isotonic_fits_with_the_new_row(seed):
    rng = np.random.default_rng(seed)
    p = rng.random(40).round(
        1 + seed % 2 if seed < 5 else 9
    )  # Without a positive, ties look like copies.
    labels, weights = (
        rng.random(40) < p * (seed < 5),
        rng.permutation(np.linspace(0.7, 1.3, 40)) if seed in (3, 4) else np.ones(40),
    )
    new = np.append(p[:10], [0, 0.001, 0.555, 0.999, 1])
    with warnings.catch_warnings(action="ignore"):  # The last labels lack a class.
        fitted = VennAbers(classes=[False, True]).fit(p, labels, weights)
    ends = np.array(
        [
            [
                IsotonicRegression()
                .fit([*p, own], [*labels, label], [*weights, 1])
                .predict([own])[0]
                for own in new
            ]
            for label in (0, 1)
        ]
    )
    np.testing.assert_allclose(np.array(fitted.predict_interval(new))[..., 1], ends, atol=1e-12)
    np.testing.assert_allclose(fitted.predict_proba(new)[:, 1], ends[1] / (1 - ends[0] + ends[1]))


def test_venn_abers_matches_its_authors_package():
    need_extra("venn-abers")
    from venn_abers import VennAbers as Theirs

    p, parts = softmax(LOGS, axis=1), []
    for k in range(3):
        both, theirs = np.column_stack([1 - p[:, k], p[:, k]]), Theirs()
        with warnings.catch_warnings(action="ignore"):
            theirs.fit(both[:500], (LABELS[:500] == k).astype(int))
        parts.append(theirs.predict_proba(both[500:]))
    fitted, merged = (
        VennAbers().fit(p[:500], LABELS[:500]),
        np.transpose([own[0][:, 1] for own in parts]),
    )
    np.testing.assert_allclose(fitted.predict_proba(p[500:]), merged / merged.sum(1, keepdims=True))
    np.testing.assert_allclose(
        fitted.predict_interval(p[500:]), np.transpose([own[1] for own in parts]), atol=1e-12
    )
