"""The one extension of binary calibration methods to K classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpcal._data.dataset import Dataset
from gpcal._fits.binary_maps import BinaryMap, Steps
from gpcal._fits.one_vs_rest import OneVsRestMap
from gpcal._numerics.binned_rows import MOST_EXACT, TwoClassRows
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores
from gpcal._numerics.repeats import discount
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Floats, Integers
from gpcal.baselines._base import Baseline

SATURATED = 36.0  # the margin beyond which a probability rounds to 1


class OneVsRest(Baseline):
    """Fits one binary map per class and normalises each row; for two classes, a single map.

    A class with no example, or nothing else, gets the constant of Laplace's rule of succession.
    A row to which no map gives anything keeps the classifier's own probabilities.
    """

    _reads_log_odds = False
    _needs_both_outcomes = True

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        """Fit to distinct (input, outcome) pairs in ascending order."""
        raise NotImplementedError

    def _reduced(self, inputs: Floats, outcomes: Integers, weights: Floats) -> TwoClassRows:
        """Replace very many rows by fewer that would give the same map."""
        return inputs, outcomes, weights

    def _fit_common_map(self, rows: Dataset) -> OneVsRestMap:
        return self._fit_each_class(rows, self._fit_binary)

    def _fit_each_class(
        self, rows: Dataset, fit_binary: Callable[[Floats, Floats, Floats], BinaryMap]
    ) -> OneVsRestMap:
        scores, labels, weights = rows.arrays
        unfitted = OneVsRestMap([], self._reads_log_odds, _margin_if_saturated(*rows.arrays))
        inputs, maps = unfitted.inputs(scores), []
        effect = cache(partial(discount, scores, labels, weights))
        fitted = [1] if scores.n_classes == 2 else range(scores.n_classes)
        for k in if_slow(fitted, "Classes", len(fitted)):
            used = np.abs(inputs[k]) < -MASKED_LOGIT / 2  # the log-odds of a mask say nothing
            kept = slice(None) if used.all() else used
            seen, is_class, mass = inputs[k, kept], labels[kept] == k, weights[kept]
            if len(seen) > MOST_EXACT:
                seen, is_class, mass = self._reduced(seen, is_class, mass)
            # Merging equal rows makes even loosely converged solvers ignore order and repetition.
            values, place = np.unique(seen, return_inverse=True)
            totals = np.bincount(2 * place + is_class, mass).astype(float)
            pairs = np.flatnonzero(totals)
            outcomes, merged = (pairs % 2).astype(float), totals[pairs]
            if np.count_nonzero(np.diff(outcomes)) < 2:  # Only the rows' number restrains the map.
                merged /= effect()
            if 0 < outcomes.sum() < len(pairs) or not self._needs_both_outcomes:
                maps.append(fit_binary(values[pairs // 2], outcomes, merged))
            else:
                maps.append(Steps.constant((merged @ outcomes + 1) / (merged.sum() + 2)))
        return replace(unfitted, maps=maps)


def _margin_if_saturated(scores: Scores, labels: Integers, weights: Floats) -> float | None:
    """Return the median margin of the top class, if probabilities would lose differences that
    matter.

    They do if the logits are of extreme size, or if 5% of the errors have a probability of 1.
    """
    _, margins, is_right = scores.with_bounds(ScoreBounds(unit=scores.bounds.unit)).leads(labels)
    largest = -scores.bounds.floor if scores.bounds.soft_floor else -MASKED_LOGIT / 2
    used = (margins > 0) & (margins < largest)  # Neither ties nor zeros and markers count.
    margins, errors, weights = margins[used], (weights * ~is_right)[used], weights[used]
    is_saturated = errors[margins > SATURATED].sum() > 0.05 * errors.sum()
    if not used.any() or not (is_saturated or scores.bounds.unit != 1):
        return None
    order = np.argsort(margins)
    below = np.cumsum(weights[order])
    return float(margins[order[np.searchsorted(below, below[-1] / 2)]])
