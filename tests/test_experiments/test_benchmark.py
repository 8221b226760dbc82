"""The benchmark's tables, and its peers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

pytest.importorskip("psutil")

from experiments._benchmark import _report
from experiments._benchmark._beyond_scores import feature_tables, stream_table
from experiments._benchmark._contenders import CONTENDERS, PLAIN
from experiments._benchmark._ratios import COST, QUALITY
from experiments._datasets import _public_scores
from experiments._run import Run

from support import data_folder, mean_loss, need_extra, real_split


def results(files, losses):
    rows = [
        {"series": "real", "file": file, "rows": 100, "classes": 3, "seed": 0, "method": method}
        | dict.fromkeys(QUALITY + COST, loss)
        | {"reason": "crashed" if np.isnan(loss) else ""}
        for method, values in losses.items()
        for file, loss in zip(files, values, strict=True)
    ]
    return pd.DataFrame(rows)


def test_losses_and_failures_are_shown_beside_wins():
    run = results("abc", {"gpcal": [0.9, 0.4, 1.0], "peer": [0.8, 1.0, np.nan]})
    [table] = _report.quality_tables(run)
    shown = table.cells.loc["peer", ["Mean", "Worst", "Wins / ties / losses"]]
    assert shown.tolist() == [f"{(1.125 * 0.4) ** 0.5:.3f}", "1.125", "1 / 0 / 1"]
    [failures] = _report.failure_tables(run)
    assert failures.cells.loc["peer"].tolist() == ["crashed", "100 x 3"]


def test_the_best_peer_is_picked_per_file_and_is_never_the_published_model():
    losses = {"gpcal": [1, 1, 1], "one": [1.25, 2, 0.999], "two": [2, 0.8, 3], PLAIN: [0.1] * 3}
    [table] = _report.quality_tables(results("abc", losses))
    shown = table.cells.loc["best peer", ["Mean", "Median", "Worst", "Wins / ties / losses"]]
    assert shown.tolist() == ["1.000", "1.001", "1.250", "1 / 1 / 1"]


def test_the_public_files_that_had_no_part_in_the_design_stand_apart():
    run = results(["cleanlab_cifar10", "cleanlab_imdb"], {"gpcal": [0.9, 1.6], "peer": [1, 1]})
    public, every = _report.quality_tables(run)
    assert "1 public classifiers that had no part" in public.title
    assert [table.cells.loc["peer", "Mean"] for table in (public, every)] == ["0.900", "1.200"]


def test_all_of_those_can_be_downloaded():
    assert set(_public_scores.withheld().index) <= set(_public_scores.loaders())


def test_features_and_updates_are_measured_against_the_scores_alone(tmp_path):
    rng = np.random.default_rng(0)
    scores, shift = rng.uniform(0.1, 0.9, 1700), np.where(np.arange(1700) < 1000, -2, 2)
    table = pd.DataFrame(
        {"score": scores, "label": rng.random(1700) < expit(logit(scores) + shift)}
    )
    for kind, columns in {"features": {"site": shift.astype(str)}, "streams": {"time": 0}}.items():
        (tmp_path / kind).mkdir()
        table.assign(**columns).to_parquet(tmp_path / kind / "mine.parquet")
    run = Run.of(tmp_path, tmp_path, n_splits=1, calibration_size=[300])
    over_scores, over_peers = (own.cells.loc["mine", "300 rows"] for own in feature_tables(run))
    assert float(over_scores) < 0.75 < 0.9 < float(over_peers) < 1.1
    assert float(stream_table(run).cells.loc["mine", "gpcal, fitted once"]) < 0.6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # The peers warn of their own overflows and deprecations.
@pytest.mark.parametrize("peer", list(CONTENDERS)[1:-1])
def test_each_peer_scores_as_it_did_in_an_independent_run(peer):
    need_extra("benchmark")
    name, losses = "ferrer_sst2_gpt2", []
    for seed in range(3):
        logits, (scores, labels), (new, truth) = real_split(name, 100, seed)
        predicted = CONTENDERS[peer](scores, labels, logits)(new)
        if predicted.ndim == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        losses.append(mean_loss(predicted.clip(1e-15), truth))
    recorded = pd.read_csv(data_folder() / "peers.csv", index_col=["file", "size", "method"])
    assert np.mean(losses) == pytest.approx(recorded.loc[(name, 100, peer), "log_loss"], rel=1e-3)
