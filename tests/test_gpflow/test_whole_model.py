"""`to_gpflow` on fits with class terms."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax

import gpcal
from gpcal import GPCalibration

from support import mean_loss, need_extra, real_split, simulate, simulate_features

need_extra("gpflow")
import gpflow
import tensorflow as tf
import tf_keras


@pytest.mark.filterwarnings("ignore::UserWarning")  # of classes that a hundred rows lack
@pytest.mark.parametrize("size", [100, 1000])
@pytest.mark.parametrize(
    "name",
    [
        "ji_adult_randomforest",
        "ferrer_agnews_gpt2",
        "kangsepp_cifar10_resnet110",
        "cleanlab_20news",
        "ferrer_cifar100_resnet20",
    ],
)
def test_it_predicts_and_bounds_as_the_engine_does(name, size):
    logits, fit, test = real_split(name, size)
    calibrator = GPCalibration(logits=logits).fit(*fit)
    model = calibrator.to_gpflow()
    assert isinstance(model, gpflow.models.BayesianModel)
    loss = mean_loss(model.predict_y(test[0])[0].numpy(), test[1]) / mean_loss(
        calibrator.predict_proba(test[0]), test[1]
    )
    bound = float(model.elbo((fit[0], fit[1][:, None]))) / calibrator.elbo_
    print(f"{name}, {size} rows: log-loss {loss:.4f}, bound {bound:.4f}")
    assert loss == pytest.approx(1, abs=0.01)
    assert bound == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("n_classes", [3, 30])
def test_gpflows_optimisers_train_it_further(n_classes):
    truth, labels = simulate(1500, n_classes)
    scores = 2 * truth + 3 * (np.arange(n_classes) % 2)
    model = GPCalibration(logits=True).fit(scores[:40], labels[:40]).to_gpflow()
    data, before = (
        (scores[:700], labels[:700, None]),
        mean_loss(model.predict_y(scores)[0].numpy(), labels),
    )
    model.num_data = 700
    if n_classes == 3:
        loss = model.training_loss_closure(data)
        gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": 40})
    else:
        optimiser = tf_keras.optimizers.Adam(0.05)
        batches = iter(tf.data.Dataset.from_tensor_slices(data).repeat().batch(100))
        loss = model.training_loss_closure(batches)
        step = tf.function(lambda: optimiser.minimize(loss, model.trainable_variables))
        for _ in range(100):
            step()
    after = -np.mean(model.predict_log_density((scores[700:], labels[700:, None])))
    assert after < 0.98 * before


def test_the_variance_is_that_of_draws_from_the_posterior():
    truth, labels = simulate(300, 3)
    calibrator = GPCalibration(logits=True).fit(2 * truth + [2, 0, 0], labels)
    model = calibrator.to_gpflow()
    mean, variance = model.predict_f(truth[:5])
    centre, factor, draws = model.q_mu.numpy(), model.q_sqrt.numpy()[0], []
    for column in factor.T:  # The function is linear, so each column adds its square.
        model.q_mu.assign(centre + column[:, None])
        draws.append(model.predict_f(truth[:5])[0] - mean)
    np.testing.assert_allclose(np.square(draws).sum(axis=0), variance, rtol=0.01)


def test_one_column_copies_class_shares_and_a_saved_file(tmp_path):
    truth, labels = simulate(300, 2)
    p = softmax(2 * truth, axis=1)[:, 1].round(6)
    rows = p.repeat(5), labels.repeat(5)
    GPCalibration(increasing=False).fit(*rows).with_class_prior(0.1).save(tmp_path / "model.json")
    calibrator = gpcal.load(tmp_path / "model.json")
    model = pickle.loads(pickle.dumps(gpflow.utilities.deepcopy(calibrator.to_gpflow())))
    np.testing.assert_allclose(
        model.predict_y([0, 1, *p])[0], calibrator.predict_proba([0, 1, *p]), atol=1e-6
    )
    assert float(model.elbo((rows[0], rows[1][:, None]))) == pytest.approx(
        calibrator.elbo_, rel=1e-3
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_gpflows_bound_on_features_is_ours(n_classes):
    logits, labels, features, _ = simulate_features(1500, n_classes)
    calibrator = GPCalibration(logits=True).fit(logits, labels, features=features)
    model = calibrator.to_gpflow()
    data = model.inputs(logits, features=features), labels[:, None]
    bound = float(model.elbo(data))
    assert bound == pytest.approx(calibrator.fit_.effects.evidence.bound, abs=0.05)
    expected = calibrator.predict_proba(logits, features=features)
    np.testing.assert_allclose(model.predict_y(data[0])[0], expected, atol=1e-9)
    assert (model.predict_f(data[0])[1].numpy()[:, -1] > 0).all()
    gpflow.optimizers.Scipy().minimize(
        model.training_loss_closure(data), model.trainable_variables, options={"maxiter": 30}
    )
    assert bound - 1e-6 <= float(model.elbo(data)) < bound + 2


@pytest.mark.parametrize(
    "options", [{}, {"classwise": False}, {"classwise": False, "engine": "gpflow"}]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_minibatches_average_to_the_bound_and_one_hot_labels_are_refused(options):
    truth, labels = simulate(200, 2)
    calibrator = GPCalibration(logits=True, max_iter=20, **options).fit(2 * truth, labels)
    model, data = calibrator.to_gpflow(), (2 * truth, labels[:, None])
    parts = [model.elbo((data[0][i::4], data[1][i::4])) for i in range(4)]
    assert np.mean(parts) == pytest.approx(float(model.elbo(data)))
    assert np.mean(parts) == pytest.approx(calibrator.elbo_, rel=0.05)
    for width in (2, 3):
        with pytest.raises(ValueError, match="not one-hot"):
            model.elbo((data[0], np.eye(width)[labels]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not one-hot"):
        tf.function(model.elbo)((data[0], np.eye(2)[labels]))


@pytest.mark.parametrize("form", ["zeros", "unseen zeros", "one column", "-inf"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_published_model_reads_zeros_as_its_calibrator_does(form):
    from gpcal.gpflow import Log

    truth, labels = simulate(400, 2 if form == "one column" else 4)
    exact = softmax(2 * truth, axis=1)[:, form == "one column" :]
    served, is_logits = exact.round(1 if form == "one column" else 2), form == "-inf"
    if is_logits:
        served = np.where(served > 0, 2 * truth, -np.inf)
    options = {"mean_function": None if is_logits else Log(), "monte_carlo": False, "max_iter": 30}
    calibrator = GPCalibration.published(is_logits, kernel=gpflow.kernels.Matern32(), **options)
    calibrator.fit(exact if form == "unseen zeros" else served, labels)
    p = softmax(calibrator.to_gpflow().predict_f(served)[0], axis=1)
    np.testing.assert_allclose(np.log(p), calibrator.predict_log_proba(served), atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_evidence_of_a_published_fit_is_its_gain_over_the_mean_function():
    truth, labels = simulate(300, 4)
    calibrator = GPCalibration.published(logits=True, max_iter=50).fit(4 * truth, labels)
    gain = calibrator.elbo_ + 300 * mean_loss(softmax(4 * truth, axis=1), labels)
    assert f"evidence {gain:+.1f} nats" in calibrator.summary()
