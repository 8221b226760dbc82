"""`gpcal compare`."""

import os
import shlex
from argparse import Namespace
from dataclasses import replace

from joblib import cpu_count

from gpcal import cross_validate
from gpcal._cli import _console, _tables
from gpcal._cli._subgroups import print_subgroups, subgroup_figures
from gpcal._cli._tables import confidence_metrics
from gpcal._cli._terminal import printable
from gpcal._io.labelled import LabelledScores
from gpcal._io.large.file import LargeFile
from gpcal._io.large.summaries import at_random, sample_file, sample_rows, usual_strata
from gpcal._io.names import (
    is_id_name,
    is_label_name,
    is_weight_name,
    option,
    says_predicted,
    says_true,
)
from gpcal._io.table import FileError, listing, quote
from gpcal._registry import DEFAULT_METHODS, make_calibrator
from gpcal._selection.adapter import takes_features
from gpcal._selection.comparison import remarks
from gpcal._selection.trial import UPDATED

MULTILABEL_METHODS = ("temperature", "platt", "isotonic", "gp")
MOST_SUGGESTED = 8
COMPARED_ROWS = 2**17
MOST_PROCESSES, WORTH_PROCESSES = 4, range(2**19, 2**23)  # The latter counts scores.


def run(options: Namespace) -> None:
    _console.check_output(options.report, options, _console.REPORT)
    data = _read(options).with_event_last()
    if data.dated and not (options.time or options.shuffle or options.split):
        raise FileError(
            f"{quote(data.dated[0])} seems to say when each row was, and a random split would then "
            f"test on the past. Add {option('--time', data.dated[0])}, or --shuffle."
        )
    if data.predicted_classes is not None:
        _console.announce(["log-loss and Brier score are those of whether the prediction is right"])
    usual = MULTILABEL_METHODS if data.is_multilabel else DEFAULT_METHODS
    methods = list(dict.fromkeys(["none", *(options.methods or usual)]))
    flags = {"--features": data.features, "--by": data.subgroups}
    further = " ".join(
        f"{flag} {shlex.join(columns)}" for flag, columns in flags.items() if columns
    )
    readers = [name for name in methods if further and takes_features(make_calibrator(name))]
    if readers and data.subgroups:
        _console.announce([f"each level of --by gets its own correction in {listing(readers)}"])
    if data.features and not readers:
        raise ValueError("None of these methods takes --features. Add gp to --methods.")
    if data.features:
        _console.announce([f"only {listing(readers)} reads the features"])
    comparison = cross_validate(
        data.scores,
        data.targets,
        methods,
        logits=data.logits,
        n_splits=options.n_splits,
        calibration_size=options.calibration_size,
        test_size=options.test_size,
        split=data.is_calibration,
        n_jobs=_usual_n_jobs(data) if options.n_jobs is None else options.n_jobs,
        scheduler=options.scheduler,
        cache=options.cache,
        random_state=options.seed,
        sample_weight=data.weights,
        groups=data.groups,
        multilabel=data.is_multilabel,
        subgroups=data.subgroups if readers else None,
        features=data.features,
        time=data.times,
        measures=None if data.predicted_classes is None else confidence_metrics(),
    )
    if comparison.table["failed"].all():
        raise ValueError(remarks(comparison)[0])
    method = comparison.recommend()
    steps = _next_steps(data, method, further, readers)
    if options.json:
        table = _tables.overview(comparison).to_dict("records")
        figures = {"n_test": comparison.n_test, "methods": table, "recommendation": method}
        figures |= {"n_sampled": len(data.scores)} if data.census else {}
        if comparison.table["method"].str.endswith(UPDATED).any():
            figures["updating_pays"] = comparison.updating_pays()
        _console.print_json(_console.describe(data) | figures | subgroup_figures(data))
    else:
        print(_tables.protocol(comparison), end="\n\n")
        _console.print_table(_tables.to_cells(comparison, ["brier", "ece", "error"]))
        print("", *remarks(comparison), _tables.recommendation(comparison), sep="\n")
        print(*map(printable, steps), sep="\n", end="\n" * bool(steps))
        print_subgroups(data)
    if options.report:
        from gpcal._cli._report import write_report  # loads matplotlib

        name = "standard input" if options.file == "-" else os.path.basename(options.file)
        write_report(options.report, name, data, comparison, options.seed, steps)
        _console.announce([f"wrote {options.report}"])


def _read(options: Namespace) -> LabelledScores:
    """Many rows are compared on a sample.

    A stated size is a number of plain rows. It needs a sample in which all rows weigh the same, and
    gets one only if the file is too large to hold.
    """
    has_sizes = any(
        isinstance(size, int) for size in [*(options.calibration_size or ()), options.test_size]
    )
    with _console.open_labelled(options) as file:
        if not isinstance(file, LargeFile):
            data = file
            if len(file.scores) > 2 * COMPARED_ROWS and not has_sizes:
                data = sample_rows(file, usual_strata(file), COMPARED_ROWS, options.seed)
        elif has_sizes:
            data = sample_file(file, at_random, file.capacity, options.seed)[0]
            weights = None if options.weight is None else data.weights
            data = replace(data, weights=weights)
        else:
            capacity = min(COMPARED_ROWS, file.capacity)
            data = sample_file(file, usual_strata(file.pilot), capacity, options.seed)[0]
    if data.census is not None:
        kind = "random" if has_sizes else "weighted"
        data.notes.append(
            f"the methods are compared on a {kind} sample of {len(data.scores):,} rows"
        )
    _console.announce(data.notes)
    return data


def _usual_n_jobs(data: LabelledScores) -> int:
    """A further process takes seconds to start, and memory for its own split."""
    return min(cpu_count(), MOST_PROCESSES) if data.scores.size in WORTH_PROCESSES else 1


def _next_steps(
    data: LabelledScores, method: str | None, further: str, readers: list[str]
) -> list[str]:
    """`further` are the flags for features and subgroups, which the `readers` take."""
    steps, fitted = [], method and method.removesuffix(UPDATED)
    if data.is_multilabel and fitted not in (None, "gp"):
        steps.append(f"Fit each label alone, with --scores, --label and --method {fitted}.")
    elif fitted is not None:
        flags = "--multilabel" if data.is_multilabel else f"--method {fitted}"
        flags += f" {further}" if fitted in readers else ""
        steps.append(f"Fit it on all rows with: gpcal fit FILE -o model.json {flags}")
    if fitted != method:
        steps.append("Add new labels as they come with: gpcal update model.json NEW_FILE")
    if candidates := [] if data.features else _possible_features(data.unused):
        flag = f"--features {shlex.join(candidates)}"
        steps.append(f"Other columns may improve the probabilities further. Try adding {flag}")
    return steps


def _possible_features(unused: list[str]) -> list[str]:
    roles = is_id_name, is_label_name, is_weight_name, says_predicted, says_true
    named = [name for name in unused if name.strip() and not any(role(name) for role in roles)]
    return named[:MOST_SUGGESTED]
