"""One run of an experiment: its folder, its caches and its record."""

import json
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import joblib
import numpy as np
import pandas as pd
from boltons.fileutils import atomic_save
from matplotlib.figure import Figure
from tqdm.auto import tqdm

import gpcal
from classifiers import save_scores
from experiments._datasets import Part, _public_scores
from experiments._tables import Table
from experiments._types import Floats, Integers

METHODS = (
    "none",
    "platt",
    "isotonic",
    "beta",
    "bbq",
    "histogram",
    "venn-abers",
    "temperature",
    "vector",
    "dirichlet",
    "gp-published",
    "gp",
)
MOST_DIRICHLET_CLASSES = 256
PACKAGES = (
    "numpy scipy scikit-learn pandas betacal gpflow tensorflow torch timm xgboost numba "
    "probmetrics venn-abers splinecalib"
)
IMAGE_FILES = ("mnist", "cifar10", "cifar100", "cifar10_subset")  # These .npz files are no scores.
# The papers judge the top label, whatever the number of classes.
TOP_LABEL_ERRORS = {
    name: replace(metric, function=partial(metric.function, target="top_label"))
    for name, metric in gpcal.metrics.METRICS.items()
    if name in ("ece", "mce")
}
Rows = list[dict[str, Any]]
NO_EFFECT_ON_SCORES = ("n_jobs", "n_workers", "progress", "checkpoint")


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

    def split(self, size: int, seed: int) -> tuple[Part, Part]:
        """`size` random rows to calibrate, and up to 9,000 others to test."""
        fit, test = Part(self.scores, self.labels).divide(size, seed)
        return fit, test.take(slice(9000))


@dataclass
class Run:
    data_dir: Path
    out: Path
    quick: bool = False
    n_jobs: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # the experiment's own
    settings: dict[str, Any] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)  # and why

    def score(
        self, name: str, classifier: Any, train: Part | None, held_out: Part, **others: Any
    ) -> ScoreFile:
        """Fit and score, unless scores/NAME.npz is already from this classifier and these rows.

        `others` may hold `validation` for the fit, and arrays to save.
        """
        path = self.out / "scores" / f"{name}.npz"
        parameters = {
            k: v for k, v in classifier.get_params().items() if k not in NO_EFFECT_ON_SCORES
        }
        self.settings[name] = {"classifier": type(classifier).__name__, **parameters}
        key = joblib.hash((self.settings[name], train, held_out))
        if _key_of(path) != key:
            path.parent.mkdir(parents=True, exist_ok=True)
            print(f"Scoring with {name}", flush=True)
            fitting = {"validation": others.pop("validation")} if "validation" in others else {}
            classifier.fit(*train or (), **fitting)
            device = getattr(classifier, "device_", "cpu")
            save_scores(path, classifier, *held_out, key=key, device=device, **others)
        with np.load(path) as data:
            self.settings[name]["device_used"] = str(data["device"])
        return ScoreFile.read(path)

    def score_files(self) -> dict[str, Path]:
        """The data folder's own files of scores, else the public ones; two of them if quick."""
        paths = sorted(self.data_dir.glob("scores/*.npz")) or [
            path for path in sorted(self.data_dir.glob("*.npz")) if path.stem not in IMAGE_FILES
        ]
        return {
            path.stem: path for path in islice(paths or self._download(), 2 if self.quick else None)
        }

    def _download(self) -> Iterator[Path]:
        """Each public file of scores. A failure is noted, and costs only its file."""
        print(f"{self.data_dir} has no scores of its own, so the public ones are used.", flush=True)
        loaders = _public_scores.loaders()
        for name, load in loaders.items():
            try:
                yield _public_scores.download_scores(name, load, self.data_dir)
            except (OSError, ValueError) as error:
                self.not_run[name] = str(error)
        if loaders.keys() <= self.not_run.keys():
            raise FileNotFoundError(
                f"No file of scores could be downloaded. {self.not_run[min(loaders)]} A folder of "
                "your own needs .npz files with scores, labels and kind."
            )

    def each(self, work: Callable[..., Rows], jobs: list[tuple[Any, ...]]) -> pd.DataFrame:
        """The rows of `work` on each job's arguments. Finished jobs are kept for a later run."""
        folder = self.out / "cache"
        paths = [
            folder / f"{joblib.hash((gpcal.__version__, work.__name__, job))}.json" for job in jobs
        ]
        todo = [(path, job) for path, job in zip(paths, jobs, strict=True) if not path.exists()]
        parallel = joblib.Parallel(self.n_jobs, return_as="generator")
        results = parallel(joblib.delayed(work)(*job) for _, job in todo)
        for rows, (path, _) in zip(tqdm(results, total=len(todo), disable=None), todo, strict=True):
            self.write(f"cache/{path.name}", json.dumps(rows))
        return pd.DataFrame([row for path in paths for row in json.loads(path.read_bytes())])

    def calibrators(self, data: ScoreFile) -> dict[str, Any]:
        """Every method that takes these scores."""
        methods = {name: gpcal.make_calibrator(name) for name in METHODS}
        if data.scores.ndim == 2 and data.scores.shape[1] > MOST_DIRICHLET_CLASSES:
            methods.pop("dirichlet", None)
        if self.quick and "gp-published" in methods:
            methods["gp-published"].set_params(max_iter=5, n_draws=5)
        return methods

    def compare(self, name: str, data: ScoreFile, **protocol: Any) -> pd.DataFrame:
        """The per-split table of every method, with `name` as its first column."""
        print(f"Calibrating {name}", flush=True)
        comparison = gpcal.cross_validate(
            data.scores,
            data.labels,
            self.calibrators(data),
            logits=data.logits,
            n_jobs=self.n_jobs,
            cache=self.out / "cache",
            **protocol,
        )
        for reason, rows in comparison.table[comparison.table["failed"]].groupby("reason"):
            self.not_run[f"{name} with {', '.join(rows['method'].unique())}"] = str(reason)
        sizes = {"n_calibration": int(comparison.table["calibration_size"].max())}
        self.settings.setdefault(name, {}).update(sizes, n_test=comparison.n_test)
        comparison.table.insert(0, "classifier", name)
        return comparison.table

    def write(self, name: str, text: str) -> None:
        (self.out / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_save(str(self.out / name), overwrite_part=True) as file:
            file.write(text.encode())

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Print each line as it comes, and keep them all."""
        text = ""
        for line in lines:
            print(line, flush=True)
            text += line + "\n"
        self.write(name, text)

    def write_figure(self, name: str, figure: Figure) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        with atomic_save(str(self.out / name), overwrite_part=True) as file:
            figure.savefig(file, format="png", dpi=130)

    def write_results(self, splits: pd.DataFrame, tables: list[Table], n_shown: int = 1) -> None:
        """Write the rows, the tables and the record, and print the first tables."""
        # The apostrophe keeps a spreadsheet from running a file's name as a formula.
        cells = splits.map(lambda v: re.sub(r"^(?=\s*[-=+@])", "'", v) if isinstance(v, str) else v)
        self.write("splits.csv", cells.to_csv(index=False))
        missing = "".join(f"\n- Not run: {name}. {why}" for name, why in self.not_run.items())
        self.write("tables.md", "\n".join(table.markdown() for table in tables) + missing + "\n")
        self.write("tables.tex", "\n".join(table.latex() for table in tables))
        record = {
            "quick": self.quick,
            "options": self.options,
            "settings": self.settings,
            "not_run": self.not_run,
            "versions": _versions(),
            "machine": f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores",
        }
        self.write("settings.json", json.dumps(record, indent=2, default=str) + "\n")
        print("", *(table.markdown() for table in tables[:n_shown]), missing, sep="\n")


def _key_of(path: Path) -> str | None:
    if not path.exists():
        return None
    with np.load(path) as data:
        return str(data.get("key"))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "gpcalib": gpcal.__version__}
    for name in (*PACKAGES.split(), "xgboost-cpu"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
