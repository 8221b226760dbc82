"""Kängsepp's thesis: each network's validation rows calibrate, and its test rows judge."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments._catalogue import THESIS_ROWS
from experiments._comparison import compare_methods, metric_table
from experiments._components import among, build_classifier
from experiments._datasets import join
from experiments._datasets._images import Division, load_division, load_imagenet
from experiments._datasets._thesis_logits import LOGITS, load_logits
from experiments._figures import draw_diagrams, draw_distributions, reliability_of
from experiments._ranking import write_figures
from experiments._run import Run
from experiments._scores import ScoreFile, score
from experiments._tables import Table, average_ranks, by_method, to_text
from experiments._types import Floats, Integers

SMALL_ROW, SMALL_NETWORK = "cifar10_subset_resnet8", {"depth": 8, "epochs": 30}
QUICK_ROW = "cifar10_resnet110"
# Each metric's title, factor and decimals.
TABLES = {
    "log_loss": ("Log-loss", 1, 4),
    "brier": ("Brier score", 1, 4),
    "ece": ("ECE %", 100, 2),
    "mce": ("MCE %", 100, 2),
    "error": ("Error %", 100, 2),
    "thesis_brier": ("What the thesis calls the Brier score", 1, 4),
    "overconfidence": ("Overconfidence", 1, 4),
    "underconfidence": ("Underconfidence", 1, 4),
    "sharpness": ("Sharpness", 1, 4),
}
IN_GUO = ("ece", "mce", "error", "log_loss")
IN_THE_THESIS = (*IN_GUO, "thesis_brier")
# Figures 14, 16 and 17: whether a diagram is of the validation rows, and its number of bins.
DIAGRAMS = {
    "reliability": (False, 15),
    "reliability-10-bins": (False, 10),
    "reliability-validation": (True, 15),
}


def thesis_brier(labels: Integers, probabilities: Floats) -> float:
    """A binary Brier routine given K classes: it takes the last class for the positive one."""
    of_true_class = probabilities[np.arange(len(labels)), labels]
    return float(np.mean((of_true_class - (labels == probabilities.shape[1] - 1)) ** 2))


def main(run: Run) -> None:
    tables = []
    trained = run.settings.options["train"] or []
    for row in dict.fromkeys(
        among(run.settings.classifiers, list(THESIS_ROWS), "--classifiers") + trained
    ):
        if row in trained:
            run.output.notes.append(
                f"The logits of {row} were made here, and are not the author's."
            )
            data = _train_and_score(run, row)
        elif found := _find_logits(run, row):
            data = found
            if run.settings.quick:
                data = ScoreFile(
                    data.scores[::30], data.labels[::30], True, data.is_calibration[::30]
                )
        else:
            continue
        measures = {"thesis_brier": thesis_brier}
        tables.append(compare_methods(run, row, data, measures, split=data.is_calibration))
        _draw(run, row, data)
    if not tables:
        reason = run.output.not_run.get(QUICK_ROW) or next(iter(run.output.not_run.values()), "")
        raise FileNotFoundError(
            f"No row has logits. {reason} Or pass --train with the rows to train."
        )
    splits = pd.concat(tables, ignore_index=True)
    results = [_table(run, splits, metric) for metric in TABLES]
    run.output.write_results(splits, [*results, _timing(run, splits)], n_shown=5)
    published = run.settings.published("thesis", "ece") / 100
    write_figures(run.output, splits, published)


def _draw(run: Run, row: str, data: ScoreFile) -> None:
    """The thesis draws each of its Figures 14 to 17 for one row. Here every row gets them all."""
    views = reliability_of(data, run.settings.calibrators(data.n_classes), list(DIAGRAMS.values()))
    if views[0]:
        run.output.write_figure(f"distribution-{row}", draw_distributions(views[0], run.output))
        for name, displays in zip(DIAGRAMS, views, strict=True):
            run.output.write_figure(f"{name}-{row}", draw_diagrams(displays, run.output))


def _local_copies(run: Run, row: str) -> list[Path]:
    """Of the author's logits. Those of a training count only when --train names their row."""
    paths = [run.settings.data_dir / "scores" / f"kangsepp_{row}.npz"]
    paths += [run.settings.data_dir / LOGITS[row].name] if row in LOGITS else []
    return [path for path in paths if path.exists()]


def _find_logits(run: Run, row: str) -> ScoreFile | None:
    """A local copy, else the author's file. A quick run downloads only what it needs to start."""
    copies = _local_copies(run, row)
    if copies and copies[0].suffix == ".npz":
        return ScoreFile.read(copies[0])
    has_others = run.settings.options["train"] or any(
        _local_copies(run, own) for own in THESIS_ROWS
    )
    if row in LOGITS and (
        copies or not run.settings.quick or (row == QUICK_ROW and not has_others)
    ):
        try:
            validation, test = load_logits(row, run.settings.data_dir)
        except (OSError, ValueError) as error:
            run.output.not_run[row] = str(error)
            return None
        both = join(validation, test)
        return ScoreFile(both.X, both.y, True, np.arange(len(both.y)) < len(validation.y))
    if row != SMALL_ROW or run.settings.classifiers:
        remedy = "run without --quick" if row in LOGITS else f"pass --train {row}"
        run.output.not_run[row] = f"It has no cached logits; {remedy}."
    return None


def _train_and_score(run: Run, row: str) -> ScoreFile:
    dataset, network = THESIS_ROWS[row]
    options = {"mixed_precision": run.settings.options["mixed_precision"]}
    if dataset == "imagenet":
        photos = load_imagenet(
            run.settings.options["images"] or run.settings.data_dir / "imagenet_photos"
        )
        data = Division(photos, *photos.divide(len(photos.y) // 2, run.settings.seed))
    else:
        data = load_division(dataset, run.settings.data_dir)
        options |= SMALL_NETWORK if row == SMALL_ROW else {}
        options |= {
            "checkpoint": run.output.folder
            / "checkpoints"
            / f"{row}{'-quick' * run.settings.quick}.pt"
        }
        options |= {"epochs": 1} if run.settings.quick else {}
    if run.settings.quick:
        data = Division(*(part.sample(400) for part in data))
    held_out = join(data.validation, data.test)
    others = {"is_calibration": np.arange(len(held_out.y)) < len(data.validation.y)}
    classifier = build_classifier(network, run.settings.seed, run.jobs.n_threads).set_params(
        **options
    )
    if dataset == "imagenet":
        return score(run, row, classifier, None, held_out, **others)
    return score(run, row, classifier, data.train, held_out, validation=data.validation, **others)


def _table(run: Run, splits: pd.DataFrame, metric: str) -> Table:
    title, factor, digits = TABLES[metric]
    if run.settings.quick or metric not in IN_THE_THESIS:
        return metric_table(splits, metric, title, (), factor, digits)
    sources = {"the thesis": run.settings.published("thesis", metric)}
    sources |= {"Guo et al.": run.settings.published("guo", metric)} if metric in IN_GUO else {}
    published = list(sources.values())
    title += f" (in brackets: {'; '.join(sources)})"
    table = metric_table(splits, metric, title, published, factor, digits)
    values = (factor * by_method(splits, metric)).round(digits)
    missing = published[0].index.difference(values.index, sort=False)
    rows = [to_text(values.reindex(missing), digits, published=published), table.cells]
    if missing.empty and set(published[0]) <= set(values):  # Only then are the ranks comparable.
        name = "the thesis's average rank, among its methods"
        ours = average_ranks(values.loc[published[0].index, published[0].columns])
        theirs = [average_ranks(own).to_frame(name).T for own in published]
        rows.append(to_text(ours.reindex(values.columns).to_frame(name).T, 2, published=theirs))
    return replace(table, cells=pd.concat(rows))


def _timing(run: Run, splits: pd.DataFrame) -> Table:
    seconds = by_method(splits, "fit_time") + by_method(splits, "predict_time")
    note = (
        "The thesis reports 2 to 3 s for every method, and on ImageNet temperature scaling five "
        "times as fast as beta calibration."
    )
    return Table(
        "Seconds to fit and predict", to_text(seconds, 3), "" if run.settings.quick else note
    )
