"""The benchmark's tables, and its peers."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("psutil")

from experiments._benchmark import _report
from experiments._benchmark._cases import SHAPED_THE_PRIORS
from experiments._benchmark._contenders import CONTENDERS, PLAIN
from experiments._benchmark._ratios import COST, QUALITY
from experiments._datasets import _public_scores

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
    shown = table.cells.loc["peer", ["Log-loss", "Worst", "Wins / ties / losses"]]
    # The ratios are 1.125 and 0.4, which is clipped to 0.8.
    assert shown.tolist() == [f"{0.9**0.5:.3f}", "1.125", "1 / 0 / 1"]
    *_, failures = _report.detail_tables(run)
    assert failures.cells.loc["peer"].tolist() == ["crashed", "100 x 3"]


def test_the_best_peer_is_picked_per_file_and_is_never_the_published_model():
    losses = {"gpcal": [1, 1, 1], "one": [1.25, 2, 0.999], "two": [2, 0.8, 3], PLAIN: [0.1] * 3}
    [table] = _report.quality_tables(results("abc", losses))
    shown = table.cells.loc["best peer", ["Log-loss", "Median", "Worst", "Wins / ties / losses"]]
    assert shown.tolist() == ["1.000", "1.001", "1.250", "1 / 1 / 1"]


def test_files_that_shaped_the_priors_are_reported_apart():
    run = results(["cleanlab_imdb", "mine"], {"gpcal": [0.9, 1.1], "peer": [1, 1]})
    others, shaped = _report.quality_tables(run)
    assert "did not shape" in others.title
    assert others.cells.loc["peer", "Log-loss"] == "1.100"
    assert shaped.cells.loc["peer", "Log-loss"] == "0.900"


def test_all_but_one_of_those_files_can_be_downloaded():
    assert SHAPED_THE_PRIORS - set(_public_scores.loaders()) == {"imagenet_val1300_resnet50"}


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
