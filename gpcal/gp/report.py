"""What a fit has found, for a reader: a line for each term, and the values of the curve."""

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import to_numpy
from gpcal._data.scores import check_scores
from gpcal._utils.types import Floats
from gpcal.gp.features.report import describe_effects
from gpcal.gp.fit import GPFit
from gpcal.gp.kernel import TabulatedCurve
from gpcal.gp.model import CURVE
from gpcal.gp.posterior import Posterior
from gpcal.gp.uncertainty import DECISIVE, term_evidence


def describe_fit(fit: GPFit) -> str:
    title = f"GP calibration of {len(fit.form.classes)} classes on {fit.n_rows:,} rows"
    if (discount := fit.weighting.discount) > 1:
        title += f", discounted by {discount:.4g} for copies, groups or weights"
    lines = [title, *_describe_terms(fit.posterior, fit.temperature)]
    if fit.forgetting:
        lines.append(f"{'forgetting':20} about the last {1 / fit.forgetting:,.0f} rows count")
    if fit.order.is_decreasing:
        lines.append(f"{'order':20} not increasing: the rows are clearly against it")
    if not np.isnan(fit.elbo):
        lines.append(f"{'ELBO':20} {fit.elbo:.1f}")
    return "\n  ".join(lines + (describe_effects(fit.effects) if fit.effects else []))


def shared_curve(fit: GPFit, z: ArrayLike) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the curve at one class's scores."""
    values, bounds = to_numpy(z, "z"), fit.form.bounds
    if fit.form.logits:  # `check_scores` would refuse a grid on [0, 1].
        log_odds = values.astype(np.float64).ravel() / bounds.unit
        if not np.isfinite(log_odds).all():
            raise ValueError("z contains NaN or infinity. Pass finite log-odds.")
    else:
        scores = check_scores(values.ravel(), logits=False, name="z").with_bounds(bounds)
        log_odds = np.diff(scores.shifted_logits(), axis=0)[0]
    mean, variance = fit.posterior.shared_curve(log_odds)
    return mean.reshape(values.shape), variance.reshape(values.shape)


def _describe_terms(posterior: Posterior, temperature: float) -> list[str]:
    lines = [f"{'temperature':20} {temperature:.3g}"]
    is_published = (
        isinstance(posterior.model.curve, TabulatedCurve) and not posterior.model.optional_terms
    )
    for number, term in enumerate(posterior.model.terms[CURVE:], CURVE):
        # The published model's weights are independent, which would inflate `term_evidence`.
        nats = posterior.curve_evidence if is_published else term_evidence(posterior, number)
        if nats is None:
            lines.append(f"{term.name:20} fit again to see its evidence")
            continue
        verdict = "matters" if nats > DECISIVE else "may help" if nats > 1 else "not needed"
        lines.append(f"{term.name:20} {verdict:10} (evidence {nats:+.1f} nats)")
    return lines
