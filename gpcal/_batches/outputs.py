"""Pairs of scores and labels, from batches as data loaders make them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

from gpcal._utils.messages import require

LABEL_KEYS = ("labels", "label")
SCORE_KEYS = ("logits", "out", "scores")  # as in Transformers and torchvision


def scored_batches(batches: Iterable[Any], model: Any) -> Iterator[tuple[Any, Any]]:
    for batch in batches:
        inputs, labels = _split(batch)
        if model is None:
            yield _scores_in(inputs if isinstance(inputs, Mapping) else inputs[0]), labels
        else:
            yield _run(model, inputs, labels)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Without gradients and in evaluation mode. Each layer then gets its own mode back."""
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


def _split(batch: Any) -> tuple[Any, Any]:
    """The model's arguments, by position or by name, and the labels."""
    if isinstance(batch, Mapping) and (key := next((k for k in LABEL_KEYS if k in batch), None)):
        return {name: value for name, value in batch.items() if name != key}, batch[key]
    if isinstance(batch, tuple | list) and len(batch) == 2:
        return batch[0] if isinstance(batch[0], Mapping) else (batch[0],), batch[1]
    raise ValueError(
        "Each batch must be a pair (inputs, labels), or a dict with the key 'labels'. Map others "
        "to such pairs, as in ((x, y) for x, y, name in loader)."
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
    """Whether labels are the tokens themselves, as Transformers has them for next-token models."""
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


def _scores_in(output: Any) -> Any:
    if isinstance(output, Mapping):
        if (key := next((k for k in SCORE_KEYS if k in output), None)) is None:
            raise ValueError(
                f"None of {list(output)} is named 'logits'. Pass the model that turns batches into "
                "scores, or a function that returns them."
            )
        return output[key]
    return output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
