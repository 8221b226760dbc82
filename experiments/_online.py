"""`partial_fit` in batches of 100 against one `fit` on the same rows."""

import warnings

import numpy as np

from experiments._jobs import Rows
from experiments._run import Run
from experiments._scores import ScoreFile, score_files
from experiments._tables import Table, to_text
from gpcal import GPCalibration, metrics

BATCH = 100


def main(run: Run) -> None:
    jobs = [
        (
            name,
            ScoreFile.read(path),
            run.settings.calibration_size or (300 if run.settings.quick else 5000),
            seed,
        )
        for name, path in score_files(run).items()
        for seed in run.settings.seeds(3)
    ]
    splits = run.jobs.each(_stream, jobs)
    means = splits.drop(columns="seed").groupby("file").mean()
    ratios = means.drop(columns="fit").div(means["fit"], axis=0)
    ratios.loc["median"] = ratios.median()
    run.output.write_results(splits, [Table("Held-out log-loss / one fit", to_text(ratios, 3))])


def _stream(name: str, data: ScoreFile, size: int, seed: int) -> Rows:
    fit, test = data.split(min(size, len(data.labels) * 3 // 4), seed)

    def loss(order: np.ndarray, n_fitted: int) -> float:
        calibrator = GPCalibration(logits=data.logits)
        if n_fitted:
            calibrator.fit(*fit.take(order[:n_fitted]))
        for start in range(n_fitted, len(order), BATCH):
            calibrator.partial_fit(*fit.take(order[start : start + BATCH]))
        return metrics.log_loss(test.y, calibrator.predict_proba(test.X))

    shuffled = np.arange(len(fit.y))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of absent classes
        losses = {
            "fit": loss(shuffled, len(shuffled)),
            "from nothing": loss(shuffled, 0),
            "from a fit on 100": loss(shuffled, BATCH),
            "sorted by class": loss(np.argsort(fit.y, kind="stable"), 0),
        }
    return [{"file": name, "seed": seed, **losses}]
