"""The graph as a PyTorch module."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from gpcal._data.positions import find_class_axis
from gpcal._export.tracing import feature_inputs, trace_logs
from gpcal._fits.fit import Fit
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.graph import Step, unsupported
from gpcal._utils.messages import require
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Attributes

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

MANY_CLASSES = 32  # beyond which each row's scores stay together in memory
BLOCK_ENTRIES = 2**19  # On a CPU, the steps' results for so many scores stay in the cache.
SINGLE = np.finfo(np.float32)
SAME_NAME = (
    *("absolute", "add", "divide", "exp", "greater", "less", "log", "matmul", "maximum"),
    *("minimum", "multiply", "negative", "subtract", "tanh", "trunc", "where"),
)


def _take(table: torch.Tensor, indices: torch.Tensor, axis: int) -> torch.Tensor:
    """Take entries in the indices' layout. PyTorch reads a flat table faster than it indexes."""
    if indices.ndim == 1:  # These may count from the end.
        return table[:, indices] if axis else table[indices]
    if indices.ndim == 2 and not indices.is_contiguous():
        return _take(table, indices.mT.contiguous(), axis).transpose(axis, axis + 1)
    if axis and len(table) == 1:
        return _take(table[0], indices, 0)[None]
    return table.index_select(axis, indices.flatten()).unflatten(axis, indices.shape)


OPERATIONS: dict[str, Any] = {name: getattr(torch, name) for name in SAME_NAME} | {
    "argsort": lambda x, axis: x.argsort(axis),
    "integers": lambda x: x.long(),
    "invert": torch.logical_not,
    "levels": lambda codes, column: codes[:, column],
    "log_expit": torch.nn.functional.logsigmoid,
    "log_softmax": lambda x, axis: (
        torch.log_softmax(x, axis) if x.is_contiguous() else x.mT.log_softmax(1 - axis).mT
    ),
    "max": lambda x, axis, keepdims: x.amax(axis, keepdims),
    "mean": lambda x, axis, keepdims: x.mean(axis, keepdims),
    "min": lambda x, axis, keepdims: x.amin(axis, keepdims),
    "power": torch.pow,
    "reshape": lambda x, shape: x.reshape(shape),
    "sqrt": lambda x: x.clamp(min=1e-30).sqrt(),  # Its slope at 0 is infinite.
    "sum": lambda x, axis, keepdims: x.sum(axis, keepdims),
    "take": _take,
    "take_along_axis": lambda x, indices, axis: x.gather(axis, indices),
}


class CalibrationModule(PlainPickleMixin, torch.nn.Module):
    """Scores to calibrated log-probabilities, in float32 unless the input needs float64.

    The buffers hold the constants' bits as integers, so that `.half()` does not round them.
    """

    def __init__(self, fit: Fit, class_axis: int) -> None:
        super().__init__()
        fit = fit.for_predictions()  # which names no rare level
        steps, (categorical, numeric) = trace_logs(fit), feature_inputs(fit)
        self.method, self.class_axis = fit.form.estimator_name, class_axis
        self.n_columns, self.classes = fit.form.n_columns, fit.form.classes.tolist()
        self.levels = [column.levels for column in categorical]
        self.features = [column.name for column in numeric]
        self.is_multilabel = fit.is_multilabel
        self.needs_double = fit.map.common.needs_double
        self._hold({s.name: s.options["value"] for s in steps if s.operation == "constant"})
        self._plan([step for step in steps if step.operation != "constant"])

    def forward(
        self,
        scores: torch.Tensor,
        subgroups: torch.Tensor | None = None,
        features: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The further inputs have a row per example.

        `subgroups` holds its place in each list of `levels`, or -1. `features` holds its numbers in
        the columns that the attribute `features` names, or NaN.
        """
        axis = find_class_axis(scores.ndim, self.class_axis)
        columns = scores[None] if scores.ndim == 1 else scores.movedim(axis, 0)
        if columns.shape[0] != self.n_columns:
            raise ValueError(
                f"With class_axis={self.class_axis}, scores of shape {tuple(scores.shape)} have "
                f"{columns.shape[0]} classes, and the fit had {self.n_columns}. Check the axis."
            )
        further = {}
        if self.levels or subgroups is not None:
            further["subgroups"] = _by_row("subgroups", subgroups, len(self.levels), columns)
        if self.features or features is not None:
            further["features"] = _by_row("features", features, len(self.features), columns)
        device, is_double = scores.device.type, self.needs_double or scores.dtype == torch.float64
        # Single precision would move values across the edges of bins. Apple's GPUs have no other.
        is_double |= bool(self.features) and device != "mps"
        bits = (self.double_bits if is_double else self.single_bits).to(scores.device)
        flat = bits.view(torch.float64 if is_double else torch.float32)
        constants = {
            name: flat[start:end].reshape(shape) for name, start, end, shape in self._constants
        }
        blocks = [slice(None)]
        if device == "cpu" and not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
            blocks = (
                list(row_blocks(columns[0].numel(), len(self.classes), BLOCK_ENTRIES)) or blocks
            )
        rows, parts = columns.flatten(1), []
        with nullcontext() if device == "meta" else torch.autocast(device, enabled=False):
            for block in blocks:
                given = {name: table[block] for name, table in further.items()}
                parts.append(self._run(rows[:, block].to(flat.dtype), constants | given))
        if self.n_columns > MANY_CLASSES:
            logs = torch.cat([part.mT for part in parts]).mT
        else:
            logs = torch.cat(parts, 1)
        logs = logs.reshape(len(self.classes), *columns.shape[1:]).movedim(0, axis)
        return logs.to(torch.promote_types(scores.dtype, torch.float32))

    def _run(self, columns: torch.Tensor, values: dict[str, torch.Tensor]) -> torch.Tensor:
        """Run the steps on a block of (columns, n) scores. A score that is NaN gives NaN."""
        columns = columns if self.n_columns > MANY_CLASSES else columns.contiguous()
        is_gap = (columns if self.is_multilabel else columns.amax(0)).isnan()
        values["columns"] = columns.nan_to_num(0.5, math.inf, -math.inf)
        for name, operation, inputs, options, spent in self._steps:
            values[name] = OPERATIONS[operation](*[values[source] for source in inputs], **options)
            for source in spent:
                del values[source]
        return values[name] + torch.where(is_gap, math.nan, 0)

    def __setstate__(self, state: Attributes) -> None:
        super().__setstate__({"is_multilabel": False, "features": []} | state)  # 0.2.0 lacked both.

    def extra_repr(self) -> str:
        return f"{self.method}, {len(self.classes)} classes, class_axis={self.class_axis}"

    def _hold(self, constants: dict[str, np.ndarray]) -> None:
        self._constants, start = [], 0
        for name, value in constants.items():
            self._constants.append((name, start, start := start + value.size, value.shape))
        double = np.concatenate([value.ravel() for value in constants.values()])
        bounded = np.sign(double) * np.abs(double).clip(SINGLE.tiny, SINGLE.max)
        single = np.where(np.isfinite(double), bounded, double).astype(np.float32)
        self.register_buffer("double_bits", torch.tensor(double.view(np.int64)))
        self.register_buffer("single_bits", torch.tensor(single.view(np.int32)))

    def _plan(self, steps: list[Step]) -> None:
        """List each step with the values that no later one reads, so that their memory is freed."""
        last_reader = {source: step.name for step in steps for source in step.inputs}
        self._steps = []
        for name, operation, inputs, options in steps:
            if operation not in OPERATIONS:
                raise unsupported(f"numpy.{operation}")
            spent = [source for source in dict.fromkeys(inputs) if last_reader[source] == name]
            options = {key: value for key, value in options.items() if key != "levels"}
            self._steps.append((name, operation, inputs, options, spent))


def _by_row(
    name: str, given: torch.Tensor | None, width: int, scores: torch.Tensor
) -> torch.Tensor:
    """Return the input of that `name`, with each example's row repeated for its positions."""
    if not width:
        raise ValueError(f"This fit had no {name}. Pass them to fit, or leave them out.")
    if given is None:
        raise ValueError(f"This fit had {name}. Pass {name}= with {width} columns per example.")
    rows = given.to(scores.device).reshape(scores.shape[1], width)
    return rows.repeat_interleave(math.prod(scores.shape[2:]), dim=0)
