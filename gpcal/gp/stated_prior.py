"""New rows for a fit whose class shares were stated, as after undersampling.

They may be sampled like the first rows, or come from the population. Their labels tell which. The
fit keeps its ratio between the two, and rows from the population are weighted to look sampled.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from gpcal._data.dataset import Dataset
from gpcal._utils.types import Floats
from gpcal.gp.fit import GPFit
from gpcal.gp.uncertainty import DECISIVE

NOTICEABLE = 0.2  # in log-odds; a smaller difference between the two readings does not matter
STEPS = np.arange(-8, 13) / 4  # from the sampled rows' probabilities at 0 to the population's at 1
MOST_EVIDENCE = 2 * DECISIVE  # in nats, so that a stream can still change its mind


def as_sampled(fit: GPFit, rows: Dataset, own_logs: Floats) -> tuple[GPFit, Dataset]:
    """Return the fit with its new evidence, and the rows as if they were sampled like its own.

    `own_logs` are the rows' (n, K) log-probabilities at the shares of the fit's rows.
    """
    if (ratio := fit.prior_ratio) is None or (distance := np.ptp(np.log(ratio))) < NOTICEABLE:
        return fit, rows
    weights = rows.weight_scale().in_rows(rows.weights) / fit.weighting.discount
    tilted = (log_softmax(own_logs + step * np.log(ratio), axis=1) for step in STEPS)
    nats = np.array([weights @ rows.target.at_targets(logs) for logs in tilted])
    (sampled,), (population,) = nats[STEPS == 0], nats[STEPS == 1]
    best = STEPS[nats.argmax()]
    is_neither = min(abs(best), abs(best - 1)) > max(0.25, NOTICEABLE / distance)
    if is_neither and nats.max() - max(sampled, population) > MOST_EVIDENCE:
        raise ValueError(
            "The new labels suit neither the class shares of the earlier rows nor those of "
            "with_class_prior or adapt, so it is unclear how they were sampled. Fit a new "
            "calibrator on them and, unless they are a random sample, state the true shares again."
        )
    evidence = np.clip(fit.for_population + population - sampled, -MOST_EVIDENCE, MOST_EVIDENCE)
    fit = replace(fit, for_population=float(evidence))
    if evidence <= 0:
        return fit, rows
    target, factors = rows.target.tilted(ratio.min() / ratio)
    return fit, replace(rows, target=target, weights=rows.weights * factors)


def with_ratio_of(earlier: GPFit, fit: GPFit) -> GPFit:
    """Return the updated fit, whose stated shares have moved with those of its rows."""
    if (ratio := earlier.prior_ratio) is None:
        return fit
    shares = ratio * fit.required_summary().class_prior()
    return replace(fit, stated_prior=shares / shares.sum(), for_population=earlier.for_population)
