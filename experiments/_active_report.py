"""The tables and curves of active learning. Strategies are compared only at equal labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import stdtrit

from experiments._comparison import FLOOR_NOTE
from experiments._figures import column_figure, legend_above
from experiments._output import Output, file_name
from experiments._run import Run
from experiments._tables import Table, column_title, to_text
from gpcal import plots

JUDGED = ["error", "ece", "log_loss"]
DESCRIBED = ["overconfidence", "underconfidence", "confidence_ratio"]
CONTROLS = ("entropy", "random")
PAPERS_ROWS = {"uncalibrated": "entropy", "gp": "gp, paper"}


def report(run: Run, name: str, history: pd.DataFrame, is_published: bool) -> None:
    first: list[Table] = []
    later = []
    for classifier, rows in history.groupby("classifier", sort=False):
        curves, title = at_equal_labels(rows), f"{name}, {classifier}"
        first += _final_tables(title, curves)
        later += [_by_labels(title, curves, metric) for metric in JUDGED]
        if is_published and classifier == "mondrian-forest":
            first.append(_beside_the_paper(run, title, rows))
        suffix = f"-{file_name(str(classifier))}" * (history["classifier"].nunique() > 1)
        run.output.write_figure(f"curves{suffix}", _draw(curves, run.output))
    run.output.write_results(history, first + later, n_shown=len(first))


def at_equal_labels(history: pd.DataFrame) -> pd.DataFrame:
    """Every run at the same numbers of labels, as far as all of them reach.

    Runs on one budget were measured at those numbers. Runs with a threshold are interpolated.
    """
    runs = history.groupby(["strategy", "repetition"], sort=False)
    shortest = runs.get_group(runs["n_labels"].max().idxmin())
    grid = pd.Index(shortest["n_labels"].unique(), name="n_labels")
    metrics = [*JUDGED, *DESCRIBED, "ece_floor"]
    curves = {
        key: pd.DataFrame({m: np.interp(grid, rows["n_labels"], rows[m]) for m in metrics}, grid)
        for key, rows in runs
    }
    return pd.concat(curves, names=["strategy", "repetition"])


def _final_tables(title: str, curves: pd.DataFrame) -> Iterator[Table]:
    n_labels = curves.index.get_level_values("n_labels").max()
    final, shown = pd.DataFrame(curves.xs(n_labels, level="n_labels")), JUDGED + DESCRIBED[:2]
    means, spread = (final.groupby("strategy", sort=False).agg(own) for own in ("mean", "std"))
    floor = means[["ece_floor"]].set_axis(["ece"], axis=1)
    cells = to_text(means[shown], 4, spread, floor=floor).rename(columns=column_title)
    yield Table(f"{title}: mean ± deviation at {n_labels:,} labels", cells, FLOOR_NOTE)
    for control in [own for own in CONTROLS if own in means.index and len(means) > 1]:
        others = final.drop(index=control, level="strategy")
        paired = others - final.loc[control].reindex(others.index, level="repetition")
        differences = paired[JUDGED].groupby("strategy", sort=False)
        margins = differences.sem() * stdtrit(differences.count() - 1, 0.975)
        cells = to_text(differences.mean(), 4, margins).rename(columns=column_title)
        yield Table(f"{title}: less that of {control} queries, seed by seed, ± a 95% margin", cells)


def _by_labels(title: str, curves: pd.DataFrame, metric: str) -> Table:
    means = curves[metric].groupby(["strategy", "n_labels"], sort=False).mean().unstack(sort=False)
    cells = to_text(means).rename(columns="{:,}".format)
    return Table(f"{title}: {column_title(metric)} by labels spent, calibration's included", cells)


def _beside_the_paper(run: Run, title: str, history: pd.DataFrame) -> Table:
    ends = (
        history.groupby(["strategy", "repetition"], sort=False)
        .tail(1)
        .groupby("strategy", sort=False)
    )
    published = [run.settings.published("active_learning", "kitti").rename(index=PAPERS_ROWS)]
    cells = [
        to_text(ends[names].mean(), digits, ends[names].std(), published)
        for names, digits in ((["n_labels"], 0), (["error", "ece", *DESCRIBED[:2]], 3))
    ]
    title += ": at the end of the stream, on unequal labels (published in brackets)"
    return Table(title, pd.concat(cells, axis=1).rename(columns=column_title))


def _draw(curves: pd.DataFrame, output: Output) -> Figure:
    figure, panels = column_figure(len(JUDGED + DESCRIBED), 1.6, 2)
    for ax, metric in zip(panels, JUDGED + DESCRIBED, strict=True):
        bands = {
            output.name(strategy): rows.groupby("n_labels").agg(["mean", "std"])
            for strategy, rows in curves[metric].groupby("strategy", sort=False)
        }
        plots.compare_curves(bands, ax=ax, ylabel=column_title(metric), legend=False)
    figure.supxlabel("Labels spent", fontsize="medium")
    legend_above(figure, list(panels[0].lines), list(bands))
    return figure
