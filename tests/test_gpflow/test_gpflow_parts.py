"""The public GPflow parts, used as a GPflow user would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, log_softmax, softmax
from scipy.stats import norm

from support import mean_loss, need_extra, simulate

need_extra("gpflow")

from gpcal.gpflow import Log, SharedSVGP, SoftmaxCategorical

# isort: split
import gpflow
import tensorflow as tf

LOGITS, LABELS = simulate(200, 3)
DATA = 2 * LOGITS, LABELS[:, None]


def make_model(covariance="diagonal", kernel=None, n_draws=100, **options):
    return SharedSVGP(
        kernel or gpflow.kernels.Matern52(lengthscales=6.0),
        SoftmaxCategorical(3, covariance=covariance, n_draws=n_draws),
        np.linspace(-10, 10, 5)[:, None],
        mean_function=gpflow.functions.Identity(1),
        **options,
    )


def test_second_order_expectation_matches_sampling():
    rng = np.random.default_rng(0)
    mean, root = rng.normal(size=4), 0.2 * rng.normal(size=(4, 4)) + 0.3
    covariance, labels = root @ root.T, np.array([[1]])
    likelihood = SoftmaxCategorical(4)
    full = likelihood.full_variational_expectations(mean[None], covariance[None], labels)
    variance = covariance.diagonal()[None] / 4
    diagonal = likelihood.variational_expectations(mean[None], mean[None], variance, labels)
    for got, spread in [(full, covariance), (diagonal, np.diag(variance[0]))]:
        noise = rng.multivariate_normal(np.zeros(4), spread, 200_000)
        sampled = log_softmax(mean + np.vstack([noise, -noise]), axis=1)[:, 1].mean()
        correction = sampled - log_softmax(mean)[1]
        assert got.numpy()[0] == pytest.approx(sampled, abs=0.05 * abs(correction))


def test_two_classes_match_quadrature():
    mean, covariance = np.array([[0.0, 1]]), np.array([[[0.5, 0.45], [0.45, 0.5]]])
    got = SoftmaxCategorical(2).full_variational_expectations(mean, covariance, np.array([[1]]))
    assert got.numpy()[0] == pytest.approx(norm(1, 0.1**0.5).expect(log_expit), abs=1e-4)


def test_counts_and_weights_repeat_columns_and_rows():
    mean, variance = np.array([[1.0, 0.5, -1]]), np.array([[0.1, 0.2, 0.3]])
    pooled = SoftmaxCategorical(3, counts=[1, 1, 4])
    got = pooled.variational_expectations(mean, mean, variance, np.array([[1, 2.5]]))
    mean, variance = (np.repeat(part, [1, 1, 4], axis=1) for part in (mean, variance))
    plain = SoftmaxCategorical(6).variational_expectations(mean, mean, variance, np.array([[1]]))
    assert_allclose(got, 2.5 * plain)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_vanishing_kernel_leaves_the_mean_function(covariance):
    model = make_model(covariance, gpflow.kernels.Matern52(variance=1e-14))
    p = softmax(DATA[0], axis=1)
    assert_allclose(model.predict_y(DATA[0])[0], p, atol=1e-6)
    assert_allclose(model.predict_log_density(DATA), np.log(p[np.arange(200), LABELS]), atol=1e-5)
    assert float(model.elbo(DATA)) == pytest.approx(-200 * mean_loss(p, LABELS))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_monte_carlo_prediction_matches_brute_force_and_ignores_the_batch(covariance):
    model, scores = make_model(covariance, n_draws=20_000), np.array([[0, 0, 3.0], [1, -2, 2]])
    prior = model.kernel(scores[0, :, None]).numpy()  # an untrained q(u) is the prior
    prior = prior if covariance == "full" else np.diag(prior.diagonal())
    draws = np.random.default_rng(1).multivariate_normal(scores[0], prior, 100_000)
    p = model.predict_y(scores)[0].numpy()
    assert_allclose(p[0], softmax(draws, axis=1).mean(axis=0), atol=4e-3)
    assert_allclose(model.predict_y(scores[1:])[0], p[1:], atol=1e-12)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_minibatches_average_to_the_whole_bound(covariance):
    model = make_model(covariance, num_data=200)
    parts = [model.elbo((DATA[0][i::4], DATA[1][i::4])) for i in range(4)]
    assert np.mean(parts) == pytest.approx(float(make_model(covariance).elbo(DATA)))


def test_gpflows_own_optimisers_train_it(capsys):
    whole, batched = make_model("full"), make_model("full", num_data=200)
    start = float(whole.elbo(DATA))
    closure = whole.training_loss_closure(DATA)
    gpflow.optimizers.Scipy().minimize(closure, whole.trainable_variables, options={"maxiter": 50})
    batches = iter(tf.data.Dataset.from_tensor_slices(DATA).repeat().batch(50))
    closure = batched.training_loss_closure(batches)
    for _ in range(20):
        gpflow.optimizers.NaturalGradient(0.1).minimize(closure, [(batched.q_mu, batched.q_sqrt)])
    assert float(whole.elbo(DATA)) > start + 15
    assert float(batched.elbo(DATA)) > start + 10
    gpflow.utilities.print_summary(whole, fmt="simple")
    assert "SharedSVGP.kernel.lengthscales" in capsys.readouterr().out


@pytest.mark.parametrize("q_diag", [False, True])
def test_row_covariances_are_those_of_gpflows_svgp(q_diag):
    model = make_model("full", q_diag=q_diag)
    model.q_sqrt.assign(0.3 * model.q_sqrt)
    mean, covariance = model.predict_f(DATA[0][:4], full_output_cov=True)
    expected = gpflow.models.SVGP.predict_f(model, DATA[0][2, :, None], full_cov=True)
    assert_allclose(mean[2], expected[0][:, 0])
    assert_allclose(covariance[2], expected[1][0])


def test_log_mean():
    assert_allclose(Log(zero=1e-3)(np.array([[0.5], [1e-9], [0]])), np.log([[0.5], [1e-9], [1e-3]]))
