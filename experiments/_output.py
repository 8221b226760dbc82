"""The tables, figures and remarks that a run writes and prints."""

import json
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from boltons.fileutils import atomic_save
from matplotlib.figure import Figure

from experiments._jobs import versions, write_text
from experiments._settings import Settings
from experiments._tables import Table, escape_markdown, renamed

SMOKE_TEST = "Smoke test on small inputs, not a result"


@dataclass
class Output:
    """It writes into `folder`. Whatever is added to `notes` and `not_run` follows the tables."""

    folder: Path
    settings: Settings
    names: Mapping[str, str] = field(default_factory=dict)  # to show for methods and classifiers
    verbose: bool = True
    writes: bool = True  # or else the folder is only for scratch, and needs no tables or figures
    facts: dict[str, Any] = field(default_factory=dict)  # that the run worked out, for the record
    not_run: dict[str, str] = field(default_factory=dict)  # and why
    notes: list[str] = field(default_factory=list)

    def announce(self, text: str) -> None:
        if self.verbose:
            print(text, flush=True)

    def name(self, key: object) -> str:
        """Return the name under which a method or a classifier is shown."""
        return self.names.get(str(key), str(key))

    def did_not_converge(self, fit: str) -> None:
        self.notes.append(f"Did not converge: {fit}.")

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Print each line as it comes, and keep them all."""
        text = ""
        for line in chain([f"{SMOKE_TEST}."] * self.settings.quick, lines):
            self.announce(line)
            text += line + "\n"
        write_text(self.folder / name, text)

    def write_figure(self, name: str, figure: Figure) -> None:
        """Write NAME.png and, as a vector file, NAME.pdf."""
        if self.settings.quick:
            figure.text(0.5, 0.5, SMOKE_TEST, color="C3", ha="center", rotation=30, zorder=10)
        self.folder.mkdir(parents=True, exist_ok=True)
        for form in ("png", "pdf"):
            with atomic_save(str(self.folder / f"{name}.{form}"), overwrite_part=True) as file:
                figure.savefig(file, format=form, dpi=200)
            figure.set_layout_engine("none")  # The second file need not work it out again.

    def write_results(self, splits: pd.DataFrame, tables: list[Table], n_shown: int = 1) -> None:
        """Write splits.csv, tables.md, tables.tex and settings.json, and print the first tables."""
        # The apostrophe keeps a spreadsheet from running a file's name as a formula.
        cells = splits.map(lambda v: re.sub(r"^(?=\s*[-=+@])", "'", v) if isinstance(v, str) else v)
        write_text(self.folder / "splits.csv", cells.to_csv(index=False))
        tables = [renamed(table, self.names) for table in _with_distinct_labels(tables)]
        if self.settings.quick:
            tables = [replace(table, title=f"{SMOKE_TEST}. {table.title}") for table in tables]
        remarks = "".join(f"\n- {escape_markdown(remark)}" for remark in self.remarks())
        markdown = "\n".join(table.markdown() for table in tables) + remarks + "\n"
        write_text(self.folder / "tables.md", markdown)
        write_text(self.folder / "tables.tex", "\n".join(table.latex() for table in tables))
        record = {
            "quick": self.settings.quick,
            "options": self.settings.as_record(),
            "settings": self.facts,
            "not_run": self.not_run,
            "versions": versions(),
            "machine": f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores",
        }
        write_text(self.folder / "settings.json", json.dumps(record, indent=2, default=str) + "\n")
        # A remark stays on one line, so that a command or an address in it can be copied.
        listed = (f"- {remark}" for remark in self.remarks())
        self.announce("\n".join(["", *map(str, tables[:n_shown]), *listed]))

    def remarks(self) -> list[str]:
        return [*self.notes, *(f"Not run: {name}. {why}" for name, why in self.not_run.items())]


def file_name(name: str) -> str:
    """Return a name as a part of a file's. Two names never share one."""
    plain = re.sub(r"[^\w.-]", "_", name)[:80]
    return name if plain == name else f"{plain}-{joblib.hash(name)[:6]}"


def _with_distinct_labels(tables: list[Table]) -> list[Table]:
    """A table without a label gets one from its title."""
    labels: list[str] = []
    for table in tables:
        label = "-".join(re.findall("[a-z0-9]+", (table.label or table.title).lower())[:8])
        labels.append(f"{label}-{len(labels) + 1}" if label in labels else label)
    return [replace(table, label=label) for table, label in zip(tables, labels, strict=True)]
