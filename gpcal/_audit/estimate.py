"""`estimate`: from the user's scores and labels to the answer, with its subgroups and forecast."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from gpcal._audit.estimators import Finding
from gpcal._audit.lazy import sample_for_audit
from gpcal._audit.model import Labelled, OutcomeModel
from gpcal._audit.readings import Audit, Claimed, Reading
from gpcal._audit.result import Estimate
from gpcal._audit.rows import (
    QUANTITIES,
    CountedScores,
    Labels,
    Quantity,
    Question,
    confidence_of,
    read_scores,
)
from gpcal._audit.sampling import Gap, Ranking
from gpcal._data.arguments import check_choice, check_flag, check_level
from gpcal._data.dataset import check_weights
from gpcal._data.features import Features, check_features
from gpcal._data.groups import check_groups, find_units
from gpcal._data.levels import Levels
from gpcal._summaries.partitions import Given, any_lazy
from gpcal._utils.types import Floats, Integers, Label, TableLike

if TYPE_CHECKING:
    import pandas as pd

MOST_LEVELS = 200


def estimate(
    scores: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    of: str = "rate",
    level: float = 0.9,
    threshold: float | None = None,
    chosen_by: str | None = None,
    logits: bool = False,
    classes: ArrayLike | None = None,
    pos_label: Label | None = None,
    features: TableLike | None = None,
    subgroups: TableLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Estimate:
    """Estimate a rate, an accuracy, a precision or a recall over many rows, from a few labels.

    The scores narrow the interval as far as they predict the labels. They need not be calibrated.

    Parameters
    ----------
    scores : array-like of shape (n, K), or (n,) for the positive class of two
        The scores of all rows, or a judge's verdicts such as "pass" and "fail".
    labels : array-like of shape (n,), optional
        The true labels, with NaN or None where a row has none.
    of : {"rate", "accuracy", "precision", "recall"}
        What to estimate. Among over two classes, a precision without `pos_label` is the accuracy of
        the rows whose top probability reaches the threshold.
    level : float
        The probability that the interval holds.
    threshold : float, optional
        The probability, as the scores give it, from which a row is predicted to be of the class.
        By default that is 0.5 or, among more classes, wherever the class is the top one.
    chosen_by : {"score", "label"}, optional
        How rows came to be labelled, if not at random or by `active.draw_rows`: by their scores,
        as doubtful ones are, or by their outcome, as 50 passes and 50 fails are.
    logits, classes
        As for a calibrator.
    pos_label : label, optional
        The class that a rate, a precision or a recall is about.
    features : optional
        Further signals of each row's outcome, as for `GPCalibration.fit`.
    subgroups : series or array-like of shape (n,), optional
        Each row's system, topic or month. Each level gets an estimate of its own.
    groups : array-like of shape (n,), optional
        Rows with the same value belong together, as the answers to one question do.
    sample_weight : array-like of shape (n,), optional
        How much each row counts in the quantity.

    Returns
    -------
    Estimate
        The `estimate`, its interval from `low` to `high`, and the method `labels_needed`.

    Raises
    ------
    ValueError
        If the labelled rows do not look random, and the answer depends on `chosen_by`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> p = rng.beta(2, 0.5, 10_000)
    >>> labels = np.where(np.arange(10_000) < 200, rng.random(10_000) < p, np.nan)
    >>> result = estimate(p, labels)
    >>> result.low < 0.8 < result.high
    True
    """
    level, logits, counts = check_level(level), check_flag("logits", logits), None
    if any_lazy(scores, labels, sample_weight, features, subgroups, groups):
        given = Given(scores, labels, sample_weight, features, subgroups, groups)
        scores, labels, sample_weight, features, subgroups, groups = sample_for_audit(given, logits)
    if isinstance(scores, CountedScores):
        scores, counts = scores
    checked = read_scores(scores, logits)
    counts = np.ones(len(checked)) if counts is None else counts
    if chosen_by is not None:
        check_choice("chosen_by", chosen_by, ("score", "label"))
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(f"threshold is {threshold}. Pass a probability, also for logits.")
    known, n_rows = Labels.of(scores, checked, labels, classes, pos_label), len(checked)
    question = Question.of(check_choice("of", of, QUANTITIES), checked, known, threshold)
    weights = check_weights(sample_weight, n_rows) * counts
    quantity = question.quantity.weighted(weights)
    table = check_features(n_rows, features, subgroups)
    if np.isnan(quantity.at(guesses := question.guessed_chances())):
        raise ValueError("No row reaches the threshold, so there is no precision. Lower it.")
    keys = None if groups is None else check_groups(groups, n_rows)
    keys = find_units(table) if table is not None and keys is None else keys
    has_weight = weights[known.rows] > 0
    rows = known.rows[has_weight]
    units = np.unique(rows if keys is None else keys[rows], return_inverse=True)[1]
    labelled = Labelled(rows, question.outcomes[has_weight], units)
    ranking = Ranking.of(confidence_of(checked), counts)
    levels, strata = _strata(n_rows, subgroups)

    if len(rows):
        model = OutcomeModel.of(question.log_odds, table, labelled)
        audit = Audit(labelled, model, ranking, strata, weights, counts)
        reading = audit.read(quantity, level, chosen_by)
        chances, errors = model.chances, model.errors
    else:
        reading = Reading("none", Claimed(expit(question.log_odds)), [])
        chances, errors = guesses, np.empty(0)
    found = reading.estimator(quantity, level)
    parts = [reading.estimator(quantity.weighted(strata == k), level) for k in range(len(levels))]
    is_binary_logit = checked.logits and checked.n_columns == 1
    return Estimate(
        found.estimate,
        found.low,
        found.high,
        level,
        question.words,
        round(ranking.n_rows),
        len(rows),
        reading.name,
        [_on_scale(gap, is_binary_logit) for gap in reading.gaps],
        _by_subgroup(levels, strata, counts, rows, parts) if levels else None,
        _forecast(quantity, chances, counts, errors, labelled, ranking, reading.name, found),
        [part.influence for part in parts],
    )


def _on_scale(gap: Gap, is_log_odds: bool) -> tuple[float, float]:
    low, high = gap if is_log_odds else expit(gap).round(12).tolist()
    return low, high


def _strata(n_rows: int, subgroups: TableLike | None) -> tuple[list[str], Integers]:
    """Return the levels of the subgroups, and each row's place among them."""
    table: Features | None = check_features(n_rows, None, subgroups)
    if table is None:
        return [], np.zeros(n_rows, int)
    column = Levels(table.names[0], []).extended(table.columns[0])
    if len(table.names) > 1 or len(column.levels) > MOST_LEVELS:
        raise ValueError(
            f"subgroups must be one column with at most {MOST_LEVELS} levels. Join or merge them, "
            "and pass any other columns as features."
        )
    return column.levels, column.codes(table.columns[0])


def _by_subgroup(
    levels: list[str], strata: Integers, counts: Floats, rows: Integers, parts: list[Finding]
) -> "pd.DataFrame":
    import pandas as pd

    n_rows = np.rint(np.bincount(strata, counts, len(levels))).astype(int)
    n_labels = np.bincount(strata[rows], minlength=len(levels))
    sizes = pd.DataFrame({"level": levels, "n_rows": n_rows, "n_labels": n_labels})
    figures = pd.DataFrame([part[:3] for part in parts], columns=["estimate", "low", "high"])
    return sizes.join(figures).assign(is_assumed=n_labels == 0)


def _forecast(
    quantity: Quantity,
    chances: Floats,
    counts: Floats,
    errors: Floats,
    labelled: Labelled,
    ranking: Ranking,
    chosen_by: str,
    found: Finding,
) -> tuple[Floats, Floats]:
    """Return numbers of labels, and the variance to expect of the estimate with each."""
    n_rows, n_labels = round(ranking.n_rows), len(labelled.rows)
    sizes = np.unique(np.geomspace(1, n_rows, 40).round())
    if chosen_by == "label":  # More labels of each outcome narrow it as in any sample.
        return sizes, found.influence @ found.influence * n_labels / sizes
    gradient, spread = quantity.gradient(chances) / counts, chances * (1 - chances)
    # Groups, and a calibrator that is too sure, make the errors larger than the chances say.
    totals = np.bincount(labelled.groups, errors)
    spread *= max(1, (totals @ totals + 1) / (spread[labelled.rows].sum() + 1))
    noise, reach = (np.bincount(ranking.ties, counts * gradient**2 * x) for x in (spread, 1))
    variances = []
    for size in sizes:
        plan = (
            np.full(len(noise), size / n_rows) if chosen_by == "random" else ranking.planned(size)
        )
        others = 1 / plan - 1
        variances.append(noise @ others + (reach @ others / (np.abs(gradient) @ counts)) ** 2 / 2)
    return sizes, np.array(variances)
