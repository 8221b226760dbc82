"""One self-contained page about a comparison. It has no script and loads nothing."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from gpcal import Comparison, GPCalibration, __version__, plots
from gpcal._cli import _tables
from gpcal._cli._verdict import judge, own_predictions, own_probabilities
from gpcal._io.labelled import LabelledScores
from gpcal._registry import make_calibrator
from gpcal._selection.routing import weight_arguments
from gpcal._selection.sample import sample_to_shuffle
from gpcal._selection.splits import fixed_split, random_splits
from gpcal._utils.files import PathLike, write_atomically
from gpcal._validation.scores import check_scores
from gpcal._validation.weights import check_weights
from gpcal.plots._style import BLUE, GREY

SHOWN = ["brier", "ece", "mce", "overconfidence", "underconfidence", "error", "fit_time"]
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 72rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
.answer {{ background: #e8f2f8; border-left: 4px solid #0072b2; padding: .1rem 1rem }}
.wide {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3rem .55rem; text-align: right; white-space: nowrap;
         border-bottom: 1px solid #ddd }}
th:first-child {{ text-align: left }}
figure {{ margin: 1.5rem 0 }}
img {{ max-width: 100% }}
figcaption, footer, .note {{ color: #555; font-size: 14px }}
</style>
<h1>{title}</h1>
<div class="answer">{answer}</div>
<h2>Held-out results</h2>
{protocol}
<div class="wide" tabindex="0">{table}</div>
<p class="note">Lower is better. ± is the standard deviation over splits. A method whose interval
above the best includes 0 cannot be told apart from it.</p>
{remarks}
<h2>Plots</h2>
{figures}
<h2>How the scores were read</h2>
{notes}
<footer>Written by gpcal {version}</footer>
</html>
"""


def write_report(
    path: PathLike, name: str, data: LabelledScores, comparison: Comparison, seed: int
) -> None:
    verdict = judge(data.indices, own_predictions(data), seed)
    page = PAGE.format(
        title=escape(f"Calibration of {name}"),
        answer=_paragraphs(verdict.text, _tables.recommendation(comparison)),
        protocol=_paragraphs(_tables.protocol(comparison)),
        table=_table(_tables.to_cells(comparison, SHOWN)),
        remarks=_paragraphs(*comparison._remarks()),
        figures="\n".join(_image(*picture) for picture in _draw(data, comparison, seed)),
        notes=_paragraphs(*(f"{note[0].upper()}{note[1:]}." for note in data.notes)),
        version=__version__,
    )
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))


def _draw(data: LabelledScores, comparison: Comparison, seed: int) -> Iterator[tuple[Figure, str]]:
    """Each figure with its caption."""
    summary = comparison.summary()
    size = summary["calibration_size"].max()
    ranked = summary[(summary["calibration_size"] == size) & (summary["n_failed"] == 0)]
    weights, rows = check_weights(data.weights, len(data.scores)), np.arange(len(data.scores))
    if data.is_calibration is None:
        scores = check_scores(data.scores, logits=data.logits)
        used, weights, units = sample_to_shuffle(scores, data.indices, weights, data.groups)
        rows, splits = rows[used], random_splits(units, size, comparison.n_test, 1, seed)
    else:
        splits = fixed_split(comparison.n_rows, data.is_calibration)
    (fit, fit_weights), (test, test_weights) = ((rows[s], weights[s]) for s in splits.rows(0, size))
    others = [method for method in ranked["method"] if method != comparison.baseline]
    predictions = {"Uncalibrated": own_probabilities(data.scores[test], data.logits)}
    calibrator = None
    if method := comparison.recommend() or next(iter(others), None):
        with warnings.catch_warnings(action="ignore"):  # the remarks have them
            calibrator = make_calibrator(method).set_params(logits=data.logits)
            calibrator.fit(
                data.scores[fit], data.indices[fit], **weight_arguments(calibrator, fit_weights)
            )
            predictions[f"After {method}"] = calibrator.predict_proba(data.scores[test])
    figure = Figure((4 * len(predictions), 4.9), layout="constrained")
    plots.compare_reliability(
        data.indices[test],
        predictions,
        ax=figure.subplots(1, len(predictions)),
        sample_weight=test_weights,
        target="top_label" if data.predicted_classes is None else "positive_class",
    )
    yield figure, "Reliability on the test rows of the first split. The diagonal is calibrated."

    figure = Figure((8, 1 + 0.3 * len(ranked)), layout="constrained")
    ax, margin = figure.subplots(), np.nan_to_num(ranked["high"] - ranked["difference"])
    ax.errorbar(ranked["difference"], ranked["method"], xerr=margin, fmt="o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Log-loss above the best method", ylim=(len(ranked) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    yield figure, "Paired differences in held-out log-loss, with 95% intervals."

    if summary["calibration_size"].nunique() > 1:
        figure = Figure((8, 4.2), layout="constrained")
        comparison.plot_learning_curve(ax=figure.subplots())
        yield figure, "The learning curve. Where it flattens, more calibration rows add little."
    if isinstance(calibrator, GPCalibration):
        figure = Figure((8, 4.2), layout="constrained")
        calibrator.plot_latent(figure.subplots())
        yield figure, "The curve that the Gaussian process learned on the first split."


def _paragraphs(*texts: str) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def _table(rows: list[list[str]]) -> str:
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "\n".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        + "</tr>"
        for name, *cells in rows[1:]
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _image(figure: Figure, caption: str) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return (
        f'<figure><img src="{source}" width="{figure.get_figwidth() * 100:.0f}" '
        f'alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
    )
