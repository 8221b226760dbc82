"""What a researcher takes from a run into a paper. The experiment uses public names alone."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

import gpcal
from experiments import Table
from experiments.__main__ import main
from experiments._comparison import TOP_LABEL_ERRORS, noise_floor
from experiments._output import Output
from experiments._ranking import critical_difference

from support import simulate

OWN_MODULE = """
import pandas as pd

import experiments
import gpcal


def coarse():
    return gpcal.HistogramBinning(n_bins=3)


plain = gpcal.GPCalibration(classwise=False)


def main(run):
    tables = [
        experiments.compare_methods(run, name, experiments.ScoreFile.read(path))
        for name, path in experiments.score_files(run).items()
    ]
    experiments.write_comparison(run, pd.concat(tables))
"""
METHODS = "none temperature platt my_study:coarse my_study:plain"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The folder of an experiment of one's own, what it printed, and its figures."""
    folder, figures, printed = tmp_path_factory.mktemp("study"), {}, []
    (folder / "my_study.py").write_text(OWN_MODULE)
    for seed, name in enumerate(["[a]_net", "forest", "a_rather_long_name_of_a_classifier"]):
        logits, labels = simulate(600, 3, seed=seed)
        np.savez(folder / f"{name}.npz", scores=(2 + seed) * logits, labels=labels, kind="logits")
    write = Output.write_figure
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(Output, "announce", lambda _, text: printed.append(text))
        patch.setattr(
            Output, "write_figure", lambda *given: write(*given) or figures.update([given[1:]])
        )
        line = f"my_study:main --methods {METHODS} --data-dir {folder} --out {folder / 'out'}"
        line += " --n-splits 4"
        assert main([*line.split(), "--n-jobs", "1", "--names", "my_study:plain=Ours & 50%"]) == 0
    return folder / "out", "\n".join(printed), figures


def of_the_forest(out):
    return pd.read_csv(out / "splits.csv").query("classifier == 'forest'")


def test_the_paired_differences_are_those_of_the_splits(study):
    losses = of_the_forest(study[0]).pivot(index="split", columns="method", values="log_loss")
    gaps = losses["none"] - losses[losses.mean().idxmin()]
    # Nadeau and Bengio's variance, for as many rows that test as calibrate.
    margin = stats.t.ppf(0.975, 3) * gaps.std() * np.sqrt(1 / 4 + 1)
    cell = f"{gaps.mean():+.4f} ({gaps.mean() - margin:+.4f} to {gaps.mean() + margin:+.4f})"
    assert f"| forest | {cell} |" in (study[0] / "tables.md").read_text(encoding="utf-8")


def test_the_floor_of_one_column_is_the_mean_distance_of_a_binomial_share():
    floor = noise_floor(TOP_LABEL_ERRORS["ece"], np.arange(400) % 2, np.full(400, 0.25))
    assert floor == pytest.approx(np.sqrt(2 / np.pi * 0.25 * 0.75 / 400), rel=0.35)


def test_the_critical_difference_is_nemenyis():
    """The studentized range of four means has the 95% quantile 3.633."""
    expected = 3.633 / np.sqrt(2) * np.sqrt(4 * 5 / (6 * 14))
    assert critical_difference(4, 14) == pytest.approx(expected, abs=0.001)


def test_the_terminal_fits_a_hundred_columns(study):
    assert "Ours & 50%" in study[1]
    assert max(map(len, study[1].splitlines())) <= 100
    wide = Table("t", pd.DataFrame([["word " * 60] * 3] * 2, ["x" * 150, "y"]))
    assert max(map(len, str(wide).splitlines())) <= 100


def test_figures_show_the_tables_figures_and_fit_a_column(study):
    out, _, figures = study
    assert list(figures) == ["log-loss", "ranks", "ece"]
    bars = [bar.get_width() for bar in figures["ece"].axes[2].patches]
    np.testing.assert_allclose(bars, of_the_forest(out).groupby("method", sort=False)["ece"].mean())
    for name, figure in figures.items():
        assert b"/Subtype /Image" not in (out / f"{name}.pdf").read_bytes()
        texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
        assert figure.get_figwidth() <= 3.5
        assert min(text.get_fontsize() for text in texts) >= 6
        assert "Ours & 50%" in [text.get_text() for text in texts]


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_the_tables_compile_within_the_page_with_labels_and_winners(study, columns):
    if shutil.which("pdflatex") is None:
        pytest.skip("needs pdflatex")
    out, body = study[0], r"\input{tables} \ref{tab:log-loss}, \ref{tab:paired}, \ref{tab:ece}"
    paper = rf"\documentclass[{columns}]{{article}}\begin{{document}}{body}\end{{document}}"
    (out / "paper.tex").write_text(paper)
    for _ in range(2):
        call = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
        log = subprocess.run(call, cwd=out, check=True, capture_output=True, text=True).stdout
    assert not re.search("Overfull|undefined|multiply|too large", log)
    best = of_the_forest(out).groupby("method")["log_loss"].mean().min()
    tables = (out / "tables.tex").read_text(encoding="utf-8")
    assert rf"\textbf{{{best:.4f}" in tables
    assert r"Ours \& 50\%" in tables


def test_a_fingerprint_follows_the_code():
    first, same, other = (eval(f"lambda x: x + {step}") for step in (1, 1, 2))
    assert gpcal.fingerprint(first) == gpcal.fingerprint(same) != gpcal.fingerprint(other)
