"""One run of an experiment."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self, TypeVar

import matplotlib

from experiments._jobs import Jobs
from experiments._output import Output
from experiments._settings import Settings

Result = TypeVar("Result")
# Figures are drawn at the size at which they are printed. Journals refuse Type 3 fonts.
PAPER_STYLE: dict[Any, Any] = {"font.size": 8, "lines.linewidth": 1.0, "pdf.fonttype": 42}


@dataclass(frozen=True)
class Run:
    """What an experiment gets.

    Attributes
    ----------
    settings
        The flags, such as `seed`, `n_splits`, `quick` and `data_dir`. `calibrators(n_classes)`
        returns the chosen methods by their names.
    jobs
        `each(work, jobs)` calls `work` on each tuple of arguments, in parallel and from a cache.
        `work` returns a list of dicts, and these become the rows of a data frame.
    output
        It has `write_results(rows, tables)` and `write_figure(name, figure)`.
    """

    settings: Settings
    jobs: Jobs
    output: Output

    @classmethod
    def of(cls, data_dir: Path, out: Path, **given: Any) -> Self:
        """Create a run outside the command.

        Parameters
        ----------
        data_dir, out : Path
            The folders of the data and of the results.
        **given
            The command's flags. Any others become `settings.options`.

        Returns
        -------
        Run
            A run that has written nothing yet.
        """

        def taken(*names: str) -> dict[str, Any]:
            return {name: given.pop(name) for name in names if name in given}

        jobs = Jobs(out / "cache", **taken("n_jobs", "scheduler"))
        names, modes = dict(given.pop("names", None) or {}), taken("verbose", "writes")
        shared = taken(*(field.name for field in fields(Settings)))
        settings = Settings(data_dir, options=given, **shared)
        return cls(settings, jobs, Output(out, settings, names, **modes))


def perform(experiment: Callable[[Run], Result], run: Run) -> Result:
    with matplotlib.rc_context(PAPER_STYLE):
        return experiment(run)
