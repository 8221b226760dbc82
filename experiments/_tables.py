"""Tables of results, as Markdown and LaTeX."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import resources

import numpy as np
import pandas as pd

from gpcal.metrics import METRICS

TITLES = {
    "accuracy": "Accuracy",
    "paper_ece": "ECE by the paper's estimator",
    "fit_time": "Fit time (s)",
    "memory": "Memory (MB)",
    "n_calibration": "Calibration labels",
    "n_labels": "Labels",
    "predict_time": "Predict time (s)",
}
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"±": r"$\pm$", "×": r"$\times$", "<": "$<$", ">": "$>$", "|": "$|$", "†": r"$\dagger$"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    title: str
    cells: pd.DataFrame  # of text; the index is the first column
    note: str = ""

    def markdown(self) -> str:
        header, *rows = (list(map(escape_markdown, row)) for row in self._rows())
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        note = f"\n{escape_markdown(self.note)}\n" if self.note else ""
        return f"### {escape_markdown(self.title)}\n\n{body}{note}"

    def latex(self) -> str:
        def escape(text: str) -> str:
            return "".join(LATEX.get(character, character) for character in text)

        header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in self._rows())
        lines = [
            r"\begin{table}\centering\footnotesize",
            rf"\caption{{{escape(f'{self.title}. {self.note}' if self.note else self.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * self.cells.shape[1]}}}\hline",
            header + r"\hline",
            *rows,
            r"\hline\end{tabular}\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _rows(self) -> list[list[str]]:
        rows = [[self.cells.index.name or "", *self.cells.columns], *self.cells.itertuples()]
        return [[" ".join(str(cell).split()) for cell in row] for row in rows]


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
