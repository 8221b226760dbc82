"""The tables of the SQL export: their text in the scorecard, and the search for a line in one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpcal._export.sql_dialects import Dialect, quoted

N_STEPS = 4  # of a search


@dataclass(frozen=True)
class Table:
    """A query knows a line by the number of cells before it."""

    name: str
    comments: list[str]
    lines: Sequence[Sequence[str]]
    has_text: bool = False  # in the first cell of each line

    @property
    def stride(self) -> int:
        return len(self.lines[0])

    def as_block(self) -> str:
        widths = [min(max(map(len, column)), 30) for column in zip(*self.lines, strict=True)]
        text = ",\n".join("  " + ", ".join(map(str.rjust, line, widths)) for line in self.lines)
        return (
            "".join(f"-- {line}\n" for line in self.comments)
            + quoted(f"\n{text}")
            + f" AS {self.name}"
        )

    def number(self, dialect: Dialect, line: str, cell: int) -> str:
        """Return a cell of a line, counted from 0. It may lie in a later line."""
        return dialect.number_at(self.name, self.has_text, f"{line} + {cell + 1}")

    def key(self, dialect: Dialect, line: str, n_later: int = 0) -> str:
        """Return the first cell of a line, or of one that comes `n_later`."""
        if not self.has_text:
            return self.number(dialect, line, n_later * self.stride)
        return dialect.text_at(self.name, f"{line} + {n_later * self.stride + 1}")

    def search(self, dialect: Dialect, value: str, line: str, step: int) -> str:
        """Return the line after one step of a search for the last line that `value` has passed.

        A number must lie above a line's first cell, and a text may also equal it.
        """
        n_ways = max(2, math.ceil(len(self.lines) ** (1 / N_STEPS) + 1e-9))
        size, passes = n_ways ** (N_STEPS - 1 - step), ">=" if self.has_text else ">"
        cases = [
            f"WHEN {value} {passes} {self.key(dialect, line, jump)} THEN {jump * self.stride}"
            for jump in range((n_ways - 1) * size, 0, -size)
            if jump < len(self.lines)
        ]
        return f"{line} + CASE {' '.join(cases)} ELSE 0 END" if cases else line


def exactly(value: float) -> str:
    return repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")


def rounded(value: float) -> str:
    return f"{value:.6f}" if round(value, 6) else "0"


def constant(value: float) -> str:
    """An exponent makes it a double in DuckDB."""
    text = np.format_float_scientific(value, trim="-")
    return f"({text})" if text.startswith("-") else text
