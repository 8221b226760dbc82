"""Kängsepp's thesis: each network's validation rows calibrate, and its test rows judge."""

from pathlib import Path

import numpy as np
import pandas as pd

from classifiers import make_classifier
from experiments._catalogue import THESIS_ROWS
from experiments._datasets import join
from experiments._datasets._images import Division, load_division, load_imagenet
from experiments._datasets._thesis_logits import LOGITS, load_logits
from experiments._figures import draw_errors, draw_reliability
from experiments._run import TOP_LABEL_ERRORS, Run, ScoreFile
from experiments._tables import Table, by_method, read_published, to_text
from experiments._types import Floats, Integers

SMALL_ROW, SMALL_NETWORK = "cifar10_subset_resnet8", {"depth": 8, "epochs": 30}
QUICK_ROW = "cifar10_resnet110"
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
    tables = []
    for row in THESIS_ROWS:
        if row in (run.options["train"] or []):
            data = _train_and_score(run, row)
        elif found := _find_logits(run, row):
            data = found
            if run.quick:
                data = ScoreFile(
                    data.scores[::30], data.labels[::30], True, data.is_calibration[::30]
                )
        else:
            continue
        measures = TOP_LABEL_ERRORS | {"thesis_brier": thesis_brier}
        tables.append(run.compare(row, data, split=data.is_calibration, measures=measures))
        figure = draw_reliability(data, data.is_calibration, run.calibrators(data))
        run.write_figure(f"reliability-{row}.png", figure)
    if not tables:
        raise FileNotFoundError(
            f"No row has logits. {run.not_run[QUICK_ROW]} Or pass --train with the rows to train."
        )
    splits = pd.concat(tables, ignore_index=True)
    results = [_table(splits, metric) for metric in TABLES]
    run.write_results(splits, [*results, _timing(splits)], n_shown=6)
    run.write_figure(
        "ece.png", draw_errors(splits, "ece", "ECE", read_published("thesis", "ece") / 100)
    )


def _local_copies(run: Run, row: str) -> list[Path]:
    paths = [run.data_dir / "scores" / f"kangsepp_{row}.npz", run.out / "scores" / f"{row}.npz"]
    paths += [run.data_dir / LOGITS[row][0]] if row in LOGITS else []
    return [path for path in paths if path.exists()]


def _find_logits(run: Run, row: str) -> ScoreFile | None:
    """A local copy, else the author's file. A quick run downloads only what it needs to start."""
    copies = _local_copies(run, row)
    if copies and copies[0].suffix == ".npz":
        return ScoreFile.read(copies[0])
    has_others = run.options["train"] or any(_local_copies(run, own) for own in THESIS_ROWS)
    if row in LOGITS and (copies or not run.quick or (row == QUICK_ROW and not has_others)):
        try:
            validation, test = load_logits(row, run.data_dir)
        except (OSError, ValueError) as error:
            run.not_run[row] = str(error)
            return None
        both = join(validation, test)
        return ScoreFile(both.X, both.y, True, np.arange(len(both.y)) < len(validation.y))
    if row != SMALL_ROW:
        remedy = "run without --quick" if row in LOGITS else f"pass --train {row}"
        run.not_run[row] = f"It has no cached logits; {remedy}."
    return None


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
    sources = {} if metric == "brier" else {"the thesis": read_published("thesis", metric)}
    if metric in ("ece", "mce", "error", "log_loss"):
        sources["Guo et al."] = read_published("guo", metric)
    published = list(sources.values())
    ranks = average_ranks(values.round(digits))
    rows = [to_text(ranks.to_frame("average rank").T, 2)]
    if published:
        name = "average rank among the thesis's methods"
        theirs = [average_ranks(own).to_frame(name).T for own in published]
        ours = average_ranks(values.round(digits).filter(published[0].columns))
        rows.append(to_text(ours.reindex(ranks.index).to_frame(name).T, 2, published=theirs))
        values = values.reindex(published[0].index.union(values.index, sort=False))
        title += f" (in brackets: {'; '.join(sources)})"
    return Table(title, pd.concat([to_text(values, digits, published=published), *rows]))


def average_ranks(values: pd.DataFrame) -> pd.Series:
    """Ties share the better rank, and a method without a result comes last."""
    return values.rank(axis=1, method="min", na_option="bottom").mean()


def _timing(splits: pd.DataFrame) -> Table:
    seconds = by_method(splits, "fit_time") + by_method(splits, "predict_time")
    title = (
        "Seconds to fit and predict (the thesis: 2 to 3 for every method, and on ImageNet "
        "temperature scaling five times as fast as beta calibration)"
    )
    return Table(title, to_text(seconds, 3))
