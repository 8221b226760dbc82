"""Calibration rows from a data loader: a model's outputs, and a sample of bounded size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.dense import FlatRows
from gpcal._data.features import Features
from gpcal._data.positions import Positions
from gpcal._numerics.blocks import row_blocks
from gpcal._summaries import strata
from gpcal._summaries.sample import MOST_ROWS, Columns, Sample, Strata
from gpcal._utils.messages import require
from gpcal._utils.types import Array, Integers

LABEL_KEYS = ("labels", "label")
SCORE_KEYS = ("logits", "out", "scores")  # as in Transformers and torchvision


def scored_batches(
    batches: Iterable[Any], model: object, keys: Sequence[str] = ()
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the scores, the labels and any features of each batch. `keys` name those of a dict."""
    for batch in batches:
        batch, features = _without_features(batch, keys)
        inputs, labels = _split(batch)
        if model is None:
            yield _scores_in(inputs if isinstance(inputs, Mapping) else inputs[0]), labels, features
        else:
            yield *_run(model, inputs, labels), features


def _without_features(batch: Any, keys: Sequence[str]) -> tuple[Any, Any]:
    if not keys:
        is_triple = isinstance(batch, tuple | list) and len(batch) == 3
        return (batch[:2], batch[2]) if is_triple else (batch, None)
    if not isinstance(batch, Mapping) or not all(isinstance(k, str) and k in batch for k in keys):
        raise ValueError(
            "features must list keys that each batch, a dict, has. A loader may shuffle its rows, "
            "so pass a table of features inside the batches, as (inputs, labels, features)."
        )
    return {k: v for k, v in batch.items() if k not in keys}, {key: batch[key] for key in keys}


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Run a model without gradients and in evaluation mode. Each layer then gets its mode back."""
    if model is None:
        yield
        return
    torch = require("torch", "torch")
    if not callable(model):
        raise ValueError("model must be a PyTorch module or a function. Pass the batches first.")
    layers = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    modes = [layer.training for layer in layers]
    try:
        if layers:
            model.eval()
        with torch.no_grad():
            yield
    finally:
        for layer, mode in zip(layers, modes, strict=True):
            layer.training = mode


def _split(batch: object) -> tuple[Any, Any]:
    """Return the model's arguments, by position or by name, and the labels."""
    if isinstance(batch, Mapping) and (key := next((k for k in LABEL_KEYS if k in batch), None)):
        return {name: value for name, value in batch.items() if name != key}, batch[key]
    if isinstance(batch, tuple | list) and len(batch) == 2:
        return batch[0] if isinstance(batch[0], Mapping) else (batch[0],), batch[1]
    raise ValueError(
        "Each batch must be a pair (inputs, labels), a triple (inputs, labels, features), or a "
        "dict with the key 'labels'. Map others to pairs, as in ((x, y) for x, y, *_ in loader)."
    )


def _run(model: Any, inputs: Any, labels: Any) -> tuple[Any, Any]:
    if not isinstance(inputs, Mapping):
        return _scores_in(model(*_on_device(inputs, model))), labels
    named = dict(inputs)
    if is_seq2seq := getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        named["labels"] = labels  # from which it makes its decoder's inputs
    scores = _scores_in(model(**dict(zip(named, _on_device(named.values(), model), strict=True))))
    if not is_seq2seq and _repeats(labels, inputs.get("input_ids")):
        return scores[:, :-1], labels[:, 1:]
    return scores, labels


def _repeats(labels: Any, tokens: Any) -> bool:
    """Return whether labels are the tokens themselves, as Transformers has them for next-token
    models.
    """
    if tokens is None or tuple(tokens.shape) != tuple(getattr(labels, "shape", ())):
        return False
    is_labelled = labels >= 0
    return bool(
        (labels == tokens)[is_labelled].all() and (is_labelled[:, 1:] & is_labelled[:, :-1]).any()
    )


def _on_device(values: Iterable[Any], model: Any) -> list[Any]:
    weights = chain(model.parameters(), model.buffers()) if hasattr(model, "buffers") else iter(())
    if (first := next(weights, None)) is None:
        return list(values)
    return [value.to(first.device) if hasattr(value, "to") else value for value in values]


def _scores_in(output: object) -> Any:
    if isinstance(output, Mapping):
        if (key := next((k for k in SCORE_KEYS if k in output), None)) is None:
            raise ValueError(
                f"None of {list(output)} is named 'logits'. Pass the model that turns batches into "
                "scores, or a function that returns them."
            )
        return output[key]
    return output[0] if isinstance(output, tuple) else getattr(output, "logits", output)


COPIED_SCORES = 2**22  # at a time
ROWS_PER_CLASS = 100  # A sample with less room cannot afford to favour rare classes.


class LoaderBatch(NamedTuple):
    scores: Any  # an array or a tensor, of any rank
    positions: Positions
    labels: Array  # of the kept positions
    features: Features | None = None  # of each example

    @property
    def width(self) -> int:
        return 1 if len(self.scores.shape) == 1 else self.scores.shape[self.positions.axis]


class RowSample:
    """It keeps every row until that would take more than `max_scores` scores."""

    keeps_rare_labels = True

    def __init__(self, max_scores: int) -> None:
        self.max_scores, self.width, self.n_examples = max_scores, 0, 0
        self._sample = Sample(0)
        self._places: dict[Any, int] = {}  # of each label among the strata
        self._features: Features | None = None  # of the first batch
        self._is_dense = False

    @property
    def has_every_row(self) -> bool:
        return self._sample.is_complete

    def add(self, batch: LoaderBatch) -> None:
        """Only the chosen rows are read."""
        (scores, positions, labels, features), width = batch, batch.width
        if self.width not in (0, width):
            raise ValueError(
                f"A batch has {width} classes, after batches with {self.width}. Check class_axis, "
                "and give every batch the same classes."
            )
        if self.width and (features is None) != (self._features is None):
            raise ValueError("Some batches have features and others have none. Give them to all.")
        if features and self._features:
            features = features.matched(self._features.names, self._features.by_name)
        self.width, self._features = width, self._features or features
        self._sample.capacity = max(1, min(MOST_ROWS, self.max_scores // self._stored_width()))

        def read(rows: Integers) -> Columns:
            numbers, blocks = positions.numbers()[rows], row_blocks(len(rows), width, COPIED_SCORES)
            stored = [
                self._to_stored(positions._replace(kept=numbers[b]).rows(scores), labels[rows[b]])
                for b in blocks
            ]
            owners = positions._replace(kept=numbers).owners()
            further = features.take(owners).columns if features else []
            return [np.concatenate(stored), labels[rows], self.n_examples + owners, *further]

        self._sample.add(self._strata(labels), read)
        self.n_examples += positions.shape[0]
        self._is_dense |= positions.is_dense

    @cachedproperty
    def rows(self) -> FlatRows:
        """The rows that stay, after which no batch may be added."""
        if not (chunks := self._sample.chunks()):
            raise ValueError("The batches hold no labelled row. Pass a loader that is not spent.")
        counts = self._sample.counts()
        # A later batch may have longer labels. Pages take no memory until they are written.
        arrays = [
            np.empty((len(counts), *parts[0].shape[1:]), np.result_type(*{x.dtype for x in parts}))
            for parts in zip(*chunks, strict=True)
        ]
        del chunks
        end = 0
        for parts in self._sample.drained():
            start, end = end, end + len(parts[0])
            for array, part in zip(arrays, parts, strict=True):
                array[start:end] = part
        scores, labels, examples, *columns = arrays
        features = self._features and replace(self._features, columns=columns, origins=examples)
        rows = FlatRows.of(scores, labels, None, examples if self._is_dense else None)
        if self._favours_rare_labels() and not self.has_every_row:
            rows = rows._replace(sample_weight=counts, census=self._sample.census)
        return rows._replace(features=features)

    def _favours_rare_labels(self) -> bool:
        return self.keeps_rare_labels and self._sample.capacity >= ROWS_PER_CLASS * self.width

    def _strata(self, labels: Array) -> Strata:
        import pandas as pd

        if not self._favours_rare_labels():
            return strata.of_any_rows(len(labels))
        if labels.ndim == 2:
            return strata.of_labels(strata.rarest_label(labels.astype(float)))
        codes, distinct = pd.factorize(labels, use_na_sentinel=False)
        if distinct.dtype.kind == "f":  # These may be soft labels, which all differ.
            distinct = np.nan_to_num(distinct).round()
        places = [self._places.setdefault(label, len(self._places)) for label in distinct.tolist()]
        return strata.of_labels(np.array(places, int)[codes])

    def _stored_width(self) -> int:
        return self.width

    def _to_stored(self, scores: Array, labels: Array) -> Array:
        return scores
