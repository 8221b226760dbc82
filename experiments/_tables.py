"""Tables of results, and the texts of their cells."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from importlib import resources
from textwrap import fill

import numpy as np
import pandas as pd

from experiments._typesetting import Grid, as_latex, as_text
from gpcal.metrics import METRICS

TITLES = {
    "accuracy": "Accuracy",
    "paper_ece": "ECE by the paper's estimator",
    "ece_floor": "ECE's floor",
    "fit_time": "Fit time (s)",
    "memory": "Memory (MB)",
    "n_calibration": "Calibration labels",
    "n_labels": "Labels",
    "predict_time": "Predict time (s)",
}
TERMINAL_WIDTH = 100


@dataclass(frozen=True)
class Table:
    """A table for `run.output.write_results`.

    Attributes
    ----------
    title, note : str
        They stand above and below it, and in LaTeX form its caption.
    cells : DataFrame
        The texts. The index is the first column.
    label : str
        LaTeX knows the table as "tab:" and this. By default, it comes from the title.
    winners : DataFrame, optional
        True for each cell that LaTeX prints in bold.
    """

    title: str
    cells: pd.DataFrame
    note: str = ""
    label: str = ""
    winners: pd.DataFrame | None = None

    def markdown(self) -> str:
        """The table as Markdown.

        Returns
        -------
        str
            A heading, the table and its note.
        """
        header, *rows = (list(map(escape_markdown, row)) for row in _grid_of(self).texts)
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        note = f"\n{escape_markdown(self.note)}\n" if self.note else ""
        return f"### {escape_markdown(self.title)}\n\n{body}{note}"

    def latex(self) -> str:
        """The table as LaTeX.

        Returns
        -------
        str
            Floats that need no package, and that each fit a page.
        """
        return as_latex(_grid_of(self), self.title, self.note, self.label)

    def __str__(self) -> str:
        blocks = map(as_text, _grid_of(self).blocks(TERMINAL_WIDTH))
        title, note = (fill(text, TERMINAL_WIDTH) for text in (self.title, self.note))
        return "\n\n".join(filter(None, [title, *blocks, note])) + "\n"


def renamed(table: Table, names: Mapping[str, str]) -> Table:
    cells, winners = (x.rename(index=names, columns=names) for x in (table.cells, _winners(table)))
    return replace(table, cells=cells, winners=winners)


def _winners(table: Table) -> pd.DataFrame:
    if table.winners is None:
        return pd.DataFrame(False, table.cells.index, table.cells.columns)
    return table.winners.reindex(table.cells.index, fill_value=False)


def _grid_of(table: Table) -> Grid:
    rows = [[table.cells.index.name or "", *table.cells.columns], *table.cells.itertuples()]
    texts = np.array([[" ".join(str(cell).split()) for cell in row] for row in rows], object)
    return Grid(texts, np.pad(_winners(table).to_numpy(bool), [(1, 0), (1, 0)]))


def escape_markdown(text: str) -> str:
    return re.sub(r"([|<*`\[\\])", r"\\\1", " ".join(text.split()))


def column_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else TITLES.get(name, name)


def by_method(splits: pd.DataFrame, metric: str, statistic: str = "mean") -> pd.DataFrame:
    """One row per classifier and one column per method, in the order of the run."""
    values = splits[metric].mask(
        splits.groupby(["classifier", "method"])["failed"].transform("any")
    )
    table = values.groupby([splits["classifier"], splits["method"]]).agg(statistic).unstack()
    return table.loc[splits["classifier"].unique(), splits["method"].unique()]


def to_text(
    values: pd.DataFrame,
    digits: int = 4,
    spread: pd.DataFrame | None = None,
    published: Sequence[pd.DataFrame] = (),
    floor: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Cells such as "0.0123 ± 0.0011, floor 0.0100 (0.0130)"."""

    def text(table: pd.DataFrame, template: str, missing: str = "") -> pd.DataFrame:
        aligned = table.reindex(index=values.index, columns=values.columns).astype(float)
        return aligned.map(lambda v: missing if np.isnan(v) else template.format(f"{v:.{digits}f}"))

    cells = text(values, "{}", "-")
    if spread is not None:
        cells += text(spread, " ± {}")
    if floor is not None:
        cells += text(floor, ", floor {}")
    if published:  # A dash keeps the place of a source without the figure.
        joined = reduce(operator.add, (text(own, "{}; ", "-; ") for own in published))
        cells += joined.map(lambda own: f" ({own.rstrip('-; ')})".removesuffix(" ()"))
    return cells


def average_ranks(values: pd.DataFrame) -> pd.Series:
    """Ties share the better rank, and a method without a result comes last, if it has any."""
    ranks = values.rank(axis=1, method="min", na_option="bottom").mean()
    return ranks.where(values.notna().any())


def read_published(source: str, part: str | None = None) -> pd.DataFrame:
    """The rows of experiments/published/SOURCE.csv, or those of one table in it."""
    with (resources.files("experiments") / "published" / f"{source}.csv").open("rb") as file:
        figures = pd.read_csv(file, comment="#", index_col=[0, 1])
    return figures if part is None else pd.DataFrame(figures.loc[part])
