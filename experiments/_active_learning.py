"""Ways to query labels from a stream and to calibrate, on the same budgets and the same seeds."""

from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from experiments._active_report import report
from experiments._comparison import TOP_LABEL_ERRORS, with_floor
from experiments._components import TABLE_CLASSIFIERS, among, build_classifier, chosen, watch
from experiments._datasets import Part
from experiments._jobs import Rows
from experiments._problems import load_problem
from experiments._run import Run
from gpcal import active

BUDGET, SMALLEST_BUDGET, N_REPETITIONS = 4000, 16, 10
ROWS_PER_LABEL = 4  # in the stream
TEST_EVERY = 8  # batches; scoring the test rows is most of the cost, and steers nothing
UNCALIBRATED = ("random", "entropy", "margin")  # Each is named for its queries.
CALIBRATED = ("default", "before-training", "set-aside", "paper", "informative", "switching")
USUAL = ("random", "entropy", "default", "paper")


class Job(NamedTuple):
    place: dict[str, Any]  # the columns that name it
    classifier: Any
    stream: Part
    test: Part
    options: dict[str, Any]


def main(run: Run) -> pd.DataFrame:
    problem = load_problem(run)
    train, test = (
        problem.train,
        problem.held_out.sample(500) if run.settings.quick else problem.held_out,
    )
    threshold, usual = (
        run.settings.options["threshold"],
        BUDGET // 20 if run.settings.quick else BUDGET,
    )
    budget = run.settings.options["budget"] or min(usual, len(train.y) // ROWS_PER_LABEL)
    if not SMALLEST_BUDGET <= budget <= len(train.y):
        raise ValueError(
            f"The budget is {budget:,} labels, and {len(train.y):,} rows can be queried. Pass a "
            f"--budget from {SMALLEST_BUDGET} to that number."
        )
    protocol = {
        "classes": range(problem.n_classes),
        "n_initial": budget // 8,
        "batch_size": max(budget // 16, 2 * ROWS_PER_LABEL),
        "test_every": TEST_EVERY,
        "measures": with_floor("ece", TOP_LABEL_ERRORS["ece"]),
        **({"budget": budget} if threshold is None else {"threshold": threshold}),
    }
    strategies = _strategies(run, problem.n_classes, budget)
    run.output.facts |= {"budget": budget, "strategies": strategies}
    classifiers = chosen(run.settings.classifiers, TABLE_CLASSIFIERS, ["mondrian-forest"])
    jobs = []
    for (name, given), seed in product(classifiers.items(), run.settings.seeds(N_REPETITIONS)):
        classifier, stream = (
            build_classifier(given, seed, 1),
            train.sample(ROWS_PER_LABEL * budget, seed),
        )
        for strategy, options in strategies.items():
            place = {"classifier": name, "strategy": strategy, "repetition": seed}
            jobs.append(Job(place, classifier, stream, test, protocol | options))
    history = run.jobs.each(_simulate, jobs)
    for fit, _ in history[~history["converged"]].groupby(["classifier", "strategy"]):
        run.output.did_not_converge("a fit of {} under {}".format(*fit))
    if run.output.writes:
        is_the_papers = (problem.name, threshold, budget) == ("kitti", 0.25, BUDGET)
        report(run, problem.name, history, problem.is_published and is_the_papers)
    return history


def _strategies(run: Run, n_classes: int, budget: int) -> dict[str, dict[str, Any]]:
    """The arguments of `simulate`. At a budget of 4,000, the schedule is the paper's."""
    size = run.settings.calibration_size // 3 + 1 if run.settings.calibration_size else budget // 16
    schedule = active.FixedSchedule([budget * eighths // 8 for eighths in (1, 4, 7)], size)
    recent = active.BeforeTraining(window=run.settings.calibration_size or budget // 4)
    switching = active.WhenMiscalibrated(size, window=size)
    of_calibrated: dict[str, dict[str, Any]] = {
        "default": {"calibrate_when": recent, "query": "auto"},
        "before-training": {"calibrate_when": recent},
        "set-aside": {"calibrate_when": schedule},
        "paper": {"calibrate_when": schedule, "calibrate_on": "queried"},
        "informative": {"calibrate_when": schedule, "calibrate_on": "informative"},
        "switching": {"calibrate_when": switching},
    }
    names = among(
        run.settings.options["strategies"], UNCALIBRATED + CALIBRATED, "--strategies", USUAL
    )
    strategies: dict[str, dict[str, Any]] = {n: {"query": n} for n in names if n in UNCALIBRATED}
    for method, calibrator in run.settings.calibrators(n_classes, default=["gp-monotone"]).items():
        for name in (name for name in names if name in CALIBRATED):
            options = {"calibrator": calibrator, "query": "entropy"} | of_calibrated[name]
            strategies[f"{method}, {name}"] = options
    return strategies


def _simulate(
    place: dict[str, Any], classifier: Any, stream: Part, test: Part, options: dict[str, Any]
) -> Rows:
    result, converged, _ = watch(
        active.simulate, classifier, *stream, *test, random_state=place["repetition"], **options
    )
    return [place | row | {"converged": converged} for row in result.history.to_dict("records")]
