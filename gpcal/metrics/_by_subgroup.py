"""Whether events occur as often as they are forecast to, within each level of some columns."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, gammainc

from gpcal._data.bins import Bins
from gpcal._data.censored import Censored, with_subgroups
from gpcal._data.dataset import Census
from gpcal._data.features import check_features, features_of_rows
from gpcal._data.groups import find_units
from gpcal._data.levels import Levels
from gpcal._data.positions import Positions
from gpcal._data.row_counts import RowCounter
from gpcal._numerics.groups import are_named
from gpcal._summaries.lazy_rows import Reading, summarised
from gpcal._summaries.partitions import Given, any_lazy
from gpcal._utils.types import Floats, IgnoreIndex, Integers, Label, TableLike
from gpcal.metrics._predictions import Predictions, check_predictions, of_summary


class RateTests(NamedTuple):
    """One entry per group, which is NaN if the group has no weight."""

    n_rows: Floats  # Kish's effective number
    predicted: Floats
    observed: Floats
    p_value: Floats  # two-sided


class Events(NamedTuple):
    forecasts: Floats
    outcomes: Floats
    weights: Floats
    sizes: Floats  # the weight of the observation that each row belongs to

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        """Return the positive class of two, or else that the top label is right."""
        (event,) = predictions.events("auto")
        weights = predictions.weights
        return cls(*event, weights, predictions.observations().sizes(weights))

    def test_rates(self, groups: Integers, n_groups: int) -> RateTests:
        """The tail of a count of unequal chances is at most about the lesser of two others.

        One is a binomial's with the same mean (Hoeffding, 1956), and the other a Poisson's with the
        same variance. A normal approximation would raise false alarms for rare events.
        """
        totals = np.bincount(groups, self.weights, n_groups)
        totals[totals == 0] = np.nan
        shares = np.nan_to_num(self.weights / totals[groups])

        def mean(values: Floats) -> Floats:
            return np.where(totals > 0, np.bincount(groups, shares * values, n_groups), np.nan)

        p, rate = mean(self.forecasts).clip(0, 1), mean(self.outcomes).clip(0, 1)
        n = totals / mean(self.sizes)
        # Overconfident forecasts understate their variance, which the residuals then show.
        squares = self.forecasts * (1 - self.forecasts), (self.outcomes - self.forecasts) ** 2
        variance = n**2 * np.maximum(*(mean(self.sizes * square) for square in squares)) / totals
        count = np.maximum(n * np.where(rate > p, rate, 1 - rate), 1e-9)
        binomial = betainc(count, n - count + 1, np.where(rate > p, p, 1 - p))
        poisson = gammainc(variance + n * abs(rate - p) + 1e-9, variance)
        p_value = np.where(abs(rate - p) < 1e-12, 1, 2 * np.minimum(binomial, poisson))
        return RateTests(n, p, rate, np.minimum(p_value, 1))

    def test_halves(self, groups: Integers, whole: RateTests) -> tuple[Floats, Floats]:
        """Test the rates below and above each group's mean forecast, which notices a wrong slope.

        It returns each group's p-value, and the mean gap of its halves from their forecasts.
        """
        high = self.forecasts > whole.predicted[groups]
        halves = self.test_rates(2 * groups + high, 2 * len(whole.predicted))
        weights = np.bincount(2 * groups + high, self.weights, len(halves.predicted))
        gaps = np.nan_to_num(weights * abs(halves.observed - halves.predicted))
        with np.errstate(invalid="ignore"):
            gap = (gaps[::2] + gaps[1::2]) / (weights[::2] + weights[1::2])
        return np.minimum(2 * np.fmin(halves.p_value[::2], halves.p_value[1::2]), 1), gap


if TYPE_CHECKING:
    import pandas as pd

FALSE_ALARMS = 0.05
N_RANGES = 5


def calibration_by_subgroup(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    subgroups: TableLike | None = None,
    *,
    features: TableLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
    groups: ArrayLike | None = None,
) -> "pd.DataFrame":
    """Compare the predicted and the observed rate in each level, worst first.

    The rate is that of the positive class of two, or of all labels of multi-label data, or
    else that of a right top label. It is tested in the whole level,
    and below and above the level's mean probability.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    subgroups : data frame, series or array-like of shape (n,) or (n, columns)
        Each row's level in one or more categorical columns; for dense outputs, each example's.
    features : optional
        Columns as for `GPCalibration.fit`. The levels of numbers and dates are their fifths.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. A single column of probabilities is taken for it.
    groups : array-like of shape (n,), optional
        Rows with the same value belong together, as the visits of a patient do. By default, so do
        those that agree in two fine-grained numeric features.

    Returns
    -------
    DataFrame
        One row per `column` and `level`, which is empty for missing values: `n_rows`, `predicted`,
        `observed`, their `ratio` observed / predicted, the mean `gap` between them in the level's
        two halves, and a `p_value` that allows for the number of levels (Holm). Levels that are
        `miscalibrated` at 5% come first, by their gap; the others follow by their evidence.
        `jeffreys_p_value` is that of the one-sided test for rating grades: it is small if the
        level's rate exceeds the predicted one, and does not allow for the number of levels.
        Of two classes, `class` names the one whose rates these are.
    """
    if any_lazy(*(given := Given(y_prob, y_true, sample_weight, features, subgroups, groups))):
        rows = summarised(given, Reading(False, classes, class_axis, ignore_index, None))
        summary = of_summary(rows, classes, ignore_index, pos_label)
        return calibration_by_subgroup(summary.labels, summary, features=rows.features)
    if isinstance(y_true, Censored):
        further = check_features(len(y_true), features, subgroups)
        y_true = with_subgroups(y_true, further)
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label
    )
    positions = predictions.positions or Positions(predictions.labels.shape)
    if (table := features_of_rows(positions, features, subgroups)) is None:
        raise ValueError("There are no columns to compare by. Pass subgroups or features.")
    if groups is None and not are_named(predictions.groups):
        units = find_units(table)
        predictions = replace(predictions, positions=None).with_groups(units)
    predictions = predictions.with_groups(groups).with_event_last()
    n_copies = 1 if predictions.label_names is None else len(predictions.label_names)
    columns = []
    for i, (name, values) in enumerate(zip(table.names, table.columns, strict=True)):
        if table.is_categorical[i]:
            levels = [level for level in Levels(name, []).extended(values).levels if level]
            codes = Levels(name, levels).codes(values)
        else:
            bins = Bins.of(name, values, RowCounter(np.ones(len(values))), N_RANGES)
            levels, codes = bins.descriptions()[:-1], bins.codes(values)
        columns.append((name if table.by_name else i, levels, np.tile(codes, n_copies)))
    found = compare_levels(
        Events.of(predictions), columns, predictions.row_weights, predictions.census
    )
    if predictions.subject and predictions.classes is not None:
        found["class"] = predictions.classes.tolist()[1]
    return found


def compare_levels(
    events: Events,
    columns: Iterable[tuple[Any, list[Any], Integers]],
    row_weights: Floats | None = None,
    census: Census | None = None,
) -> "pd.DataFrame":
    """Each column is its name, its levels and each row's place among them.

    The predicted rates are means under any `row_weights`, by which censored rows count too.
    """
    import pandas as pd

    parts, weights = [], events.weights if row_weights is None else row_weights
    for name, levels, codes in columns:
        whole = events.test_rates(codes, len(levels) + 1)
        of_halves, gap = events.test_halves(codes, whole)
        sums, totals = (
            np.bincount(codes, x, len(levels) + 1) for x in (weights * events.forecasts, weights)
        )
        predicted = sums / np.where(whole.n_rows > 0, totals, np.nan)
        n_rows = np.bincount(codes, minlength=len(levels) + 1)
        if census is not None:
            n_rows = np.rint(totals * (census.n_rows / weights.sum())).astype(int)
        part = {
            "column": name,
            "level": [*levels, ""],
            "n_rows": n_rows,
            "predicted": predicted,
            "observed": whole.observed,
            "ratio": whole.observed / np.where(predicted > 0, predicted, np.nan),
            "gap": gap,
            "p_value": 2 * np.minimum(whole.p_value, of_halves),
            "jeffreys_p_value": _jeffreys(whole),
        }
        parts.append(pd.DataFrame(part).dropna(subset="predicted"))
    table = pd.concat(parts).sort_values("p_value", kind="stable", ignore_index=True)
    table["p_value"] = _holm(table["p_value"].to_numpy())
    table["miscalibrated"] = table["p_value"] <= FALSE_ALARMS
    order = np.argsort(-table["gap"].where(table["miscalibrated"], -1).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _jeffreys(rates: RateTests) -> Floats:
    """Return the chance, under Jeffreys' prior, that the true rate is at most the predicted one."""
    n_events = rates.n_rows * rates.observed
    return betainc(n_events + 0.5, rates.n_rows - n_events + 0.5, rates.predicted)


def _holm(ascending: Floats) -> Floats:
    return np.minimum(np.maximum.accumulate(ascending * np.arange(len(ascending), 0, -1)), 1)
