"""The two experiments that take anyone's data, as functions."""

import os
import tempfile
import warnings
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from experiments import _active_learning, _cross_validation
from experiments._catalogue import default_data_dir
from experiments._components import Choice
from experiments._problems import READING_OPTIONS
from experiments._run import Run, perform

PathLike = str | os.PathLike[str]
FURTHER_OPTIONS = (
    *READING_OPTIONS,
    "names",
    "without_gpflow",
    "n_jobs",
    "scheduler",
    "data_dir",
    "quick",
)


def cross_validation(
    data: PathLike | pd.DataFrame,
    label: str | None = None,
    *,
    classifiers: Choice = None,
    methods: Choice = None,
    n_splits: int = 10,
    calibration_size: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Train classifiers on half of the rows, and compare calibrators on splits of the others.

    Parameters
    ----------
    data : path, DataFrame, "mnist" or "kitti"
        Features and labels, as for `gpcal.read_examples`; or one of the paper's data sets.
    label : str, optional
        The column of the true class. The paper's data sets need none.
    classifiers, methods : list or dict, optional
        Short names, "all", "module:name", estimators, or functions that return one; a dict's keys
        name them in the tables. By default, all.
    n_splits : int
        Random splits of the held-out rows.
    calibration_size : int, optional
        Rows that calibrate; by default 1,000, or half of the held-out rows if they are few.
    seed : int
        Seeds the classifiers and every split.
    out : path, optional
        A folder for the tables and plots, from which an interrupted run resumes.
    **options
        The command's other flags: `features`, `by`, `group`, `encoding`, `sheet`,
        `without_gpflow`, `n_jobs`, `scheduler`, `data_dir`, `quick`, and `names` as a dict.

    Returns
    -------
    DataFrame
        A row for each `classifier`, `method` and `split`, with the metrics on its test rows.
    """
    choices = {"classifiers": classifiers, "methods": methods, "seed": seed, "label": label}
    sizes = {"n_splits": n_splits, "calibration_size": calibration_size}
    return _call(_cross_validation.main, data, out, choices | sizes, options)


def active_learning(
    data: PathLike | pd.DataFrame = "kitti",
    label: str | None = None,
    *,
    classifiers: Choice = None,
    methods: Choice = None,
    strategies: Choice = None,
    budget: int | None = None,
    threshold: float | None = None,
    n_splits: int = 10,
    calibration_size: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Compare ways to query labels and to calibrate, on the same streams and the same budget.

    Parameters
    ----------
    data, label, seed, out, **options
        As in `cross_validation`.
    classifiers, methods : list or dict, optional
        The same; by default, the Mondrian forest and "gp-monotone".
    strategies : list of str, optional
        As for the command; by default "random", "entropy", "default" and "paper".
    budget : int, optional
        The labels of each run, calibration's included; by default 4,000, or a quarter of the
        training rows. The stream has four times as many rows.
    threshold : float, optional
        Query above this uncertainty instead, as the paper does with 0.25.
    n_splits : int
        Repetitions, each with its own stream, which all strategies share.
    calibration_size : int, optional
        The rows that a calibrator learns from in the end; by default, up to a quarter of `budget`.

    Returns
    -------
    DataFrame
        The test metrics of each `classifier`, `strategy` and `repetition` as `n_labels` grows.
    """
    choices = {"classifiers": classifiers, "methods": methods, "strategies": strategies}
    sizes = {"n_splits": n_splits, "calibration_size": calibration_size, "budget": budget}
    others = {"label": label, "threshold": threshold, "seed": seed}
    return _call(_active_learning.main, data, out, choices | sizes | others, options)


def _call(
    experiment: Callable[[Run], pd.DataFrame],
    data: Any,
    out: PathLike | None,
    settings: dict[str, Any],
    options: dict[str, Any],
) -> pd.DataFrame:
    if unknown := [name for name in options if name not in FURTHER_OPTIONS]:
        raise TypeError(
            f"There is no option {unknown[0]!r}. Choose from {', '.join(FURTHER_OPTIONS)}."
        )
    for name in ("n_splits", "calibration_size", "budget"):
        if (value := settings.get(name)) is not None and not (
            isinstance(value, Integral) and int(value) > 0
        ):
            raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    data_dir = Path(options.pop("data_dir", None) or default_data_dir())
    with tempfile.TemporaryDirectory() as scratch:
        modes = {"verbose": False, "writes": out is not None}
        run = Run.of(data_dir, Path(out or scratch), data=data, **modes, **settings, **options)
        results = perform(experiment, run)
    for name, reason in run.output.not_run.items():
        warnings.warn(f"Not run: {name}. {reason}", stacklevel=3)
    return results
