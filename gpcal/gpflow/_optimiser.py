"""L-BFGS that survives a failed Cholesky factorisation and shows its progress."""

import logging
from collections.abc import Callable
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from gpcal._utils.types import Floats
from gpcal.gpflow._model import SharedSVGP

PROGRESS_DELAY = 2.0  # seconds before a fit counts as long
Objective = Callable[[Floats], tuple[Any, Floats]]


class BacktrackingScipy(gpflow.optimizers.Scipy):
    """TensorFlow reports a failed factorisation as NaN, which would derail the line search."""

    def eval_func(self, *args: Any, **kwargs: Any) -> Objective:
        evaluate = super().eval_func(*args, **kwargs)
        worst = 0.0

        def guarded(x: Floats) -> tuple[Any, Floats]:
            nonlocal worst
            try:
                loss, gradient = evaluate(x)
            except tf.errors.InvalidArgumentError:  # how some builds report it
                loss, gradient = np.nan, x
            if not (np.isfinite(loss) and np.isfinite(gradient).all()):
                if not worst:
                    raise FloatingPointError
                return worst, np.zeros_like(x)
            worst = worst or 2 * abs(float(loss)) + 1  # above the start, so never accepted
            return loss, gradient

        return guarded


def optimise(model: SharedSVGP, data: tuple[Floats, Floats], max_iter: int) -> tuple[int, bool]:
    """Train `model` in place; return the number of steps and whether it converged.

    If the bound is not finite at the start, white noise is added to the kernel until it is.
    """
    kernel = model.kernel
    for share in (0, 1e-8, 1e-5, 1e-2):
        if share:
            size = float(np.max(kernel(model.inducing_variable.Z, full_cov=False)))
            if not np.isfinite(size):
                break
            model.kernel = kernel + gpflow.kernels.White(share * max(size, 1))
        try:
            losses, hit_limit = _minimise(model, data, max_iter)
        except FloatingPointError:
            continue
        # The inducing inputs can creep on long after the bound has levelled off.
        level = len(losses) > 100 and losses[-100] - losses[-1] < 1e-3 * abs(losses[-1])
        return len(losses), level or not hit_limit
    raise ValueError(
        "The GPflow bound or its gradient is not finite at the starting point, even with noise "
        "added to the kernel. Check that kernel and mean_function are finite on these scores, "
        "or use engine='numpy'."
    )


def _minimise(
    model: SharedSVGP, data: tuple[Floats, Floats], max_iter: int
) -> tuple[list[float], bool]:
    """Return the loss after each step, and whether the steps ran out."""
    losses: list[float] = []

    def note(intermediate_result: Any) -> None:  # SciPy goes by this name
        losses.append(float(intermediate_result.fun))
        bar.update()

    def not_about_retracing(record: logging.LogRecord) -> bool:
        return "retracing" not in str(record.msg)  # each fit is traced once, by design

    tensors = tuple(tf.constant(part, gpflow.default_float()) for part in data)
    bar = tqdm(total=max_iter, desc="GPflow fit", delay=PROGRESS_DELAY, disable=None, leave=False)
    tf.get_logger().addFilter(not_about_retracing)
    try:
        result = BacktrackingScipy().minimize(
            lambda: model.training_loss(tensors),
            model.trainable_variables,
            callback=note,
            options={"maxiter": max_iter},
        )
    finally:
        tf.get_logger().removeFilter(not_about_retracing)
        bar.close()
    return losses, result.status == 1
