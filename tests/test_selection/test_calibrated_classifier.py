import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, StratifiedGroupKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpcal import CalibratedClassifier, GPCalibration, TemperatureScaling, metrics

from support import assert_valid, simulate

X, Y = simulate(300, 3)
WORDS = np.array(["ant", "bee", "cat"])[Y]
WEIGHTS = np.linspace(0.1, 3, 300)


@parametrize_with_checks(
    [CalibratedClassifier(LogisticRegression(solver="newton-cholesky", tol=1e-12))]
)
def test_common_checks(estimator, check, recwarn):
    check(estimator)  # recwarn: some checks give classes fewer rows than there are folds


@pytest.mark.parametrize(
    ("estimator", "method"),
    [(GaussianNB(), "predict_proba"), (RidgeClassifier(), "decision_function")],
)
def test_it_calibrates_weighted_out_of_fold_scores_of_whole_groups(estimator, method):
    groups, params = np.arange(300) // 7, {"sample_weight": WEIGHTS}
    cv = StratifiedGroupKFold(5)
    scores = cross_val_predict(estimator, X, Y, groups=groups, cv=cv, method=method, params=params)
    calibrator = GPCalibration(logits=method == "decision_function")
    calibrator.fit(scores, Y, WEIGHTS, groups=groups)
    model = CalibratedClassifier(estimator, n_jobs=2).fit(X, WORDS, WEIGHTS, groups)
    assert not hasattr(estimator, "classes_")
    expected = calibrator.predict_proba(
        getattr(sklearn.clone(estimator).fit(X, Y, WEIGHTS), method)(X)
    )
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])


def test_it_recalibrates_naive_bayes_on_digits():
    images, digits = load_digits(return_X_y=True)
    before, after = (
        metrics.log_loss(
            digits[1::2], model.fit(images[::2], digits[::2]).predict_proba(images[1::2])
        )
        for model in (GaussianNB(), CalibratedClassifier(GaussianNB()))
    )
    assert after < before / 3


def test_a_frozen_model_is_not_retrained_and_keeps_its_classes():
    trained, rows = GaussianNB().fit(X[:100], WORDS[:100]), (Y != 1) & (X.argmax(axis=1) != 1)
    model = CalibratedClassifier(FrozenEstimator(trained), TemperatureScaling())
    model.fit(X[rows], WORDS[rows])
    scores = trained.predict_proba(X)
    expected = TemperatureScaling().fit(scores[rows], Y[rows]).predict_proba(scores)
    assert_allclose(model.predict_proba(X), expected)
    with pytest.raises(ValueError, match="unknown label 'dog'"):
        model.fit(X[:2], ["ant", "dog"])


def test_text_columns_sparse_matrices_and_kernels_pass_through():
    frame = pd.DataFrame({"text": [f"a {word}" for word in WORDS], "x": X[:, 0]})
    pipeline = make_pipeline(
        make_column_transformer((CountVectorizer(), "text")), LogisticRegression()
    )
    model = CalibratedClassifier(pipeline).fit(frame, WORDS)
    assert_array_equal(model.predict(frame), WORDS)
    assert list(model.feature_names_in_) == ["text", "x"]

    dense = CalibratedClassifier(SVC(kernel="linear")).fit(X, Y).predict_proba(X)
    for estimator, data in [
        (SVC(kernel="linear"), csr_array(X)),
        (SVC(kernel="precomputed"), X @ X.T),
    ]:
        assert_allclose(
            CalibratedClassifier(estimator).fit(data, Y).predict_proba(data), dense, atol=0.01
        )


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_columns_stay_aligned_when_a_fold_lacks_a_class(estimator):
    labels = np.tile([0, 2], 50)
    labels[:6] = 1  # all in the first fold
    features = np.eye(3)[labels] * 5
    with pytest.warns(UserWarning, match=r"No fold both trains and tests on the classes \[1\]"):
        model = CalibratedClassifier(estimator, TemperatureScaling(), KFold(5)).fit(
            features, labels
        )
    assert_array_equal(model.predict(features), labels)
    assert model.predict_proba(features).max(axis=1).mean() > 0.7


def test_weights_reach_the_last_step_of_a_pipeline_with_and_without_routing():
    def fit(scaler, final):
        return CalibratedClassifier(make_pipeline(scaler, final)).fit(X, Y, WEIGHTS)

    plain = fit(StandardScaler(), GaussianNB())
    assert_allclose(plain.estimator_[-1].class_count_, np.bincount(Y, WEIGHTS))
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        routed = fit(scaler, GaussianNB().set_fit_request(sample_weight=True))
        assert_valid(CalibratedClassifier(GaussianNB()).fit(X, Y).predict_proba(X), X.shape)
    assert_allclose(routed.predict_proba(X), plain.predict_proba(X))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        fit(StandardScaler(), KNeighborsClassifier())


def test_grid_search_reaches_both_parts():
    grid = {"estimator__fit_intercept": [False, True], "calibrator__classwise": [False, True]}
    model = CalibratedClassifier(LogisticRegression(), GPCalibration(), cv=3)
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert len(set(search.fit(X, WORDS).cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CalibratedClassifier(LinearRegression()), "neither predict_proba nor"),
        (CalibratedClassifier(SVC(decision_function_shape="ovo")), "shape='ovr'"),
        (CalibratedClassifier(GaussianNB(), LinearRegression()), "is no calibrator"),
        (CalibratedClassifier(GaussianNB(), cv=1), "cv must be"),
    ],
)
def test_bad_parts_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
