"""The page on which a monitor's history is filed."""

from datetime import date
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from gpcal import CalibrationMonitor
from gpcal._cli import _html
from gpcal._cli._new_rows import NewRows
from gpcal._cli._verdict import percent
from gpcal._decisions.state import place_of
from gpcal._decisions.watched import Subjects
from gpcal.plots import MonitorDisplay

MOST_PERIODS = 24
METHOD = (
    "The monitor bets that the probabilities have become too high, too low, too sharp or too flat, "
    "for all rows and for each part above. The evidence is what the bets have won. It raises the "
    "alarm at {level:g}, which right probabilities reach with a chance of about {alpha:g} at most, "
    "however long the monitor runs. A row counts once, and never for a model that has learned it."
)

_table = partial(_html.table, most_narrow=5)


def draw_history(monitor: CalibrationMonitor) -> Figure:
    figure = Figure((8, 5.5), layout="constrained")
    MonitorDisplay.from_monitor(monitor).plot(figure.subplots(2, sharex=True))
    return figure


def write_report(
    path: str, model: str, monitor: CalibrationMonitor, rows: NewRows, faults: list[str]
) -> None:
    parts = [f'<div class="answer">{_html.paragraphs(monitor.summary(), *faults)}</div>']
    if monitor.n_rows_:
        caption = "The predicted and the observed rate, and below them the evidence of drift."
        subject = f"These are the {Subjects.of(monitor.calibrator.fit_).overall}."
        parts += [
            _html.image(draw_history(monitor), caption),
            _html.section("Models and alarms", _table(_models(monitor), "words")),
            _html.section("Rates over time", _html.paragraphs(subject), _table(_periods(monitor))),
        ]
    if monitor.state_.sums.any():
        table = _table(_subjects(monitor))
        parts.append(_html.section("The present model, by class and segment", table))
    columns = ["No column of features seems broken."] * bool(rows.data.further and not faults)
    notes = [*_html.sentences([*rows.data.notes, *rows.notes()]), *columns]
    method = METHOD.format(level=1 / monitor.alpha, alpha=monitor.alpha)
    parts += [
        _html.section(f"The latest file, read on {date.today()}", _html.paragraphs(*notes)),
        _html.section("Method", _html.paragraphs(method)),
    ]
    _html.write_page(path, f"Monitoring of {model}", "\n".join(parts))


def _models(monitor: CalibrationMonitor) -> list[list[str]]:
    ends = [(restart.row, restart.alarm) for restart in monitor.state_.restarts]
    cells, start = [["Model", "Rows", "Watched until", "Result"]], 0
    for number, (end, alarm) in enumerate([*ends, (monitor.n_rows_, monitor.state_.alarm)], 1):
        until = (
            "now" if number > len(ends) else place_of(end, monitor.state_.restarts[number - 1].time)
        )
        cells.append([str(number), f"{end - start:,}", until, str(alarm or "No alarm.")])
        start = end
    return cells


def _periods(monitor: CalibrationMonitor) -> list[list[str]]:
    periods = monitor.state_.history.periods
    cells = [["Up to", "Weight", "Predicted", "Observed", "Ratio"]]
    size = -(-len(periods) // MOST_PERIODS)
    for run in (periods[start : start + size] for start in range(0, len(periods), size)):
        sums = np.sum([(each.weight, each.predicted, each.observed) for each in run], axis=0)
        cells.append([place_of(run[-1].end, run[-1].time), *_rates(*sums)])
    return cells


def _subjects(monitor: CalibrationMonitor) -> list[list[str]]:
    words = Subjects.of(monitor.calibrator.fit_).words
    rows = (
        [subject.removeprefix("probabilities of "), *_rates(*sums)]
        for subject, sums in zip(words, monitor.state_.sums.T, strict=True)
        if sums[0]
    )
    return [["Probabilities of", "Weight", "Predicted", "Observed", "Ratio"], *rows]


def _rates(weight: float, predicted: float, observed: float) -> list[str]:
    if not (weight and predicted):
        return [f"{weight:,.0f}", "-", "-", "-"]
    rates = percent(predicted / weight), percent(observed / weight)
    return [f"{weight:,.0f}", *rates, f"{observed / predicted:.2f}"]
