"""Calibrate a file batch by batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from gpcal._data.bins import Bins
from gpcal._data.levels import NEW_LEVEL
from gpcal._data.names import find_families, folding_for, tidy_label
from gpcal._fits.explanation import explain
from gpcal._fits.fit import Fit
from gpcal._io.names import FileOptions, find_column, is_label_name
from gpcal._io.numbers import is_number, plain_numbers
from gpcal._io.schema.columns import REMEDY, ColumnSample, candidate_columns, find_score_columns
from gpcal._io.schema.features import TextColumn, further_columns, read_weights
from gpcal._io.schema.kind import as_checked, evident_kind
from gpcal._io.schema.labels import read_cells
from gpcal._io.schema.top_label import OUTCOMES
from gpcal._io.schema.view import View
from gpcal._io.table import Batch, FileError, listing, quote
from gpcal._shift.columns import ColumnCheck
from gpcal._utils.types import Arguments, Flags, Floats, TableLike

MOST_REASONS = 4


class Application:
    """A calibrator matched to the columns of a table, for an output with this `suffix`."""

    def __init__(
        self, fit: Fit, view: View, options: FileOptions, suffix: str, explains: bool = False
    ) -> None:
        if explains and suffix == ".npy":
            raise ValueError("A .npy file has no place for reasons. Write a table, such as .csv.")
        n_parts = 1 + len(fit.feature_columns) + len(fit.prior_stages)
        self._n_reasons = min(n_parts, MOST_REASONS) * explains
        self.fit, self.view, self.suffix, self.n_rows = fit, view, suffix, 0
        self.columns = _match_columns(fit, view, options)
        values = view.scores(view.table.peek(), self.columns)
        has_signs = "%" in str(view.cells(view.sample, self.columns[0]))  # They are read as shares.
        stated = options.kind or view.stated_kind(self.columns)
        self.kind = _kind(fit, values, stated, None if has_signs else fit.form.file_scale)
        self._is_confidence = fit.form.classes.tolist() == OUTCOMES
        self._predicts_a_class = not (self._is_confidence or fit.is_multilabel)
        self._further, self.n_new_levels = _further_columns(fit, view, options), 0
        self.check = ColumnCheck.start(*fit.feature_totals())
        self._first = read_cells(view, view.table.peek(), self._further)

    def scores(self, batch: Batch) -> Floats:
        return self._checked(self.view.scores(batch, self.columns), batch)

    def read_all(
        self, weight: str | None, costs: Sequence[str] | None = None
    ) -> tuple[Floats, Arguments]:
        """Return the whole file's scores, and as keyword arguments what else was asked for."""
        priced = [
            find_column(self.view.names, c, "--costs") for c in costs or () if not is_number(c)
        ]
        prices: dict[int, list[Floats]] = {column: [] for column in priced}
        weighting = [] if weight is None else [find_column(self.view.names, weight, "--weight")]
        has_known, scores, features, weights = np.zeros(len(self._further), bool), [], [], []
        for batch in self.view.table.batches:
            scores.append(self.scores(batch))
            features.append(pd.DataFrame(self._features(batch, has_known).get("features")))
            weights += [read_weights(self._column(batch, c)) for c in weighting]
            for column, parts in prices.items():
                parts.append(read_weights(self._column(batch, column), "--costs"))
        self._refuse_other_columns(has_known)
        arguments: Arguments = {"features": pd.concat(features)} if self._further else {}
        if weights:
            arguments["sample_weight"] = np.hstack(weights)
        if costs:
            read = (np.hstack(prices[column]) for column in priced)
            arguments["costs"] = [float(cost) if is_number(cost) else next(read) for cost in costs]
        return np.concatenate(scores), arguments

    def names(self) -> list[str]:
        """Return the table's columns, one per class and the prediction; for .npy, one per class."""
        added = [f"calibrated_{name}" for name in self.fit.form.classes]
        added = ["calibrated_confidence"] if self._is_confidence else added
        if self.suffix == ".npy":
            return added
        added += ["predicted_class"] * self._predicts_a_class
        added += [
            f"reason_{k + 1}{end}" for k in range(self._n_reasons) for end in ("", "_log_odds")
        ]
        while set(added) & set(self.view.table.names):
            added = [f"{name}_new" for name in added]
        return [*self.view.table.names, *added]

    def batches(self) -> Iterator[Batch]:
        by = self._further
        has_known, writes_text = np.zeros(len(by), bool), self.suffix in (".csv", ".tsv")
        for batch in self.view.table.batches:
            values, kept = self.view.scores(batch, self.columns), list(batch.columns)
            features = self._features(batch, has_known)
            p = self.fit.predict_proba(scores := self._checked(values, batch), **features)
            added = list(map(pa.array, p.T[self._is_confidence :]))
            # Scores that came as text become numbers, unless they are plain and stay text.
            for column, numbers in zip(self.columns, values.T, strict=True):
                if column < len(kept) and kept[column].type == pa.string():
                    stays = writes_text and plain_numbers([kept[column]]) is not None
                    kept[column] = kept[column] if stays else pa.array(numbers)
            best = [pa.array(self.fit.form.classes[p.argmax(axis=1)])] * self._predicts_a_class
            best += self._reasons(scores, features.get("features"))
            self.n_rows += len(p)
            yield Batch(added if self.suffix == ".npy" else [*kept, *added, *best], batch.rows)
        self._refuse_other_columns(has_known)

    def _reasons(self, scores: Floats, features: TableLike | None) -> list[pa.Array]:
        """Return the name and the size of each row's largest part, then of the next ones."""
        if not self._n_reasons:
            return []
        parts = explain(self.fit, scores, None, features, -1, None).iloc[:, 1:-1]
        order = np.argsort(-np.abs(parts.to_numpy()), axis=1, kind="stable")[:, : self._n_reasons]
        names, sizes = (
            parts.columns.to_numpy()[order],
            np.take_along_axis(parts.to_numpy(), order, 1),
        )
        return [pa.array(table[:, k]) for k in range(self._n_reasons) for table in (names, sizes)]

    def _refuse_other_columns(self, has_known: Flags) -> None:
        """A column without a known level in the whole file is what it is in Python: an error."""
        for i in np.flatnonzero(~has_known):
            cells, column = (
                self._first[self._further[i]].to_numpy(),
                self.fit.feature_columns[i],
            )
            column.refuse_other_column(cells, column.codes(cells))

    def _column(self, batch: Batch, column: int) -> TextColumn:
        return TextColumn.of(self.view, read_cells(self.view, batch, [column]), column)

    def _checked(self, values: Floats, batch: Batch) -> Floats:
        return as_checked(values, self.kind, batch.rows, self.fit.is_multilabel)

    def _features(self, batch: Batch, has_known: Flags) -> Arguments:
        """Return the argument of `predict_proba`, in which all unknown levels are one new level."""
        table, as_read, has_new = {}, [], np.zeros(len(batch.rows), bool)
        for i, column in enumerate(self.fit.feature_columns):
            texts = (given := self._column(batch, self._further[i])).cells
            as_read.append(given.read_as(column))
            if isinstance(column, Bins):
                table[column.name], has_known[i] = as_read[-1], True
                continue
            is_known = column.codes(texts.to_numpy()) < len(column.levels)
            has_known[i] |= is_known.any()
            has_new |= ~is_known & (texts != "").to_numpy()
            table[column.name] = np.where(is_known, texts, NEW_LEVEL)
        self.n_new_levels += int(has_new.sum())
        self.check = self.check.with_rows(as_read)
        return {"features": table} if table else {}


def _further_columns(fit: Fit, view: View, options: FileOptions) -> list[int]:
    """Find the fit's columns in its order: by name, or as `--features` and then
    `--by` list them.
    """
    features, by = further_columns(view, options)
    flag, kind = ("--features", "features") if features else ("--by", "subgroups")
    if (fitted := fit.schema) is None:
        if features or by:
            raise FileError(
                f"the calibrator has no {kind}. Leave out {flag}, or fit it with {flag}."
            )
        return []
    flag = "--features" if fitted.argument == "features" else "--by"
    if fitted.by_name and {view.names[column] for column in features + by} <= set(fitted.names):
        return [find_column(view.names, name, flag) for name in fitted.names]
    if len(features + by) != len(fitted.columns):
        needed = f"{len(fitted.columns)} columns of {fitted.argument}"
        raise FileError(f"the calibrator needs {needed}. Name them with {flag}.")
    return features + by


def _match_columns(fit: Fit, view: View, options: FileOptions) -> list[int]:
    """Find the scores by the fit's names, else by the classes, and without names by position."""
    table, names, width = view.table, view.names, fit.form.n_columns
    given = view.given_scores(options.scores)
    further = _further_columns(fit, view, options)
    fitted = [str(name) for name in fit.form.columns or ()]
    classes = [tidy_label(name) for name in fit.form.classes]
    pool = given or view.columns
    if not table.anonymous and (found := _by_name({c: names[c] for c in pool}, fitted)):
        return found

    if not given:
        numeric = [c for c in candidate_columns(view, further) if not is_label_name(names[c])]
        families = find_families({c: names[c] for c in numeric}, classes) if width > 1 else []
        complete = [family for family in families if len(family.labelled) == width]
        if not table.anonymous and len(complete) == 1:
            given = complete[0].labelled
        elif table.anonymous or not fitted:
            numbers = pd.DataFrame(view.numbers(table.peek(), numeric), columns=numeric)
            given = find_score_columns(ColumnSample.of(names, numbers), classes)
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
    """Return the column of each wanted name, or nothing if one is missing."""
    fold = folding_for([*names.values()])
    places: dict[str, list[int]] = {}
    for column, name in names.items():
        places.setdefault(fold(name), []).append(column)
    found = [places.get(fold(name), []) for name in wanted]
    for name, columns in zip(wanted, found, strict=True):
        if len(columns) > 1:
            raise FileError(f"it has several columns named {quote(name)}. Rename all but one.")
    return [columns[0] for columns in found] if all(found) else []


def _kind(fit: Fit, values: Floats, stated: str | None, scale: str | None) -> str:
    expected = "logits" if fit.form.logits else "probabilities"
    values = values.reshape(-1, 1) if fit.is_multilabel else values
    lone = values.shape[1] == 1 and len(values) < 20  # a few log-odds may lie in [0, 1] by chance
    lone |= values.shape[1] == 1 and scale is not None  # and so may any number of percentages
    kind = stated or (None if lone else evident_kind(values)) or scale or expected
    if (kind == "logits") != fit.form.logits:
        remedy = "" if stated else f" If it does hold {expected}, pass --{expected}."
        raise FileError(
            f"it holds {kind}, but the calibrator was fitted on {expected}. Use the same kind of "
            f"scores for both.{remedy}"
        )
    return kind
