"""Dirichlet calibration."""

from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.dataset import Dataset
from gpcal._fits.scalings import AffineMap
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Floats, IgnoreIndex, Integers
from gpcal.baselines._affine_scaling import Tempered
from gpcal.baselines._base import Baseline

MOST_CLASSES = 256
N_FOLDS = 3
PRECISIONS = 10.0 ** np.arange(5, -2, -1)  # of the entries off the diagonal, for cross-validation


class DirichletCalibration(Baseline):
    """softmax(W·log p + b), with the off-diagonal and intercept penalty (Kull et al., 2019).

    It minimises the mean log-loss plus `penalty` times the mean square of W's entries off the
    diagonal, and as much times that of b. W is measured after temperature scaling, so the penalty
    suits scores of any scale. It takes up to 256 classes.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    penalty : float, optional
        By default it is chosen by three-fold cross-validation.

    Attributes
    ----------
    penalty_ : float
        The penalty of the fit.
    """

    def __init__(
        self,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        penalty: float | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.penalty = penalty

    @property
    def penalty_(self) -> float:
        """The penalty of the fit."""
        return cast(AffineMap, self.fit_.map.common).penalty

    def _fit_common_map(self, rows: Dataset) -> AffineMap:
        if (n_classes := rows.scores.n_classes) > MOST_CLASSES:
            raise ValueError(
                f"Dirichlet calibration takes up to {MOST_CLASSES} classes, since it has a "
                f"parameter for each pair, and these are {n_classes:,}. Use GPCalibration."
            )
        is_number = isinstance(self.penalty, Real) and 0 <= float(self.penalty) < np.inf
        if not (self.penalty is None or is_number):
            raise ValueError(
                f"penalty must be None or a number of at least 0, not {self.penalty!r}."
            )
        scaled = Tempered.of(*rows.arrays)
        pattern = np.column_stack([1 - np.eye(n_classes), np.full(n_classes, n_classes - 1)])
        unit = 2 * scaled.weights.sum() / (n_classes * (n_classes - 1))  # of precision, per penalty
        if self.penalty is None:
            precision = _cross_validate(scaled, pattern, _folds(rows.scores))
        else:
            precision = unit * self.penalty
        return AffineMap(scaled.beta, scaled.fit(precision * pattern), float(precision / unit))


def _folds(scores: Scores) -> Integers:
    """Return folds that ignore the order, and keep copies and the rows of an example together."""
    if scores.groups is not None and len(np.unique(scores.groups)) < len(scores):
        return scores.groups % N_FOLDS
    margins = scores.leads(np.zeros(len(scores), int))[1]
    return np.unique(margins.astype(np.float32), return_inverse=True)[1] % N_FOLDS


def _cross_validate(rows: Tempered, pattern: Floats, folds: Integers) -> float:
    """Weaken the penalty for as long as the held-out loss does not clearly rise."""
    splits = [(rows.take(folds != k), rows.take(folds == k)) for k in np.unique(folds)]
    thetas, losses = [np.zeros_like(pattern)] * len(splits), {}
    for precision in if_slow(PRECISIONS if len(splits) > 1 else PRECISIONS[:1], "Penalties"):
        thetas = [
            fit.fit(precision * pattern, theta, rough=True)
            for (fit, _), theta in zip(splits, thetas, strict=True)
        ]
        losses[precision] = sum(
            test.loss(theta) for (_, test), theta in zip(splits, thetas, strict=True)
        )
        if losses[precision] > 1.01 * min(losses.values()):
            break
    # The strongest of those that are as good as the best, so that rounding does not choose.
    return next(
        penalty for penalty, loss in losses.items() if loss <= 1.0005 * min(losses.values())
    )
