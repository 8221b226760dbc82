"""The class of each column of scores, where the caller has not listed them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import NDArray

from gpcal._numerics.scores import Scores
from gpcal._utils.types import Integers
from gpcal._utils.warnings import warn
from gpcal._validation.agreement import CLEAR, Agreement
from gpcal._validation.arrays import first_row, preview, to_numpy
from gpcal._validation.families import find_families
from gpcal._validation.names import (
    NEGATIVES,
    POSITIVES,
    class_named_by,
    fold,
    folding_for,
    tidy_label,
)

CLASSES_REMEDY = "Pass classes=[...] with the label of each column of scores, in order."
MOST_CHECKED_CLASSES = 256
Classes = NDArray[Any]


def check_classes(classes: Any, n_classes: int) -> Classes:
    given = to_numpy(classes, "classes").copy()
    if given.shape != (n_classes,) or len(set(given.tolist())) != n_classes:
        raise ValueError(
            f"classes must hold {n_classes} different labels, one for each class of the scores, "
            f"but is {preview(given.ravel())}. {CLASSES_REMEDY}"
        )
    return given


@dataclass(frozen=True)
class Clues:
    """All that can tell which column a label belongs to."""

    seen: NDArray[Any]  # the sorted distinct labels
    places: Integers  # of each row's label among those
    scores: Scores
    columns: list[Any]  # the names of the scores, if they have any
    dtype: Any  # of the labels, which may list categories
    name: str  # of the labels, for messages

    def classes(self) -> Classes:
        """What the clues state, or else the labels in sorted order."""
        if (classes := self.stated()) is not None:
            return classes
        self._refuse_unless_one_label_per_column(self._column_names_as_labels())
        self._doubt(self.seen, "in sorted order")
        return self.seen

    def stated(self) -> Classes | None:
        """The classes by the first rule that applies, for arrays and files alike."""
        named = self._column_names_as_labels()
        if named is not None and np.isin(self.seen, named).all():
            return check_classes(named, self.scores.n_classes)
        rules = self._from_affixes, self._from_one_name, self._from_categories, self._no_and_yes
        found = (rule() for rule in (*rules, self._as_indices, self._counted_from_one))
        return next((classes for classes in found if classes is not None), None)

    @cachedproperty
    def _agreement(self) -> Agreement:
        return Agreement(self.scores, self.places)

    def _matching(self, classes: Classes) -> Integers:
        return np.array([classes.tolist().index(label) for label in self.seen.tolist()])

    def _lead(self, classes: Classes, other: Classes) -> float:
        return self._agreement.lead(self._matching(classes), self._matching(other))

    def _as_indices(self) -> Classes | None:
        seen, indices = self.seen, np.arange(self.scores.n_classes)
        if seen.dtype.kind not in "biuf" or not np.isin(seen, indices).all():
            return None
        return indices.astype(bool) if seen.dtype == bool and len(indices) == 2 else indices

    def _counted_from_one(self) -> Classes | None:
        """Whole numbers up to K, with at least half of them present."""
        numbers = 1 + np.arange(self.scores.n_classes)
        is_partial = self.seen.dtype.kind in "iuf" and len(numbers) / 2 <= len(self.seen) < len(
            numbers
        )
        return numbers if is_partial and np.isin(self.seen, numbers).all() else None

    def _no_and_yes(self) -> Classes | None:
        if self.seen.dtype.kind != "U" or not len(self.seen) == self.scores.n_classes == 2:
            return None
        first, second = map(fold, self.seen)
        if first in POSITIVES and second in NEGATIVES:  # A classifier may have sorted them.
            return self.seen[::-1] if self._lead(self.seen[::-1], self.seen) > -CLEAR else self.seen
        return self.seen if first in NEGATIVES and second in POSITIVES else None

    def _column_names_as_labels(self) -> Classes | None:
        is_complete = len(self.columns) == self.scores.n_classes
        return _typed_like(self.seen, self.columns) if is_complete else None

    def _from_affixes(self) -> Classes | None:
        """Names such as ".pred_poor" and ".pred_good", if they cover the labels."""
        names, texts = list(map(str, self.columns)), list(map(tidy_label, self.seen.tolist()))
        if len(names) != self.scores.n_classes or set(names) & set(texts):
            return None
        key = folding_for(names)
        spelling = dict(zip(map(key, texts), self.seen.tolist(), strict=True))
        for family in find_families(dict(enumerate(names)), texts):
            parts = [spelling.get(key(part), part) for part in family.classes.values()]
            classes = _typed_like(self.seen, parts)
            if classes is None or len(set(classes)) < len(names):
                continue
            if not np.isin(self.seen, classes).all():
                continue
            indices = self._as_indices()
            if indices is not None and set(indices) != set(classes):  # as in "x1" and "x2"
                return classes if self._lead(classes, indices) >= 0 else None
            if indices is None or (classes != indices).any():
                self._doubt(classes, "by the columns' names")
            return classes
        return None

    def _from_one_name(self) -> Classes | None:
        """A single column that is named after the first of two classes."""
        if len(self.columns) != 1 or len(self.seen) != 2 or not isinstance(self.columns[0], str):
            return None
        texts, swapped = list(map(tidy_label, self.seen.tolist())), self.seen[::-1]
        named = class_named_by(self.columns[0], texts)
        if named != texts[0]:
            return self.seen if named is not None and self.seen.dtype.kind == "U" else None
        # "fold_0" and "not_churn" only seem to name a class, so the scores have a say.
        is_plain = self.seen.dtype.kind == "U" or fold(self.columns[0]).startswith(("p", "class"))
        needed = -CLEAR if is_plain else CLEAR
        return swapped if self._lead(swapped, self.seen) > needed else None

    def _from_categories(self) -> Classes | None:
        """The categories' own order, as in R and statsmodels, or scikit-learn's sorted one."""
        categories: Any = getattr(self.dtype, "categories", None)
        if not hasattr(categories, "to_list") or len(categories) != self.scores.n_classes:
            return None
        own = np.array(categories.to_list())
        ordinary = self._as_indices()
        ordinary = np.sort(own) if ordinary is None else ordinary
        if np.array_equal(own, ordinary) and len(self.seen) == len(own):
            return None
        lead, is_ordered = self._lead(own, ordinary), getattr(self.dtype, "ordered", True)
        if abs(lead) <= CLEAR and is_ordered and not np.array_equal(own, ordinary):
            warn(
                f"The columns of scores were taken in the order of the categories, {preview(own)}. "
                f"scikit-learn's classifiers sort them instead, and the scores do not show which "
                f"is meant. {CLASSES_REMEDY}"
            )
        classes = own if lead > (-CLEAR if is_ordered else CLEAR) else ordinary
        self._doubt(classes, "by their categories")
        return classes

    def _doubt(self, classes: Classes, how: str) -> None:
        if len(classes) > MOST_CHECKED_CLASSES:
            return
        if (better := self._agreement.better_than(self._matching(classes))) is not None:
            warn(
                f"The labels were matched to the columns {how}, as {preview(classes)}, but the "
                f"scores suit the order {preview(self.seen[np.argsort(better)])} far better. "
                f"{CLASSES_REMEDY} Drop any rows whose label only marks padding."
            )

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
        """The first row whose label is flagged, and that label."""
        row = first_row(flags[self.places])
        return row, self.seen.tolist()[self.places[row]]


def _padding_marker(seen: NDArray[Any], n_classes: int) -> Any:
    """The label, such as -100 or 255, that lies far from others which count from 0 or 1."""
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


def _typed_like(seen: NDArray[Any], columns: Any) -> NDArray[Any] | None:
    """Names as labels of the same type as `seen`; "7" can name the label 7."""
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


def _contradicts(seen: NDArray[Any], named: NDArray[Any]) -> bool:
    """Whether sorted order would put a text label in a column other than the one it names."""
    return seen.dtype.kind == "U" and bool((np.isin(seen, named) & (seen != named)).any())
