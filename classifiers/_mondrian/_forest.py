"""The `MondrianForest` estimator."""

import reprlib
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from classifiers._base import Classifier
from classifiers._mondrian._compiled import add_rows, tree_probabilities
from classifiers._mondrian._tree import Tree, resized
from classifiers._utils import Floats, check_count, draw_seed

ARRAY: dict[str, Any] = {"dtype": np.float32, "order": "C", "force_writeable": True}


class MondrianForest(Classifier):
    """An online random forest whose trees have the same distribution however the rows arrive.

    Splits fall on a feature in proportion to its range, so give the features comparable scales.
    The forest keeps its training rows, which it needs to split a leaf later. It follows
    Lakshminarayanan, Roy and Teh: trees of unlimited lifetime that pause at pure leaves, with
    hierarchically smoothed labels. Its first use compiles for about 15 seconds.

    Parameters
    ----------
    n_estimators : int
    discount_rate : float
        γ of the label smoothing, per unit of the features' summed ranges; smaller smooths more.
        The default is the paper's 10·D where each of D features spans [0, 1].
    n_jobs : int, optional
        Threads, as in joblib. The results do not depend on it.
    random_state : int, NumPy generator or None
    """

    classes_: Any
    _X: Any  # the training rows, with room for more
    _y: Any
    _n_rows: int

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        discount_rate: float = 10.0,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.discount_rate = discount_rate
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Sample new trees from all the rows at once.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The features.
        y : array-like of shape (n,)
            The true labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(X, y, None, first=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Extend the trees by more rows.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The features.
        y : array-like of shape (n,)
            The true labels.
        classes : array-like, optional
            All labels that can occur. The first call needs them unless its rows hold them all.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(X, y, classes, first=not hasattr(self, "classes_"))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict the mean of the trees' probabilities.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        queries = validate_data(self, X, reset=False, **ARRAY)
        each = self._threads(return_as="generator")(
            delayed(tree_probabilities)(tree, self._X, queries, float(self.discount_rate))
            for tree in self._trees
        )
        total = sum(each, np.zeros((1, 1)))
        return total / total.sum(axis=1, keepdims=True)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if n_rows := state.get("_n_rows"):
            state["_X"], state["_y"] = self._X[:n_rows], self._y[:n_rows]
            state["_trees"] = [tree.trimmed(n_rows) for tree in self._trees]
        return state

    def _learn(self, X: Any, y: Any, classes: Any, first: bool) -> Self:
        features, y = validate_data(self, X, y, reset=first, **ARRAY)
        check_classification_targets(y)
        known = np.unique(y if classes is None else classes) if first else self.classes_
        if not (listed := np.isin(y, known)).all():
            raise ValueError(
                f"y has the new labels {reprlib.repr(np.unique(y[~listed]).tolist())}. Pass all "
                "that can occur as classes= in the first call."
            )
        if first:
            self._start(features.shape[1], known)
        start, stop = self._n_rows, self._n_rows + len(y)
        if stop > len(self._y):
            room = max(stop, 2 * start)
            self._X, self._y = resized(self._X, room), resized(self._y, room)
            for i, tree in enumerate(self._trees):
                self._trees[i] = tree.with_room(room)
        self._X[start:stop], self._y[start:stop] = features, np.searchsorted(known, y)
        self._threads(serial=len(y) < 100)(
            delayed(add_rows)(tree, self._X, self._y, start, stop, rng)
            for tree, rng in zip(self._trees, self._rngs, strict=True)
        )
        self._n_rows = stop
        return self

    def _start(self, n_features: int, classes: Any) -> None:
        n_trees = check_count("n_estimators", self.n_estimators)
        if not 0 < self.discount_rate < 1e30:
            raise ValueError(f"discount_rate must be positive, not {self.discount_rate!r}.")
        self._rngs = np.random.default_rng(draw_seed(self.random_state)).spawn(n_trees)
        self._trees = [Tree.empty(n_features, len(classes)) for _ in range(n_trees)]
        self._X, self._y = np.empty((0, n_features), np.float32), np.empty(0, np.int64)
        self._n_rows = 0
        self.classes_ = classes

    def _threads(self, serial: bool = False, **options: Any) -> Parallel:
        return Parallel(1 if serial else self.n_jobs, require="sharedmem", **options)
