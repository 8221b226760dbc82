"""Class shares: check stated ones, estimate them from scores, and test whether they changed."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array
from scipy.stats import chi2

from gpcal._data.arguments import preview, to_numpy
from gpcal._data.events import required_event
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import row_keys
from gpcal._shift.summary import ScoreSummary, find_bins, n_bins
from gpcal._utils.types import Array, Flags, Floats

PSEUDO_ROWS = 5  # per class, with the old shares
NO_SHIFT, MORE_THAN_SHARES = 0.01, 1e-4  # the p-values by which `adapt` decides
DOUBTING_ROWS = 80  # with the old shares, for scores that overlap wholly
MOST_OVERLAP, ROWS_FOR_OVERLAP = 0.99, 30


class ShiftCheck(NamedTuple):
    class_prior: Floats  # as estimated from the new scores
    p_value: float  # for the hypothesis that nothing has changed
    label_shift_p_value: float  # for the hypothesis that only the class shares have


def check_prior(given: Any, classes: Array, event: int | None) -> Floats:
    """Return one share per class, from an array, a mapping or of two classes the event's share."""
    if hasattr(given, "items"):
        shares = dict(given.items())
        if len(shares) == 1 and len(classes) == 2:
            shares = dict.fromkeys(classes.tolist(), 1 - next(iter(shares.values()))) | shares
        if set(shares) != set(classes.tolist()):
            raise ValueError(f"class_prior must have a share for each of {preview(classes)}.")
        given = [shares[label] for label in classes.tolist()]
    prior = to_numpy(given, "class_prior").astype(float)
    if prior.size == 1 and len(classes) == 2:
        event = required_event(event, classes, "{{{!r}: share}}")
        prior = np.where(np.arange(2) == event, prior.item(), 1 - prior.item())
    if prior.shape != classes.shape or not (prior.min() >= 0 and abs(prior.sum() - 1) <= 0.01):
        raise ValueError(
            f"class_prior must hold {len(classes)} shares that sum to 1, in the order "
            f"{preview(classes)}, but is {preview(prior.ravel())}. Divide counts by their sum."
        )
    return prior / prior.sum()


def estimate_prior(ratios: Floats, assumed: Floats, doubt: float = 0.0) -> Floats:
    """Return the most probable shares, by the EM algorithm of Saerens, Latinne and Decaestecker
    (2002).

    `ratios` are each row's likelihoods of the classes, up to a factor. The estimate starts at the
    `assumed` shares, and `doubt` further rows with those shares hold it there.
    """
    prior = assumed = np.maximum(assumed, 1e-12)
    pseudo = (PSEUDO_ROWS * len(assumed) + doubt) * assumed
    for _ in range(1000):
        counts = prior * (1 / (ratios @ prior) @ ratios) + pseudo
        prior, previous = counts / counts.sum(), prior
        if np.abs(prior / previous - 1).max() < 1e-5:
            break
    return prior


def cautious_prior(ratios: Floats, assumed: Floats, label_shift_p_value: float) -> Floats:
    """Return shares that move from the `assumed` ones only as far as the scores can tell.

    Where the classes' scores overlap, any small change in the scores reads as a large one in the
    shares. So the move shrinks with that overlap, and with any sign that more has changed.
    """
    surprise = -np.log(label_shift_p_value)
    return estimate_prior(ratios, assumed, DOUBTING_ROWS * overlap(ratios) * (1 + surprise))


def overlap(ratios: Floats) -> float:
    """Return 0 if each row's scores tell its class, and up to 1 if they are the same for all."""
    balanced = ratios / ratios.sum(axis=1, keepdims=True)
    return float(np.mean(1 - (balanced**2).sum(axis=1)) / (1 - 1 / ratios.shape[1]))


LEAST_COUNT, MOST_BINS = 10, 20
MANY_SCORES = 150  # more than two decimals give


def shift_p_values(
    summary: ScoreSummary, scores: Scores, stated: Floats | None
) -> tuple[float, float]:
    """Test the hypotheses that nothing has changed, and that only the class shares have.

    The first takes the `stated` class shares, or else those of the summarised rows.
    """
    table, n_classes = summary.table(), scores.n_classes
    new = np.bincount(np.concatenate(find_bins(scores)), minlength=n_bins(n_classes)) / _copies(
        scores
    )
    by_top, by_margin = (
        _merged(table[rows], new[rows], most)
        for rows, most in ((slice(n_classes + 1), np.inf), (slice(n_classes + 1, None), MOST_BINS))
    )
    unchanged = min(
        _same_distribution(old.sum(axis=1), now)
        if stated is None
        else _same_mixture(old, now, stated, 0)
        for old, now in (by_top, by_margin)
    )
    # For two classes, the margin's sign is the top class, and fitting the shares costs a degree.
    shares = _best_mixture(*by_margin) if n_classes == 2 else _best_mixture(table, new)
    return min(1.0, 2 * unchanged), _same_mixture(*by_margin, shares, int(n_classes == 2))


def segments_p_value(members: Flags, before: Floats, weights: Floats, n_fitted: float) -> float:
    """Test whether the weighted new rows fall into each segment as often as the fit's did.

    `members` has a row for each segment. The weights undo a supposed change of the class shares.
    """
    weights = weights / weights.sum()
    now = members @ weights
    variances = (members - before[:, None]) ** 2 @ weights**2
    # The weights come from the fit too, so its error counts twice.
    variances += 2 * before * (1 - before) / n_fitted
    return float(min(1, len(now) * chi2.sf(np.max((now - before) ** 2 / variances), 1)))


def _copies(scores: Scores) -> float:
    """Return Kish's factor for repeated rows.

    Without labels, only few distinct scores suggest ties.
    """
    counts = np.unique(row_keys(scores.values), return_counts=True)[1]
    counts = counts[counts < len(scores) / 20]
    return float(counts @ counts / counts.sum()) if len(counts) > MANY_SCORES else 1.0


def _merged(old: sparse.csr_array, new: Floats, most: float) -> tuple[sparse.csr_array, Floats]:
    """Join neighbouring bins until each expects enough rows of either sample."""
    n_old, n_new = old.sum(), new.sum()
    pooled = (old.sum(axis=1) + new) / (n_old + n_new)
    least, groups, group, filled = max(LEAST_COUNT / min(n_old, n_new), 1 / most), [], 0, 0.0
    for share, rest in zip(pooled, 1 - np.cumsum(pooled), strict=True):
        groups.append(group)
        if (filled := filled + share) >= least and rest >= least:
            group, filled = group + 1, 0.0
    joining = coo_array((np.ones(len(new)), (groups, np.arange(len(new))))).tocsr()
    return joining @ old, joining @ new


def _same_distribution(old: Floats, new: Floats) -> float:
    pooled = (old + new) / (old.sum() + new.sum())
    gaps = (old / old.sum() - new / new.sum()) ** 2
    statistic = (gaps / pooled).sum() / (1 / old.sum() + 1 / new.sum())
    return float(chi2.sf(statistic, len(new) - 1)) if len(new) > 1 else 1.0


def _best_mixture(old: sparse.csr_array, new: Floats) -> Floats:
    """Return the class shares under which the labels' histograms best explain `new`, by EM."""
    sizes = np.maximum(old.sum(axis=0), 1e-9)
    shares = sizes / sizes.sum()
    for _ in range(300):
        shares = shares / sizes * (old.T @ (new / np.maximum(old @ (shares / sizes), 1e-12)))
        shares = (shares + 1e-12) / (shares + 1e-12).sum()
    return shares


def _same_mixture(old: sparse.csr_array, new: Floats, shares: Floats, n_fitted: int) -> float:
    counts, observed = old.toarray(), new / new.sum()
    sizes = np.maximum(counts.sum(axis=0), 1e-9)
    expected = counts @ (shares / sizes)
    # A label's histogram is as uncertain as its rows are few, also where it happens to be empty.
    smoothed = (counts + observed[:, None] + 1 / len(new)) / (sizes + 2)
    smoothed *= np.maximum((1 + observed / (smoothed @ shares)) / 2, 1)[:, None]
    variances = (expected + observed) / 2 / new.sum() + smoothed @ (
        shares**2 / np.maximum(sizes, 1)
    )
    degrees = len(new) - 1 - n_fitted
    return (
        float(chi2.sf(((observed - expected) ** 2 / variances).sum(), degrees))
        if degrees > 0
        else 1.0
    )
