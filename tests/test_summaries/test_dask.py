"""Dask's arrays and data frames, and a cluster whose workers cannot hold the rows."""

import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import gpcal
from gpcal import GPCalibration, MultilabelCalibration, TemperatureScaling, metrics
from gpcal._cli import main
from gpcal._summaries import sample

import helpers_for_workers
from support import (
    mean_loss,
    need_extra,
    simulate,
    simulate_features,
    simulate_images,
    simulate_labels,
)

need_extra("dask")
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster


def in_chunks(array, n_rows):
    return da.from_array(array, chunks=(n_rows, *[2] * (array.ndim - 1)))


def test_few_rows_give_the_fit_in_memory_however_they_are_divided():
    logits, labels, features, _ = simulate_features(900, 3)
    weights, names = np.random.default_rng(0).random(900), np.array(list("abc"))[labels]
    whole = GPCalibration(logits=True).fit(logits, names, weights, features=features)
    lazy = GPCalibration(logits=True).fit(
        in_chunks(logits, 400),
        dd.from_pandas(pd.Series(names), npartitions=4),
        weights,
        features=(frame := dd.from_pandas(features, npartitions=2)),
    )
    expected = whole.predict_proba(logits, features=features)
    p = lazy.predict_proba(in_chunks(logits, 250), features=frame)
    np.testing.assert_allclose(p.compute(), expected, rtol=1e-6)
    np.testing.assert_array_equal(
        lazy.predict(in_chunks(logits, 250), features=frame).compute(),
        whole.predict(logits, features=features),
    )
    assert metrics.log_loss(in_chunks(names, 300), p) == pytest.approx(log_loss(names, expected))


def test_predictions_stay_lazy_and_pass_over_empty_partitions():
    logits, labels, features, _ = simulate_features(600)
    rows = features.assign(logit=np.diff(logits)[:, 0], place=np.arange(600))
    fitted = GPCalibration(logits=True).fit(rows["logit"], labels, features=features)
    seen = []

    def noted(part):
        seen.append(len(part))
        return part

    frame = dd.from_pandas(rows, npartitions=3).query("place >= 200")
    frame = frame.map_partitions(noted, meta=frame._meta)
    p = fitted.predict_log_proba(frame["logit"], features=frame[list(features)])
    assert not seen
    expected = fitted.predict_log_proba(rows["logit"][200:], features=features[200:])
    np.testing.assert_allclose(p.compute(scheduler="sync"), expected)


def test_images_several_labels_votes_and_follow_up_are_taken():
    logits, masks = simulate_images(6, 3)
    masks[:2] = 255
    log_odds, outcomes = simulate_labels(400, 3)
    votes = np.random.default_rng(0).binomial(4, expit(log_odds[:, 0])) / 4
    followed = gpcal.Censored(np.arange(400) % 50 + 1, outcomes[:, 0], horizon=30)
    for make, X, y in [
        (partial(TemperatureScaling, class_axis=1, ignore_index=255), logits, masks),
        (MultilabelCalibration, log_odds, outcomes),
        (GPCalibration, log_odds[:, 0], votes),
        (GPCalibration, log_odds[:, 0], followed),
    ]:
        lazy = in_chunks(X, len(X) // 3)
        labels = y if y is followed else in_chunks(y, len(X) // 2)
        found = make(logits=True).fit(lazy, labels).predict_proba(lazy).compute()
        np.testing.assert_allclose(found, make(logits=True).fit(X, y).predict_proba(X), rtol=1e-6)
    lazy = in_chunks(outcomes, 150), in_chunks(expit(log_odds), 150)
    assert metrics.brier_score(*lazy) == pytest.approx(
        metrics.brier_score(outcomes, expit(log_odds))
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_partitions_move_no_result_by_a_thousandth(monkeypatch, n_classes):
    monkeypatch.setattr(sample, "MOST_ROWS", 40_000)
    logits, labels = simulate(200_000, n_classes)
    order = np.argsort(labels[:150_000])
    p, y = softmax(1.4 * logits[order], axis=1), labels[order]
    new, truth = softmax(1.4 * logits[150_000:], axis=1), labels[150_000:]
    expected = mean_loss(GPCalibration().fit(p, y).predict_proba(new), truth)
    for n_rows in (150_000, 13_000):
        lazy = in_chunks(p, n_rows), in_chunks(y, n_rows)
        fitted = GPCalibration().fit(*lazy)
        assert "on 150,000 rows" in fitted.summary()
        assert mean_loss(fitted.predict_proba(new), truth) == pytest.approx(expected, rel=1e-3)
        assert metrics.log_loss(*lazy[::-1]) == pytest.approx(log_loss(y, p), rel=1e-3)


def test_intervals_subgroups_and_audits_count_every_row(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 20_000)
    logits, labels = simulate(140_000, 2)
    rows = pd.DataFrame({"p": softmax(logits, axis=1)[:, 1], "y": labels})
    rows = rows.assign(site=np.array(["north", "south"])[rows.index % 2])
    rows["few"] = rows["y"].where(rows.index % 701 == 0)

    def results(table):
        interval = metrics.bootstrap_interval(
            table["y"], table["p"], metric=metrics.log_loss, n_resamples=100
        )
        levels = metrics.calibration_by_subgroup(table["y"], table["p"], table["site"])
        return interval, levels, gpcal.estimate(table["p"], table["few"], subgroups=table["site"])

    (ours, levels, audit), (exact, _, whole) = map(results, (dd.from_pandas(rows, 5), rows))
    assert ours.high - ours.low == pytest.approx(exact.high - exact.low, rel=0.3)
    assert levels["n_rows"].tolist() == pytest.approx([70_000] * 2, rel=0.03)
    assert (audit.n_rows, audit.n_labels) == (140_000, 200)
    np.testing.assert_allclose(
        [audit.estimate, audit.low, audit.high], [whole.estimate, whole.low, whole.high], rtol=1e-3
    )


def test_errors_name_the_partition_and_unequal_lengths():
    logits, labels = simulate(300)
    with pytest.raises(ValueError, match="has 300 rows, and another 299"):
        GPCalibration(logits=True).fit(in_chunks(logits, 100), labels[1:])
    logits[250] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        GPCalibration(logits=True).fit(in_chunks(logits, 100), labels)


@pytest.mark.slow
def test_a_cluster_with_less_memory_than_the_rows_survives_a_killed_worker(tmp_path, capsys):
    n_parts, limit = 66, 500 * 2**20
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    make = partial(helpers_for_workers.million_risks, victim=tmp_path / "victim")
    frame = dd.from_map(make, range(n_parts), meta=helpers_for_workers.million_risks(-1)[:0])
    assert n_parts * helpers_for_workers.million_risks(-1).memory_usage().sum() > 2 * limit
    (tmp_path / "rows").mkdir()
    for part in range(3):
        make(part).to_parquet(tmp_path / "rows" / f"{part}.parquet")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit, **options) as cluster,
        Client(cluster) as client,
    ):
        fitted = GPCalibration().fit(frame["score"], frame["label"])
        assert int((tmp_path / "victim").read_text()) not in client.run(os.getpid).values()
        evaluated = []
        for flags in ([], ["--scheduler", cluster.scheduler_address]):
            assert main(["evaluate", str(tmp_path / "rows"), "--json", *flags]) == 0
            evaluated.append(json.loads(capsys.readouterr().out)["measures"]["ece"]["estimate"])
    assert evaluated[0] == pytest.approx(evaluated[1], rel=1e-9)
    assert "on 66,000,000 rows" in fitted.summary()
    scores = np.linspace(0.05, 0.95, 19)
    truth = expit(0.7 * np.log(scores / (1 - scores)))
    np.testing.assert_allclose(fitted.predict_proba(scores)[:, 1], truth, atol=1e-3)
