"""From a trained GPflow model back to a calibrator, and GPflow's own tools on every model."""

import pickle
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gpcal
from gpcal import GPCalibration

from support import need_extra, simulate, simulate_features

need_extra("gpflow")
import gpflow
import tensorflow as tf

from gpcal.gpflow import Log, SharedSVGP, SoftmaxCategorical

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRUTH, LABELS = simulate(600, 3)
LOGITS = 2 * TRUTH + [1, 0, 0]
DATA = LOGITS, LABELS[:, None]


def train(model, data, steps=15):
    model.num_data = len(data[1])
    loss = model.training_loss_closure(data, compile=False)
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": steps})
    return model


def at_the_mean(model, scores):
    return softmax(model.predict_f(scores)[0], axis=1)


def assert_is_like_any_other(calibrator, scores, folder, **features):
    p = calibrator.predict_proba(scores, **features)
    lower, upper = calibrator.predict_interval(scores, **features)
    assert ((lower < p) & (p < upper)).all()
    assert calibrator.plot_latent().lines
    assert "nan" not in calibrator.summary()
    calibrator.save(folder / "model.json")
    for copy in (gpcal.load(folder / "model.json"), pickle.loads(pickle.dumps(calibrator))):
        assert_allclose(copy.predict_proba(scores, **features), p, atol=1e-9)
    calibrator.export(folder / "model.py")
    exported = runpy.run_path(str(folder / "model.py"))["predict_proba"]
    assert_allclose(exported(scores, **features), p, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3, 30])
@pytest.mark.parametrize("classwise", [True, False])
def test_an_untrained_model_gives_its_calibrator_back(n_classes, classwise):
    truth, labels = simulate(400, n_classes)
    names = np.array([f"class {k:02}" for k in range(n_classes)])
    fitted = GPCalibration(logits=True, classwise=classwise).fit(3 * truth, names[labels])
    back = GPCalibration.from_gpflow(fitted.to_gpflow())
    assert_allclose(back.predict_proba(4 * truth), fitted.predict_proba(4 * truth), atol=1e-3)
    assert_allclose(
        back.predict_interval(truth[:20]), fitted.predict_interval(truth[:20]), atol=0.01
    )
    assert back.classes_.tolist() == names.tolist()


def test_trained_class_terms_come_back(tmp_path):
    fitted = GPCalibration(logits=True).fit(LOGITS[:60], LABELS[:60])
    before, model = fitted.predict_proba(LOGITS), train(fitted.to_gpflow(), DATA)
    back = GPCalibration.from_gpflow(model)
    assert_allclose(back.predict_proba(LOGITS), model.predict_y(LOGITS)[0], atol=1e-6)
    assert np.abs(back.predict_proba(LOGITS) - before).max() > 0.02
    assert (fitted.predict_proba(LOGITS) == before).all()
    assert_allclose(back.to_gpflow().predict_f(LOGITS), model.predict_f(LOGITS), atol=1e-6)
    assert_is_like_any_other(back, LOGITS[:20], tmp_path)
    assert "on 610 rows" in back.partial_fit(LOGITS[:10], LABELS[:10]).summary()


@pytest.mark.parametrize("engine", ["numpy", "published logits", "published probabilities"])
def test_a_trained_curve_comes_back_with_its_kernel(engine, tmp_path):
    scores = softmax(LOGITS, axis=1) if "probabilities" in engine else LOGITS
    fitted = GPCalibration(logits=True, classwise=False)
    if engine != "numpy":
        fitted = GPCalibration.published("logits" in engine, monte_carlo=False, max_iter=2)
    model = train(fitted.fit(scores[:300], LABELS[:300]).to_gpflow(), (scores, DATA[1]))
    back = GPCalibration.from_gpflow(model)
    hotter = 3e-3 if engine == "numpy" else 2e-4  # The model leaves out the hotter softmax.
    assert_allclose(back.predict_proba(scores), at_the_mean(model, scores), atol=hotter)
    assert_allclose(back.to_gpflow().predict_f(scores), model.predict_f(scores), atol=1e-9)
    assert_is_like_any_other(back, scores[:20], tmp_path)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_trained_features_come_back(n_classes, tmp_path):
    logits, labels, features, _ = simulate_features(900, n_classes)
    fitted = GPCalibration(logits=True).fit(logits[:250], labels[:250], features=features[:250])
    model = fitted.to_gpflow()
    rows = model.inputs(logits, features=features)
    back = GPCalibration.from_gpflow(train(model, (rows, labels[:, None])))
    p = back.predict_proba(logits, features=features)
    assert_allclose(p, model.predict_y(rows)[0], atol=0.01)
    assert np.abs(p - fitted.predict_proba(logits, features=features)).max() > 0.05
    assert_is_like_any_other(back, logits[:20], tmp_path, features=features[:20])


def test_two_classes_keep_their_order_after_training():
    truth, labels = simulate(200, 2)
    model = GPCalibration(logits=True, increasing=True).fit(2 * truth, labels).to_gpflow()
    model.q_mu.assign(model.q_mu + 40 * (-1.0) ** np.arange(model.q_mu.shape[0])[:, None])
    grid = np.column_stack([np.zeros(500), np.linspace(-9, 9, 500)])
    assert np.diff(model.predict_y(grid)[0][:, 1]).min() < 0
    assert np.diff(GPCalibration.from_gpflow(model).predict_proba(grid)[:, 1]).min() > 0


@pytest.mark.parametrize(("logits", "whiten"), [(True, True), (False, False)])
def test_a_model_of_ones_own(logits, whiten, tmp_path):
    scores = LOGITS if logits else softmax(LOGITS, axis=1)
    model = SharedSVGP(
        gpflow.kernels.Matern32(lengthscales=np.ptp(scores)),
        SoftmaxCategorical(3),
        np.linspace(scores.min(), scores.max(), 6)[:, None],
        mean_function=gpflow.functions.Identity(1) if logits else Log(),
        whiten=whiten,
    )
    back = GPCalibration.from_gpflow(train(model, (scores, DATA[1])), classes=["a", "b", "c"])
    assert_allclose(back.latent(scores[:5]), model.predict_f(scores[:5]), atol=2e-3)
    assert_is_like_any_other(back, scores[:20], tmp_path)
    back.set_params(monte_carlo=False)
    assert_allclose(back.predict_proba(scores), at_the_mean(model, scores), atol=2e-4)
    assert set(back.predict(scores)) == {"a", "b", "c"}


def test_what_cannot_come_back_is_refused():
    parts = gpflow.kernels.Matern32(), SoftmaxCategorical(3), np.zeros((1, 1))
    diverged = GPCalibration(logits=True).fit(LOGITS, LABELS).to_gpflow()
    diverged.q_mu.unconstrained_variable.assign(np.nan * diverged.q_mu)
    for model, options, message in [
        (parts[0], {}, "model is a Matern32"),
        (SharedSVGP(*parts), {}, "logits or probabilities"),
        (SharedSVGP(*parts), {"logits": True, "classes": [1, 2]}, "has 3 classes"),
        (SharedSVGP(*parts, transform=abs), {"logits": True}, "transform of your own"),
        (diverged, {}, "not finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            GPCalibration.from_gpflow(model, **options)


def converted(kind):
    if kind == "features":
        logits, labels, features, _ = simulate_features(300, 3)
        model = GPCalibration(logits=True).fit(logits, labels, features=features).to_gpflow()
        return model, (model.inputs(logits, features=features), labels[:, None])
    fitted = (
        GPCalibration.published(True, max_iter=3)
        if kind == "published"
        else GPCalibration(logits=True)
    )
    return fitted.fit(LOGITS[:300], LABELS[:300]).to_gpflow(), (LOGITS[300:], DATA[1][300:])


@pytest.mark.parametrize("kind", ["published", "class terms"])
def test_natural_gradients_raise_the_bound(kind):
    model, data = converted(kind)
    model.q_mu.assign(model.q_mu / 2)
    before, optimiser = float(model.elbo(data)), gpflow.optimizers.NaturalGradient(0.3)
    for _ in range(3):
        loss = model.training_loss_closure(data, compile=False)
        optimiser.minimize(loss, [(model.q_mu, model.q_sqrt)])
    assert float(model.elbo(data)) > before + 0.5


@pytest.mark.parametrize("kind", ["published", "class terms", "features"])
def test_draws_have_the_posteriors_moments_and_share_one_function(kind):
    model, (rows, _) = converted(kind)
    rows = rows[[0, 1, 2, 0]]
    mean, variance = (own.numpy() for own in model.predict_f(rows))
    tf.random.set_seed(0)
    draws = model.predict_f_samples(rows, 4000).numpy()
    assert model.predict_f_samples(rows).shape == (4, 3)
    assert (np.abs(draws.mean(axis=0) - mean) < 0.1 * np.sqrt(variance)).all()
    assert_allclose(draws.var(axis=0), variance, rtol=0.12)
    assert np.corrcoef(draws[:, 0, 1], draws[:, 3, 1])[0, 1] > 0.8
    for options in ({}, {"full_output_cov": True}) if kind == "published" else ():
        apart = model.predict_f_samples(rows, 4000, full_cov=False, **options).numpy()
        assert_allclose(apart.var(axis=0), variance, rtol=0.12)
        assert abs(np.corrcoef(apart[:, 0, 1], apart[:, 3, 1])[0, 1]) < 0.1
