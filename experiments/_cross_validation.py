"""The protocol of Wenger et al.: train classifiers, and calibrate them on random splits."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from experiments._comparison import (
    TOP_LABEL_ERRORS,
    compare_methods,
    metric_table,
    paired_table,
    with_floor,
)
from experiments._components import TABLE_CLASSIFIERS, build_classifier, chosen
from experiments._datasets import Part
from experiments._figures import draw_diagrams, draw_errors, reliability_of
from experiments._output import file_name
from experiments._problems import Problem, load_problem
from experiments._ranking import write_figures
from experiments._run import Run
from experiments._scores import MOST_TEST_ROWS, ScoreFile, score
from experiments._tables import Table, column_title
from experiments._types import Integers

PAPER_ECE = partial(TOP_LABEL_ERRORS["ece"], n_bins=100, form="bin_centre")
CALIBRATION_SIZE, KITTI_TEST_ROWS = 1000, 8000
TABLES = (
    *("log_loss", "ece", "paper_ece", "brier", "accuracy", "overconfidence", "underconfidence"),
    *("mce", "sharpness", "fit_time", "predict_time"),
)
DRAWN = ("none", "temperature", "gp")


def main(run: Run) -> pd.DataFrame:
    problem, most_test_rows = load_problem(run), MOST_TEST_ROWS
    if problem.is_published and problem.name == "kitti":  # The paper tells class 0 from the rest.
        train, held_out = (Part(X, (y > 0).astype(int)) for X, y in problem[1:3])
        problem = problem._replace(train=train, held_out=held_out, n_classes=2)
        most_test_rows = KITTI_TEST_ROWS
    if run.settings.quick:
        problem = _shrunk(problem)
    run.settings.calibrators(problem.n_classes)  # A mistyped name should not wait for the training.
    calibration_size(run, len(problem.held_out.y))
    files = _train_and_score(run, problem)
    splits = compare_on_splits(run, files, most_test_rows, problem.groups)
    if run.output.writes:
        report(run, problem.name, files, splits, problem.is_published)
    return splits


def compare_on_splits(
    run: Run, files: dict[str, ScoreFile], most_test_rows: int, groups: Integers | None = None
) -> pd.DataFrame:
    tables, measures = [], with_floor("paper_ece", PAPER_ECE)
    for name, data in files.items():
        size = calibration_size(run, n_rows := len(data.labels))
        protocol = {"calibration_size": size, "test_size": min(most_test_rows, n_rows - size)}
        tables.append(compare_methods(run, name, data, measures, groups=groups, **protocol))
    return pd.concat(tables, ignore_index=True)


def calibration_size(run: Run, n_rows: int) -> int:
    """The paper's, or half of the rows if that would leave too few to test on."""
    if run.settings.calibration_size is None:
        return CALIBRATION_SIZE if n_rows > 1.2 * CALIBRATION_SIZE else n_rows // 2
    if (size := run.settings.calibration_size) >= n_rows:
        raise ValueError(
            f"--calibration-size is {size:,}, but {n_rows:,} rows are held out "
            "to calibrate and to test. Lower it."
        )
    return run.settings.calibration_size


def report(
    run: Run,
    name: str,
    files: dict[str, ScoreFile],
    splits: pd.DataFrame,
    is_published: bool,
    first: Sequence[Table] = (),
) -> None:
    """The paper's figures stand beside ours only where its data and its sizes were used."""
    published = pd.DataFrame()
    if is_published and (splits["calibration_size"] == CALIBRATION_SIZE).all():
        published = run.settings.published("wenger", name)
    tables = list(first)
    for metric in TABLES:
        beside = [published] if metric == "paper_ece" and len(published) else []
        title = f"{name}: {column_title(metric)}" + " (published in brackets)" * len(beside)
        tables.append(metric_table(splits, metric, title, beside))
    tables.insert(len(first) + 1, paired_table(splits, f"{name}: Log-loss"))
    run.output.write_results(splits, tables, n_shown=len(first) + 3 + bool(len(published)))
    write_figures(run.output, splits)
    if len(published):
        title = "ECE by the paper's estimator, 100 bin centres"
        figure = draw_errors(splits, "paper_ece", title, run.output, published)
        run.output.write_figure("paper-ece", figure)
    for classifier, data in files.items():
        order = np.random.default_rng(run.settings.seed).permutation(len(data.labels))
        data = data._replace(is_calibration=order < calibration_size(run, len(order)))
        methods = run.settings.calibrators(data.n_classes)
        methods = {key: methods[key] for key in DRAWN if key in methods} or methods
        if displays := reliability_of(data, methods, [(False, 15)])[0]:
            run.output.write_figure(
                f"reliability-{file_name(classifier)}", draw_diagrams(displays, run.output)
            )


def _train_and_score(run: Run, problem: Problem) -> dict[str, ScoreFile]:
    classifiers, files = {}, {}
    for name, given in chosen(run.settings.classifiers, TABLE_CLASSIFIERS).items():
        try:
            classifiers[name] = build_classifier(given, run.settings.seed, run.jobs.n_threads)
        except ImportError as error:
            run.output.not_run[name] = str(error)
    for name, classifier in classifiers.items():
        try:
            files[name] = score(run, name, classifier, problem.train, problem.held_out)
        except (TypeError, ValueError) as error:
            run.output.not_run[name] = str(error)
    if not files:
        raise ValueError(f"No classifier could be trained. {' '.join(run.output.remarks())}")
    return files


def _shrunk(problem: Problem) -> Problem:
    """A few hundred rows, among which every class still trains."""
    rng = np.random.default_rng(0)
    firsts = np.unique(problem.train.y, return_index=True)[1]
    train = np.union1d(rng.permutation(len(problem.train.y))[:300], firsts)
    held_out = rng.permutation(len(problem.held_out.y))[:400]
    return problem._replace(
        train=problem.train.take(train),
        held_out=problem.held_out.take(held_out),
        groups=None if problem.groups is None else problem.groups[held_out],
    )
