"""One self-contained page about a comparison. It has no script and loads nothing."""

from base64 import b64encode
from html import escape
from io import BytesIO

from matplotlib.figure import Figure

from gpcal import Comparison, __version__
from gpcal._cli import _labels, _subgroups, _tables
from gpcal._cli._report_figures import draw, first_split
from gpcal._cli._report_words import Glossary, decisions
from gpcal._cli._tables import certain_scores, interval_cells, risk_intervals
from gpcal._cli._verdict import count_resamples, judge, own_predictions
from gpcal._io.labelled import LabelledScores
from gpcal._utils.files import PathLike, write_atomically

SHOWN = ["brier", "ece", "mce", "overconfidence", "underconfidence", "error", "fit_time"]
SHOWN_FOR_RISKS = ["brier", "ece", "error", "fit_time"]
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
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3rem .45rem; text-align: right; border-bottom: 1px solid #ddd }}
td, thead {{ overflow-wrap: normal }}
th:first-child {{ text-align: left; min-width: 6.2rem }}
@media (max-width: 62rem) {{
  .wide, .wide tbody, .wide th {{ display: block }}
  .wide thead {{ display: none }}
  .wide tr {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr));
             padding: .4rem 0; border-bottom: 1px solid #ddd }}
  .wide th {{ grid-column: 1 / -1; border: 0; font-size: 16px }}
  .wide td {{ text-align: left; border: 0 }}
  .wide td:empty {{ display: none }}
  .wide td::before {{ content: attr(data-title); display: block; color: #555; font-size: 12px }}
}}
dl {{ font-size: 14px; color: #555 }}
dt {{ float: left; font-weight: 600; margin-right: .5em }}
dd {{ margin: 0 }}
figure {{ margin: 1.5rem 0 }}
img {{ max-width: 100% }}
figcaption, footer, .note {{ color: #555; font-size: 14px }}
</style>
<h1>{title}</h1>
<div class="answer">{answer}</div>
{picture}
<h2>What to do next</h2>
{steps}
<h2>What changes for a decision</h2>
{decisions}
<h2>More pictures</h2>
{figures}
{diagnosis}
<h2>All methods, on rows that they have not seen</h2>
{protocol}
{table}
<p class="note">Lower is better. ± is the standard deviation over splits. A method whose interval
above the best includes 0 cannot be told apart from it.</p>
{remarks}
<h2>How the scores were read</h2>
{notes}
<footer>Written by gpcal {version}</footer>
</html>
"""


def write_report(
    path: PathLike,
    name: str,
    data: LabelledScores,
    comparison: Comparison,
    seed: int,
    steps: list[str],
) -> None:
    """The parts are made in the page's order, so that each term is defined at its first use."""
    predictions, glossary = own_predictions(data), Glossary()
    example, method = first_split(data, comparison, seed), comparison.recommend()
    labels = _labels.by_label(predictions) if data.is_multilabel else None
    verdict = (
        judge(data.indices, predictions, seed).text
        if labels is None
        else _labels.verdict(labels)["text"]
    )
    answer = (
        glossary.explained(verdict),
        glossary.explained(_tables.recommendation(comparison), method),
    )
    first, *rest = draw(data, comparison, example)
    correction = f" The correction is {example.method}." * bool(example.method)
    picture = _image(first[0], glossary.explained(first[1] + correction, example.method))
    others = [_image(figure, glossary.explained(text)) for figure, text in rest]
    introduction, cases = decisions(data, example)

    def table(rows: list[list[str]], has_terms: bool = False) -> str:
        terms = glossary.definitions([*(row[0] for row in rows if has_terms), *rows[0]])
        listed = "".join(f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in terms)
        return f"<dl>{listed}</dl>" * bool(terms) + _table(rows)

    diagnosis = (
        ""
        if labels is None
        else "<h2>The labels as they are</h2>" + table(_labels.to_cells(labels))
    )
    if data.is_risk:
        resampling = 0.9, count_resamples(len(data.indices)), seed
        intervals, on_event = risk_intervals(predictions, data.event is not None, *resampling)
        diagnosis += "<h2>The scores as they are</h2>" + table(interval_cells(intervals, 0.9), True)
        diagnosis += _paragraphs(*on_event, *certain_scores(predictions)[1])
    if data.subgroups or data.features:
        levels = _subgroups.by_subgroup(data)
        diagnosis += "<h2>Subgroups</h2>" + _paragraphs(_subgroups.conclusion(levels))
        diagnosis += table(_subgroups.to_cells(levels))
    shown = SHOWN_FOR_RISKS if data.is_risk or data.is_multilabel else SHOWN
    page = PAGE.format(
        title=escape(f"Calibration of {name}"),
        answer=_paragraphs(*answer),
        picture=picture,
        steps=_paragraphs(*["Keep using the scores as they are."] * (method is None), *steps),
        decisions=_paragraphs(introduction) + _table(cases),
        figures="\n".join(others),
        diagnosis=diagnosis,
        protocol=_paragraphs(_tables.protocol(comparison)),
        table=table(_tables.to_cells(comparison, shown), True),
        remarks=_paragraphs(*comparison._remarks()),
        notes=_paragraphs(*(f"{note[0].upper()}{note[1:]}." for note in data.notes)),
        version=__version__,
    )
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))


def _paragraphs(*texts: str) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def _table(rows: list[list[str]]) -> str:
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "\n".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(
            f'<td data-title="{escape(title)}">{escape(cell)}</td>'
            for title, cell in zip(rows[0][1:], cells, strict=True)
        )
        + "</tr>"
        for name, *cells in rows[1:]
    )
    kind = "wide" if len(rows[0]) > 3 else "narrow"  # On a phone, each wide row becomes a card.
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _image(figure: Figure, caption: str) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return (
        f'<figure><img src="{source}" width="{figure.get_figwidth() * 100:.0f}" '
        f'alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
    )
