"""Files that are read in pieces. The limits are lowered, so that small files count as large."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import gpcal
from gpcal._cli import _compare
from gpcal._io import seen_parts
from gpcal._io import table as tables
from gpcal._io.large import file as large
from gpcal._summaries import sample

from support import mean_loss, simulate, simulate_features, simulate_labels

CAPACITY = 8000


@pytest.fixture
def in_pieces(monkeypatch, tmp_path):
    """Call it to read every file of over 5,000 rows in pieces from then on."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(seen_parts, "LANDMARK_SPACING", 256)

    def lower_the_limits():
        monkeypatch.setattr(large, "MOST_WHOLE_ROWS", 5000)
        monkeypatch.setattr(sample, "MOST_ROWS", CAPACITY)
        monkeypatch.setattr(tables, "CHUNK_CELLS", 2**11)

    return lower_the_limits


def risks(n_rows, seed=0, centre=-1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(centre, 1.5, n_rows)
    labels = rng.logistic(size=n_rows) < centre + 0.7 * (log_odds - centre) + shift
    return pd.DataFrame({"score": expit(log_odds).astype(np.float32), "label": labels.astype(int)})


def write_parts(folder, *frames, first=0):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, first):
        frame.to_parquet(folder / f"part-{number}.parquet", index=False)


def figures(gp, line, **options):
    return json.loads(gp(f"{line} --json", **options).out)


@pytest.mark.parametrize("form", ["folder", "sorted words", "weights"])
def test_two_classes_give_the_figures_and_the_fit_of_all_rows(gp, in_pieces, tmp_path, form):
    rows, name, new = risks(30_000), "rows", risks(20_000, seed=1)
    if form == "folder":
        write_parts(tmp_path / name, rows[:100], rows[100:100], rows[100:20_000], rows[20_000:])
    elif form == "sorted words":
        rows.sort_values("label").replace({"label": {0: "no", 1: "yes"}}).to_csv(name, index=False)
    else:
        rows.assign(w=np.random.default_rng(0).lognormal(size=len(rows))).to_parquet(name)
        name += " --weight w"
    whole = figures(gp, f"evaluate {name}")
    gp(f"fit {name} -o whole.json")
    in_pieces()
    binned = figures(gp, f"evaluate {name}")
    assert "30,000 rows of" in (notes := gp(f"fit {name} -o binned.json").err)
    assert "narrow bins" in notes
    assert (binned["n_rows"], binned["classes"]) == (30_000, whole["classes"])
    for metric, expected in whole["measures"].items():
        assert binned["measures"][metric]["estimate"] == pytest.approx(
            expected["estimate"], abs=2e-5
        )
    weights = pd.read_parquet("rows")["w"] if form == "weights" else np.ones(len(rows))
    losses = -np.log(np.where(rows["label"], rows["score"], 1 - rows["score"]))
    error = losses.std() * np.linalg.norm(weights) / weights.sum()
    low, high = (binned["measures"]["log_loss"][end] for end in ("low", "high"))
    assert high - low == pytest.approx(2 * 1.645 * error, rel=0.25)
    fits = [gpcal.load(f"{own}.json") for own in ("binned", "whole")]
    losses = [mean_loss(fit.predict_proba(new[["score"]]), new["label"]) for fit in fits]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_a_class_that_occurs_once_at_the_end_is_known(gp, in_pieces):
    logits, labels = simulate(20_000, 3)
    rows = pd.DataFrame(softmax(np.pad(logits, [(0, 0), (0, 1)]), axis=1), columns=list("abcd"))
    rows.assign(label=np.array(list("abcd"))[[*labels[:-1], 3]]).to_parquet("rows")
    whole = figures(gp, "evaluate rows")
    in_pieces()
    assert "a weighted sample" in gp("fit rows -o model.json").err
    assert gpcal.load("model.json").class_prior_[3] < 0.001
    sampled = figures(gp, "evaluate rows")
    for metric in ("log_loss", "error", "ece"):
        expected = whole["measures"][metric]["estimate"]
        assert sampled["measures"][metric]["estimate"] == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
def test_features_and_subgroups_come_with_the_sample(gp, in_pieces):
    logits, labels, features, _ = simulate_features(40_000)
    rows = features.assign(logit=np.diff(logits)[:, 0], label=labels, shop=np.arange(40_000) % 4)
    rows[:30_000].to_parquet("rows")
    line = f"rows --scores logit --features {' '.join(features)}"
    gp(f"fit {line} -o whole.json")
    in_pieces()
    gp(f"fit {line} -o sampled.json")
    new = rows[30_000:]
    losses = [
        mean_loss(gpcal.load(name).predict_proba(new[["logit"]], features=new), labels[30_000:])
        for name in ("sampled.json", "whole.json")
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    levels = figures(gp, "evaluate rows --scores logit --by shop")["subgroups"]
    assert [level["n_rows"] for level in levels] == pytest.approx([7500] * 4, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["votes", "multilabel", "censored", "confidence", "groups"])
def test_every_kind_of_label_is_read_in_pieces(gp, in_pieces, kind):
    rows, rng, flags = risks(9000), np.random.default_rng(0), ""
    if kind == "votes":
        rows["label"] = rng.binomial(4, rows["score"]) / 4
    elif kind == "multilabel":
        log_odds, outcomes = simulate_labels(len(rows), 2)
        columns = ["p_a", "p_b", "y_a", "y_b"]
        rows = pd.DataFrame(np.hstack([expit(log_odds), outcomes]), columns=columns)
        flags = "--multilabel"
    elif kind == "censored":
        rows["days"] = rng.exponential(np.where(rows["label"], 50, 300))
        flags = "--scores score --follow-up days --horizon 100"
    elif kind == "confidence":
        rows = rows.assign(predicted="cat", label=np.where(rows["label"], "cat", "dog"))
        flags = "--predicted predicted"
    else:
        rows["patient"], flags = np.arange(len(rows)) // 3, "--group patient"
    rows.to_parquet("rows")
    whole = figures(gp, f"evaluate rows {flags}")["measures"]["log_loss"]
    in_pieces()
    sampled = figures(gp, f"evaluate rows {flags}")["measures"]["log_loss"]
    assert whole["low"] < sampled["estimate"] < whole["high"]
    gp(f"fit rows {flags} -o model.json")
    predicted = "--predicted predicted" * (kind == "confidence")
    assert figures(gp, f"update model.json rows {predicted}")["n_seen"] == len(rows)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("score", 7.0, "row 9001"),
        ("score", None, "row 9001.*: 'score' has no score"),
        ("label", None, "row 9001.*no label"),
        ("w", -1.0, "row 9001.*: --weight found '-1.0'"),
    ],
)
def test_an_error_names_the_part_and_the_row(gp, in_pieces, tmp_path, column, cell, message):
    good = risks(10_000).assign(w=1.0).astype(float)
    (bad := good.copy()).loc[9000, column] = cell
    write_parts(tmp_path / "rows", good, bad)
    in_pieces()
    error = gp("fit rows --weight w -o model.json", status=1).err
    assert re.search(message, error)
    assert "part-1.parquet" in error


def test_compare_says_that_it_took_a_sample(gp, in_pieces, monkeypatch):
    risks(12_000, shift=0.8).to_parquet("rows")
    monkeypatch.setattr(_compare, "COMPARED_ROWS", 3000)
    line = "compare rows --methods platt --n-splits 6"
    assert "compared on a weighted sample of" in gp(line).err
    assert "sample" not in gp(f"{line} --calibration-size 500").err
    in_pieces()
    found = figures(gp, line)
    assert (found["n_rows"], found["recommendation"]) == (12_000, "platt")
    assert found["n_sampled"] < 3300
    assert "compared on a random sample of" in gp(f"{line} --calibration-size 500").err


def test_an_audit_keeps_every_label(gp, in_pieces):
    rows = risks(40_000)
    drawn = gpcal.active.draw_rows(rows["score"], 200, random_state=0)
    rows.assign(label=rows["label"].where(rows.index.isin(drawn))).to_parquet("rows")
    whole = figures(gp, "estimate rows --margin 0.02")
    in_pieces()
    sampled = figures(gp, "estimate rows --margin 0.02")
    for name in ("n_rows", "n_labels", "chosen_by"):
        assert sampled[name] == whole[name]
    for name in ("estimate", "low", "high", "labels_needed"):
        assert sampled[name] == pytest.approx(whole[name], rel=0.005)


def counted(gp, line):
    found = figures(gp, line)
    return found["n_new"], found["n_seen"], found["n_pending"], found["n_waiting"]


def test_each_row_of_a_growing_folder_counts_once(gp, in_pieces, tmp_path):
    in_pieces()
    months = [risks(4000, seed) for seed in range(5)]
    write_parts(tmp_path / "rows", months[0])
    gp("fit rows -o model.json")  # It is still small.
    write_parts(tmp_path / "rows", months[1], months[2], months[3], first=1)
    assert counted(gp, "update model.json rows") == (12_000, 4000, 0, 0)
    assert counted(gp, "update model.json rows") == (0, 16_000, 0, 0)
    assert counted(gp, "monitor model.json rows") == (0, 16_000, 0, 0)
    write_parts(tmp_path / "rows", pd.concat(months[3:]), first=3)
    assert counted(gp, "update model.json rows") == (4000, 16_000, 0, 0)
    months[2].to_csv("small.csv", index=False)
    assert counted(gp, "update model.json small.csv") == (0, 4000, 0, 0)
    assert "on 20,000 rows" in gpcal.load("model.json").summary()
    new, whole = risks(20_000, 9), pd.concat(months)
    fits = gpcal.load("model.json"), gpcal.GPCalibration().fit(whole[["score"]], whole["label"])
    losses = [mean_loss(fit.predict_proba(new[["score"]]), new["label"]) for fit in fits]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize("change", ["window", "shuffled", "shuffled with ids", "excerpt"])
def test_rows_that_have_moved_are_refused(gp, in_pieces, change):
    in_pieces()
    rows = risks(20_000)
    rows = rows.assign(id=np.arange(20_000) + 500) if change == "shuffled with ids" else rows
    rows[:12_000].to_parquet("first")
    gp("fit first -o model.json")
    later = {
        "window": rows[7001:],
        "shuffled": rows[:12_000].sample(frac=1, random_state=0),
        "shuffled with ids": rows.sample(frac=1, random_state=0),
        "excerpt": rows[3001:6000],
    }
    later[change].to_parquet("later", index=False)
    assert "counted before, but in another order" in gp("update model.json later", status=1).err
    rows[12_000:].to_parquet("later", index=False)
    assert counted(gp, "update model.json later") == (8000, 0, 0, 0)


def test_late_labels_wait_in_a_large_file(gp, in_pieces):
    in_pieces()
    risks(1000, seed=1).to_parquet("first")
    gp("fit first -o model.json")
    days = np.arange(12_000) // 1000
    rows = risks(12_000).assign(date=pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D"))
    is_late = (days >= 9) & (rows["label"] == 0)
    rows.assign(label=rows["label"].mask(is_late)).to_parquet("rows")
    assert counted(gp, "update model.json rows") == (9000, 0, is_late.sum(), 3000 - is_late.sum())
    rows.to_parquet("rows")
    assert counted(gp, "update model.json rows") == (3000, 9000, 0, 0)


@pytest.mark.parametrize(("shift", "status"), [(0.0, 0), (0.9, 3)])
def test_a_monitor_keeps_every_rare_event_and_stays_fair(gp, in_pieces, shift, status):
    risks(100_000, seed=1, centre=-7).to_parquet("first")
    (rows := risks(200_000, centre=-7, shift=shift)).to_parquet("rows")
    in_pieces()
    gp("fit first -o model.json")
    gp("monitor model.json rows", status=status)
    history = gpcal.load("model.monitor.json").history_
    assert history["weight"] @ history["observed"] == pytest.approx(rows["label"].sum())
    predicted = gpcal.load("model.json").predict_proba(rows[["score"]])[:, 1].sum()
    assert history["weight"] @ history["predicted"] == pytest.approx(predicted, rel=0.1)
