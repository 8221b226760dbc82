"""Which of two classes is the event: the one that a recall, a rate or a net benefit is about."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from gpcal._data.arguments import preview
from gpcal._data.names import NEGATIVES, POSITIVES, class_named_by, fold, tidy_label
from gpcal._utils.types import Array, Label


def find_event(
    classes: Array,
    pos_label: Label | None = None,
    *,
    are_listed: bool = False,
    score_names: Sequence[object] = (None, None),
) -> int | None:
    """Return the event's place among the two `classes`, or None if nothing tells it.

    If the user has listed the classes, the event is the second. `score_names` has an entry for each
    column of scores. A single column is for the second class.
    """
    labels = classes.tolist()
    if pos_label is not None:
        if pos_label not in labels:
            raise ValueError(f"pos_label is {pos_label!r}. Choose one of {preview(classes)}.")
        return labels.index(pos_label)
    if are_listed and len(score_names) == 1:
        return 1
    words = [fold(tidy_label(label)) for label in labels]
    for event in (1, 0):
        if words[event] in {*POSITIVES, "1"} and words[1 - event] in {*NEGATIVES, "0", "-1"}:
            return event
    return 1 if are_listed or names_its_class(score_names, labels) else None


def names_its_class(score_names: Sequence[object], labels: Sequence[object]) -> bool:
    """Return whether there is a single column of scores with a name such as "p_fraud"."""
    if len(score_names) != 1 or not isinstance(name := score_names[0], str):
        return False
    return class_named_by(name, list(map(tidy_label, labels))) is not None


def required_event(event: int | None, classes: Array, remedy: str = "pos_label={!r}") -> int:
    """Return the event, or ask for it. The `remedy` has a field for a class."""
    if event is None:
        first, second = (remedy.format(label) for label in classes.tolist())
        raise ValueError(
            f"The result depends on which of the classes {preview(classes)} is the event, and "
            f"their names do not tell. Pass {first} or {second}."
        )
    return event


def event_of(estimator: BaseEstimator, pos_label: Label | None = None) -> int | None:
    """Return the event's column in the probabilities of any fitted classifier of two classes."""
    if pos_label is None and hasattr(estimator, "fit_"):
        return estimator.fit_.form.event
    return find_event(estimator.classes_, pos_label)


def class_name(classes: Array, column: int) -> str:
    """Return the words for a class in a sentence or on an axis."""
    return f"class {classes.tolist()[column]!r}"
