"""The training loop, with checkpoints."""

import os
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from boltons.fileutils import atomic_save

from classifiers._cnn._recipes import Recipe
from classifiers._cnn._torch import autocast, can_scale_gradients, explaining_memory, torch
from classifiers._utils import PathLike

MOMENTUM = 0.9


class Training:
    """The state of a run. `key` identifies its settings and data."""

    def __init__(self, module: Any, recipe: Recipe, mixed_precision: bool, key: str) -> None:
        self.module, self.recipe, self.mixed_precision, self.key = (
            module,
            recipe,
            mixed_precision,
            key,
        )
        self.device = next(module.parameters()).device
        self.optimiser = torch.optim.SGD(
            module.parameters(),
            recipe.rate,
            MOMENTUM,
            weight_decay=recipe.weight_decay,
            nesterov=True,
        )
        # Without scaling, gradients would underflow in half precision, so it is then not used.
        self.is_mixed = mixed_precision and can_scale_gradients(self.device)
        halves = self.is_mixed and self.device.type != "cpu"
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=halves)
        self.history: list[dict[str, float]] = []
        self.n_steps = 0
        self.best: Any = None

    @property
    def finished(self) -> bool:
        losses = [epoch["validation_loss"] for epoch in self.history if "validation_loss" in epoch]
        stale = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
        return len(self.history) >= self.recipe.epochs or stale == self.recipe.patience

    @explaining_memory()
    def run_epoch(
        self, batches: Iterable[Any], labels: Any, validate: Callable[[], dict[str, float]]
    ) -> None:
        self.module.train()
        total = 0.0
        for images, rows in batches:
            rate = self.recipe.rate_at(len(self.history), self.n_steps)
            self.optimiser.param_groups[0]["lr"] = rate
            self.optimiser.zero_grad()
            with autocast(self.device, self.is_mixed):
                logits = self.module(images.to(self.device))
            loss = torch.nn.functional.cross_entropy(logits.float(), labels[rows].to(self.device))
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.n_steps += 1
            total += loss.detach() * len(rows)
        if not np.isfinite(mean := float(total) / len(labels)):
            raise ValueError("Training diverged. Try another seed, or turn mixed_precision off.")
        record = {"rate": rate, "loss": mean, **validate()}
        errors = [epoch.get("validation_error", 0) for epoch in self.history]
        if self.recipe.keeps_best and record.get("validation_error", 2) < min(errors, default=2):
            self.best = {k: v.to("cpu", copy=True) for k, v in self.module.state_dict().items()}
        self.history.append(record)

    def save(self, path: PathLike) -> None:
        state = {
            name: getattr(self, name).state_dict() for name in ("module", "optimiser", "scaler")
        }
        plain = {name: getattr(self, name) for name in ("key", "history", "n_steps", "best")}
        with atomic_save(os.path.realpath(path), overwrite_part=True) as file:
            torch.save({"format_version": 1, **state, **plain}, file)

    def resume(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(state["module"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"] or self.scaler.state_dict())
        self.history, self.n_steps, self.best = state["history"], state["n_steps"], state["best"]


def read_checkpoint(path: PathLike) -> dict[str, Any] | None:
    """Its state on the CPU, whatever device wrote it; None if there is no such file."""
    if not os.path.exists(path):
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (EOFError, OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is no checkpoint, or damaged. Choose another path.") from error
    return state if isinstance(state, dict) else {}
