"""`cross_validate`: every method on the same splits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_count, check_flag, draw_seed
from gpcal._data.dataset import MANY_ROWS
from gpcal._data.dense import USUAL_LAYOUT, flatten, ignored_columns
from gpcal._data.events import find_event
from gpcal._data.labels import names_of_scores
from gpcal._data.multilabel import flatten_labels
from gpcal._data.times import check_times
from gpcal._estimators.multilabel import MultilabelCalibration
from gpcal._registry import DEFAULT_METHODS
from gpcal._selection.adapter import (
    PerLabel,
    configure,
    expects_logits,
    is_multilabel,
    takes_features,
    to_calibrator,
)
from gpcal._selection.cache import Cache
from gpcal._selection.comparison import Comparison
from gpcal._selection.data import check_rows, check_sides, sample_to_shuffle
from gpcal._selection.splits import RandomSplits, Splits, fixed_split, forward_splits, random_splits
from gpcal._selection.trial import ON_HALF, TIMES, UPDATED, Outcome, Study, Trial, run_trial
from gpcal._utils.files import PathLike
from gpcal._utils.messages import progress_bar
from gpcal._utils.types import Arguments, Floats, IgnoreIndex, Integers, RandomState, TableLike
from gpcal.base import Calibrator
from gpcal.baselines._logit_scaling import NoCalibration
from gpcal.metrics._registry import STANDARD_METRICS, Metric, to_metric

FLAT_ROWS: Arguments = {"classes": None, **USUAL_LAYOUT}
STATUS = ("failed", "reason", "warning")


def cross_validate(
    scores: ArrayLike,
    labels: ArrayLike,
    calibrators: Mapping[str, BaseEstimator | str] | Iterable[BaseEstimator | str] | None = None,
    *,
    logits: bool = False,
    classes: ArrayLike | None = None,
    n_splits: int = 10,
    calibration_size: float | Iterable[float] | None = None,
    test_size: float | None = None,
    split: Any = None,
    measures: Mapping[str, Any] | Iterable[Any] | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    cache: PathLike | None = None,
    progress: bool | None = None,
    random_state: RandomState = 0,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    multilabel: bool = False,
    subgroups: TableLike | None = None,
    features: TableLike | None = None,
    time: ArrayLike | None = None,
) -> Comparison:
    """Compare calibrators on held-out rows, by Monte-Carlo cross-validation or on a fixed split.

    Parameters
    ----------
    scores, labels, logits, classes
        As for a calibrator. `logits` and `classes` apply to every method.
    calibrators : list or dict, optional
        Estimators or names such as "gp"; a dict's keys name the rows of the table. Any
        scikit-learn classifier will do. By default, all methods of the NumPy engine and "none".
    n_splits : int
    calibration_size, test_size : int or float, optional
        Rows, or a share of them; by default half each, or whatever the other leaves. A list of
        calibration sizes gives a learning curve.
    split : array of bool or pair of index arrays, optional
        One fixed split instead: a mask of the calibration rows, or (calibration, test).
    measures : list or dict, optional
        Further metrics: functions of (column indices, probabilities), names from
        `metrics.METRICS`, or `metrics.Metric` objects, which can say that higher is better. A
        dict's keys name their columns.
    n_jobs : int, optional
        Processes, as in joblib. The results do not depend on it.
    scheduler : str or distributed.Client, optional
        Run on this Dask cluster instead.
    cache : path, optional
        A folder for finished fits, from which an interrupted run resumes.
    progress : bool, optional
        Whether to show a bar; by default, only on a terminal.
    random_state : int, NumPy generator or None
    sample_weight : array-like of shape (n,), optional
        Weights for the fits and for the metrics, which must all take `sample_weight`.
    groups : array-like of shape (n,), optional
        Rows with the same value stay on one side of every split, as copies of a row always do, and
        the fits count them as a group. The sizes are then met as nearly as whole groups allow. By
        default, rows that agree in two fine-grained numeric features form a group.
    class_axis, ignore_index
        For dense outputs and padding, as for a calibrator. No image or text is ever divided. Sizes
        count positions, while `split` and `groups` may be given per example.
    multilabel : bool
        Whether scores and labels are as for `MultilabelCalibration`, which "gp" then names. Other
        methods are fitted label by label, and metrics are means over the labels.
    subgroups, features : optional
        As for `GPCalibration.fit`. The methods that take them get them; the others do not.
    time : array-like of shape (n,), optional
        Dates or numbers. The earlier rows then calibrate, and the later ones test, in `n_splits`
        consecutive periods. Equal times stay together, and a group counts by its latest row. A
        method that has `partial_fit` also runs as "NAME, updated", which learns as labels come.

    Returns
    -------
    Comparison
        The metrics of every fit, with their summaries.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = 2 * rng.normal(size=(1000, 3))
    >>> labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    >>> cross_validate(3 * truth, labels, ["none", "temperature"], logits=True).recommend()
    'temperature'
    """
    given = _by_name(calibrators)
    multilabel = check_flag("multilabel", multilabel) or any(map(is_multilabel, given.values()))
    layout = {"classes": classes, "class_axis": class_axis, "ignore_index": ignore_index}
    flat = flatten_labels if multilabel else partial(flatten, name="scores")
    rows = flat(scores, labels, sample_weight, class_axis, ignore_index)
    rows, positions = rows.with_features(features, subgroups).with_groups(groups), rows.positions
    logits = check_flag("logits", logits)
    dataset, values, names = check_rows(rows, logits, multilabel, classes, ignore_index)
    if time is not None:
        if split is not None:
            raise ValueError("split and time both say which rows test. Pass only one of them.")
        times = check_times(time, positions.shape[0])[positions.owners()]
        splits: Splits = forward_splits(
            times,
            dataset.scores.groups,
            calibration_size,
            test_size,
            check_count("n_splits", n_splits),
        )
    elif split is None:
        n_splits, seed = check_count("n_splits", n_splits), draw_seed(random_state)
        used, weights, units = sample_to_shuffle(dataset)
        dataset, values = dataset.take(used).with_weights(weights), values[used]
        splits = random_splits(units, calibration_size, test_size, n_splits, seed)
    elif calibration_size is None and test_size is None:
        splits = fixed_split(positions.shape[0], split).of_rows(positions.owners())
        check_sides(dataset, splits.rows(0, 0), groups is not None)
    else:
        raise ValueError("split fixes the sizes. Leave out calibration_size and test_size.")

    metrics = _all_metrics(measures)
    methods = {
        name: prepare(name, method, logits, multilabel, layout) for name, method in given.items()
    }
    if time is not None:
        methods |= {name + UPDATED: c for name, c in methods.items() if _can_update(c)}
    if dataset.features is not None and not any(map(takes_features, methods.values())):
        argument = dataset.features.argument
        raise ValueError(f'None of these methods takes {argument}. Add "gp", or leave them out.')
    study = Study.of(dataset, values, methods, splits, metrics)
    if not multilabel:
        score_names, event = names_of_scores(rows.X, values.shape[1]), None
        if len(names) == 2:
            event = find_event(names, are_listed=classes is not None, score_names=score_names)
        ignored, order = ignored_columns(names, ignore_index), _order_by_score(values, splits)
        study = replace(study, classes=names, event=event, ignored=ignored, order=order)
    _check_weighted(study)

    trials = [
        Trial(method, size, i)
        for size in splits.sizes
        for method in methods
        for i in range(splits.n_splits)
    ]
    outcomes = _run_all(study, trials, n_jobs, scheduler, cache, progress)
    table = pd.DataFrame(
        [trial._asdict() | outcomes[trial] for trial in trials],
        columns=[*Trial._fields, *metrics, *TIMES, *STATUS],
    )
    halves = pd.DataFrame([outcomes[trial].get(ON_HALF, {}) for trial in trials], table.index)
    baseline = next((name for name, c in methods.items() if _changes_nothing(c)), None)
    maximised = tuple(name for name, metric in metrics.items() if metric.greater_is_better)
    titles = tuple((name, metric.title) for name, metric in metrics.items())
    return Comparison(
        table,
        len(values),
        splits.n_test,
        baseline,
        maximised,
        titles,
        halves,
        time is not None,
    )


def _order_by_score(scores: Floats, splits: Splits) -> Integers | None:
    if not (scores.shape[1] <= 2 and isinstance(splits, RandomSplits) and len(scores) > MANY_ROWS):
        return None
    with np.errstate(over="ignore"):
        return np.argsort(np.diff(scores)[:, 0] if scores.shape[1] == 2 else scores[:, 0])


def _all_metrics(further: Any) -> dict[str, Metric]:
    if isinstance(further, str) or callable(further):
        further = [further]
    pairs = further.items() if isinstance(further, Mapping) else ((None, m) for m in further or ())
    named: dict[str, Metric] = {}
    for metric in (to_metric(given, name) for name, given in pairs):
        if metric.name in (*Trial._fields, *TIMES, *STATUS, ON_HALF, *named):
            raise ValueError(f"The table already has a column {metric.name!r}. Rename that metric.")
        named[metric.name] = metric
    return {**STANDARD_METRICS, **named}


def _check_weighted(study: Study) -> None:
    if study.weights is None:
        return
    for name, metric in study.metrics.items():
        kinds = {p.name: p.kind for p in signature(metric.function).parameters.values()}
        if "sample_weight" not in kinds and Parameter.VAR_KEYWORD not in kinds.values():
            raise ValueError(f"The metric {name!r} takes no sample_weight. Give it that argument.")


def _by_name(calibrators: Any) -> Arguments:
    if calibrators is None:
        calibrators = list(DEFAULT_METHODS)
    if isinstance(calibrators, str) or hasattr(calibrators, "fit"):
        calibrators = [calibrators]
    pairs = calibrators.items() if isinstance(calibrators, Mapping) else map(_named, calibrators)
    named = {}
    for name, given in pairs:
        if name in named:
            raise ValueError(f"Two calibrators are named {name!r}. Pass a dict of distinct names.")
        named[name] = given
    if not named:
        raise ValueError("calibrators is empty. List at least one, or leave it out.")
    return named


def prepare(
    name: str, given: object, logits: bool, multilabel: bool, layout: Arguments
) -> BaseEstimator:
    """Return an unfitted copy that reads rows of this kind of scores, with column indices as
    labels.
    """
    is_default = multilabel and isinstance(given, str) and given == "gp"
    calibrator = MultilabelCalibration() if is_default else to_calibrator(given)
    if expects_logits(calibrator) and not logits:
        raise ValueError(f"{name!r} expects logits. Pass logits=True to cross_validate.")
    for key, usual in FLAT_ROWS.items():
        stated = calibrator.get_params(deep=False).get(key, usual)
        if not (np.array_equal(stated, usual) or np.array_equal(stated, layout[key])):
            raise ValueError(f"{name!r} has its own {key}. Pass that to cross_validate.")
    configure(calibrator, logits=logits, **FLAT_ROWS)
    return PerLabel(calibrator) if multilabel and not is_multilabel(calibrator) else calibrator


def _can_update(calibrator: object) -> bool:
    return isinstance(calibrator, Calibrator) and hasattr(calibrator, "partial_fit")


def _changes_nothing(calibrator: BaseEstimator) -> bool:
    inner = calibrator.calibrator if isinstance(calibrator, PerLabel) else calibrator
    return isinstance(inner, NoCalibration)


def _named(given: object) -> tuple[str, object]:
    name = given if isinstance(given, str) else " ".join(repr(given).split()).removesuffix("()")
    return name, given


def _run_all(
    study: Study,
    trials: list[Trial],
    n_jobs: int | None,
    scheduler: Any,
    folder: PathLike | None,
    progress: bool | None,
) -> dict[Trial, Outcome]:
    cache = None if folder is None else Cache(folder, study)
    trials = sorted(trials, key=lambda trial: (trial.calibration_size, trial.split))
    outcomes = {trial: found for trial in trials if cache and (found := cache.read(trial))}
    remaining = [trial for trial in trials if trial not in outcomes]
    with progress_bar(len(trials), "fit", progress, initial=len(outcomes)) as bar:
        for trial, outcome in _run(study, remaining, n_jobs, scheduler) if remaining else ():
            outcomes[trial] = outcome
            if cache:
                cache.write(trial, outcome)
            bar.update()
    return outcomes


def _run(
    study: Study, trials: list[Trial], n_jobs: int | None, scheduler: Any
) -> Iterator[tuple[Trial, Outcome]]:
    if scheduler is not None:
        from gpcal._selection.dask import run_on_dask

        return run_on_dask(study, trials, scheduler)
    # The methods of a split share its rows, so on many rows they travel to one worker together.
    is_batched = study.order is not None and study.splits.n_splits >= 2 * effective_n_jobs(n_jobs)
    batch_size = len(study.calibrators) if is_batched else "auto"
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=batch_size)
    return parallel(delayed(run_trial)(study, trial) for trial in trials)
