"""The Mondrian forest against its theory."""

import pickle

import numpy as np
import pytest
from scipy.stats import ks_2samp, kstest
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from support import assert_valid, need_extra

need_extra("mondrian")

from classifiers import MondrianForest

X, Y = load_digits(return_X_y=True)


@parametrize_with_checks([MondrianForest(3, n_jobs=1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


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
