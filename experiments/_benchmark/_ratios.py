"""gpcal's figures over each peer's, on the same rows. Below 1, gpcal is better."""

import numpy as np
import pandas as pd

from experiments._benchmark._contenders import OURS, PLAIN

QUALITY, COST = ["log_loss", "brier", "ece", "ece_floor"], ["fit_time", "predict_time", "memory"]
CASE = ["series", "file", "rows", "classes", "seed"]
BEST_PEER = "best peer"


def paired(results: pd.DataFrame) -> pd.DataFrame:
    """A row per method, real file and size, from the means over the splits that both finished."""
    done = results[(results["reason"] == "") & (results["series"] == "real")]
    both = done.merge(done[done["method"] == OURS], on=CASE, suffixes=("", "_ours"))
    means = both.groupby(["method", "file", "rows"], sort=False).mean(numeric_only=True)
    ratios = {name: means[f"{name}_ours"] / means[name] for name in QUALITY}
    return pd.DataFrame(ratios).reset_index()


def against_best_peer(ratios: pd.DataFrame) -> pd.DataFrame:
    """The highest ratio of each file, size and metric. The published model is no peer."""
    peers = ratios[~ratios["method"].isin([OURS, PLAIN])]
    return peers.groupby(["file", "rows"], as_index=False)[QUALITY].max().assign(method=BEST_PEER)


def geometric_means(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row per method, over all its files."""
    return ratios[QUALITY].apply(np.log).groupby(ratios["method"], sort=False).mean().apply(np.exp)
