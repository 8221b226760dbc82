"""Kängsepp's thesis: each network's validation rows calibrate, and its test rows judge."""

import numpy as np
import pandas as pd

from classifiers import make_classifier
from experiments._catalogue import THESIS_ROWS
from experiments._datasets import join
from experiments._datasets._images import Division, load_division, load_imagenet
from experiments._figures import draw_errors, draw_reliability
from experiments._run import Run, ScoreFile
from experiments._tables import Table, by_method, read_published, to_text
from experiments._types import Floats, Integers

SMALL_ROW, SMALL_NETWORK = "cifar10_subset_resnet8", {"depth": 8, "epochs": 30}
# Each metric's title, factor and decimals.
TABLES = {
    "ece": ("ECE %", 100, 2),
    "mce": ("MCE %", 100, 2),
    "error": ("Error %", 100, 2),
    "log_loss": ("Log-loss", 1, 4),
    "brier": ("Brier score", 1, 4),
    "thesis_brier": ("What the thesis calls the Brier score", 1, 4),
    "overconfidence": ("Overconfidence", 1, 4),
    "underconfidence": ("Underconfidence", 1, 4),
    "sharpness": ("Sharpness", 1, 4),
}
UNRANKED = ("overconfidence", "underconfidence", "sharpness")


def thesis_brier(labels: Integers, probabilities: Floats) -> float:
    """A binary Brier routine given K classes: it takes the last class for the positive one."""
    of_true_class = probabilities[np.arange(len(labels)), labels]
    return float(np.mean((of_true_class - (labels == probabilities.shape[1] - 1)) ** 2))


def main(run: Run) -> None:
    wanted = run.options["train"] or ([SMALL_ROW] if run.quick else [])
    tables = []
    for row in THESIS_ROWS:
        cached = [
            run.data_dir / "scores" / f"kangsepp_{row}.npz",
            run.out / "scores" / f"{row}.npz",
        ]
        if row in wanted:
            data = _train_and_score(run, row)
        elif path := next((path for path in cached if path.exists()), None):
            data = ScoreFile.read(path)
            if run.quick:
                data = ScoreFile(
                    data.scores[::30], data.labels[::30], True, data.is_calibration[::30]
                )
        else:
            run.not_run[row] = f"It has no cached logits; pass --train {row}."
            continue
        measures = {"thesis_brier": thesis_brier}
        tables.append(run.compare(row, data, split=data.is_calibration, measures=measures))
        figure = draw_reliability(data, data.is_calibration, run.calibrators())
        run.write_figure(f"reliability-{row}.png", figure)
    if not tables:
        raise FileNotFoundError(
            f"{run.data_dir} has no scores/kangsepp_*.npz. Pass --train with the rows to train."
        )
    splits = pd.concat(tables, ignore_index=True)
    run.write_results(splits, [_table(splits, metric) for metric in TABLES], n_shown=6)
    run.write_figure(
        "ece.png", draw_errors(splits, "ece", "ECE", read_published("thesis", "ece") / 100)
    )


def _train_and_score(run: Run, row: str) -> ScoreFile:
    dataset, network = THESIS_ROWS[row]
    options = {"mixed_precision": run.options["mixed_precision"]}
    if dataset == "imagenet":
        photos = load_imagenet(run.options["images"] or run.data_dir / "imagenet_photos")
        data = Division(photos, *photos.divide(len(photos.y) // 2))
    else:
        data = load_division(dataset, run.data_dir)
        options |= SMALL_NETWORK if row == SMALL_ROW else {}
        options |= {"checkpoint": run.out / "checkpoints" / f"{row}.pt"}
        options |= {"epochs": 1} if run.quick else {}
    if run.quick:
        data = Division(*(part.sample(400) for part in data))
    held_out = join(data.validation, data.test)
    others = {"is_calibration": np.arange(len(held_out.y)) < len(data.validation.y)}
    classifier = make_classifier(network, **options)
    if dataset == "imagenet":
        return run.score(row, classifier, None, held_out, **others)
    return run.score(row, classifier, data.train, held_out, validation=data.validation, **others)


def _table(splits: pd.DataFrame, metric: str) -> Table:
    title, factor, digits = TABLES[metric]
    values = by_method(splits, metric) * factor
    if metric in UNRANKED:
        return Table(title, to_text(values, digits))
    published = None if metric == "brier" else read_published("thesis", metric)
    cells = to_text(values, digits, published=published)
    ranks = values.round(digits).rank(axis=1, method="min").mean()
    cells.loc["average rank"] = to_text(ranks.to_frame().T, 2).iloc[0]
    return Table(title if published is None else f"{title} (published in brackets)", cells)
