"""Fit a table of texts into a terminal, or onto the pages of a LaTeX document."""

from itertools import chain, repeat, zip_longest
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"±": r"$\pm$", "×": r"$\times$", "<": "$<$", ">": "$>$", "|": "$|$", "†": r"$\dagger$"}
LATEX |= {"[": "{[}", "*": "{*}"}  # At the start of a row, these would belong to the break before.
LATEX |= {character: "\\" + character for character in "&%$#_{}"}
PAGE_WIDTH, WIDEST_CELL = 74, 38  # characters
PAGE_LINES = 42
GAP = 2  # characters between columns


class Grid(NamedTuple):
    """The first row and the first column are the headings."""

    texts: NDArray[np.object_]
    is_bold: NDArray[np.bool_]

    @property
    def widths(self) -> list[int]:
        return [min(max(1, *map(len, column)), WIDEST_CELL) for column in self.texts.T]

    def blocks(self, width: int) -> list["Grid"]:
        """Divide the columns into blocks that fit. Rows and columns swap if that is shorter."""
        swapped = Grid(self.texts.T.copy(), self.is_bold.T)
        swapped.texts[0, 0] = ""
        if len(blocks := _divided(self, width)) < 2:
            return blocks
        return min(blocks, _divided(swapped, width), key=lambda x: len(x) * (len(x[0].texts) + 1))


def as_text(grid: Grid) -> str:
    widths, lines = grid.widths, []
    for row in grid.texts:
        for first, *rest in zip_longest(*map(wrap, row, widths), fillvalue=""):
            cells = first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])
            lines.append((" " * GAP).join(cells).rstrip())
    return "\n".join(lines)


def as_latex(grid: Grid, title: str, note: str, label: str) -> str:
    pages: list[list[str]] = []
    for block in grid.blocks(PAGE_WIDTH):
        for start in range(1, len(block.texts), PAGE_LINES):
            rows = [0, *range(start, min(start + PAGE_LINES, len(block.texts)))]
            tabular = _tabular(Grid(block.texts[rows], block.is_bold[rows]))
            if not pages or "".join([*pages[-1], tabular]).count("\n") > PAGE_LINES + 4:
                pages.append([])
            pages[-1].append(tabular)
    caption = rf"\caption{{{_escaped(f'{title}. {note}' if note else title)}}}"
    caption += rf"\label{{tab:{label}}}" * bool(label)
    captions = chain([caption], repeat(rf"\caption{{{_escaped(title)}, continued}}"))
    opening = r"\begin{table*}[tp]\centering\footnotesize"  # It spans both of two columns.
    floats = zip(captions, map("\\par\\medskip\n".join, pages), strict=False)
    return "".join(f"{opening}\n{top}\n{body}\\end{{table*}}\n" for top, body in floats)


def _divided(grid: Grid, width: int) -> list[Grid]:
    widths, blocks = grid.widths, [[0]]
    for column in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[i] + GAP for i in [*blocks[-1], column]) > width:
            blocks.append([0])
        blocks[-1].append(column)
    return [Grid(grid.texts[:, columns], grid.is_bold[:, columns]) for columns in blocks]


def _tabular(grid: Grid) -> str:
    def cell(text: str, is_bold: bool) -> str:
        return rf"\textbf{{{_escaped(text)}}}" if is_bold else _escaped(text)

    kinds = [
        r"p{0.42\linewidth}" if max(map(len, column)) > WIDEST_CELL else "r" if i else "l"
        for i, column in enumerate(grid.texts.T)
    ]
    header, *rows = (" & ".join(map(cell, *pair)) + r" \\" for pair in zip(*grid, strict=True))
    opening = rf"\begin{{tabular}}{{{''.join(kinds)}}}\hline"
    return "\n".join([opening, header + r"\hline", *rows, r"\hline\end{tabular}"]) + "\n"


def _escaped(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
