"""What the user has chosen for a run, and the defaults that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from experiments._components import METHODS, ON_GPFLOW, Choice, build_calibrator, chosen
from experiments._tables import read_published

MOST_DIRICHLET_CLASSES = 256


@dataclass(frozen=True)
class Settings:
    """The flags of a run. `options` holds those that only some experiments have."""

    data_dir: Path
    quick: bool = False
    classifiers: Choice = None
    methods: Choice = None
    seed: int = 0
    n_splits: int | None = None
    calibration_size: Any = None  # a number of rows, or in some experiments a list of them
    without_gpflow: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def seeds(self, default: int) -> range:
        """Return a seed for each split or repetition."""
        return range(self.seed, self.seed + (self.n_splits or (1 if self.quick else default)))

    def sizes(self, default: Sequence[int], n_quick: int = 1) -> Sequence[int]:
        return self.calibration_size or default[: n_quick if self.quick else None]

    def calibrators(self, n_classes: int, default: Sequence[str] = ()) -> dict[str, Any]:
        """Return the chosen methods. Among very many classes, Dirichlet's runs only if named."""
        names = chosen(self.methods, METHODS, default)
        if n_classes > MOST_DIRICHLET_CLASSES and "dirichlet" not in chosen(self.methods, ()):
            names.pop("dirichlet", None)
        if self.without_gpflow:
            names.pop(ON_GPFLOW, None)
        methods = {name: build_calibrator(given) for name, given in names.items()}
        if self.quick and ON_GPFLOW in methods:
            methods[ON_GPFLOW].set_params(max_iter=5, n_draws=5)
        return methods

    def published(self, source: str, part: str) -> pd.DataFrame:
        """Return a paper's figures, or none in a smoke test."""
        return read_published(source, part).iloc[: 0 if self.quick else None]

    def as_record(self) -> dict[str, Any]:
        shared = {k: v for k, v in vars(self).items() if k not in ("data_dir", "quick", "options")}
        return {
            name: "a data frame" if isinstance(value, pd.DataFrame) else value
            for name, value in (shared | self.options).items()
        }
