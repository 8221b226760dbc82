"""`gpcal evaluate`."""

from argparse import Namespace
from math import nan

from gpcal import metrics
from gpcal._cli._confidence import NEED_EVERY_CLASS
from gpcal._cli._console import describe, print_json, print_table, read_scores
from gpcal._cli._tables import figure
from gpcal._cli._verdict import count_resamples, judge, own_predictions
from gpcal.metrics import METRICS
from gpcal.metrics._registry import STANDARD_METRICS
from gpcal.metrics._resampling import Interval


def run(options: Namespace) -> None:
    data = read_scores(options)
    probabilities = own_predictions(data)
    intervals = {
        name: metrics.bootstrap_interval(
            data.indices,
            probabilities,
            metric=metric,
            level=options.level,
            n_resamples=count_resamples(len(data.indices)),
            random_state=options.seed,
        )
        for name, metric in STANDARD_METRICS.items()
    }
    if data.predicted_classes is not None and len(data.predicted_classes) > 2:
        intervals |= dict.fromkeys(NEED_EVERY_CLASS, Interval(nan, nan, nan))
    verdict = judge(data.indices, probabilities, options.seed)
    if options.json:
        values = {name: interval._asdict() for name, interval in intervals.items()}
        figures = {"level": options.level, "measures": values, "verdict": verdict._asdict()}
        print_json(describe(data) | figures)
        return
    rows = [
        [METRICS[name].title, figure(estimate), f"{figure(low)} to {figure(high)}"]
        for name, (estimate, low, high) in intervals.items()
    ]
    print_table([["", "Value", f"{100 * options.level:g}% interval"], *rows])
    print(f"\n{verdict.text}")
    if verdict.miscalibrated:
        print("`gpcal compare` shows which method recalibrates it best.")
