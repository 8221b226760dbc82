"""A calibrator's whole prediction, on tensors that record their operations."""

from collections.abc import Sequence

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._data.levels import Levels
from gpcal._fits.fit import Fit
from gpcal._numerics.graph import Graph, Step
from gpcal._utils.types import Json, Traced


def trace(fit: Fit) -> list[Step]:
    """Trace the steps from the "columns" of scores and any features to (K, n) probabilities.

    The scores are on the scale of the fit's file, and one that is NaN gives NaN.
    """
    graph = _new_graph(fit)
    given = graph.named("columns")
    columns, gaps = (
        np.where(_is_gap(given) > 0, 0.5, given),
        np.where(_is_gap(given) > 0, np.nan, 0),
    )
    if (scale := fit.form.file_scale) is not None:
        columns = columns / (100 if scale == "percentages" else columns.sum(axis=0))
    p = fit.trace(columns, _codes(fit, graph), logs=False)
    return graph.steps_to(p + (gaps if fit.is_multilabel else gaps.sum(axis=0)))


def trace_logs(fit: Fit) -> list[Step]:
    """Trace the steps from scores, as Python takes them, to the logarithms of the probabilities."""
    graph = _new_graph(fit)
    columns, codes = graph.named("columns"), _codes(fit, graph)
    return graph.steps_to(fit.trace(columns, codes, logs=True))


def facts(fit: Fit) -> Json:
    """Return what a user of the export must know of its input and output."""
    known = {
        "classes": fit.form.classes.tolist(),
        "columns": fit.form.columns,
        "logits": fit.form.logits,
        "scale": fit.form.file_scale,
    }
    categorical, numeric = feature_inputs(fit)
    inputs: dict[str, Sequence[Column]] = {"subgroups": categorical, "features": numeric}
    return known | {
        name: [column.name for column in columns] for name, columns in inputs.items() if columns
    }


def feature_inputs(fit: Fit) -> tuple[list[Levels], list[Bins]]:
    """Return the columns of a graph's two further inputs: "subgroups" of levels, "features" of
    numbers.
    """
    columns = fit.feature_columns
    return [c for c in columns if isinstance(c, Levels)], [
        c for c in columns if isinstance(c, Bins)
    ]


def _new_graph(fit: Fit) -> Graph:
    return Graph(fit.n_outcomes)


def _codes(fit: Fit, graph: Graph) -> list[Traced]:
    """Both inputs have a row for each row of scores."""
    categorical, numeric = feature_inputs(fit)
    codes = {
        column.name: graph.add("levels", graph.named("subgroups"), column=i, levels=column.levels)
        for i, column in enumerate(categorical)
    }
    for i, bins in enumerate(numeric):
        place = graph.constant([i]).astype(int)
        x = graph.named("features").take(place, axis=1).reshape(-1)
        n_edges_below = np.where(x > np.append(bins.all_edges, np.inf)[:, None], 1, 0).sum(axis=0)
        codes[bins.name] = (n_edges_below + _is_gap(x) * (bins.size - 1)).astype(int)
    return [codes[column.name] for column in fit.feature_columns]


def _is_gap(values: Traced) -> Traced:
    """Return 1 for NaN, which alone is neither above 0 nor below 1."""
    return np.where(values > 0, 0, np.where(values < 1, 0, 1))
