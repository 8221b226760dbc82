"""One run of an experiment: its settings, its cache and the files that it writes."""

import json
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from boltons.fileutils import atomic_save
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from experiments._components import METHODS, ON_GPFLOW, Choice, build_calibrator, chosen
from experiments._provenance import OWN_PACKAGES, code_key, estimator_key, versions
from experiments._tables import Table, escape_markdown, read_published

Rows = list[dict[str, Any]]
MOST_DIRICHLET_CLASSES = 256
SMOKE_TEST = "Smoke test on small inputs, not a result"
SHARED_SETTINGS = (
    "classifiers",
    "methods",
    "seed",
    "n_splits",
    "calibration_size",
    "without_gpflow",
)


@dataclass
class Run:
    data_dir: Path
    out: Path
    quick: bool = False
    n_jobs: int | None = None
    classifiers: Choice = None
    methods: Choice = None
    seed: int = 0
    n_splits: int | None = None
    calibration_size: Any = None  # a number of rows, or in some experiments a list of them
    without_gpflow: bool = False
    scheduler: Any = None
    verbose: bool = True
    writes: bool = True  # or else `out` is only a scratch folder, which needs no tables or plots
    options: dict[str, Any] = field(default_factory=dict)  # the experiment's own
    settings: dict[str, Any] = field(default_factory=dict)  # what it worked out, for the record
    not_run: dict[str, str] = field(default_factory=dict)  # and why
    unconverged: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, data_dir: Path, out: Path, **given: Any) -> "Run":
        """Whatever is not a field is an option of the experiment's own."""
        shared = {own.name: given.pop(own.name) for own in fields(cls) if own.name in given}
        return cls(data_dir, out, options=given, **shared)

    @property
    def n_threads(self) -> int:
        return joblib.effective_n_jobs(self.n_jobs)

    @property
    def cache(self) -> Path:
        """A folder that only runs of the same code share."""
        return self.out / "cache" / code_key(*OWN_PACKAGES)

    def seeds(self, default: int) -> range:
        """One for each split or repetition."""
        return range(self.seed, self.seed + (self.n_splits or (1 if self.quick else default)))

    def sizes(self, default: Sequence[int], n_quick: int = 1) -> Sequence[int]:
        return self.calibration_size or default[: n_quick if self.quick else None]

    def calibrators(self, n_classes: int, default: Sequence[str] = ()) -> dict[str, Any]:
        """The chosen methods. Among very many classes, Dirichlet's runs only if it is named."""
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
        """A paper's figures, or none in a smoke test."""
        return read_published(source, part).iloc[: 0 if self.quick else None]

    def map(self, work: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> Iterator[Any]:
        """The result of `work` on each job's arguments, from processes or from a Dask cluster."""
        if self.scheduler is None:
            parallel = joblib.Parallel(self.n_jobs, return_as="generator")
            yield from parallel(joblib.delayed(work)(*job) for job in jobs)
            return
        from distributed import Client

        is_open = isinstance(self.scheduler, Client)
        with nullcontext(self.scheduler) if is_open else Client(self.scheduler) as client:
            # In a partial function, Dask does not search the arguments for its own tasks.
            futures = [client.submit(partial(work, *job), pure=False) for job in jobs]
            yield from (future.result() for future in futures)

    def each(self, work: Callable[..., Rows], jobs: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
        """The rows of `work` on each job's arguments. Finished jobs are kept for a later run."""
        paths = [self.cache / f"{joblib.hash((work.__name__, _keyed(job)))}.json" for job in jobs]
        todo = {path: job for path, job in zip(paths, jobs, strict=True) if not path.exists()}
        results = tqdm(self.map(work, todo.values()), total=len(todo), disable=None)
        for rows, path in zip(results, todo, strict=True):
            self.write(path.relative_to(self.out), json.dumps(rows))
        return pd.DataFrame([row for path in paths for row in json.loads(path.read_bytes())])

    def announce(self, text: str) -> None:
        if self.verbose:
            print(text, flush=True)

    @staticmethod
    def file_name(name: str) -> str:
        """A name as a part of a file's. Two names never share one."""
        plain = re.sub(r"[^\w.-]", "_", name)[:80]
        return name if plain == name else f"{plain}-{joblib.hash(name)[:6]}"

    def write(self, name: str | Path, text: str) -> None:
        (self.out / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_save(str(self.out / name), overwrite_part=True) as file:
            file.write(text.encode())

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Print each line as it comes, and keep them all."""
        text = ""
        for line in chain([f"{SMOKE_TEST}."] * self.quick, lines):
            self.announce(line)
            text += line + "\n"
        self.write(name, text)

    def write_figure(self, name: str, figure: Figure) -> None:
        if self.quick:
            figure.supxlabel(SMOKE_TEST, color="C3")
        self.out.mkdir(parents=True, exist_ok=True)
        with atomic_save(str(self.out / name), overwrite_part=True) as file:
            figure.savefig(file, format="png", dpi=130)

    def write_results(self, splits: pd.DataFrame, tables: list[Table], n_shown: int = 1) -> None:
        """Write the rows, the tables and the record, and print the first tables."""
        # The apostrophe keeps a spreadsheet from running a file's name as a formula.
        cells = splits.map(lambda v: re.sub(r"^(?=\s*[-=+@])", "'", v) if isinstance(v, str) else v)
        self.write("splits.csv", cells.to_csv(index=False))
        if self.quick:
            tables = [replace(table, title=f"{SMOKE_TEST}. {table.title}") for table in tables]
        remarks = "".join(f"\n- {escape_markdown(remark)}" for remark in self.remarks())
        self.write("tables.md", "\n".join(table.markdown() for table in tables) + remarks + "\n")
        self.write("tables.tex", "\n".join(table.latex() for table in tables))
        record = {
            "quick": self.quick,
            "options": {
                name: "a data frame" if isinstance(value, pd.DataFrame) else value
                for name, value in (
                    {n: getattr(self, n) for n in SHARED_SETTINGS} | self.options
                ).items()
            },
            "settings": self.settings,
            "not_run": self.not_run,
            "versions": versions(),
            "machine": f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores",
        }
        self.write("settings.json", json.dumps(record, indent=2, default=str) + "\n")
        shown = [table.markdown() for table in tables[:n_shown]]
        self.announce("\n".join(["", *shown, *(f"- {remark}" for remark in self.remarks())]))

    def remarks(self) -> list[str]:
        return [
            *self.notes,
            *(f"Did not converge: {fit}." for fit in self.unconverged),
            *(f"Not run: {name}. {why}" for name, why in self.not_run.items()),
        ]


def _keyed(value: Any) -> Any:
    """The same, with each estimator replaced by a key that also covers its code."""
    if isinstance(value, dict):
        return [(name, _keyed(item)) for name, item in value.items()]
    if isinstance(value, tuple):
        return [_keyed(item) for item in value]
    return estimator_key(value) if hasattr(value, "get_params") else value
