"""gpcal's figures over each peer's, on the same rows. Below 1, gpcal is better."""

import numpy as np
import pandas as pd

from experiments._benchmark._contenders import OURS, PLAIN

QUALITY, COST = ["log_loss", "brier", "ece"], ["fit_time", "predict_time", "memory"]
CASE = ["series", "file", "rows", "classes", "seed"]
BEST_PEER = "best peer"
QUALITY_RANGE = (0.8, 1.25)  # Ratios are clipped to it in a mean, so that no one file decides.


def paired(results: pd.DataFrame) -> pd.DataFrame:
    """A row per method, real file and size, from the means over the splits that both finished."""
    done = results[(results["reason"] == "") & (results["series"] == "real")].copy()
    done["memory"] = done["memory"].clip(lower=1)  # Less than a megabyte is noise.
    both = done.merge(done[done["method"] == OURS], on=CASE, suffixes=("", "_ours"))
    means = both.groupby(["method", "file", "rows"], sort=False).mean(numeric_only=True)
    ratios = {name: means[f"{name}_ours"] / means[name] for name in QUALITY + COST}
    return pd.DataFrame(ratios).reset_index()


def against_best_peer(ratios: pd.DataFrame) -> pd.DataFrame:
    """The highest ratio of each file, size and metric. The published model is no peer."""
    peers = ratios[~ratios["method"].isin([OURS, PLAIN])]
    return peers.groupby(["file", "rows"], as_index=False)[QUALITY].max().assign(method=BEST_PEER)


def geometric_means(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row per method, over all its files."""
    values = ratios[QUALITY].clip(*QUALITY_RANGE).join(ratios[COST])
    return np.exp(np.log(values).groupby(ratios["method"], sort=False).mean())
