"""Estimators from outside gpcal as calibrators."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from gpcal import CalibratedClassifier, active, cross_validate, metrics

from support import simulate

X, Y = simulate(600, 3)
NAMES = np.array(["c", "a", "b"])


class Softmax(BaseEstimator):
    """It has gpcal's two parameters but no `classes_`, no weights and no base class of ours."""

    def __init__(self, logits=False, classes=None):
        self.logits, self.classes = logits, classes

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return softmax(X, axis=1) if self.logits else X


@pytest.mark.parametrize("weights", [None, 1 + np.arange(600) % 3])
def test_the_wrapper_fits_a_classifier_on_out_of_fold_scores(weights):
    calibrator = make_pipeline(StandardScaler(), LogisticRegression())
    model = CalibratedClassifier(GaussianNB(), calibrator).fit(X, NAMES[Y], weights)
    params = {"sample_weight": weights}
    scores = cross_val_predict(GaussianNB(), X, NAMES[Y], method="predict_proba", params=params)
    calibrator.fit(scores, NAMES[Y], logisticregression__sample_weight=weights)
    expected = calibrator.predict_proba(GaussianNB().fit(X, NAMES[Y], weights).predict_proba(X))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_a_logits_parameter_is_set_to_suit_the_scores():
    model = CalibratedClassifier(LinearSVC(), Softmax()).fit(X, Y)
    expected = softmax(model.estimator_.decision_function(X), axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    losses = cross_validate(X, Y, ["none", Softmax()], logits=True).summary()["mean"]
    assert losses[0] == pytest.approx(losses[1])


def test_weights_that_a_calibrator_cannot_take_are_warned_of():
    with pytest.warns(UserWarning, match="KNeighborsClassifier takes no sample_weight"):
        CalibratedClassifier(GaussianNB(), KNeighborsClassifier()).fit(X, Y, np.ones(600))


@pytest.mark.filterwarnings("ignore:divide by zero")  # naive Bayes, on the class never seen
@pytest.mark.parametrize("calibrator", [LogisticRegression(), Softmax()])
def test_a_simulation_calibrates_with_it(calibrator):
    classes = [*NAMES, "never seen"]
    options = {"n_initial": 50, "batch_size": 1, "budget": 90, "mode": "pool", "test_every": 40}
    result = active.simulate(
        GaussianNB(),
        *(X, NAMES[Y]) * 2,
        classes=classes,
        calibrator=calibrator,
        calibrate_when=active.FixedSchedule([50], 40),
        **options,
    )
    scores = np.zeros((600, 4))
    scores[:, [1, 2, 0, 3]] = result.classifier.predict_proba(X)
    rows = result.calibration_rows
    expected = calibrator.fit(scores[rows], Y[rows]).predict_proba(scores)[:, :3]
    assert result.history["log_loss"].iloc[-1] == pytest.approx(metrics.log_loss(Y, expected))
