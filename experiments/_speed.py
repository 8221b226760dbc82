"""The cost of the default calibrator and of the commands, as ratios to peers in the same run."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from experiments._measure import (
    Sample,
    in_turns,
    peak_bytes,
    ratio,
    read_logits,
    resample,
    run_process,
)
from experiments._run import Run
from gpcal import GPCalibration, metrics

FITS = {
    "ferrer_fvcaus_plda": 1_000_000,
    "kangsepp_cifar10_resnet110": 1_000_000,
    "ferrer_cifar100_resnet20": 100_000,
    "imagenet_val1300_resnet50": 25_000,
}
PEER_SCRIPT = """
import pandas, sklearn.isotonic
rows = pandas.read_csv("scores.csv")
sklearn.isotonic.IsotonicRegression().fit(rows["score"], rows["label"])
"""
COMMANDS = {
    "fit": "scores.csv -o model.json",
    "apply": "model.json scores.csv -o calibrated.csv",
    "evaluate": "scores.csv",
    "compare": "scores.csv",
    "check-shift": "model.json scores.csv",
}
FURTHER_METRICS = ("calibration_slope", "calibration_intercept", "observed_over_expected")


def main(run: Run) -> None:
    parts = {"python": _in_python, "metrics": _metrics, "commands": _commands}
    shrink = 200 if run.quick else 1
    lines = (parts[name](run.data_dir, shrink) for name in run.options["parts"] or parts)
    run.write_lines("figures.txt", (line for part in lines for line in part))


def _in_python(data_dir: Path, shrink: int) -> Iterator[str]:
    for name, n_rows in FITS.items():
        is_wide = name.startswith("imagenet")
        rows = resample(read_logits(data_dir, name), n_rows // shrink, rotate=is_wide)
        yield _fit_time(rows, repeats=3 if shrink == 1 else 1)
        memory = peak_bytes(partial(_fit, rows)) / rows[0].nbytes
        yield f"fit {_shape(rows)}: extra memory {memory:.2f} x the input"
        if is_wide:
            yield _predict_time(_fit(rows), rows[0], repeats=7)
        else:
            yield _growth(f"fit {_shape(rows)}", lambda *own: _fit(own), rows)
    ten = read_logits(data_dir, "kangsepp_cifar10_resnet110")
    for n_rows in (1000, 10_000):
        yield _fit_time((ten[0][:n_rows], ten[1][:n_rows]), repeats=15 if shrink == 1 else 1)
    yield _predict_time(_fit(ten), ten[0][:1], repeats=3000)


def _metrics(data_dir: Path, shrink: int) -> Iterator[str]:
    risks, labels = _risks(data_dir, 1_000_000 // shrink)
    functions: dict[str, Any] = {
        **metrics.METRICS,
        **{n: getattr(metrics, n) for n in FURTHER_METRICS},
    }
    for own in (metrics.bootstrap_interval, metrics.calibration_test):
        functions[own.__name__] = partial(own, n_resamples=10)
    for name, function in functions.items():
        yield _growth(name, function, (labels, risks))


def _commands(data_dir: Path, shrink: int) -> Iterator[str]:
    """Whole processes, on a CSV file of two classes."""
    risks, labels = _risks(data_dir, 1_000_000 // shrink)
    table, costs = pd.DataFrame({"score": risks, "label": labels}), []
    with tempfile.TemporaryDirectory() as folder:
        for rows in [table] if shrink > 1 else [table[: len(table) // 10], table]:
            rows.to_csv(Path(folder, "scores.csv"), index=False)
            peer = min(
                run_process(["-c", PEER_SCRIPT], folder)[0] for _ in range(3 if shrink == 1 else 1)
            )
            costs.append(
                {
                    name: run_process(["-m", "gpcal", name, *own.split()], folder)
                    for name, own in COMMANDS.items()
                }
            )
    for name, (time, memory) in costs[-1].items():
        yield ratio(f"gpcal {name}", time, peer, "pandas and isotonic regression")
        if len(costs) > 1:
            yield _grown(f"gpcal {name}", time / costs[0][name][0], memory / costs[0][name][1])


def _risks(data_dir: Path, n_rows: int) -> tuple[Any, Any]:
    logits, labels = resample(read_logits(data_dir, "ferrer_fvcaus_plda"), n_rows)
    return expit(np.diff(logits)[:, 0]), labels


def _fit(sample: Any) -> GPCalibration:
    return GPCalibration(logits=True).fit(*sample)


def _fit_time(sample: Sample, repeats: int) -> str:
    # The bare solver is private, but CalibratedClassifierCV's overhead would flatter us.
    from sklearn.calibration import _TemperatureScaling

    times = in_turns([partial(_fit, sample), partial(_TemperatureScaling().fit, *sample)], repeats)
    return ratio(f"fit {_shape(sample)}", times[0], times[1], "scikit-learn's temperature solver")


def _predict_time(fitted: GPCalibration, scores: Any, repeats: int) -> str:
    times = in_turns([partial(fitted.predict_proba, scores), partial(softmax, scores, 1)], repeats)
    return ratio(f"predict {_shape((scores, scores))}", times[0], times[1], "softmax")


def _growth(name: str, work: Callable[..., Any], arrays: tuple[Any, Any]) -> str:
    calls = [partial(work, *(own[: len(own) // part] for own in arrays)) for part in (1, 10)]
    times, peaks = in_turns(calls, 3), list(map(peak_bytes, calls))
    return _grown(name, times[0] / times[1], peaks[0] / peaks[1])


def _grown(name: str, time: float, memory: float) -> str:
    return f"{name}: {time:.1f} x the time and {memory:.1f} x the memory of a tenth of the rows"


def _shape(sample: Sample) -> str:
    return "{:,} x {:,}".format(*sample[0].shape)
