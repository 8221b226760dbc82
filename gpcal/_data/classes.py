"""The class of each column of scores, where the caller has not listed them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from gpcal._data.arguments import first_row, preview, to_numpy
from gpcal._data.names import (
    NEGATIVES,
    POSITIVES,
    class_named_by,
    find_families,
    fold,
    folding_for,
    tidy_label,
)
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Floats, Integers

SAMPLED_SCORES, FEWEST_ROWS = 2**16, 256
CLEAR = 3.0  # standard errors
MOST_SEARCHED_CLASSES = 256


class Agreement:
    """Whether each column ranks higher in the rows of its own label.

    `places` numbers each row's label. A matching holds the column of each of these numbers.
    """

    def __init__(self, scores: Scores, places: Integers, weights: Floats) -> None:
        rows = np.flatnonzero(weights)
        rows = rows[:: 1 + len(rows) // max(SAMPLED_SCORES // scores.n_classes, FEWEST_ROWS)]
        self.scores, self.weights = scores.take(rows), weights[rows] / weights[rows].max()
        self.labels, self.places = np.unique(places[rows], return_inverse=True)

    def prefers(self, rival: Integers, matching: Integers, margin: float = CLEAR) -> bool:
        """Return whether `rival` suits the scores better than `matching`, by `margin` standard
        errors.
        """
        both = np.stack([rival, matching])[:, self.labels]
        moved = np.flatnonzero(both[0] != both[1])
        if not len(moved):
            return False
        columns, places = np.unique(both[:, moved].ravel(), return_inverse=True)
        of_rival, of_matching = self._z_scores(columns)[moved, places.reshape(2, -1)]
        # Two labels that trade columns give four terms, which are at worst wholly correlated.
        return bool((of_rival - of_matching).sum() > margin * np.sqrt(8 * len(moved)))

    def better_than(self, matching: Integers) -> Integers | None:
        """Return the best matching, if it leads by more than a search through all of
        them explains.
        """
        if (n_classes := self.scores.n_classes) > MOST_SEARCHED_CLASSES:
            return None
        z = np.zeros((len(matching), n_classes))
        z[self.labels] = self._z_scores(np.arange(n_classes))
        best = linear_sum_assignment(z, maximize=True)[1]
        by_chance = CLEAR + np.sqrt(n_classes * np.log(n_classes)) / 2
        return best if self.prefers(best, matching, by_chance) else None

    def _z_scores(self, columns: Integers) -> Floats:
        """Return how high each of `columns` ranks in the rows of each sampled label."""
        ranks = rankdata(self.scores.log_probabilities()[:, columns], axis=0)
        ranks -= np.average(ranks, axis=0, weights=self.weights)
        sums = np.zeros((len(self.labels), len(columns)))
        np.add.at(sums, self.places, self.weights[:, None] * ranks)
        shares = np.bincount(self.places, self.weights) / self.weights.sum()
        variances = np.outer(shares * (1 - shares), self.weights**2 @ ranks**2)
        return sums / np.sqrt(np.where(variances > 0, variances, 1))


CLASSES_REMEDY = "Pass classes=[...] with the label of each column of scores, in order."
NEGATIONS = ("no", "non", "not")
Classes = Array


def check_classes(classes: ArrayLike | None, n_classes: int) -> Classes:
    given = to_numpy(classes, "classes").copy()
    if given.shape != (n_classes,) or len(set(given.tolist())) != n_classes:
        raise ValueError(
            f"classes must hold {n_classes} different labels, one for each class of the scores, "
            f"but is {preview(given.ravel())}. {CLASSES_REMEDY}"
        )
    return given


@dataclass(frozen=True)
class LabelHints:
    """What can tell which column a label belongs to.

    The labels and the columns' names decide. The scores can only cause an error.
    """

    seen: Array  # the sorted distinct labels
    places: Integers  # of each row's label among those
    scores: Scores
    weights: Floats
    columns: Sequence[Hashable]  # the names of the scores, if they have any
    dtype: Any  # of the labels, which may list categories
    name: str  # of the labels, for messages

    def classes(self) -> Classes:
        """Return what the hints state, or else the labels in sorted order."""
        if (classes := self.stated()) is None:
            self._refuse_unless_one_label_per_column(self._column_names_as_labels())
            classes = self.seen
        if (rival := self.better_than(classes)) is not None:
            raise ValueError(
                f"The labels in {self.name} would be matched to the columns as {preview(classes)}, "
                f"but the scores suit the order {preview(rival)} far better. {CLASSES_REMEDY} "
                "Drop any rows whose label only marks padding."
            )
        return classes

    def stated(self) -> Classes | None:
        """Return the classes by the first rule that applies, for arrays and files alike."""
        rules = [self._from_names, self._from_affixes, self._from_one_name, self._from_categories]
        rules += [self._no_and_yes, self._as_indices, self._counted_from_one]
        return next((classes for rule in rules if (classes := rule()) is not None), None)

    def better_than(self, classes: Classes) -> Classes | None:
        """Return another reading of the labels, if the scores plainly suit it better than
        `classes`.
        """
        if self._from_names() is not None:
            return None
        indices = np.arange(len(classes))
        possible = (
            indices,
            indices + 1,
            np.sort(classes),
            self._categories(),
            self._with_named_class_last(),
        )
        matching = self._matching(classes)
        for rival in (order for order in possible if order is not None):
            other = self._matching(rival)
            if (
                other.min() >= 0
                and (other != matching).any()
                and self._agreement.prefers(other, matching)
            ):
                return rival
        if classes.tolist() == indices.tolist():  # Column indices have no other order.
            return None
        if (best := self._agreement.better_than(matching)) is None:
            return None
        return self.seen[np.argsort(best)]

    @cachedproperty
    def _agreement(self) -> Agreement:
        return Agreement(self.scores, self.places, self.weights)

    def _matching(self, classes: Classes) -> Integers:
        """Return the column of each label that was seen, or -1."""
        column_of = {label: column for column, label in enumerate(classes.tolist())}
        return np.array([column_of.get(label, -1) for label in self.seen.tolist()])

    def _as_indices(self) -> Classes | None:
        seen, indices = self.seen, np.arange(self.scores.n_classes)
        if seen.dtype.kind not in "biuf" or not np.isin(seen, indices).all():
            return None
        return indices.astype(bool) if seen.dtype == bool and len(indices) == 2 else indices

    def _counted_from_one(self) -> Classes | None:
        """Return the numbers 1 to K, if the labels are at least half of them."""
        numbers = 1 + np.arange(self.scores.n_classes)
        are_enough = self.seen.dtype.kind in "iuf" and len(self.seen) >= len(numbers) / 2
        is_partial = are_enough and len(self.seen) < len(numbers)
        return numbers if is_partial and np.isin(self.seen, numbers).all() else None

    def _no_and_yes(self) -> Classes | None:
        if self.seen.dtype.kind != "U" or not len(self.seen) == self.scores.n_classes == 2:
            return None
        orders = self.seen, self.seen[::-1]
        return next(
            (o for o in orders if fold(o[0]) in NEGATIVES and fold(o[1]) in POSITIVES), None
        )

    def _column_names_as_labels(self) -> Classes | None:
        is_complete = len(self.columns) == self.scores.n_classes
        return _typed_like(self.seen, self.columns) if is_complete else None

    def _from_names(self) -> Classes | None:
        named = self._column_names_as_labels()
        if named is None or not np.isin(self.seen, named).all():
            return None
        return check_classes(named, self.scores.n_classes)

    def _from_affixes(self) -> Classes | None:
        """Return names such as ".pred_poor" and ".pred_good", if they cover the labels."""
        if len(names := list(map(str, self.columns))) != self.scores.n_classes:
            return None
        texts, key = list(map(tidy_label, self.seen.tolist())), folding_for(names)
        spelling = dict(zip(map(key, texts), self.seen.tolist(), strict=True))
        for family in (
            [] if set(names) & set(texts) else find_families(dict(enumerate(names)), texts)
        ):
            parts = [spelling.get(key(part), part) for part in family.classes.values()]
            classes = _typed_like(self.seen, parts)
            if classes is None or len(set(classes)) < len(names):
                continue
            if self._matching(classes).min() >= 0:
                return classes
        return None

    def _from_one_name(self) -> Classes | None:
        """A single column is for the class that its name ends in. "fold_0" names no class."""
        if (classes := self._with_named_class_last()) is None:
            return None
        is_plain = self.seen.dtype.kind == "U" or fold(self.columns[0]).startswith(("p", "class"))
        return classes if is_plain else None

    def _with_named_class_last(self) -> Classes | None:
        """Return the two labels, if a single column's name ends in one.

        "not_churn" names the other.
        """
        if len(self.columns) != 1 or len(self.seen) != 2 or not isinstance(self.columns[0], str):
            return None
        texts = list(map(tidy_label, self.seen.tolist()))
        if (named := class_named_by(self.columns[0], texts)) is None:
            return None
        is_negated = class_named_by(self.columns[0], [f"{word} {named}" for word in NEGATIONS])
        return self.seen if (named == texts[1]) != bool(is_negated) else self.seen[::-1]

    def _categories(self) -> Classes | None:
        categories: Any = getattr(self.dtype, "categories", None)
        if not hasattr(categories, "to_list") or len(categories) != self.scores.n_classes:
            return None
        return np.array(categories.to_list())

    def _from_categories(self) -> Classes | None:
        """Ordered categories keep their order. Others are read as plain labels would be."""
        if (categories := self._categories()) is None or getattr(self.dtype, "ordered", True):
            return categories
        return None if len(self.seen) == len(categories) else np.sort(categories)

    def _refuse_unless_one_label_per_column(self, named: Classes | None) -> None:
        seen, n_classes = self.seen, self.scores.n_classes
        if seen.dtype.kind == "f" and (fractional := seen != np.rint(seen)).any():
            row, label = self._first(fractional)
            raise ValueError(
                f"Unknown label type: {self.name} is continuous; row {row} is {label:g}. "
                f"If such values really name classes, say so. {CLASSES_REMEDY}"
            )
        if (marker := _padding_marker(seen, n_classes)) is not None:
            row, label = self._first(seen == marker)
            raise ValueError(
                f"The unknown label {label!r} in row {row} of {self.name} looks like a marker of "
                f"padding among column indices. Drop such rows, as ignore_index={label!r} does, "
                f"unless it is a class. "
                f"{CLASSES_REMEDY}"
            )
        if len(seen) == n_classes:
            if named is None or not _contradicts(seen, named):
                return
            row, label = self._first(~np.isin(seen, named))
            raise ValueError(
                f"Row {row} of {self.name} has the unknown label {label!r}; the columns are "
                f"{preview(named)}. Correct the label or the name. {CLASSES_REMEDY}"
            )
        if named is not None and np.isin(seen, named).any():
            stray = ~np.isin(seen, named)
        elif seen.dtype.kind in "biuf":
            stray = (seen < 0) | (seen >= n_classes)
        else:  # The rarest label is the likeliest slip.
            counts = np.bincount(self.places)
            stray = counts == counts.min()
        row, label = self._first(stray)
        raise ValueError(
            f"Cannot tell which of the {n_classes} columns of scores belongs to the unknown label "
            f"{label!r} in row {row}: {self.name} holds {len(seen)} different labels, "
            f"{preview(seen)}. Correct the label if it is wrong. {CLASSES_REMEDY}"
        )

    def _first(self, flags: NDArray[np.bool_]) -> tuple[int, Any]:
        """Return the first row whose label is flagged, and that label."""
        row = first_row(flags[self.places])
        return row, self.seen.tolist()[self.places[row]]


def _padding_marker(seen: Array, n_classes: int) -> Any:
    """Return the label, such as -100 or 255, that lies far from others which count from 0 or 1."""
    if seen.dtype.kind not in "iuf":
        return None
    values = seen.astype(float)
    is_index = (values >= 0) & (values <= n_classes)
    strays = values[~is_index]
    if not 0 < len(strays) <= 2 or not is_index.any():
        return None
    if n_classes == 2 and values.tolist() != [1, 255] and len(seen) == 2:
        return strays[0] if strays[0] < -9 else None  # 0 and 255 are the two values of a mask.
    breaks_the_run = len(set(np.diff(values))) > 1 or len(seen) == 2
    is_far = (strays < 0) | (strays >= max(99, n_classes + 2))
    return strays[0] if breaks_the_run and is_far.all() else None


def _typed_like(seen: Array, columns: Any) -> Array | None:
    """Return names as labels of the same type as `seen`; "7" can name the label 7."""
    names = np.array([str(column) for column in columns])
    if seen.dtype.kind == "U":
        return names
    if seen.dtype == bool and set(names) == {"False", "True"}:
        return names == "True"
    try:
        numbers = names.astype(np.float64)
    except ValueError:
        return None
    if seen.dtype == bool and set(numbers) == {0, 1}:
        return numbers == 1
    whole = np.isfinite(numbers).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers


def _contradicts(seen: Array, named: Array) -> bool:
    """Return whether sorted order would put a text label in a column other than the
    one it names.
    """
    return seen.dtype.kind == "U" and bool((np.isin(seen, named) & (seen != named)).any())
