"""`gpcal evaluate`."""

from argparse import Namespace
from math import nan

from gpcal._cli._confidence import NEED_EVERY_CLASS
from gpcal._cli._console import describe, print_json, print_table, read_scores
from gpcal._cli._risk_table import interval_cells, risk_intervals
from gpcal._cli._subgroups import print_subgroups, subgroup_figures
from gpcal._cli._verdict import count_resamples, judge, own_predictions
from gpcal.metrics._registry import STANDARD_METRICS
from gpcal.metrics._resampling import Interval, bootstrap_intervals


def run(options: Namespace) -> None:
    data = read_scores(options)
    predictions, n_resamples = own_predictions(data), count_resamples(len(data.indices))
    standard = list(STANDARD_METRICS.values())
    found = bootstrap_intervals(predictions, standard, options.level, n_resamples, options.seed, {})
    intervals = dict(zip(STANDARD_METRICS, found, strict=True))
    if data.predicted_classes is not None and len(data.predicted_classes) > 2:
        intervals |= dict.fromkeys(NEED_EVERY_CLASS, Interval(nan, nan, nan))
    if data.is_risk:
        intervals |= risk_intervals(predictions, options.level, n_resamples, options.seed)
    verdict = judge(data.indices, predictions, options.seed)
    if options.json:
        values = {name: interval._asdict() for name, interval in intervals.items()}
        figures = {"level": options.level, "measures": values, "verdict": verdict._asdict()}
        print_json(describe(data) | figures | subgroup_figures(data))
        return
    print_table(interval_cells(intervals, options.level))
    print(f"\n{verdict.text}")
    if verdict.miscalibrated:
        print("`gpcal compare` shows which method recalibrates it best.")
    print_subgroups(data)
