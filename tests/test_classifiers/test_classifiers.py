"""The classifiers by name, and the Mondrian forest against its theory."""

import pickle

import numpy as np
import pytest
from scipy.stats import ks_2samp, kstest
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

from classifiers import AdaBoost, MondrianForest, XGBoost, make_classifier, save_scores
from gpcal._cli import main

from support import assert_valid, run_python

X, Y = load_digits(return_X_y=True)


@parametrize_with_checks([AdaBoost(5), XGBoost(5, n_jobs=1), MondrianForest(3, n_jobs=1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["adaboost", "xgboost", "mondrian-forest", "random-forest", "mlp"])
def test_each_gives_scores_that_the_command_reads(name, tmp_path, capsys):
    names, keep = np.array([*"zyx"])[Y % 3], Y < 3
    model = make_classifier(name).fit(X[keep][::2], names[keep][::2])
    assert model.score(X[keep][1::2], names[keep][1::2]) > (0.5 if name == "adaboost" else 0.9)
    save_scores(tmp_path / "s.npz", model, X[keep][1::2], names[keep][1::2])
    assert main(["fit", str(tmp_path / "s.npz"), "-o", str(tmp_path / "model.json")]) == 0
    printed = capsys.readouterr().err
    assert "268 rows of probabilities" in printed
    assert "WARNING" not in printed


def test_a_missing_extra_is_named_and_tensorflow_is_not_needed():
    code = """
import sys, sklearn
sys.modules.update(dict.fromkeys(["tensorflow", "xgboost", "numba", "timm", "torch"]))
import classifiers
classifiers.make_classifier("adaboost")
for name in ("xgboost", "mondrian-forest", "vgg19", "densenet40"):
    try:
        classifiers.make_classifier(name)
    except ImportError as error:
        print(str(error).split()[-1])
"""
    extras = ["xgboost", "mondrian", "vision", "vision"]
    assert run_python("-c", code).stdout.split() == [f'"gpcalib[{name}]"' for name in extras]
    with pytest.raises(ValueError, match="no classifier 'svm'"):
        make_classifier("svm")


def test_adaboost_is_the_one_that_scikit_learn_had():
    # From scikit-learn 1.5.2: AdaBoostClassifier(n_estimators=5, algorithm="SAMME.R").
    expected = [
        [0.7278120760596141, 0.2720022193770538, 0.00018570456333221052],
        [0.00017221509210083892, 0.988366979031593, 0.011460805876306279],
        [0.03522952989264685, 0.045209734167036754, 0.9195607359403164],
    ]
    wines, kinds = load_wine(return_X_y=True)
    got = AdaBoost(5).fit(wines, kinds).predict_proba(wines[[0, 70, 150]])
    np.testing.assert_allclose(got, expected, rtol=1e-9)


def test_xgboost_reports_the_device_that_it_used():
    if XGBoost(2).fit(X, Y).device_ == "cpu":
        with pytest.raises(ValueError, match="finds no GPU"):
            XGBoost(2, device="cuda").fit(X, Y)
    else:
        assert XGBoost(2, device="cuda").fit(X, Y).device_.startswith("cuda")


def online(points, labels, n_trees, **options):
    forest = MondrianForest(n_trees, n_jobs=1, random_state=1, **options)
    forest.partial_fit(points[:1], labels[:1], classes=np.unique(labels))
    return forest.partial_fit(points[1:], labels[1:])


def test_online_and_batch_trees_agree_in_distribution():
    rng = np.random.default_rng(0)
    points = rng.random((40, 2)) * [1, 3]
    points = points[np.argsort(points.sum(axis=1))]  # so that the blocks keep growing
    labels = (points[:, 0] > 0.4) + (rng.random(40) < 0.15).astype(int)
    forests = [
        MondrianForest(1500, n_jobs=1, discount_rate=1).fit(points, labels),
        online(points, labels, 1500, discount_rate=1),
    ]
    for forest in forests:  # the first cut of a Mondrian process is known exactly
        roots, sides = np.array([t.nodes[0] for t in forest._trees]), np.ptp(points, axis=0)
        assert kstest(roots["time"], "expon", (0, 1 / sides.sum())).pvalue > 0.005
        assert roots["feature"].mean() == pytest.approx(sides[1] / sides.sum(), abs=0.04)
        cuts = roots["threshold"][roots["feature"] == 1]
        assert kstest(cuts, "uniform", (points[:, 1].min(), sides[1])).pvalue > 0.005
    for statistic in (
        lambda tree: tree.used[0],
        lambda tree: tree.counts[tree.nodes[0]["left"]].sum(),
        lambda tree: np.sort(tree.nodes["time"][: tree.used[0]])[4],
    ):
        assert ks_2samp(*(list(map(statistic, f._trees)) for f in forests)).pvalue > 0.005
    queries = rng.uniform(-1, 4, (50, 2))
    np.testing.assert_allclose(*(f.predict_proba(queries) for f in forests), atol=0.04)


def test_two_points_match_the_formula():
    """At x = 3, beyond points at 0 and 1, a row branches off at the root or above its leaf."""
    forest = MondrianForest(1, discount_rate=0.5).fit([[0], [1]], [0, 1])
    stays = np.exp(-2 * forest._trees[0].nodes[0]["time"])
    discount = 2 / (2 + 0.5)
    expected = (1 - stays) / 2 + stays * (1 - discount / 2)
    np.testing.assert_allclose(forest.predict_proba([[3], [1]])[:, 1], [expected, 1])


@pytest.mark.parametrize("scale", [0, 1e-42, 1e-10, 1, 1e37])
def test_the_forest_never_returns_nan(scale):
    rng = np.random.default_rng(0)
    points, labels = rng.integers(-2, 3, (300, 3)) * scale, rng.integers(3, size=300)
    queries = np.vstack([points, [[0, 0, 0], [3e38, -3e38, 3e38], [1e-45, 0, 0]]])
    for forest in (MondrianForest().fit(points, labels), online(points, labels, 10)):
        assert_valid(forest.predict_proba(queries), (303, 3))
    assert_valid(MondrianForest().fit(points[:1], [7]).predict_proba(queries), (303, 1))


def test_batching_threads_and_pickling_change_nothing():
    whole = online(X[:900], Y[:900], 10)
    forest = online(X[:20], Y[:20], 10).set_params(n_jobs=2)
    for rows in np.split(np.arange(20, 900), [1, 2, 300]):
        forest = pickle.loads(pickle.dumps(forest.partial_fit(X[rows], Y[rows])))
    with pytest.raises(ValueError, match=r"new labels \[11\]"):
        forest.partial_fit(X[:1], [11])
    np.testing.assert_array_equal(forest.predict_proba(X), whole.predict_proba(X))
    assert forest.score(X[:900], Y[:900]) == 1 > forest.score(X[900:], Y[900:]) > 0.85
