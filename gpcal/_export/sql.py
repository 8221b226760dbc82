"""The probability of the second of two classes as one SQL expression: a scorecard, and its lookup.

The expression is null unless the score is a number and every feature can be read.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.events import class_name
from gpcal._export.sampling import LEAST_LOG_ODDS, common_offset, feature_effects, sample, threshold
from gpcal._export.sql_columns import CategoricalFeature, Feature, NumericFeature
from gpcal._export.sql_dialects import Dialect, SQLite, Standard, in_either_dialect
from gpcal._export.sql_tables import N_STEPS, Table, constant, exactly, rounded
from gpcal._fits.fit import Fit
from gpcal._utils.types import Floats
from gpcal.gp.features.effects import FeatureEffects

Step = dict[str, str]  # the columns of one query, by their names


def to_sql(fit: Fit, score_column: str | None) -> str:
    names, columns = _score_names(fit, score_column), fit.feature_columns
    for bins in (c for c in columns if isinstance(c, Bins) and c.quantity != "numbers"):
        raise ValueError(
            f"Databases count {bins.quantity} differently, so SQL cannot read {bins.name!r}. "
            "Export to .onnx or .py, or fit on a number, such as a count of days."
        )
    for name in [*names, *(column.name for column in columns)]:
        if "/*" in name or "*/" in name:
            raise ValueError(f"SQL cannot hold the name {name!r}. Rename it, and fit again.")
    card = Scorecard.of(fit, names)
    heading = [f"The calibrated probability of {class_name(fit.form.classes, 1)}.", *card.rule()]
    blocks = ",\n\n".join(table.as_block() for table in card.tables)
    lookup = in_either_dialect(card.query(SQLite()), card.query(Standard()))
    return (
        "".join(f"-- {line}\n" for line in heading)
        + f"(WITH scorecard AS NOT MATERIALIZED (SELECT\n\n{blocks})\n\n"
        + f"-- The rest reads each column once, and looks it up in its table.\nSELECT {lookup})\n"
    )


@dataclass(frozen=True)
class Pair:
    """What two features add together, to the slope or to the offset."""

    table: Table
    features: tuple[int, ...]
    on_slope: bool


@dataclass(frozen=True)
class Scorecard:
    fit: Fit
    score_names: list[str]
    curve: Table
    features: list[Feature]
    pairs: list[Pair]

    @classmethod
    def of(cls, fit: Fit, score_names: list[str]) -> Self:
        samples, effects = sample(fit), feature_effects(fit)
        if effects is None:  # It then needs nothing but arithmetic.
            points = samples.polyline(1.0, common_offset(fit), threshold(fit))
            return cls(fit, score_names, _curve(*points, "probability"), [], [])
        scores, log_odds, _ = samples.simplified()
        curve = _curve(scores, (log_odds - _centre(effects)).round(9), "curve")
        return cls(fit, score_names, curve, _features(effects), _pairs(effects))

    @property
    def tables(self) -> list[Table]:
        return [self.curve, *(part.table for part in self.features), *(p.table for p in self.pairs)]

    def rule(self) -> list[str]:
        """Return the sentences by which a reader can apply the tables."""
        if (effects := feature_effects(self.fit)) is None:
            return []
        return [
            "Its log-odds are slope x curve + offset.",
            f"The slope starts at 1 and the offset at {self._base(effects):.6f}.",
            f"The tables of features add to them, with a slope of at least {effects.least_slope}.",
        ] + ["The log-odds keep the sign that the score gives them."] * self.fit.map.keeps_order

    def query(self, dialect: Dialect) -> str:
        parts, source = dialect.cells({table.name: table.has_text for table in self.tables}), None
        for name, step in self._steps(dialect).items():
            columns = ",".join(f"\n    {code} AS {alias}" for alias, code in step.items())
            parts.append(f"{name} AS ({dialect.step(columns, source)})")
            source = name
        chain = ",\n  ".join(parts)
        return f"(WITH\n  {chain}\n  SELECT {self._probability()} FROM {source})"

    def _steps(self, dialect: Dialect) -> dict[str, Step]:
        """The names in the first step must not hide any of the user's columns."""
        read = {"gpcal_score": self._score(dialect)}
        low, high = (constant(float(self.curve.lines[i][0])) for i in (1, -1))
        within = f"WHEN gpcal_score < {low} THEN {low} WHEN gpcal_score > {high} THEN {high}"
        values = {"value_0": f"CASE {within} ELSE gpcal_score END", "line_0": "0"}
        found = {"value_0": "value_0", "line_0": "line_0"}
        for i, feature in enumerate(self.features, 1):
            cell, kind = f"gpcal_cell_{i}", f"gpcal_kind_{i}"
            read[cell], read[kind] = feature.read(dialect)
            values |= {f"value_{i}": feature.value(dialect, cell, kind), kind: kind}
            values[f"line_{i}"] = str(feature.table.stride)
            found[f"line_{i}"] = feature.found(dialect, f"value_{i}", kind, f"line_{i}")
        steps = {"columns_read": read, "values_read": values}
        for step in range(N_STEPS):
            steps[f"search_{step + 1}"] = {name: name for name in values} | {
                f"line_{i}": table.search(dialect, f"value_{i}", f"line_{i}", step)
                for i, table in enumerate(self.tables[: 1 + len(self.features)])
            }
        return steps | {"lines_found": found} | self._totals(dialect)

    def _totals(self, dialect: Dialect) -> dict[str, Step]:
        x0, y0, x1, y1 = (self.curve.number(dialect, "line_0", cell) for cell in range(4))
        # The fraction runs from 1 to 2, since one near 0 could underflow, which PostgreSQL refuses.
        width, rise = f"({x1} - {x0})", f"({y1} - {y0})"
        totals = {"height": f"(value_0 - {x0} + {width}) / {width} * {rise} + ({y0} - {rise})"}
        if (effects := feature_effects(self.fit)) is None:
            return {"totals": totals}
        parts = {True: ["1e0"], False: [constant(self._base(effects))]}
        for i, table in enumerate((feature.table for feature in self.features), 1):
            parts[True].append(table.number(dialect, f"line_{i}", table.stride - 2))
            parts[False].append(table.number(dialect, f"line_{i}", table.stride - 1))
        for pair in self.pairs:
            row, column = (self.features[i].code(dialect, f"line_{i + 1}") for i in pair.features)
            parts[pair.on_slope].append(
                pair.table.number(dialect, f"{row} * {pair.table.stride} + {column}", 0)
            )
        totals |= {"slope": _sum(parts[True]), "shift": _sum(parts[False]), "value_0": "value_0"}
        least = constant(effects.least_slope)
        log_odds = f"CASE WHEN slope < {least} THEN {least} ELSE slope END * height + shift"
        return {"totals": totals, "result": {"log_odds": log_odds, "value_0": "value_0"}}

    def _probability(self) -> str:
        if not self.features:
            return "height"
        log_odds = "log_odds"
        if (even_odds := threshold(self.fit)) is not None:
            above, below, least = (
                f"value_0 > {even_odds}",
                f"value_0 < {even_odds}",
                constant(LEAST_LOG_ODDS),
            )
            log_odds = (
                f"CASE WHEN {above} AND log_odds < {least} THEN {least}"
                f" WHEN {below} AND log_odds > -{least} THEN -{least}"
                f" WHEN {above} OR {below} THEN log_odds ELSE 0 * log_odds END"
            )
        return f"1e0 / (1e0 + EXP(-({log_odds})))"

    def _score(self, dialect: Dialect) -> str:
        cells = list(map(dialect.column, self.score_names))
        (first, *second), scale = map(dialect.number, cells), self.fit.form.file_scale
        if scale == "counts":
            score = f"{second[0]} / NULLIF({first} + {second[0]}, 0)"
        elif scale == "percentages":
            score = f"{first} / 1e2"
        else:
            score = f"{second[0]} - {first}" if second else first
        return f"CASE WHEN {' AND '.join(map(dialect.is_number, cells))} THEN {score} END"

    def _base(self, effects: FeatureEffects) -> float:
        return common_offset(self.fit) + _centre(effects)


def _centre(effects: FeatureEffects) -> float:
    return np.diff(effects.model.centre).item()


def _curve(scores: Floats, values: Floats, heading: str) -> Table:
    """A further point comes first, so that the lowest score lies at the end of a segment too."""
    scores, values = np.append(min(2 * scores[0], -1), scores), np.append(values[0], values)
    lines = [[exactly(x), exactly(y)] for x, y in zip(scores, values, strict=True)]
    return Table(
        "curve", ["The score. Straight lines join these points.", f"score, {heading}"], lines
    )


def _features(effects: FeatureEffects) -> list[Feature]:
    features: list[Feature] = []
    for i, column in enumerate(effects.model.columns):
        slopes = effects.slopes.get((i,), np.zeros(column.size))
        offsets = effects.offsets.get((i,), np.zeros((column.size, 2)))[:, 1]
        if isinstance(column, Bins):
            features.append(NumericFeature(i + 1, slopes, offsets, column))
        else:
            features.append(CategoricalFeature(i + 1, slopes, offsets, column))
    return features


def _pairs(effects: FeatureEffects) -> list[Pair]:
    of_offsets = {key: table[:, 1] for key, table in effects.offsets.items()}
    pairs: list[Pair] = []
    for on_slope, tables in ((True, effects.slopes), (False, of_offsets)):
        for key in (key for key in tables if len(key) == 2):
            first, second = (effects.model.columns[i] for i in key)
            values = np.roll(tables[key].reshape(first.size, second.size), 1, axis=(0, 1))
            side = "slope" if on_slope else "offset"
            comments = [
                f"What {first.name!r} and {second.name!r} together add to the {side}.",
                "Each line or place of the first has a line here, and each of the second a column.",
            ]
            lines = [list(map(rounded, line)) for line in values.tolist()]
            pairs.append(Pair(Table(f"pair_{len(pairs) + 1}", comments, lines), key, on_slope))
    return pairs


def _sum(terms: list[str]) -> str:
    return "\n      + ".join(terms)


def _score_names(fit: Fit, given: str | None) -> list[str]:
    """Return one column, or two where the score is their difference or a share of their sum."""
    if fit.form.file_scale == "counts" and given:
        raise ValueError("This fit read counts, so SQL needs both of their columns. Name none.")
    is_pair = fit.form.n_columns == 2 and (fit.form.logits or fit.form.file_scale == "counts")
    if is_pair and not given:
        return list(map(str, fit.form.columns or ["score_0", "score_1"]))
    return [given or str((fit.form.columns or [fit.form.score_name or "score"])[-1])]
