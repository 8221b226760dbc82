"""The most probable class under a fit, and how often it is right."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import to_numpy
from gpcal._data.censored import Censored
from gpcal._data.dense import FlatRows
from gpcal._data.labels import encode_labels
from gpcal._data.positions import find_class_axis
from gpcal._fits.fit import Fit
from gpcal._summaries.partitions import is_lazy
from gpcal._utils.types import Array, TableLike


def most_probable(
    fit: Fit, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None, class_axis: int
) -> Array:
    p = fit.predict_proba(X, subgroups, features, class_axis)
    columns: Any = p.argmax(axis=find_class_axis(p.ndim, class_axis))
    if is_lazy(columns):
        return columns.map_blocks(fit.form.classes.take, dtype=fit.form.classes.dtype)
    return fit.form.classes[columns]


def accuracy(fit: Fit, rows: FlatRows) -> float:
    """Against soft labels, a prediction is as right as its class's share."""
    predicted, classes = most_probable(fit, rows.X, None, rows.features, -1), fit.form.classes
    is_plain = np.ndim(rows.y) == 1 and not isinstance(rows.y, Censored)
    if is_plain and to_numpy(rows.y, "y").dtype.kind != "f":
        from sklearn.metrics import accuracy_score  # which allows labels that the fit lacks

        return float(accuracy_score(rows.y, predicted, sample_weight=rows.sample_weight))
    dataset, _ = rows.dataset(fit.form.check_rows(rows.X, rows.positions), classes)
    is_predicted = np.equal.outer(encode_labels(predicted, classes), np.arange(len(classes)))
    return float(np.average(dataset.target.at_targets(is_predicted), weights=dataset.weights))
