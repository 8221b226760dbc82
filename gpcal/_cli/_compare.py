"""`gpcal compare`."""

import os
import shlex
from argparse import Namespace

from gpcal import cross_validate
from gpcal._cli import _console, _tables
from gpcal._cli._subgroups import print_subgroups, subgroup_figures
from gpcal._cli._tables import confidence_metrics
from gpcal._cli._terminal import printable
from gpcal._io.table import listing
from gpcal._registry import DEFAULT_METHODS, make_calibrator
from gpcal._selection.adapter import takes_features

MULTILABEL_METHODS = ("temperature", "platt", "isotonic", "gp")


def run(options: Namespace) -> None:
    _console.check_output(options.report, options, _console.REPORT)
    data = _console.read_scores(options)
    if data.predicted_classes is not None:
        _console.announce(["log-loss and Brier score are those of whether the prediction is right"])
    usual = MULTILABEL_METHODS if data.is_multilabel else DEFAULT_METHODS
    methods = list(dict.fromkeys(["none", *(options.methods or usual)]))
    by_level = [name for name in methods if options.by and takes_features(make_calibrator(name))]
    if by_level:
        _console.announce([f"each level of --by gets its own correction in {listing(by_level)}"])
    comparison = cross_validate(
        data.scores,
        data.indices,
        methods,
        logits=data.logits,
        n_splits=options.n_splits,
        calibration_size=options.calibration_size,
        test_size=options.test_size,
        split=data.is_calibration,
        n_jobs=options.n_jobs,
        scheduler=options.scheduler,
        cache=options.cache,
        random_state=options.seed,
        sample_weight=data.weights,
        groups=data.groups,
        multilabel=data.is_multilabel,
        subgroups=data.subgroups if by_level else None,
        measures=None if data.predicted_classes is None else confidence_metrics(),
    )
    if comparison.table["failed"].all():
        raise ValueError(comparison._remarks()[0])
    method = comparison.recommend()
    if options.json:
        table = _tables.overview(comparison).to_dict("records")
        figures = {"n_test": comparison.n_test, "methods": table, "recommendation": method}
        _console.print_json(_console.describe(data) | figures | subgroup_figures(data))
    else:
        print(_tables.protocol(comparison), end="\n\n")
        _console.print_table(_tables.to_cells(comparison, ["brier", "ece", "error"]))
        print("", *comparison._remarks(), _tables.recommendation(comparison), sep="\n")
        if data.is_multilabel and method not in (None, "gp"):
            print(f"Fit each label alone, with --scores, --label and --method {method}.")
        elif method is not None:
            flag = "--multilabel" if data.is_multilabel else f"--method {method}"
            flag += f" --by {shlex.join(options.by)}" if method in by_level else ""
            print(printable(f"Fit it on all rows with: gpcal fit FILE -o model.json {flag}"))
        print_subgroups(data)
    if options.report:
        from gpcal._cli._report import write_report  # loads matplotlib

        name = "standard input" if options.file == "-" else os.path.basename(options.file)
        write_report(options.report, name, data, comparison, options.seed)
        _console.announce([f"wrote {options.report}"])
