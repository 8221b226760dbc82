"""The estimators keep scikit-learn's contract."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpcal import NoCalibration, TemperatureScaling

from support import CALIBRATORS, simulate

# The common checks supply features, not scores. The tests below repeat these on real ones.
EXEMPT = dict.fromkeys(
    [
        "check_classifiers_train",
        "check_classifiers_classes",
        "check_estimators_overwrite_params",
        "check_estimators_fit_returns_self",
        "check_readonly_memmap_input",
    ],
    "it gives fewer or more classes than columns",
)
ONE_LABEL = {"check_classifiers_one_label": "it cannot reorder classes to favour the one label"}
PARTIAL_FIT = {"check_estimators_partial_fit_n_features": "it gives three classes to two columns"}


def exemptions(calibrator):
    keeps_order = isinstance(calibrator, TemperatureScaling | NoCalibration)
    keeps_order |= getattr(calibrator, "monotone", False)
    online = hasattr(calibrator, "partial_fit")
    return EXEMPT | (ONE_LABEL if keeps_order else {}) | (PARTIAL_FIT if online else {})


def with_checks(names):
    calibrators = [CALIBRATORS[name](logits=True) for name in names]
    return parametrize_with_checks(calibrators, expected_failed_checks=exemptions)


@with_checks(["gp"])
def test_common_checks(estimator, check, recwarn):
    check(estimator)  # recwarn: features are odd scores, and rightly draw our warnings


@pytest.mark.slow
@with_checks([name for name in CALIBRATORS if name != "gp"])
def test_common_checks_of_the_others(estimator, check, recwarn):
    check(estimator)


def test_fit_returns_self_and_leaves_parameters_alone(make):
    logits, labels = simulate()
    classes = [0, 1, 2, 3]
    calibrator = make(logits=True, classes=classes)
    before = calibrator.get_params()
    assert calibrator.fit(logits, labels) is calibrator
    assert calibrator.get_params() == before
    assert calibrator.classes is classes


def test_clone_pickle_and_refit(make):
    logits, labels = simulate()
    calibrator = make(logits=True).fit(*simulate(n_classes=3)).fit(logits, labels)
    expected = clone(calibrator).fit(logits, labels).predict_proba(logits)
    np.testing.assert_array_equal(calibrator.predict_proba(logits), expected)
    restored = pickle.loads(pickle.dumps(calibrator))
    np.testing.assert_array_equal(restored.predict_proba(logits), expected)


def test_cross_validation_on_scores(make):
    logits, labels = simulate(600, spread=4)
    accuracy = cross_val_score(make(logits=True), logits, labels, cv=3).mean()
    assert accuracy > (logits.argmax(axis=1) == labels).mean() - 0.05
