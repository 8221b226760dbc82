"""`gpcal evaluate`."""

from argparse import Namespace
from math import nan

from gpcal._cli import _labels
from gpcal._cli._console import (
    REPORT,
    announce,
    check_output,
    describe,
    print_json,
    print_table,
    read_scores,
)
from gpcal._cli._subgroups import print_subgroups, subgroup_figures
from gpcal._cli._tables import (
    NEED_EVERY_CLASS,
    SMOOTH_METRICS,
    certain_scores,
    interval_cells,
    risk_intervals,
    with_brier_of_event,
)
from gpcal._cli._terminal import printable
from gpcal._cli._verdict import count_resamples, judge, own_predictions
from gpcal._data.events import required_event
from gpcal._io.labelled import LabelledScores
from gpcal._io.table import FileError, MissingLabelError
from gpcal._utils.types import Json
from gpcal.metrics._condensed import quick_intervals
from gpcal.metrics._registry import METRICS, STANDARD_METRICS
from gpcal.metrics._resampling import Interval, bootstrap_intervals
from gpcal.metrics._sites import N_RESAMPLES


def run(options: Namespace) -> None:
    check_output(options.report, options, REPORT)
    try:
        data = read_scores(options).with_event_last()
    except MissingLabelError as error:
        raise FileError(f"{error} If only a few rows have labels, use `gpcal estimate`.") from None
    if options.report and not data.is_risk:
        raise ValueError("This report is for the risk of one event. Use `gpcal compare --report`.")
    if options.report:
        required_event(data.event, data.classes, "--event {!r}")
    if data.is_multilabel:
        _evaluate_labels(data, options)
        return
    predictions, n_resamples = own_predictions(data), count_resamples(len(data.indices))
    standard = list(STANDARD_METRICS.values())
    found = quick_intervals(predictions, standard, options.level, n_resamples, options.seed)
    intervals = dict(zip(STANDARD_METRICS, found, strict=True))
    if data.predicted_classes is not None and len(data.predicted_classes) > 2:
        intervals |= dict.fromkeys(NEED_EVERY_CLASS, Interval(nan, nan, nan))
    certain: dict[str, float] = {}
    remarks: list[str] = []
    if data.is_risk:
        resampling = options.level, n_resamples, options.seed
        of_risks, on_event = risk_intervals(predictions, data.event is not None, *resampling)
        certain, on_certain = certain_scores(predictions)
        intervals, remarks = with_brier_of_event(intervals) | of_risks, on_event + on_certain
    verdict = judge(data.indices, predictions, options.seed)
    of_sites: Json = {}
    if options.report:
        from gpcal._cli import _validation  # loads matplotlib

        found = quick_intervals(
            predictions, SMOOTH_METRICS, options.level, N_RESAMPLES, options.seed
        )
        intervals |= {metric.name: x for metric, x in zip(SMOOTH_METRICS, found, strict=True)}
        sites = _validation.by_site(data, predictions, options)
        _validation.write_report(
            data, predictions, intervals, [verdict.text, *remarks], sites, options
        )
        of_sites = {"sites": [site.as_json() for site in sites]} if sites else {}
        announce([f"wrote {options.report}"])
    if options.json:
        values = {name: interval._asdict() for name, interval in intervals.items()}
        figures = {"level": options.level, "measures": values, "verdict": verdict._asdict()}
        figures |= of_sites
        figures |= {"certain_scores": certain} if certain else {}
        if data.is_risk:
            figures["event"] = None if data.event is None else data.classes.tolist()[1]
        print_json(describe(data) | figures | subgroup_figures(data))
        return
    print_table(interval_cells(intervals, options.level))
    print("", *map(printable, [*remarks, verdict.text]), sep="\n")
    if verdict.miscalibrated:
        print("`gpcal compare` shows which method recalibrates it best.")
    print_subgroups(data)


def _evaluate_labels(data: LabelledScores, options: Namespace) -> None:
    predictions, n_resamples = own_predictions(data), count_resamples(20 * data.indices.size)
    averaged = [METRICS[name] for name in _labels.AVERAGED]
    found = bootstrap_intervals(predictions, averaged, options.level, n_resamples, options.seed, {})
    intervals, table = (
        dict(zip(_labels.AVERAGED, found, strict=True)),
        _labels.by_label(predictions),
    )
    verdict = _labels.verdict(table)
    if options.json:
        values = {name: interval._asdict() for name, interval in intervals.items()}
        figures = {"level": options.level, "measures": values, "verdict": verdict}
        print_json(
            describe(data) | figures | {"labels": table.to_dict("records")} | subgroup_figures(data)
        )
        return
    print("Means over the labels")
    print_table(interval_cells(intervals, options.level))
    print()
    print_table(_labels.to_cells(table))
    print(f"\n{verdict['text']}")
    print_subgroups(data)
