"""Soft labels: annotators' votes, or a teacher's probabilities. An item counts as one row."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_length, first_row, preview, to_numpy
from gpcal._data.classes import check_classes
from gpcal._data.column_types import QUANTITIES
from gpcal._data.labels import column_names, match_labels, names_of_scores
from gpcal._data.scores import SEVERAL_LABELS, SUM_TOLERANCE
from gpcal._data.targets import SoftLabels, Target
from gpcal._data.votes import doubt_about_votes, order_of_votes
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Floats


def match_targets(
    y: ArrayLike,
    scores: Scores,
    X: ArrayLike,
    classes: ArrayLike | None,
    weights: Floats,
    name: str = "y",
) -> tuple[Target, Array]:
    """Match hard or soft labels to the columns, and name the classes.

    Unanimous votes are hard labels.
    """
    names = column_names(y)
    if (values := to_numpy(y, name)).dtype.names:
        raise ValueError(f"{name} holds records. Pass follow-up as Censored({name}, horizon=...).")
    shares = _shares(_as_numbers(values), names, scores.n_classes, classes, name)
    if shares is None:
        labels, found = match_labels(y, scores, X, classes, weights, name)
        return Target(labels), found
    check_length(shares, len(scores), name)
    if not scores.logits and len(scores) > 1 and np.isin(scores.values, (0, 1)).all():
        raise ValueError(
            f"{name} holds shares, and every probability is 0 or 1, so the two may be swapped. "
            "Check their order. If it is right, repeat each row once for each of its votes."
        )
    known = check_classes(range(scores.n_classes) if classes is None else classes, scores.n_classes)
    if names is not None:
        score_names = names_of_scores(X, scores.n_columns)
        listed = None if classes is None else known.tolist()
        if (order := order_of_votes(names, listed, score_names)) is None:
            raise ValueError(
                f"The columns of {name} are {preview(np.array(names))}, which name neither the "
                f"classes {preview(known)} nor the columns of scores. If they are votes for "
                "classes, pass classes=[...] with these names, in the order of the scores."
            )
        shares = shares[:, np.argsort(order)]
        known = (
            np.array(score_names) if listed is None and set(score_names) == set(names) else known
        )
    is_hard = np.count_nonzero(shares) == len(shares)
    return Target(shares.argmax(axis=1)) if is_hard else SoftLabels.of(shares), known


def _as_numbers(y: Array) -> Array:
    """Return nullable and Arrow columns arrive as objects. A gap among such numbers becomes NaN."""
    if y.dtype != object or not y.size or isinstance(y.flat[0], str):
        return y
    import pandas as pd

    cells = pd.Series(y.ravel())
    if QUANTITIES.get(pd.api.types.infer_dtype(cells.dropna())) != "numbers":
        return y
    return pd.to_numeric(cells).to_numpy(float, na_value=np.nan).reshape(y.shape)


def _shares(
    y: Array, names: list[Hashable] | None, n_classes: int, classes: ArrayLike | None, name: str
) -> Floats | None:
    """Return none for hard labels, and for anything that their checks explain better."""
    if y.ndim == 1:
        return _shares_of_two(y, classes, name) if n_classes == 2 and y.dtype.kind == "f" else None
    if (
        y.ndim != 2
        or y.shape[1] != n_classes
        or y.dtype.kind not in "iuf"
        or np.isin(y, (0, 1)).all()
    ):
        return None
    totals = y.sum(axis=1, dtype=float)
    if y.max() > 1 and (doubt := doubt_about_votes(y, names)):
        columns = f" {preview(np.array(names))}" if names else ""
        raise ValueError(
            f"The columns{columns} of {name} seem to hold {doubt}. If they do count votes, divide "
            "each row by its sum."
        )
    if (is_bad := ~(np.isfinite(totals) & (totals > 0) & (y.min(axis=1) >= 0))).any():
        row = first_row(is_bad)
        raise ValueError(
            f"Row {row} of {name} has no vote, or a negative or missing one. Soft labels are "
            "counts or shares, with a column per class. Drop such rows."
        )
    are_counts = y.max() > 1
    if (
        not are_counts
        and (is_off := np.abs(totals - 1) > SUM_TOLERANCE + 0.005 * min(n_classes, 20)).any()
    ):
        row = first_row(is_off)
        raise ValueError(
            f"The shares in row {row} of {name} sum to {totals[row]:.4g}. Divide each row by its "
            f"sum. {SEVERAL_LABELS}"
        )
    return y / totals[:, None]


def _shares_of_two(y: Floats, classes: ArrayLike | None, name: str) -> Floats | None:
    """Fractions from 0 to 1 are the second class's shares, unless they are the classes."""
    if not (len(y) and y.min() >= 0 and y.max() <= 1) or np.isin(y, (0, 1)).all():
        return None
    if classes is not None and set(np.unique(y).tolist()) <= set(np.asarray(classes).tolist()):
        return None
    if classes is None and len(distinct := np.unique(y)) <= 2:
        raise ValueError(
            f"{name} holds only {distinct.tolist()}, which may be shares or the names of classes. "
            "For shares, pass classes=[0, 1]; for names, list them as classes=."
        )
    return np.column_stack([1 - y, y]).astype(float)
