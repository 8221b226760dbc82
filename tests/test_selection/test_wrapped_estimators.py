"""`CalibratedClassifier` around real estimators and splitters whose habits differ."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC

from gpcal import CalibratedClassifier, NoCalibration

from support import need_extra, simulate

X, Y = simulate(300, 3)
WORDS = np.array(["ant", "bee", "cat"])[Y]
WEIGHTS, GROUPS = np.linspace(0.1, 3, 300), np.arange(300) // 7
ACCURACY = np.mean(X.argmax(axis=1) == Y)  # of the true model


class ReversedColumns(GaussianNB):
    def fit(self, X, y):
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_ = self.inner_.classes_[::-1]
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)[:, ::-1]


class OneColumn(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, 1]


def predictions(estimator, labels=WORDS, **options):
    return CalibratedClassifier(estimator, **options).fit(X, labels).predict_proba(X)


def test_unsorted_classes_and_one_column_of_probabilities_change_nothing():
    assert_allclose(predictions(ReversedColumns()), predictions(GaussianNB()))
    assert_allclose(predictions(OneColumn(), Y == 0), predictions(GaussianNB(), Y == 0), atol=1e-6)


def test_catboost_with_class_names():
    need_extra("catboost")
    from catboost import CatBoostClassifier

    options = {"iterations": 40, "depth": 3, "verbose": False, "allow_writing_files": False}
    estimator = CatBoostClassifier(class_names=["cat", "ant", "bee"], **options)
    model = CalibratedClassifier(estimator, "temperature").fit(X, WORDS)
    assert model.estimator_.classes_.tolist() == ["cat", "ant", "bee"]
    assert model.score(X, WORDS) > ACCURACY - 0.03


@pytest.mark.parametrize("cv", [KFold(3), GroupKFold(4)])
def test_a_class_that_no_fold_both_trains_and_tests_on(cv):
    features, labels = load_iris(return_X_y=True)
    groups = np.where(labels == 2, 9, np.arange(150) % 8) if isinstance(cv, GroupKFold) else None
    with pytest.warns(UserWarning, match="No fold both trains and tests on the classes"):
        model = CalibratedClassifier(GaussianNB(), cv=cv).fit(features, labels, groups=groups)
    assert model.score(features, labels) >= 0.95


def test_a_class_that_appears_late_is_scored_only_by_folds_that_know_it():
    class Spy(NoCalibration):
        def fit(self, X, y):
            self.of_true_class = X[np.arange(len(y)), y]
            return super().fit(X, y)

    labels = np.where(np.arange(300) < 120, Y % 2, Y)  # The third fold is the first to know it.
    model = CalibratedClassifier(GaussianNB(), Spy(), TimeSeriesSplit(5)).fit(X, labels)
    assert len(model.calibrator_.of_true_class) == 250 - np.sum(labels[:150] == 2)
    assert model.calibrator_.of_true_class.min() > 0


@pytest.mark.parametrize("calibrator", ["gp", "bbq", LogisticRegression(), KNeighborsClassifier()])
def test_repeated_folds_count_each_row_once(calibrator):
    folds = list(KFold(5).split(X))
    once, often = (predictions(GaussianNB(), calibrator=calibrator, cv=folds * n) for n in (1, 12))
    assert_allclose(often, once, atol=1e-3)


def pipeline(final):
    return make_pipeline(StandardScaler(), final)


@pytest.mark.parametrize(
    ("estimator", "inner"),
    [
        (VotingClassifier([("a", GaussianNB())], voting="soft"), lambda e: e.estimators_[0]),
        (StackingClassifier([("a", GaussianNB())]), lambda e: e.estimators_[0]),
        (GridSearchCV(GaussianNB(), {}), lambda e: e.best_estimator_),
        (pipeline(GridSearchCV(pipeline(GaussianNB()), {})), lambda e: e[-1].best_estimator_[-1]),
    ],
)
def test_weights_reach_the_estimators_inside_others(estimator, inner):
    model = CalibratedClassifier(estimator, cv=2).fit(X, Y, WEIGHTS)
    assert_allclose(inner(model.estimator_).class_count_, np.bincount(Y, WEIGHTS))


def test_the_part_that_takes_no_weights_is_named():
    voters = VotingClassifier([("a", GaussianNB()), ("b", KNeighborsClassifier())], voting="soft")
    with pytest.warns(UserWarning, match="KNeighborsClassifier takes no sample_weight"):
        CalibratedClassifier(voters).fit(X, Y, WEIGHTS)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [pipeline, lambda search: search])
def test_groups_reach_an_inner_search(routing, wrap):
    search = wrap(GridSearchCV(GaussianNB(), {}, cv=GroupKFold(3)))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = CalibratedClassifier(search, cv=2).fit(X, Y, groups=GROUPS)
        CalibratedClassifier(wrap(GridSearchCV(GaussianNB(), {})), cv=2).fit(X, Y, groups=GROUPS)
    fitted = model.estimator_[-1] if wrap is pipeline else model.estimator_
    expected = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)
    assert fitted.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda svm: GridSearchCV(pipeline(svm), {}),
        lambda svm: FrozenEstimator(GridSearchCV(svm, {}).fit(X, Y)),
        lambda svm: RFE(svm, n_features_to_select=3),
        lambda svm: StackingClassifier([("a", GaussianNB())], svm),
    ],
)
def test_one_vs_one_margins_are_refused_wherever_they_hide(wrap):
    with pytest.raises(ValueError, match="decision_function_shape='ovr'"):
        predictions(wrap(SVC(kernel="linear", decision_function_shape="ovo")), Y)
    assert predictions(wrap(SVC(kernel="linear")), Y).shape == X.shape


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (SelfTrainingClassifier(GaussianNB()), Y),
        (SelfTrainingClassifier(GaussianNB()), WORDS.astype(object)),
        (LabelSpreading(gamma=0.5), Y),
    ],
)
def test_unlabelled_rows_only_train(estimator, labels):
    model = CalibratedClassifier(estimator).fit(X, np.where(np.arange(300) % 3, labels, -1))
    assert model.classes_.tolist() == sorted(set(labels))
    assert np.mean(model.predict(X) == labels) > ACCURACY - 0.04


def test_minus_one_stays_a_class_for_other_estimators():
    assert_allclose(predictions(GaussianNB(), Y - 1), predictions(GaussianNB(), Y))


def test_mapie_makes_conformal_sets_from_it():
    need_extra("mapie")
    from mapie.classification import SplitConformalClassifier

    X, y = load_digits(return_X_y=True)
    train, conformal, test = np.split(np.random.default_rng(0).permutation(len(y)), [800, 1300])
    model = CalibratedClassifier(GaussianNB()).fit(X[train], y[train])
    predictor = SplitConformalClassifier(model, confidence_level=0.95, prefit=True)
    _, sets = predictor.conformalize(X[conformal], y[conformal]).predict_set(X[test])
    assert 0.92 < sets[range(len(test)), y[test], 0].mean() < 0.98
    assert sets.sum(axis=1).mean() < 3
