"""Where a run's jobs are done, and the cache from which an interrupted run resumes."""

import json
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from boltons.fileutils import atomic_save
from tqdm.auto import tqdm

import gpcal

Rows = list[dict[str, Any]]
LIBRARIES = (
    "numpy scipy scikit-learn pandas betacal gpflow tensorflow torch torchvision timm pillow "
    "xgboost xgboost-cpu numba probmetrics venn-abers splinecalib"
)


@dataclass(frozen=True)
class Jobs:
    """It runs jobs in `n_jobs` processes, or on the Dask cluster of a `scheduler`."""

    folder: Path
    n_jobs: int | None = None
    scheduler: Any = None

    @property
    def n_threads(self) -> int:
        return joblib.effective_n_jobs(self.n_jobs)

    @property
    def cache(self) -> Path:
        """A folder that only runs of the same code share."""
        return self.folder / key_of(Jobs)

    def map(self, work: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> Iterator[Any]:
        """Yield the result of `work` on each job's arguments."""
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
        """Return the rows of `work` on each job's arguments, and keep them for a later run."""
        folder = self.cache
        paths = [folder / f"{key_of(work, job)}.json" for job in jobs]
        todo = {path: job for path, job in zip(paths, jobs, strict=True) if not path.exists()}
        results = tqdm(self.map(work, todo.values()), total=len(todo), disable=None)
        for rows, path in zip(results, todo, strict=True):
            write_text(path, json.dumps(rows))
        return pd.DataFrame([row for path in paths for row in json.loads(path.read_bytes())])


def key_of(*inputs: object) -> str:
    """Return a key that changes with the inputs, with their code and with any library."""
    return gpcal.fingerprint((versions(), inputs))


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "gpcalib": gpcal.__version__}
    for name in LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_save(str(path), overwrite_part=True) as file:
        file.write(text.encode())
