"""`GPCalibration` on the GPflow engine, and the two engines against each other."""

import os
import pickle
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gpcal import GPCalibration

from support import (
    HARD_LOGITS,
    HARD_PROBABILITIES,
    assert_valid,
    mean_loss,
    need_extra,
    real_split,
    run_python,
    simulate,
)

need_extra("gpflow")

from gpcal.gpflow import SharedSVGP, SoftmaxCategorical
from gpcal.gpflow._optimiser import optimise

# isort: split
import gpflow
import tensorflow as tf

TRUTH, LABELS = simulate(400, 3)
LOGITS = 2 * TRUTH
short_fits = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def mean_probabilities(model, scores):
    return softmax(model.predict_f(scores)[0], axis=1)


@pytest.mark.parametrize(
    "name", [None, "kangsepp_cifar10_resnet110", "ferrer_agnews_gpt2", "ji_adult_randomforest"]
)
def test_gpflow_confirms_the_numpy_engine(name):
    if name is None:
        truth, labels = simulate(4000)
        scores = 2 * truth + 0.2 * truth**2
        logits, fit, test = True, (scores[:1000], labels[:1000]), (scores[1000:], labels[1000:])
    else:
        logits, fit, test = real_split(name)
    calibrator = GPCalibration(logits=logits, classwise=False).fit(*fit)
    model, data = calibrator.to_gpflow(), (fit[0].astype(float), fit[1][:, None])
    bound, ours = float(model.elbo(data)), calibrator.predict_proba(test[0])
    difference = np.abs(mean_probabilities(model, test[0]) - ours).max()

    variables = [*model.q_mu.trainable_variables, *model.q_sqrt.trainable_variables]
    gpflow.optimizers.Scipy().minimize(model.training_loss_closure(data), variables)
    moved = mean_loss(mean_probabilities(model, test[0]), test[1]) / mean_loss(ours, test[1]) - 1
    print(f"bound {bound / calibrator.elbo_ - 1:.3%}, p {difference:.1e}, log-loss {moved:.2%}")
    assert bound == pytest.approx(calibrator.elbo_, rel=1e-3)
    assert difference < 2e-3
    assert abs(moved) < 5e-3


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("kangsepp_cifar10_resnet110", 0.2050),
        ("ferrer_cifar10_vgg19_bn", 0.2118),
        ("ferrer_agnews_gpt2", 0.991),
    ],
)
@pytest.mark.slow
def test_published_matches_a_plain_implementation(name, plain):
    losses = []
    for seed in range(3):
        logits, fit, test = real_split(name, seed=seed)
        # Whether the default of 1,000 steps is enough for one split depends on the processor.
        published = GPCalibration.published(logits).set_params(max_iter=2000)
        p = published.fit(*fit).predict_proba(test[0])
        losses.append(mean_loss(p, test[1]))
    print(f"published(), {name}: {np.mean(losses):.4f}")
    assert np.mean(losses) <= 1.02 * plain


@short_fits
@pytest.mark.parametrize(
    ("logits", "mean_function"),
    [
        (True, None),
        (False, None),
        (True, gpflow.functions.Linear(0.5, 1.0)),
        (False, gpflow.functions.Zero()),
    ],
)
def test_the_table_reproduces_the_gpflow_model(logits, mean_function):
    scores = LOGITS if logits else softmax(LOGITS, axis=1)
    calibrator = GPCalibration.published(
        logits, mean_function=mean_function, monte_carlo=False, max_iter=60
    ).fit(scores, LABELS)
    model = calibrator.to_gpflow()
    assert float(model.elbo((scores, LABELS[:, None]))) == pytest.approx(calibrator.elbo_)
    wider = 1.5 * LOGITS if logits else softmax(1.5 * LOGITS, axis=1)
    assert_allclose(calibrator.predict_proba(wider), mean_probabilities(model, wider), atol=2e-4)
    assert_allclose(calibrator.latent(wider[:5]), model.predict_f(wider[:5]), atol=1e-3)

    model.likelihood = SoftmaxCategorical(3, covariance="full", n_draws=5000)
    calibrator.set_params(monte_carlo=True, n_draws=5000)
    assert_allclose(calibrator.predict_proba(wider[:9]), model.predict_y(wider[:9])[0], atol=0.01)


@pytest.fixture(scope="module")
def custom():
    """A fit with the caller's objects, on scores that favour one class."""
    kernel, mean = gpflow.kernels.Matern52(lengthscales=5.0), gpflow.functions.Linear(1.0, 0.0)
    kernel(np.zeros((2, 1)))  # a kernel that was used holds caches that resist copying
    calibrator = GPCalibration(logits=True, kernel=kernel, mean_function=mean)
    return calibrator.fit(LOGITS + np.array([3, 0, 0]), LABELS)


def test_the_callers_objects_are_unchanged(custom):
    assert custom.kernel.lengthscales.numpy() == pytest.approx(5)
    assert custom.kernel.variance.numpy() == pytest.approx(1)
    assert custom.mean_function.A.numpy() == 1


def test_class_terms_and_intervals_work_on_this_engine(custom):
    truth, labels = simulate(3000, 3, seed=1)
    scores = 2 * truth + [3, 0, 0]
    p = custom.predict_proba(scores)
    assert mean_loss(p, labels) < 1.03 * mean_loss(softmax(truth, axis=1), labels)
    assert "class offsets        matters" in custom.summary()
    lower, upper = custom.predict_interval(scores[:50])
    assert ((lower < p[:50]) & (p[:50] < upper)).all()
    np.testing.assert_allclose(custom.to_gpflow().predict_y(scores)[0], p, atol=1e-6)


def test_a_pickle_serves_without_tensorflow(custom, tmp_path):
    (tmp_path / "fit.pkl").write_bytes(pickle.dumps((custom, LOGITS, custom.predict_proba(LOGITS))))
    script = """
import pickle, sys
sys.modules["tensorflow"] = sys.modules["gpflow"] = None
calibrator, scores, expected = pickle.loads(pickle.dumps(pickle.load(open("fit.pkl", "rb"))))
assert (calibrator.predict_proba(scores) == expected).all()
calibrator.predict_interval(scores[:2]), repr(calibrator)
calibrator.plot_latent().figure.savefig("latent.png")
"""
    run_python("-c", script, cwd=tmp_path)


@pytest.mark.slow
def test_clones_pickles_and_workers_refit_alike(custom):
    scores = LOGITS + np.array([3, 0, 0])
    revived = pickle.loads(pickle.dumps(custom))
    refits = Parallel(2)(delayed(clone(each).fit)(scores, LABELS) for each in (custom, revived))
    for refit in refits:
        assert_allclose(refit.predict_proba(scores), custom.predict_proba(scores), atol=5e-3)


def test_weights_monotone_and_max_iter_work_on_this_engine():
    weights = np.arange(400) % 3
    options = {"logits": True, "engine": "gpflow", "monotone": True, "max_iter": 5}
    with pytest.warns(ConvergenceWarning, match="5 steps"):
        weighted = GPCalibration(**options).fit(-LOGITS, LABELS, weights)
    with pytest.warns(ConvergenceWarning):
        repeated = GPCalibration(**options).fit(-LOGITS.repeat(weights, 0), LABELS.repeat(weights))
    assert weighted.elbo_ == pytest.approx(repeated.elbo_)
    assert_array_equal(weighted.predict_proba(LOGITS).argsort(), LOGITS.argsort())


@short_fits
def test_pooled_rows_give_the_bound_of_whole_rows():
    truth, labels = simulate(200, 150, spread=4)
    calibrator = GPCalibration.published(logits=True, max_iter=40).fit(1.5 * truth, labels)
    whole = float(calibrator.to_gpflow().elbo((1.5 * truth, labels[:, None])))
    assert calibrator.elbo_ != whole
    assert calibrator.elbo_ == pytest.approx(whole, rel=5e-3)


@short_fits
@pytest.mark.filterwarnings("ignore:The fitted curve is too wiggly")
@pytest.mark.parametrize(
    ("logits", "case"),
    [(False, case) for case in HARD_PROBABILITIES] + [(True, case) for case in HARD_LOGITS],
)
@pytest.mark.slow
def test_hard_inputs(logits, case):
    n_classes = 30 if "masked" in case else 3
    truth, labels = simulate(90, n_classes)
    labels[:n_classes] = np.arange(n_classes)
    scores = (HARD_LOGITS if logits else HARD_PROBABILITIES)[case](truth, labels)
    calibrator = GPCalibration(logits=logits, engine="gpflow", monte_carlo=True, max_iter=30)
    assert_valid(calibrator.fit(scores, labels).predict_proba(scores), scores.shape)


def test_a_failed_cholesky_is_recovered_from():
    kernel = gpflow.kernels.SquaredExponential(variance=1e12, lengthscales=1e9)
    model = SharedSVGP(kernel, SoftmaxCategorical(3), np.zeros((8, 1)))
    data = LOGITS, LABELS[:, None].astype(float)
    assert np.isnan(model.elbo(data))
    optimise(model, data, max_iter=20)
    assert np.isfinite(model.elbo(data))


def test_nan_on_the_way_is_stepped_back_from():
    class Cliff(gpflow.functions.Linear):
        def __call__(self, X):
            return super().__call__(X) + 0 * tf.sqrt(self.A - 0.7)

    calibrator = GPCalibration.published(True, mean_function=Cliff(1.0, 0.0)).fit(LOGITS, LABELS)
    assert 0.7 <= calibrator.to_gpflow().mean_function.A.numpy() < 1  # the best slope is 0.5
    assert_valid(calibrator.predict_proba(LOGITS), LOGITS.shape)


def test_nan_that_cannot_be_mended_is_reported():
    class Root(gpflow.functions.MeanFunction):
        def __call__(self, X):
            return tf.sqrt(tf.convert_to_tensor(X))

    with pytest.raises(ValueError, match=r"not finite at the starting point.*engine='numpy'"):
        GPCalibration(logits=True, mean_function=Root()).fit(LOGITS, LABELS)
    with pytest.raises(ValueError, match="not finite on all possible scores"):
        GPCalibration(logits=True, mean_function=Root(), max_iter=2).fit(LOGITS + 20, LABELS)


def test_wrong_parts_are_refused_by_name():
    with pytest.raises(ValueError, match="kernel must be a GPflow Kernel"):
        GPCalibration(logits=True, kernel="rbf").fit(LOGITS, LABELS)
    with pytest.raises(ValueError, match="mean_function needs GPflow"):
        GPCalibration(logits=True, engine="numpy", mean_function=gpflow.functions.Zero()).fit(
            LOGITS, LABELS
        )


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a pseudo-terminal")
@pytest.mark.slow
def test_a_new_process_is_quiet_shows_progress_on_a_terminal_and_refuses_forks():
    script = """
import os, pty, sys, termios
from gpcal import GPCalibration
from gpcal.gpflow import _optimiser

_optimiser.PROGRESS_DELAY = 0
fit = lambda: GPCalibration.published().fit([0.1, 0.4, 0.6, 0.9], [0, 1, 0, 1])
for _ in range(6):  # TensorFlow complains of retracing from the fifth
    fit()
assert "TF_CPP_MIN_LOG_LEVEL" not in os.environ

screen, terminal = pty.openpty()
termios.tcsetwinsize(terminal, (24, 80))
sys.stderr = open(terminal, "w")
fit()
sys.stderr = sys.__stderr__
assert b"GPflow fit" in os.read(screen, 4096)

if os.fork() == 0:
    try:
        fit()
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    environment = {name: value for name, value in os.environ.items() if "TF_" not in name}
    result = run_python("-W", "ignore::DeprecationWarning", "-c", script, env=environment)
    assert result.stderr == ""
    assert "forked after TensorFlow started" in result.stdout
