"""`CalibratedClassifier` on oversampled rows, on several labels, and inside a search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from gpcal import CalibratedClassifier, GPCalibration, MultilabelCalibration, metrics

X, Y = make_classification(2400, 6, flip_y=0.3, random_state=0)
SEVERAL = make_multilabel_classification(300, n_classes=3, random_state=0)
FOREST = RandomForestClassifier(10, random_state=0)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, csr_array])
@pytest.mark.parametrize("cv", [5, KFold(3)], ids=["count", "splitter"])
def test_copies_of_a_row_stay_in_one_fold(form, cv):
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(400), 3))
    fitted = CalibratedClassifier(FOREST, cv=cv).fit(form(X[rows]), Y[rows])
    grouped = CalibratedClassifier(FOREST).fit(form(X[rows]), Y[rows], groups=rows)
    own, best = (
        metrics.log_loss(Y[400:], c.predict_proba(form(X[400:]))) for c in (fitted, grouped)
    )
    assert own < 1.03 * best


@pytest.mark.parametrize(("n_values", "noise"), [(12, 0.0), (200, 0.2)])
def test_rows_that_tie_by_nature_are_split_as_usual(n_values, noise):
    rng = np.random.default_rng(0)
    values = rng.integers(n_values, size=(1000, 1))
    labels = (values[:, 0] % 2) ^ (rng.random(1000) < noise)
    tree = DecisionTreeClassifier(random_state=0)
    scores = cross_val_predict(tree, values, labels, method="predict_proba")
    expected = GPCalibration().fit(scores, labels).predict_proba(scores)
    fitted = CalibratedClassifier(tree).fit(values, labels)
    assert_allclose(fitted.calibrator_.predict_proba(scores), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (FOREST, "predict_proba"),
        (KNeighborsClassifier(), "predict_proba"),
        (OneVsRestClassifier(LogisticRegression(max_iter=500)), "predict_proba"),
        (OneVsRestClassifier(RidgeClassifier()), "decision_function"),
    ],
)
def test_several_labels_are_calibrated_on_their_out_of_fold_scores(estimator, method):
    fitted = CalibratedClassifier(estimator).fit(*SEVERAL)
    scores = cross_val_predict(estimator, *SEVERAL, method=method)
    expected = MultilabelCalibration(logits=method != "predict_proba").fit(scores, SEVERAL[1])
    p = fitted.predict_proba(SEVERAL[0])
    assert_allclose(
        p, expected.predict_proba(getattr(fitted.estimator_, method)(SEVERAL[0])), atol=1e-6
    )
    assert (fitted.predict(SEVERAL[0]) == (p > 0.5)).all()
    assert_allclose(np.exp(fitted.predict_log_proba(SEVERAL[0])), p)


@pytest.mark.parametrize("calibrator", [None, "platt"])
def test_a_frozen_forest_with_a_label_that_it_never_saw(calibrator):
    features, labels = SEVERAL[0], SEVERAL[1] * [1, 1, 0]
    forest = RandomForestClassifier(10, random_state=0).fit(features[:150], labels[:150])
    fitted = CalibratedClassifier(FrozenEstimator(forest), calibrator).fit(
        features[150:], labels[150:]
    )
    p = fitted.predict_proba(features)
    assert p[:, 2].max() < 0.05 < p[:, 0].std()
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        CalibratedClassifier(FOREST).fit(features, 2 * labels)


def test_the_default_calibrator_can_be_searched():
    wrapper, grid = CalibratedClassifier(LogisticRegression()), {"calibrator__monotone": [True]}
    assert (
        GridSearchCV(wrapper, grid, cv=2).fit(X[:200], Y[:200]).best_estimator_.calibrator_.monotone
    )
    assert wrapper.calibrator is None


def test_routing_takes_the_groups_to_the_splitter():
    wrapper, groups = (
        CalibratedClassifier(LogisticRegression(), cv=GroupKFold(2)),
        np.arange(200) % 8,
    )
    expected = wrapper.fit(X[:200], Y[:200], groups=groups).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(wrapper, {"n_jobs": [1]}, cv=2).fit(X[:200], Y[:200], groups=groups)
    assert_allclose(search.predict_proba(X), expected)
