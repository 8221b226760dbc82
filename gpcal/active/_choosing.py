"""Choose which unlabelled rows to have labelled for calibration."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from gpcal._data.arguments import check_choice, check_count, check_flag, draw_seed, to_numpy
from gpcal._data.labels import column_names, match_labels
from gpcal._data.scores import check_scores
from gpcal._estimators.gp import GPCalibration
from gpcal._numerics.score_bounds import with_fitted_bounds
from gpcal._utils.types import Arguments, Array, Integers, RandomState
from gpcal.active._information import most_informative

STRATEGIES = ("auto", "informative", "random")
FIRST_ROUND = 25


class ActiveCalibration(NamedTuple):
    calibrator: GPCalibration
    rows: Integers  # positions, in the order asked
    labels: Array


def calibrate_actively(
    scores: ArrayLike,
    ask: Callable[[Integers], ArrayLike],
    budget: int = 200,
    *,
    logits: bool = False,
    classes: ArrayLike | None = None,
    strategy: str = "auto",
    random_state: RandomState = 0,
) -> ActiveCalibration:
    """Spend `budget` labels on unlabelled `scores` in rounds, and fit a `GPCalibration` to them.

    The first round has 25 rows, and each later one doubles the total.

    Parameters
    ----------
    scores : array-like of shape (n, K), (n,) or (n, 1)
        The scores of all the rows that could be labelled.
    ask : callable
        It takes row positions and returns their labels.
    budget : int
        The number of labels to ask for.
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    strategy : {"auto", "informative", "random"}
        As in `choose_rows`.
    random_state : int, NumPy generator or None
        Seeds all that is random.

    Returns
    -------
    ActiveCalibration
        The fitted `calibrator`, and the `rows` and `labels` in the order asked.
    """
    n_rows, seed = len(check_scores(scores, logits=logits, name="scores")), draw_seed(random_state)
    if check_count("budget", budget) > n_rows:
        raise ValueError(f"budget is {budget}, but there are only {n_rows} rows. Lower it.")
    options: Arguments = {"logits": logits, "classes": classes}
    rows = np.empty(0, dtype=int)
    answers: list[Array] = []
    while len(rows) < budget:
        size = min(max(FIRST_ROUND, len(rows)), budget - len(rows))
        known: Arguments = {"labelled": rows, "labels": np.concatenate(answers)} if answers else {}
        new = choose_rows(scores, size, strategy=strategy, random_state=seed, **known, **options)
        answers.append(np.atleast_1d(to_numpy(ask(new), "the answer")))
        if len(answers[-1]) != size:
            raise ValueError(f"ask gave {len(answers[-1])} labels for {size} rows. Give one each.")
        rows = np.concatenate([rows, new])
    labels = np.concatenate(answers)
    chosen = _safe_indexing(scores if column_names(scores) else to_numpy(scores, "scores"), rows)
    return ActiveCalibration(GPCalibration(**options).fit(chosen, labels), rows, labels)


def choose_rows(
    scores: ArrayLike,
    n_rows: int,
    *,
    logits: bool = False,
    labelled: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    strategy: str = "auto",
    random_state: RandomState = 0,
) -> Integers:
    """The positions of the `n_rows` rows whose labels are worth most to a `GPCalibration`.

    Spend a budget over several rounds, as `calibrate_actively` does. The rows are no random
    sample, so measure ECE or accuracy on others. They are picked greedily, from a random 3,000,
    by how much their labels would narrow the posterior. Beyond 24 classes, only the temperature
    and the shared curve count.

    Parameters
    ----------
    scores, logits, classes
        As for a calibrator: all the rows that could be labelled.
    n_rows : int
    labelled, labels : array-like, optional
        The positions and labels of rows from earlier rounds. They guide the choice, and are not
        chosen again.
    strategy : {"auto", "informative", "random"}
        "informative" rows most reduce the posterior's uncertainty. Chosen without any label they
        are no better than random ones, so "auto" is random in a first round and informative after.
    random_state : int, NumPy generator or None

    Returns
    -------
    integer array of shape (n_rows,)
        Positions in `scores`, in the order chosen.
    """
    checked = check_scores(scores, logits=check_flag("logits", logits), name="scores")
    known = _check_positions(labelled, labels, len(checked))
    free = np.setdiff1d(np.arange(len(checked)), known)
    if check_count("n_rows", n_rows) > len(free):
        raise ValueError(f"n_rows is {n_rows}, but {len(free)} rows are unlabelled. Ask for fewer.")
    rng = np.random.default_rng([draw_seed(random_state), len(known)])
    if check_choice("strategy", strategy, STRATEGIES) == "auto":
        strategy = "informative" if len(known) else "random"
    if strategy == "random":
        return rng.permutation(free)[:n_rows]

    indices, guesses = known, checked.values.argmax(axis=1)
    if len(known):
        of_labels = checked.take(known)
        indices, _ = match_labels(
            labels, of_labels, scores, classes, np.ones(len(of_labels)), "labels"
        )
        guesses[known] = indices
    checked = with_fitted_bounds(checked, guesses)
    return free[most_informative(checked.take(free), n_rows, checked.take(known), indices, rng)]


def _check_positions(labelled: Any, labels: Any, n_rows: int) -> Integers:
    if (labelled is None) != (labels is None):
        raise ValueError("labelled and labels go together. Pass both, or neither.")
    if labelled is None or not len(labelled):
        return np.empty(0, dtype=int)
    rows = to_numpy(labelled, "labelled")
    valid = rows.dtype.kind in "iu" and rows.ndim == 1 and 0 <= rows.min() <= rows.max() < n_rows
    if not valid or len(np.unique(rows)) < len(rows):
        raise ValueError(f"labelled must hold different row positions from 0 to {n_rows - 1}.")
    return rows
