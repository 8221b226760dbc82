"""The commands on a folder that they cannot hold, beside a script that only reads it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import gpcal
from experiments._measure import ratio, run_process
from gpcal import metrics

ROWS_PER_PART, N_PARTS = 1_000_000, 100
PEER_SCRIPT = """
import pyarrow.compute as compute, pyarrow.dataset
total = 0
for batch in pyarrow.dataset.dataset("rows").to_batches():
    p, is_event = batch["score"].cast("float64"), compute.equal(batch["label"], 1)
    total -= compute.sum(compute.ln(compute.if_else(is_event, p, compute.subtract(1, p)))).as_py()
"""
COMMANDS = {
    "fit": "rows -o model.json",
    "evaluate": "rows",
    "monitor": "earlier.json rows",
    "update": "earlier.json rows -o updated.json",
}


def commands(data_dir: Path, shrink: int) -> Iterator[str]:
    """Whole processes, on Parquet files of two classes, at a tenth of the size and then at all."""
    n_rows = ROWS_PER_PART // shrink
    for n_parts in (N_PARTS // 10, N_PARTS) if shrink == 1 else (2,):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rows").mkdir()
            for part in range(n_parts):
                _simulate(n_rows, part).to_parquet(Path(folder, "rows", f"part-{part}.parquet"))
            _fit(_simulate(n_rows, N_PARTS)).save(Path(folder, "earlier.json"))
            peer = min(run_process(["-c", PEER_SCRIPT], folder)[0] for _ in range(2))
            for name, arguments in list(COMMANDS.items())[: None if shrink == 1 else 1]:
                time, memory = run_process(["-m", "gpcal", name, *arguments.split()], folder)
                work = f"gpcal {name} on {n_parts * n_rows:,} rows, in {memory / 1e9:.2f} GB"
                yield ratio(work, time, peer, "a PyArrow script that sums the log-loss")
            if n_parts == N_PARTS // 10:
                yield from _beside_memory(folder)


def _beside_memory(folder: str) -> Iterator[str]:
    rows, new = pd.read_parquet(Path(folder, "rows")), _simulate(ROWS_PER_PART, N_PARTS + 1)

    def loss(calibrator: object) -> float:
        assert isinstance(calibrator, gpcal.Calibrator)
        return metrics.log_loss(new["label"], calibrator.predict_proba(new[["score"]]))

    exact = loss(_fit(rows))
    for name, file in {"fit": "model.json", "update": "updated.json"}.items():
        excess = loss(gpcal.load(Path(folder, file))) / exact - 1
        yield f"gpcal {name}: held-out log-loss {excess:+.5%} beside the fit in memory"
    call = [sys.executable, "-m", "gpcal", "evaluate", "rows", "--json"]
    printed = json.loads(subprocess.run(call, cwd=folder, capture_output=True, check=True).stdout)
    gaps = [
        abs(printed["measures"][name]["estimate"] - metric(rows["label"], rows["score"]))
        for name, metric in metrics.METRICS.items()
        if name in printed["measures"]
    ]
    yield f"gpcal evaluate: {len(gaps)} metrics within {max(gaps):.1e} of those in memory"


def _simulate(n_rows: int, seed: int) -> pd.DataFrame:
    """Scores that are too sure, and that no line can correct."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1, 2, n_rows)
    labels = rng.logistic(size=n_rows) < 0.6 * log_odds + 0.3 * np.sin(log_odds)
    return pd.DataFrame({"score": expit(log_odds).astype("f4"), "label": labels.astype("i1")})


def _fit(rows: pd.DataFrame) -> gpcal.GPCalibration:
    return gpcal.GPCalibration().fit(rows[["score"]], rows["label"])
