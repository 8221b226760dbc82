"""The page about a comparison."""

from html import escape

from gpcal import Comparison
from gpcal._cli import _html, _labels, _subgroups, _tables
from gpcal._cli._report_figures import draw, first_split
from gpcal._cli._report_words import Glossary, decisions
from gpcal._cli._tables import certain_scores, interval_cells, risk_intervals
from gpcal._cli._verdict import count_resamples, judge, own_predictions
from gpcal._io.labelled import LabelledScores
from gpcal._selection.comparison import remarks
from gpcal._utils.files import PathLike

SHOWN = ["brier", "ece", "mce", "overconfidence", "underconfidence", "error", "fit_time"]
SHOWN_FOR_RISKS = ["brier", "ece", "error", "fit_time"]
BODY = """<div class="answer">{answer}</div>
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
    picture = _html.image(first[0], glossary.explained(first[1] + correction, example.method))
    others = [_html.image(figure, glossary.explained(text)) for figure, text in rest]
    introduction, cases = decisions(data, example)

    def table(rows: list[list[str]], has_terms: bool = False) -> str:
        terms = glossary.definitions([*(row[0] for row in rows if has_terms), *rows[0]])
        listed = "".join(f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in terms)
        return f"<dl>{listed}</dl>" * bool(terms) + _html.table(rows)

    diagnosis = (
        ""
        if labels is None
        else "<h2>The labels as they are</h2>" + table(_labels.to_cells(labels))
    )
    if data.is_risk:
        resampling = 0.9, count_resamples(len(data.indices)), seed
        intervals, on_event = risk_intervals(predictions, data.event is not None, *resampling)
        diagnosis += "<h2>The scores as they are</h2>" + table(interval_cells(intervals, 0.9), True)
        diagnosis += _html.paragraphs(*on_event, *certain_scores(predictions)[1])
    if data.subgroups or data.features:
        levels = _subgroups.by_subgroup(data)
        diagnosis += "<h2>Subgroups</h2>" + _html.paragraphs(_subgroups.conclusion(levels))
        diagnosis += table(_subgroups.to_cells(levels))
    shown = SHOWN_FOR_RISKS if data.is_risk or data.is_multilabel else SHOWN
    body = BODY.format(
        answer=_html.paragraphs(*answer),
        picture=picture,
        steps=_html.paragraphs(*["Keep using the scores as they are."] * (method is None), *steps),
        decisions=_html.paragraphs(introduction) + _html.table(cases),
        figures="\n".join(others),
        diagnosis=diagnosis,
        protocol=_html.paragraphs(_tables.protocol(comparison)),
        table=table(_tables.to_cells(comparison, shown), True),
        remarks=_html.paragraphs(*remarks(comparison)),
        notes=_html.paragraphs(*_html.sentences(data.notes)),
    )
    _html.write_page(path, f"Calibration of {name}", body)
