"""Compare new scores with a fit's, and correct the fit for the class shares that they imply."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.features import features_of_rows
from gpcal._fits.fit import Fit
from gpcal._shift.prior import (
    MORE_THAN_SHARES,
    MOST_OVERLAP,
    NO_SHIFT,
    ROWS_FOR_OVERLAP,
    ShiftCheck,
    cautious_prior,
    estimate_prior,
    overlap,
    segments_p_value,
    shift_p_values,
)
from gpcal._shift.summary import sample_rows
from gpcal._utils.types import Floats, TableLike


class ShiftEvidence(NamedTuple):
    check: ShiftCheck
    ratios: Floats  # (n, K) each row's likelihoods of the classes, up to a factor


def compare_with_fit(
    fit: Fit, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None, class_axis: int
) -> ShiftEvidence:
    summary, (scores, positions) = fit.required_summary(), fit.form.check_scores(X, class_axis)
    table, rows = features_of_rows(positions, features, subgroups), sample_rows(scores)
    # Without the features, the map of the scores alone still tells the shares.
    codes = [] if table is None else fit.checked_codes(table)
    scores, codes = scores.take(rows), [column[rows] for column in codes]
    ratios = fit.probabilities_at_own_shares(scores, codes) / summary.class_prior()
    shares = estimate_prior(ratios, fit.class_prior)
    p_values = shift_p_values(summary, scores, fit.stated_prior)
    if not (codes and (segments := fit.segments())):
        return ShiftEvidence(ShiftCheck(shares, *p_values), ratios)
    members = np.array([segment.has_code[codes[segment.column]] for segment in segments])
    before, n_fitted = np.array([segment.share for segment in segments]), summary.totals.sum()
    of_features = (
        segments_p_value(members, before, 1 / (ratios @ prior), n_fitted)
        for prior in (fit.class_prior, shares)
    )
    both = (min(1.0, 2 * a, 2 * b) for a, b in zip(p_values, of_features, strict=True))
    return ShiftEvidence(ShiftCheck(shares, *both), ratios)


def adapted(fit: Fit, evidence: ShiftEvidence, force: bool) -> Fit:
    """Move the class shares towards their estimate, as far as the scores can tell."""
    check, ratios = evidence
    if force:
        return replace(fit, stated_prior=check.class_prior)
    if check.label_shift_p_value < MORE_THAN_SHARES:
        raise ValueError(
            "More than the class shares has changed: no shares explain these scores (p = "
            f"{check.label_shift_p_value:.1g}), and correcting for them may do harm. Fit again "
            "with new labels, or pass force=True."
        )
    if len(ratios) >= ROWS_FOR_OVERLAP and overlap(ratios) > MOST_OVERLAP:
        raise ValueError(
            "These scores say too little about their classes to tell the class shares. Count "
            "the shares in labelled rows and state them with with_class_prior, or pass "
            "force=True."
        )
    if check.p_value >= NO_SHIFT:
        return fit
    prior = cautious_prior(ratios, fit.class_prior, check.label_shift_p_value)
    return replace(fit, stated_prior=prior)
