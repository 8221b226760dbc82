"""Files of scores: those that a classifier makes, and those in the data folder."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import joblib
import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from classifiers import save_scores
from experiments._components import among, watch
from experiments._datasets import Part, _public_scores
from experiments._provenance import code_key, data_key, estimator_key
from experiments._run import Run
from experiments._types import Floats, Integers

IMAGE_FILES = ("mnist", "cifar10", "cifar100", "cifar10_subset")  # These .npz files are no scores.
NO_EFFECT_ON_SCORES = ("n_jobs", "n_workers", "progress", "checkpoint")
MOST_TEST_ROWS = 9000


class ScoreFile(NamedTuple):
    scores: Floats
    labels: Integers
    logits: bool
    is_calibration: Any = None

    @classmethod
    def read(cls, path: Path) -> "ScoreFile":
        try:
            with np.load(path) as data:
                logits = str(data["kind"]) == "logits"
                return cls(data["scores"], data["labels"], logits, data.get("is_calibration"))
        except (BadZipFile, EOFError, KeyError, MemoryError, ValueError) as error:
            raise ValueError(
                f"{path} must hold scores, labels and kind ({error}). Replace or remove it."
            ) from error

    @property
    def n_classes(self) -> int:
        return max(2, self.scores.size // len(self.scores))

    def split(self, size: int, seed: int) -> tuple[Part, Part]:
        """`size` random rows to calibrate, and up to 9,000 others to test."""
        fit, test = Part(self.scores, self.labels).divide(size, seed)
        return fit, test.take(slice(MOST_TEST_ROWS))


def score(
    run: Run, name: str, classifier: Any, train: Part | None, held_out: Part, **others: Any
) -> ScoreFile:
    """Fit and score, unless scores/NAME.npz is already from this classifier, code and data.

    `others` may hold `validation` for the fit, and arrays to save.
    """
    path, parameters = run.out / "scores" / f"{run.file_name(name)}.npz", classifier.get_params()
    neutral = {key: None for key in parameters if key.endswith(NO_EFFECT_ON_SCORES)}
    arrays = [
        data_key(array) for array in (*(train or ()), *held_out, *others.get("validation", ()))
    ]
    code = code_key("classifiers"), estimator_key(clone(classifier).set_params(**neutral))
    if _key_of(path) != (key := joblib.hash((code, arrays))):
        path.parent.mkdir(parents=True, exist_ok=True)
        run.announce(f"Scoring with {name}")
        fitting = {"validation": others.pop("validation")} if "validation" in others else {}
        with threadpool_limits(run.n_threads):
            _, converged, messages = watch(classifier.fit, *train or (), **fitting)
            for message in messages:
                warnings.warn(message, stacklevel=1)
            record = {"key": key, "device": getattr(classifier, "device_", "cpu")}
            save_scores(
                path, classifier, held_out.X, held_out.y, converged=converged, **record, **others
            )
    run.settings[name] = {"classifier": type(classifier).__name__, **parameters}
    with np.load(path) as data:
        run.settings[name]["device_used"] = str(data["device"])
        if not data["converged"]:
            run.unconverged.append(f"the training of {name}")
    return ScoreFile.read(path)


def score_files(run: Run, usual: Sequence[str] = ()) -> dict[str, Path]:
    """The data folder's own files of scores, else the `usual` public ones or all. Two if quick."""
    paths = sorted(run.data_dir.glob("scores/*.npz")) or [
        path for path in sorted(run.data_dir.glob("*.npz")) if path.stem not in IMAGE_FILES
    ]
    known = [path.stem for path in paths] or list(_public_scores.loaders())
    names = among(run.classifiers, known, "--classifiers", () if paths else usual)
    found = (path for path in paths if path.stem in names) if paths else _download(run, names)
    return {path.stem: path for path in islice(found, 2 if run.quick else None)}


def _download(run: Run, names: list[str]) -> Iterator[Path]:
    """Each public file of scores. A failure is noted, and costs only its file."""
    run.announce(f"{run.data_dir} has no scores of its own, so the public ones are used.")
    loaders = _public_scores.loaders()
    for name in names:
        try:
            yield _public_scores.download_scores(name, loaders[name], run.data_dir)
        except (OSError, ValueError) as error:
            run.not_run[name] = str(error)
    if set(names) <= run.not_run.keys():
        raise FileNotFoundError(
            f"No file of scores could be downloaded. {run.not_run[names[0]]} A folder of your own "
            "needs .npz files with scores, labels and kind."
        )


def _key_of(path: Path) -> str | None:
    if not path.exists():
        return None
    with np.load(path) as data:
        return str(data.get("key"))
