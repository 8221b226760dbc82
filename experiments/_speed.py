"""The cost of gpcal, each figure over that of a peer in the same run."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

import gpcal
from experiments import _large_speed, _serving_speed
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

Floats = NDArray[np.float64]

TWO, TEN, HUNDRED = "ferrer_fvcaus_plda", "kangsepp_cifar10_resnet110", "ferrer_cifar100_resnet20"
THOUSAND = "imagenet_val1300_resnet50"
FITS = {TWO: 1_000_000, TEN: 1_000_000, HUNDRED: 100_000, THOUSAND: 25_000}
USUAL_FITS = [(TEN, 1000), (TEN, 10_000), (HUNDRED, 10_000)]
BATCH = 250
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
    parts: dict[str, Callable[[Path, int], Iterator[str]]] = {
        "python": _in_python,
        "streams": _streams,
        "labels": _labels,
        "baselines": _baselines,
        "sql": partial(_serving_speed.sql, postgresql=run.settings.options["postgresql"]),
        "request": _serving_speed.one_request,
        "metrics": _metrics,
        "commands": _commands,
        "large": _large_speed.commands,
    }
    shrink = 200 if run.settings.quick else 1
    lines = (
        parts[name](run.settings.data_dir, shrink)
        for name in run.settings.options["parts"] or parts
    )
    run.output.write_lines("figures.txt", (line for part in lines for line in part))


def usual_fits(data_dir: Path, shrink: int) -> Iterator[str]:
    for name, n_rows in USUAL_FITS:
        logits, labels = read_logits(data_dir, name)
        yield _fit_time((logits[:n_rows], labels[:n_rows]), repeats=15 if shrink == 1 else 1)
    logits, labels = read_logits(data_dir, TEN)
    yield _wrapped_fit_time((logits[:1000], labels[:1000]), repeats=15 if shrink == 1 else 1)


def _in_python(data_dir: Path, shrink: int) -> Iterator[str]:
    yield from usual_fits(data_dir, shrink)
    for name, n_rows in FITS.items():
        is_wide = name == THOUSAND
        rows = resample(read_logits(data_dir, name), n_rows // shrink, rotate=is_wide)
        yield _fit_time(rows, repeats=3 if shrink == 1 else 1)
        memory = peak_bytes(partial(_fit, rows)) / rows[0].nbytes
        yield f"fit {_shape(rows)}: extra memory {memory:.2f} x the input"
        if is_wide:
            yield _predict_time(_fit(rows), rows[0], repeats=7)
            times = in_turns([partial(np.ones, rows[0].shape), partial(softmax, rows[0], 1)], 7)
            yield ratio("of that, filling the float64 result", times[0], times[1], "softmax")
            yield _with_features(
                (rows[0][: n_rows // shrink // 5], rows[1][: n_rows // shrink // 5])
            )
        else:
            yield _growth(f"fit {_shape(rows)}", lambda *own: _fit(own), rows)
    ten = read_logits(data_dir, TEN)
    yield _predict_time(_fit(ten), ten[0][:1], repeats=3000)


def _streams(data_dir: Path, shrink: int) -> Iterator[str]:
    """The peer of an update is what users would do without it: to fit anew on all the rows."""
    from sklearn.calibration import _TemperatureScaling

    def stream(logits: Any, labels: Any, forgetting: Any = "auto") -> None:
        calibrator = GPCalibration(logits=True, forgetting=forgetting)
        for end in range(BATCH, len(labels) + 1, BATCH):
            calibrator.partial_fit(logits[end - BATCH : end], labels[end - BATCH : end])

    def refit(logits: Any, labels: Any) -> None:
        for end in range(BATCH, len(labels) + 1, BATCH):
            _TemperatureScaling().fit(logits[:end], labels[:end])

    def watch(logits: Any, labels: Any) -> None:
        gpcal.CalibrationMonitor(fitted).update(logits, labels)

    def test_blocks(logits: Any, labels: Any) -> None:
        for start in range(0, len(labels), BATCH):
            rows = slice(start, start + BATCH)
            metrics.calibration_test(labels[rows], fitted.predict_proba(logits[rows]))

    logits, labels = resample(
        read_logits(data_dir, "cleanlab_imdb"), 1000 + max(25_000 // shrink, 2500)
    )
    fitted, rows = _fit((logits[:1000], labels[:1000])), (logits[1000:], labels[1000:])
    works: list[Any] = [stream, partial(stream, forgetting=0), refit, watch, test_blocks]
    auto, fixed, anew, monitor, tests = in_turns([partial(work, *rows) for work in works], 1)
    name = f'forgetting="auto" on {_shape(rows)} in batches of {BATCH}'
    yield ratio(name, auto, anew, "scikit-learn's temperature solver, refitted each time")
    yield ratio(name, auto, fixed, "forgetting=0")
    yield ratio(f"monitor {_shape(rows)}", monitor, tests, "a calibration test of each batch")
    if shrink == 1:
        yield _growth('forgetting="auto"', stream, rows, repeats=1)
        yield _growth("monitor", watch, rows, repeats=1)


def _labels(data_dir: Path, shrink: int) -> Iterator[str]:
    """Each class of a real classifier serves as a label. The peer fits each label on its own."""
    from sklearn.linear_model import LogisticRegression

    def fit_together(log_odds: Floats, outcomes: Floats) -> None:
        gpcal.MultilabelCalibration(logits=True).fit(log_odds, outcomes)

    def fit_apart(log_odds: Floats, outcomes: Floats) -> None:
        for column, outcome in zip(log_odds.T, outcomes.T, strict=True):
            LogisticRegression().fit(column[:, None], outcome)

    for name in (TEN, HUNDRED):
        logits, labels = resample(read_logits(data_dir, name), max(20_000 // shrink, 2000))
        cells = logit(softmax(logits, 1).clip(1e-7, 1 - 1e-7)), np.eye(logits.shape[1])[labels]
        times = in_turns([partial(fit, *cells) for fit in (fit_together, fit_apart)], 3)
        work = f"multi-label fit {_shape((logits, labels))}"
        yield ratio(work, times[0], times[1], "a logistic regression for each label")


def _baselines(data_dir: Path, shrink: int) -> Iterator[str]:
    rows, sizes = resample(read_logits(data_dir, TEN), 100_000 // shrink), []
    with tempfile.TemporaryDirectory() as folder:
        for kind in (gpcal.BayesianBinning, gpcal.IsotonicCalibration):
            kind(logits=True).fit(*rows).save(path := Path(folder, "model.json"))
            sizes.append(path.stat().st_size)
    yield (
        f"a saved BayesianBinning, {_shape(rows)}: {sizes[0] / sizes[1]:.2f} x a saved isotonic "
        f"fit ({sizes[0]:,} bytes against {sizes[1]:,})"
    )
    logits, labels = read_logits(data_dir, THOUSAND if shrink == 1 else TEN)
    rows = logits[:1000], labels[:1000]
    with warnings.catch_warnings(action="ignore"):  # of absent classes, and the peer's own
        from probmetrics.calibrators import VectorScalingCalibrator

        works = [
            gpcal.VectorScaling(logits=True).fit,
            lambda X, y: VectorScalingCalibrator().fit(softmax(X, 1), y),
        ]
        times = in_turns([partial(work, *rows) for work in works], 2)
    yield ratio(f"VectorScaling, fit {_shape(rows)}", times[0], times[1], "probmetrics' own")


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
            calls = {name: ["-m", "gpcal", name, *own.split()] for name, own in COMMANDS.items()}
            calls["peer"] = ["-c", PEER_SCRIPT]
            rounds = range(2 if shrink == 1 and rows is table else 1)
            runs = [
                {name: run_process(call, folder) for name, call in calls.items()} for _ in rounds
            ]
            costs.append({name: min(own[name] for own in runs) for name in calls})
    peer = costs[-1].pop("peer")[0]
    for name, (time, memory) in costs[-1].items():
        yield ratio(f"gpcal {name}", time, peer, "pandas and isotonic regression")
        if len(costs) > 1:
            yield _grown(f"gpcal {name}", time / costs[0][name][0], memory / costs[0][name][1])


def _risks(data_dir: Path, n_rows: int) -> tuple[Any, Any]:
    logits, labels = resample(read_logits(data_dir, TWO), n_rows)
    return expit(np.diff(logits)[:, 0]), labels


def _fit(sample: Any) -> GPCalibration:
    return GPCalibration(logits=True).fit(*sample)


def _fit_time(sample: Sample, repeats: int) -> str:
    # The bare solver is private, but CalibratedClassifierCV's overhead would flatter us.
    from sklearn.calibration import _TemperatureScaling

    times = in_turns([partial(_fit, sample), partial(_TemperatureScaling().fit, *sample)], repeats)
    return ratio(f"fit {_shape(sample)}", times[0], times[1], "scikit-learn's temperature solver")


def _wrapped_fit_time(sample: Sample, repeats: int) -> str:
    """Users reach that solver through `CalibratedClassifierCV`, around a fitted classifier."""
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    class GivenLogits(ClassifierMixin, BaseEstimator):
        def fit(self, X: Floats, y: Any) -> Any:
            self.classes_ = np.unique(y)
            return self

        def decision_function(self, X: Floats) -> Floats:
            return X

        def predict(self, X: Floats) -> Any:
            return X.argmax(axis=1)

    peer = CalibratedClassifierCV(FrozenEstimator(GivenLogits().fit(*sample)), method="temperature")
    times = in_turns([partial(_fit, sample), partial(peer.fit, *sample)], repeats)
    return ratio(f"fit {_shape(sample)}", times[0], times[1], "CalibratedClassifierCV")


def _with_features(sample: Sample) -> str:
    """Five features, of which the first sharpens the scores."""
    rng, n_rows = np.random.default_rng(0), len(sample[1])
    features = {name: rng.normal(size=n_rows) for name in "abc"}
    features |= {name: rng.choice(list("vwxyz"), n_rows) for name in "de"}
    rows = sample[0] * np.exp(0.2 * features["a"], dtype=np.float32)[:, None], sample[1]
    fit = GPCalibration(logits=True).fit
    with warnings.catch_warnings(action="ignore"):  # of absent classes
        times = in_turns([partial(fit, *rows, features=features), partial(fit, *rows)], 3)
    return ratio(f"fit {_shape(rows)} with five features", times[0], times[1], "the fit without")


def _predict_time(fitted: GPCalibration, scores: Any, repeats: int) -> str:
    times = in_turns([partial(fitted.predict_proba, scores), partial(softmax, scores, 1)], repeats)
    return ratio(f"predict {_shape((scores, scores))}", times[0], times[1], "softmax")


def _growth(name: str, work: Callable[..., Any], arrays: tuple[Any, Any], repeats: int = 3) -> str:
    calls = [partial(work, *(own[: len(own) // part] for own in arrays)) for part in (1, 10)]
    times, peaks = in_turns(calls, repeats), list(map(peak_bytes, calls))
    return _grown(name, times[0] / times[1], peaks[0] / peaks[1])


def _grown(name: str, time: float, memory: float) -> str:
    return f"{name}: {time:.1f} x the time and {memory:.1f} x the memory of a tenth of the rows"


def _shape(sample: Sample) -> str:
    return "{:,} x {:,}".format(*sample[0].shape)
