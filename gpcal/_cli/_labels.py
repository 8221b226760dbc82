"""Multi-label data in words and cells, for the terminal and the report alike."""

import numpy as np
import pandas as pd

from gpcal._cli._tables import figure
from gpcal._cli._verdict import percent
from gpcal._utils.types import Json
from gpcal.metrics import METRICS
from gpcal.metrics._by_subgroup import Events, compare_levels
from gpcal.metrics._per_label import of_each_label
from gpcal.metrics._predictions import Predictions

AVERAGED = ("log_loss", "brier", "ece", "error", "roc_auc")
MOST_SHOWN = 20


def by_label(predictions: Predictions) -> pd.DataFrame:
    """Return each label's rates and metrics, worst first."""
    labels = list(predictions.of_each_label())
    known = [label for label in labels if label.weights.any()]
    events = Events(*map(np.concatenate, zip(*map(Events.of, known), strict=True)))
    codes = np.arange(len(known)).repeat(len(known[0].labels))
    places = [place for place, label in enumerate(labels) if label.weights.any()]
    table = compare_levels(events, [("label", places, codes)])
    place = table.pop("level").to_numpy(int)
    table["n_rows"] = [np.count_nonzero(labels[k].weights) for k in place]
    table.insert(0, "label", np.asarray(predictions.label_names)[place])
    for name in AVERAGED:
        table[name] = of_each_label(METRICS[name], predictions, {})[place]
    return table.drop(columns="column")


def to_cells(table: pd.DataFrame) -> list[list[str]]:
    """Return a header, then the worst labels."""
    shown = ("log_loss", "ece", "roc_auc")
    rows = [
        [
            "Label",
            "Predicted",
            "Observed",
            *(METRICS[name].title for name in shown),
            "Miscalibrated",
        ]
    ]
    for row in table.head(MOST_SHOWN).to_dict("records"):
        rates = percent(row["predicted"]), percent(row["observed"])
        name = " ".join(str(row["label"]).split())
        rows.append(
            [name, *rates, *(figure(row[metric]) for metric in shown), "yes" * row["miscalibrated"]]
        )
    return rows


def verdict(table: pd.DataFrame) -> Json:
    n_found = int(table["miscalibrated"].sum())
    text = f"No sign of miscalibration in any of the {len(table):,} labels."
    if n_found:
        text = (
            f"Miscalibrated: {n_found:,} of the {len(table):,} labels, allowing for their number."
        )
    text += f" The worst {MOST_SHOWN} are shown; --json lists all." * (len(table) > MOST_SHOWN)
    return {"miscalibrated": n_found > 0, "p_value": float(table["p_value"].min()), "text": text}
