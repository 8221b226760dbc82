"""Which features matter, and how: tables and words about a fit's effects."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._utils.types import Floats
from gpcal.gp.features.effects import N_DRAWS, FeatureEffects
from gpcal.gp.features.model import FeatureModel
from gpcal.gp.features.terms import Key

if TYPE_CHECKING:
    import pandas as pd

NOTICEABLE = 0.05  # in log-odds
MOST_LINES = 10


def effect_table(effects: FeatureEffects) -> "pd.DataFrame":
    """Return a row for each feature. `GPCalibration.feature_effects` explains the columns."""
    import pandas as pd

    model, rows = effects.model, []
    offsets, slopes = (model.tables(effects.weights, side) for side in (False, True))
    keys = slopes | offsets
    shifts = {key: _deviation(offsets.get(key), _shares(effects, key)) for key in keys}
    sharpness = {key: _deviation(slopes.get(key), _shares(effects, key)) for key in keys}
    sizes = {key: np.hypot(shifts[key], model.spread * sharpness[key]) for key in keys}
    for i, column in enumerate(model.columns):
        pairs = sorted((key for key in keys if i in key and len(key) == 2), key=lambda k: -sizes[k])
        row = {
            "feature": column.name,
            "kind": _kind(column),
            "effect": float(np.linalg.norm([sizes[key] for key in [(i,), *pairs]])),
            "shift": shifts[i,],
            "sharpness": sharpness[i,],
            "acts_with": tuple(model.columns[sum(key) - i].name for key in pairs),
        }
        rows.append(row)
    return pd.DataFrame(rows).sort_values(
        "effect", ascending=False, kind="stable", ignore_index=True
    )


def effect_curves(
    effects: FeatureEffects, names: list[str], level: float, seed: int
) -> "pd.DataFrame":
    """Return what each level or bin that had rows does on its own, with a credible
    interval.

    A feature shows its shift of the class that it moves most, or its slope if that matters more.
    """
    import pandas as pd

    model, parts = effects.model, []
    thetas = effects.weights + np.vstack([0 * effects.weights, effects.draws(4 * N_DRAWS, seed)])
    for name, row in effect_table(effects).set_index("feature").loc[names].iterrows():
        i = effects.schema.names.index(str(name))
        on_slope = bool(model.spread * row["sharpness"] >= row["shift"])
        shares, column = _shares(effects, (i,)), model.columns[i]
        mean = _centred(_table(model, thetas[0], i, on_slope), shares)
        k = int(np.argmax(shares @ mean**2))
        drawn = [_centred(_table(model, theta, i, on_slope), shares)[:, k] for theta in thetas[1:]]
        margin = ndtri((1 + level) / 2) * np.std(drawn, axis=0)
        value = mean[:, k] + on_slope
        part = {
            "feature": name,
            "kind": row["kind"],
            "quantity": "sharpness" if on_slope else "shift",
            "class": -1 if on_slope else k + (model.n_offsets == 1),
            "value": column.descriptions(),
            "share": shares,
            "effect": value,
            "lower": value - margin,
            "upper": value + margin,
        }
        parts.append(pd.DataFrame(part)[(shares > 0) | (not shares.any())])
    return pd.concat(parts, ignore_index=True)


def describe_effects(effects: FeatureEffects) -> list[str]:
    """Return a line for each feature of the largest effects, and a sentence on the very largest."""
    rows, lines = effect_table(effects).to_dict("records"), []
    for row in rows[:MOST_LINES]:
        others = f", together with {', '.join(row['acts_with'])}" * bool(row["acts_with"])
        lines.append(f"{'by ' + row['feature']:20} {row['effect']:.2f} in log-odds{others}")
    if rows[0]["effect"] < NOTICEABLE:
        return [*lines, "No feature changes the probabilities noticeably."]
    largest = f"{rows[0]['feature']} matters most"
    return [
        *lines,
        f"{largest}: it typically moves the odds by a factor of {np.exp(rows[0]['effect']):.2f}.",
    ]


def _kind(column: Column) -> str:
    if isinstance(column, Bins):
        return column.quantity.removesuffix("s")
    return "category"


def _table(model: FeatureModel, theta: Floats, column: int, on_slope: bool) -> Floats:
    blocks = (b for b in model.blocks if b.term.on_slope == on_slope and (column,) in b.bases)
    return sum((block.bases[column,] @ block.weights(theta) for block in blocks), np.zeros(1))


def _shares(effects: FeatureEffects, key: Key) -> Floats:
    """Return the share of the rows with each code. A pair's columns count as independent."""
    shares = np.ones(1)
    for i in key:
        size = effects.model.columns[i].size
        totals = (
            effects.evidence.totals[i] if effects.evidence else 1.0 * (np.arange(size) < size - 1)
        )
        shares = np.kron(shares, totals / (totals.sum() or 1))
    return shares


def _centred(table: Floats, shares: Floats) -> Floats:
    """Subtract the mean over the rows and, if each class has a column, that over the classes."""
    table = table - shares @ table
    return table - table.mean(axis=1, keepdims=True) * (table.shape[1] > 1)


def _deviation(table: Floats | None, shares: Floats) -> float:
    return 0.0 if table is None else float(np.sqrt(np.mean(shares @ _centred(table, shares) ** 2)))
