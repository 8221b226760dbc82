"""Files of scores: those that a classifier makes, and those in the data folder."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from classifiers import save_scores
from experiments._components import among, watch
from experiments._datasets import Part, _public_scores
from experiments._jobs import key_of
from experiments._output import file_name
from experiments._run import Run
from experiments._types import Floats, Integers

IMAGE_FILES = ("mnist", "cifar10", "cifar100", "cifar10_subset")  # These .npz files are no scores.
NO_EFFECT_ON_SCORES = ("n_jobs", "n_workers", "progress", "checkpoint")
MOST_TEST_ROWS = 9000


class ScoreFile(NamedTuple):
    """One classifier's `scores` and `labels`, and whether those scores are `logits`."""

    scores: Floats
    labels: Integers
    logits: bool
    is_calibration: Any = None

    @classmethod
    def read(cls, path: Path) -> "ScoreFile":
        """Read a file of scores.

        Parameters
        ----------
        path : Path
            An .npz file with `scores`, `labels` and `kind`: "logits" or "probabilities".

        Returns
        -------
        ScoreFile
            Its arrays.
        """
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
        """The number of classes."""
        return max(2, self.scores.size // len(self.scores))

    def split(self, size: int, seed: int) -> tuple[Part, Part]:
        """Divide the rows at random.

        Parameters
        ----------
        size : int
            The rows that calibrate. Up to 9,000 others test.
        seed : int
            It chooses the rows.

        Returns
        -------
        tuple
            The calibration rows and the test rows, each with scores `X` and labels `y`.
        """
        fit, test = Part(self.scores, self.labels).divide(size, seed)
        return fit, test.take(slice(MOST_TEST_ROWS))


def score(
    run: Run, name: str, classifier: Any, train: Part | None, held_out: Part, **others: Any
) -> ScoreFile:
    """Fit and score, unless scores/NAME.npz is already from this classifier, code and data.

    `others` may hold `validation` for the fit, and arrays to save.
    """
    path, parameters = (
        run.output.folder / "scores" / f"{file_name(name)}.npz",
        classifier.get_params(),
    )
    neutral = {key: None for key in parameters if key.endswith(NO_EFFECT_ON_SCORES)}
    arrays = [
        _stamped(array) for array in (*(train or ()), *held_out, *others.get("validation", ()))
    ]
    key = key_of(save_scores, clone(classifier).set_params(**neutral), arrays)
    if _saved_key(path) != key:
        path.parent.mkdir(parents=True, exist_ok=True)
        run.output.announce(f"Scoring with {name}")
        fitting = {"validation": others.pop("validation")} if "validation" in others else {}
        with threadpool_limits(run.jobs.n_threads):
            _, converged, messages = watch(classifier.fit, *train or (), **fitting)
            for message in messages:
                warnings.warn(message, stacklevel=1)
            record = {"key": key, "device": getattr(classifier, "device_", "cpu")}
            save_scores(
                path, classifier, held_out.X, held_out.y, converged=converged, **record, **others
            )
    run.output.facts[name] = {"classifier": type(classifier).__name__, **parameters}
    with np.load(path) as data:
        run.output.facts[name]["device_used"] = str(data["device"])
        if not data["converged"]:
            run.output.did_not_converge(f"the training of {name}")
    return ScoreFile.read(path)


def score_files(run: Run, usual: Sequence[str] = ()) -> dict[str, Path]:
    """Find the data folder's own files of scores, or else download the public ones.

    Parameters
    ----------
    run : Run
        Its classifiers choose among the files. A quick run gets two.
    usual : list of str
        The public files to take by default, if not all.

    Returns
    -------
    dict
        The path of each file, by its name.
    """
    paths = sorted(run.settings.data_dir.glob("scores/*.npz")) or [
        path for path in sorted(run.settings.data_dir.glob("*.npz")) if path.stem not in IMAGE_FILES
    ]
    known = [path.stem for path in paths] or list(_public_scores.loaders())
    names = among(run.settings.classifiers, known, "--classifiers", () if paths else usual)
    found = (path for path in paths if path.stem in names) if paths else _download(run, names)
    return {path.stem: path for path in islice(found, 2 if run.settings.quick else None)}


def _download(run: Run, names: list[str]) -> Iterator[Path]:
    """Each public file of scores. A failure is noted, and costs only its file."""
    run.output.announce(
        f"{run.settings.data_dir} has no scores of its own, so the public ones are used."
    )
    loaders = _public_scores.loaders()
    for name in names:
        try:
            yield _public_scores.download_scores(name, loaders[name], run.settings.data_dir)
        except (OSError, ValueError) as error:
            run.output.not_run[name] = str(error)
    if set(names) <= run.output.not_run.keys():
        reason = run.output.not_run[names[0]]
        raise FileNotFoundError(
            f"No file of scores could be downloaded. {reason} A folder of your own "
            "needs .npz files with scores, labels and kind."
        )


def _stamped(X: Any) -> Any:
    """Paths of images count with the size and the time of their files."""
    if isinstance(X, np.ndarray) and X.dtype == object:
        return X, [(stat.st_size, stat.st_mtime_ns) for stat in (Path(path).stat() for path in X)]
    return X


def _saved_key(path: Path) -> str | None:
    if not path.exists():
        return None
    with np.load(path) as data:
        return str(data.get("key"))
