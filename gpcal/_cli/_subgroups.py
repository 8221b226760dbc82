"""Calibration by subgroup in words and cells, for the terminal and the report alike."""

import numpy as np
import pandas as pd

from gpcal import metrics
from gpcal._cli._console import print_table
from gpcal._cli._tables import figure
from gpcal._cli._verdict import own_predictions, percent
from gpcal._io.labelled import LabelledScores
from gpcal._utils.types import Json

MOST_SHOWN = 20


def by_subgroup(data: LabelledScores) -> pd.DataFrame:
    return metrics.calibration_by_subgroup(
        data.indices, own_predictions(data), data.subgroups, features=data.features
    )


def to_cells(table: pd.DataFrame) -> list[list[str]]:
    """Return a header, then the worst levels."""
    tests = {"p_value": "p"} | ({"jeffreys_p_value": "Jeffreys p"} if "class" in table else {})
    rows = [
        ["Subgroup", "Rows", "Predicted", "Observed", "Ratio", *tests.values(), "Miscalibrated"]
    ]
    for row in table.head(MOST_SHOWN).to_dict("records"):
        name = f"{row['column']}: {' '.join(row['level'].split()) or '(missing)'}"
        rates = percent(row["predicted"]), percent(row["observed"]), figure(row["ratio"], "#.3g")
        p_values = ("<0.001" if row[test] < 0.001 else f"{row[test]:.3f}" for test in tests)
        rows.append([name, f"{row['n_rows']:,}", *rates, *p_values, "yes" * row["miscalibrated"]])
    return rows


def conclusion(table: pd.DataFrame) -> str:
    n_found = int(np.sum(table["miscalibrated"]))
    shown = f" The worst {MOST_SHOWN} are shown; --json lists all." * (len(table) > MOST_SHOWN)
    if "class" in table:
        shown += f" The rates are those of class {table['class'].tolist()[0]!r}."
        shown += " The Jeffreys test asks of each level alone whether its risks are too low."
    return f"Miscalibrated levels: {n_found:,} of {len(table):,}, allowing for their number.{shown}"


def print_subgroups(data: LabelledScores) -> None:
    if data.subgroups or data.features:
        print()
        print_table(to_cells(table := by_subgroup(data)))
        print(conclusion(table))
        if table["miscalibrated"].any():
            print(
                "`gpcal fit --features` lets the probabilities depend on these columns."
                if data.features
                else "`gpcal fit --by` gives each level its own correction."
            )


def subgroup_figures(data: LabelledScores) -> Json:
    if not (data.subgroups or data.features):
        return {}
    return {"subgroups": by_subgroup(data).to_dict("records")}
