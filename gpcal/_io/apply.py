"""Calibrate a file chunk by chunk."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpcal._io.names import is_label_name, select_columns
from gpcal._io.numbers import not_a_number, parse_columns
from gpcal._io.options import FileOptions
from gpcal._io.schema.columns import REMEDY, Sample, find_score_columns, numeric_columns
from gpcal._io.schema.kind import as_checked, evident_kind
from gpcal._io.table import FileError, Table, listing, quote
from gpcal._utils.types import Floats
from gpcal._validation.families import find_families
from gpcal._validation.names import folding_for, tidy_label
from gpcal.base import Calibrator


@dataclass
class Application:
    """A calibrator matched to the columns of a table."""

    calibrator: Calibrator
    table: Table
    columns: list[int]
    kind: str
    n_rows: int = 0  # calibrated so far

    @classmethod
    def of(cls, calibrator: Calibrator, table: Table, options: FileOptions) -> "Application":
        first = table.peek()
        columns = _match_columns(calibrator, table, first, options)
        values = _numbers(first, columns, table.names)
        return cls(
            calibrator, table, columns, _kind(calibrator, values, options.kind or table.kind)
        )

    def names(self) -> list[str]:
        """The table's columns, then one per class and the prediction."""
        added = [*(f"calibrated_{name}" for name in self.calibrator.classes_), "predicted_class"]
        while set(added) & set(self.table.names):
            added = [f"{name}_new" for name in added]
        return [*self.table.names, *added]

    def chunks(self) -> Iterator[tuple[pd.DataFrame, Floats]]:
        """Each chunk with the new columns, and its probabilities alone."""
        for chunk in self.table.chunks:
            values = _numbers(chunk, self.columns, self.table.names)
            probabilities = self.calibrator.predict_proba(
                as_checked(values, self.kind, chunk.index)
            )
            best = self.calibrator.classes_[probabilities.argmax(axis=1)]
            if object in list(chunk.dtypes[self.columns]):  # text such as "12,5 %" turns numeric
                parsed = pd.DataFrame(values, chunk.index, self.columns)
                chunk = pd.concat([chunk.drop(columns=self.columns), parsed], axis=1)[chunk.columns]
            added = (pd.DataFrame(part, chunk.index) for part in (probabilities, best))
            self.n_rows += len(chunk)
            yield pd.concat([chunk, *added], axis=1, ignore_index=True), probabilities


def _numbers(chunk: pd.DataFrame, columns: list[int], names: list[str]) -> Floats:
    values = parse_columns(chunk[columns])
    for place, column in np.argwhere(np.isnan(values))[:1]:
        row = chunk.index[place]
        raise not_a_number(chunk.at[row, columns[column]], names[columns[column]], row)
    return values


def _match_columns(
    calibrator: Calibrator, table: Table, first: pd.DataFrame, options: FileOptions
) -> list[int]:
    """By the names in the fit, else by the classes; by position only if there are no names."""
    names, width = table.names, calibrator.n_features_in_
    given = select_columns(names, options.scores) if options.scores else table.score_columns
    fitted = [str(name) for name in calibrator._columns or ()]
    classes = [tidy_label(name) for name in calibrator.classes_]
    pool = given or range(len(names))
    if not table.anonymous and (found := _by_name({c: names[c] for c in pool}, fitted)):
        return found

    if given is None:
        numeric = [c for c in numeric_columns(first) if not is_label_name(names[c])]
        families = find_families({c: names[c] for c in numeric}, classes) if width > 1 else []
        complete = [family for family in families if len(family.labelled) == width]
        if not table.anonymous and len(complete) == 1:
            given = complete[0].labelled
        elif table.anonymous or not fitted:
            numbers = pd.DataFrame(parse_columns(first[numeric]), columns=numeric)
            given = find_score_columns(Sample.of(names, numbers), classes)
        else:
            present = set(map(folding_for(fitted), names))
            missing = [name for name in fitted if folding_for(fitted)(name) not in present]
            raise FileError(f"it lacks {listing(missing)}, which the calibrator reads. {REMEDY}")
    if len(given) != width:
        raise FileError(
            f"it has {len(given)} columns of scores ({listing(names[c] for c in given)}), but "
            f"the calibrator reads {width}. {REMEDY}"
        )
    for family in [] if table.anonymous else find_families({c: names[c] for c in given}, classes):
        if found := _by_name(family.classes, classes):
            return found
        if not options.scores and not all(name.isdigit() for name in classes):
            raise FileError(f"its columns are not for the classes {listing(classes)}. {REMEDY}")
    return list(given)


def _by_name(names: dict[int, str], wanted: list[str]) -> list[int]:
    """The column of each wanted name, or nothing if one is missing."""
    fold = folding_for([*names.values()])
    places: dict[str, list[int]] = {}
    for column, name in names.items():
        places.setdefault(fold(name), []).append(column)
    found = [places.get(fold(name), []) for name in wanted]
    for name, columns in zip(wanted, found, strict=True):
        if len(columns) > 1:
            raise FileError(f"it has several columns named {quote(name)}. Rename all but one.")
    return [columns[0] for columns in found] if all(found) else []


def _kind(calibrator: Calibrator, values: Floats, stated: str | None) -> str:
    expected = "logits" if calibrator._logits else "probabilities"
    lone = values.shape[1] == 1 and len(values) < 20  # a few log-odds may lie in [0, 1] by chance
    kind = stated or (None if lone else evident_kind(values)) or expected
    if (kind == "logits") != calibrator._logits:
        remedy = "" if stated else f" If it does hold {expected}, pass --{expected}."
        raise FileError(
            f"it holds {kind}, but the calibrator was fitted on {expected}. Use the same kind of "
            f"scores for both.{remedy}"
        )
    return kind
