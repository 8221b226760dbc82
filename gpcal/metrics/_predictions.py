"""Checked labels and probabilities, and the views of them that the metrics read."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_choice, to_numpy
from gpcal._data.censored import Censored, passed_on, with_strata
from gpcal._data.dataset import Census, Dataset, check_weights
from gpcal._data.dense import USUAL_LAYOUT, FlatRows, flatten, ignored_columns
from gpcal._data.events import class_name, find_event, names_its_class
from gpcal._data.groups import check_groups
from gpcal._data.labels import names_of_scores
from gpcal._data.multilabel import (
    check_label_matrix,
    flatten_labels,
    is_multilabel,
)
from gpcal._data.positions import Positions
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._data.targets import MISSING, Cells, SoftLabels
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.observations import Observations, find_observations
from gpcal._summaries.lazy_rows import Reading, summarised
from gpcal._summaries.partitions import Given, any_lazy
from gpcal._utils.types import Arguments, Array, Floats, IgnoreIndex, Integers, Label

TARGETS = ("auto", "top_label", "classwise", "positive_class")


class FollowUp(NamedTuple):
    outcomes: Censored  # with their strata
    weights: Floats  # before the censored rows pass theirs on


@dataclass(frozen=True)
class Predictions:
    probabilities: Floats  # (n, K); may be the caller's array
    labels: Integers
    weights: Floats
    given: Floats  # the probabilities in the shape and precision that they came in
    is_confidence: bool = False  # whether class 1 means that a prediction made elsewhere is right
    groups: Integers | None = None  # such as the image or multi-label row that each row is from
    label_names: Array | None = None  # of multi-label data, whose cells come label by label
    classes: Array | None = None
    positions: Positions | None = None  # of the rows in the caller's arrays
    ignored: tuple[int, ...] = ()  # the columns of classes whose rows were left out
    shares: Floats | None = None  # (n, K) soft labels; `labels` then has the largest of each
    event: int | None = 1  # the column of the event among two classes, if anything tells it
    follow_up: FollowUp | None = None  # of censored outcomes, whose rows then have no `weights`
    census: Census | None = None  # of the rows, if these lines are a summary of them
    memo: dict[str, Any] = field(default_factory=dict)  # shared by copies with other labels

    @classmethod
    def of(cls, dataset: Dataset, given: Floats) -> Self:
        scores, target = dataset.scores, dataset.target
        shares = target.shares if isinstance(target, SoftLabels) else None
        arrays = scores.values, dataset.labels, dataset.weights, given
        return cls(*arrays, groups=scores.groups, shares=shares)

    @classmethod
    def of_cells(cls, matrix: Dataset[Cells], names: Array) -> Self:
        """Return each cell of multi-label probabilities as a row of two classes."""
        scores, outcomes = matrix.scores, matrix.target.outcomes.T.ravel()
        (n_rows, n_labels), given = scores.values.shape, scores.values.T.reshape(-1, 1)
        p, weights = given.astype(float).clip(0, 1), np.tile(matrix.weights, n_labels)
        groups = np.tile(np.arange(n_rows) if scores.groups is None else scores.groups, n_labels)
        both, labels = np.hstack([1 - p, p]), (outcomes == 1).astype(np.intp)
        return cls(both, labels, weights * (outcomes != MISSING), given, False, groups, names)

    def with_groups(self, groups: ArrayLike | None) -> Self:
        """Say which of the caller's rows belong together."""
        if groups is None:
            return self
        n_labels = 1 if self.label_names is None else len(self.label_names)
        aligned = self.positions.aligned(groups, "groups") if self.positions else groups
        keys = check_groups(aligned, len(self.labels) // n_labels)
        return replace(self, groups=np.tile(keys, n_labels), memo={})

    @property
    def row_weights(self) -> Floats:
        """The weights with which each row counts as itself, also if it is censored."""
        return self.weights if self.follow_up is None else self.follow_up.weights

    def with_row_weights(self, weights: Floats) -> Self:
        if self.follow_up is None:
            return replace(self, weights=weights)
        known = passed_on(self.follow_up.outcomes, weights)
        return replace(self, weights=known, follow_up=self.follow_up._replace(weights=weights))

    def expected_rate(self) -> float:
        """Return the mean probability of the second class. A censored row has one too."""
        risks = self._pick(np.ones_like(self.labels))
        return float(np.average(risks, weights=self.row_weights))

    def of_each_label(self) -> Iterator["Predictions"]:
        n_labels = 1 if self.label_names is None else len(self.label_names)
        memos = self.memo.setdefault("labels", [{} for _ in range(n_labels)])
        parts = self.probabilities, self.labels, self.weights, self.given
        groups = np.split(self.groups, n_labels)[0] if self.groups is not None else None
        has_groups = groups is not None and len(np.unique(groups)) < len(groups)
        for p, labels, weights, given, memo in zip(
            *(np.split(part, n_labels) for part in parts), memos, strict=True
        ):
            yield Predictions(
                p, labels, weights, given, groups=groups if has_groups else None, memo=memo
            )

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Array:
        """Predictions may stand wherever probabilities do."""
        return np.asarray(self.given, dtype)

    @property
    def precision(self) -> float:
        """The rounding error of the probabilities."""
        return float(np.finfo(self.given.dtype).eps) / 2

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    def of_true_class(self) -> Floats:
        """Return the true class's probability.

        With soft labels, that is a mean over a row's votes.
        """
        if self.shares is None:
            return self._pick(self.labels)
        return np.einsum("nk,nk->n", self.shares, self.probabilities.clip(0, 1))

    def outcomes(self, columns: Integers | int) -> Floats:
        """Return 1 where a row's class is that of its column and else 0, or a soft
        label's share.
        """
        if self.shares is None:
            return (self.labels == columns).astype(float)
        return self.shares[np.arange(len(self.shares)), columns]

    @property
    def subject(self) -> str | None:
        """The words for the class that plots and tables of two classes are about."""
        is_one_class = self.probabilities.shape[1] == 2 and not self.is_confidence
        return class_name(self.classes, 1) if is_one_class and self.classes is not None else None

    def with_event_last(self) -> "Predictions":
        """Swap two classes if the event is the first."""
        if self.event != 0:
            return self
        given = self.given[:, ::-1] if self.given.shape[1] == 2 else 1 - self.given
        return replace(
            self,
            probabilities=self.probabilities[:, ::-1],
            labels=1 - self.labels,
            given=given,
            classes=None if self.classes is None else self.classes[::-1],
            shares=None if self.shares is None else self.shares[:, ::-1],
            event=1,
            memo=self.memo.setdefault("swapped", {}),
        )

    def refuse_soft_labels(self, what: str, remedy: str) -> None:
        if self.shares is not None:
            raise ValueError(
                f"{what} has no meaning for soft labels, since it assumes the noise of one label "
                f"per row. {remedy}"
            )

    def top_label(self) -> tuple[Floats, Floats]:
        """Return each row's largest probability, and 1 where that class is the true one, else 0."""
        if self.is_confidence:
            return self._pick(np.ones_like(self.labels)), self.outcomes(1)
        if "top" not in self.memo:
            if (p := self.probabilities).shape[1] == 2:  # NumPy is slow on such short rows.
                top = (p[:, 1] > p[:, 0]).astype(np.intp)
            else:
                top = np.concatenate([p[rows].argmax(axis=1) for rows in row_blocks(*p.shape)])
            self.memo["top"] = top, self._pick(top)
        top, confidence = self.memo["top"]
        return confidence, self.outcomes(top)

    def observations(self) -> Observations:
        if "observations" not in self.memo:
            scores = Scores(
                self.probabilities, False, self.given.shape[1], True, groups=self.groups
            )
            known = self.census and self.census.observations(self.weights)
            self.memo["observations"] = known or find_observations(
                scores, self.labels, self.weights
            )
        return self.memo["observations"]

    def every_outcome(self, rows: Integers) -> "Predictions":
        """Return these rows of a table of counts, each once with every label."""
        n_classes = self.probabilities.shape[1]
        labels, rows = np.tile(np.arange(n_classes), len(rows)), rows.repeat(n_classes)
        memo = {"observations": self.observations()._replace(ids=np.arange(len(rows)))}
        return Predictions(
            self.probabilities[rows],
            labels,
            self.weights[rows],
            self.given[rows],
            self.is_confidence,
            classes=self.classes,
            ignored=self.ignored,
            event=self.event,
            memo=memo,
        )

    def squared_norms(self) -> Floats:
        if "norms" not in self.memo:
            self.memo["norms"] = np.einsum("nk,nk->n", *[self.probabilities] * 2, dtype=float)
        return self.memo["norms"]

    def distinct_risks(self) -> tuple[Floats, Integers]:
        """Return the second class's distinct probabilities, and each row's place among them."""
        if "risks" not in self.memo:
            risks = self._pick(np.ones_like(self.labels))
            self.memo["risks"] = np.unique(risks, return_inverse=True)
        return self.memo["risks"]

    def judged_columns(self) -> Integers:
        """An ignored class never occurs among the rows, so it cannot be judged on its own."""
        return np.setdiff1d(np.arange(self.probabilities.shape[1]), self.ignored)

    def resolve_target(self, target: str) -> str:
        """Of two classes, "auto" avoids the top label, whose errors on either side of ½ cancel."""
        if check_choice("target", target, TARGETS) != "auto":
            return target
        return "positive_class" if self.probabilities.shape[1] == 2 else "top_label"

    def events(self, target: str) -> Iterator[tuple[Floats, Floats]]:
        """Yield the forecast and the 0/1 outcome of each event that `target` names."""
        n_classes, target = self.probabilities.shape[1], self.resolve_target(target)
        if target == "top_label":
            yield self.top_label()
            return
        if target == "positive_class" and n_classes != 2:
            raise ValueError(
                f"target='positive_class' needs two classes, but y_prob has {n_classes}. "
                "Use target='classwise' or 'top_label'."
            )
        for k in self.judged_columns() if target == "classwise" else [1]:
            yield (
                self.probabilities[:, k].astype(float).clip(0, 1),
                self.outcomes(k),
            )

    def _pick(self, columns: Integers) -> Floats:
        return self.probabilities[np.arange(len(columns)), columns].astype(float).clip(0, 1)


def fastest_form(predictions: Predictions, metric: object) -> Any:
    """Return the `y_prob` to give `metric`: our own metrics need not check and scan it again."""
    metric = getattr(metric, "function", metric)
    home = getattr(getattr(metric, "func", metric), "__module__", None) or ""
    return predictions if home.startswith("gpcal.metrics.") else predictions.given


def options_of(estimator: BaseEstimator) -> Arguments:
    """Return what a metric must know to read the probabilities of a fitted estimator."""
    layout = {name: getattr(estimator, name, default) for name, default in USUAL_LAYOUT.items()}
    is_usual = layout["class_axis"] == -1 and layout["ignore_index"] is None
    return {"classes": estimator.classes_} | ({} if is_usual else layout)


def check_predictions(
    y_true: Any,
    y_prob: Any,
    sample_weight: ArrayLike | None,
    classes: ArrayLike | None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
    groups: ArrayLike | None = None,
) -> Predictions:
    """`y_prob` may be `Predictions` already, if `y_true` holds its column indices."""
    if any_lazy(*(given := Given(y_prob, y_true, sample_weight, groups=groups))):
        rows = summarised(given, Reading(False, classes, class_axis, ignore_index, None))
        return of_summary(rows, classes, ignore_index, pos_label)
    form = classes, class_axis, ignore_index, pos_label
    return _of_rows(y_true, y_prob, sample_weight, *form).with_groups(groups)


def of_summary(
    rows: FlatRows, classes: ArrayLike | None, ignore_index: IgnoreIndex, pos_label: Label | None
) -> Predictions:
    predictions = _of_rows(rows.y, rows.X, rows.sample_weight, classes, -1, ignore_index, pos_label)
    return replace(predictions, census=rows.census).with_groups(rows.groups)


def _of_rows(
    y_true: Any,
    y_prob: Any,
    sample_weight: ArrayLike | None,
    classes: ArrayLike | None,
    class_axis: int,
    ignore_index: IgnoreIndex,
    pos_label: Label | None,
) -> Predictions:
    if isinstance(y_prob, Predictions):
        weights = y_prob.weights if sample_weight is None else np.asarray(sample_weight)
        event = y_prob.event
        if pos_label is not None and y_prob.classes is not None:
            event = find_event(y_prob.classes, pos_label)
        return replace(y_prob, labels=y_true, weights=weights, event=event)
    if is_multilabel(y_true, y_prob, class_axis, ignore_index):
        return check_multilabel(y_true, y_prob, sample_weight, classes, class_axis, ignore_index)
    rows = flatten(y_prob, y_true, sample_weight, class_axis, ignore_index, "y_prob")
    with rows.positions.explained():
        values = as_float_matrix(rows.X, "y_prob")
        remedy = "If these are logits, apply a softmax first."
        scores = check_scores(values, logits=False, name="y_prob", remedy=remedy)
        score_names = names_of_scores(rows.X, values.shape[1])
        is_censored = isinstance(rows.y, Censored)
        if classes is None and pos_label is not None and len(score_names) == 1 and not is_censored:
            classes = _with_event_second(rows.y, pos_label, score_names)
    dataset, names = rows.dataset(scores, classes, "y_true")
    event, follow_up = None, None
    if is_censored:
        weights = check_weights(sample_weight, len(scores))
        follow_up = FollowUp(with_strata(rows.y, weights), weights)
    if len(names) == 2:
        event = find_event(
            names, pos_label, are_listed=classes is not None, score_names=score_names
        )
    elif pos_label is not None:
        raise ValueError(f"pos_label needs two classes, but y_prob has {len(names)}. Leave it out.")
    return replace(
        Predictions.of(dataset, values),
        classes=names,
        positions=rows.positions,
        ignored=ignored_columns(names, ignore_index),
        event=event,
        follow_up=follow_up,
    )


def _with_event_second(
    y_true: Any, pos_label: Label, score_names: list[Hashable]
) -> ArrayLike | None:
    """A single column is the event's, as in scikit-learn, unless its name says otherwise."""
    seen = list(dict.fromkeys(to_numpy(y_true, "y_true").ravel().tolist()))
    others = [label for label in seen if label != pos_label]
    if len(others) > 1 or names_its_class(score_names, seen):
        return None
    opposite = f"not {pos_label}" if isinstance(pos_label, str) else 1 - cast(float, pos_label)
    return cast(ArrayLike, [*(others or [opposite]), pos_label])


def check_multilabel(
    y_true: Any,
    y_prob: Any,
    sample_weight: ArrayLike | None,
    classes: ArrayLike | None,
    class_axis: int,
    ignore_index: IgnoreIndex,
) -> Predictions:
    rows = flatten_labels(y_prob, y_true, sample_weight, class_axis, ignore_index)
    remedy = "If these are logits, apply a sigmoid first."
    matrix, names = check_label_matrix(rows, False, ignore_index, classes, remedy)
    return replace(Predictions.of_cells(matrix, names), positions=rows.positions)
