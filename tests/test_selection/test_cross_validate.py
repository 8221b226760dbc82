"""Cross-validation: its splits, statistics, failures, cache and workers."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss

from gpcal import GPCalibration, TemperatureScaling, cross_validate

from helpers_for_workers import Counted, Receipt
from support import need_extra, simulate

Z, Y = simulate(600)


def run(calibrators=("none", "temperature"), scores=3 * Z, **options):
    return cross_validate(scores, Y, calibrators, **{"logits": True, "n_splits": 4, **options})


def figures(comparison):
    return comparison.table.drop(columns=["fit_time", "predict_time"])


def test_the_table_is_tidy():
    table = run(None, n_splits=2).table
    assert len(table) == len(table.groupby(["method", "split"])) == 8 * 2
    measures = "ece mce overconfidence underconfidence sharpness error log_loss brier"
    assert (table[[*measures.split(), "fit_time", "predict_time"]] > 0).all(axis=None)


def test_a_fixed_split_matches_a_computation_by_hand():
    mask = np.arange(600) % 3 == 0
    row = run([LogisticRegression()], split=mask).table.iloc[0]
    expected = LogisticRegression().fit(3 * Z[mask], Y[mask]).predict_proba(3 * Z[~mask])
    assert row["log_loss"] == pytest.approx(log_loss(Y[~mask], expected))
    assert row["error"] == pytest.approx(1 - accuracy_score(Y[~mask], expected.argmax(axis=1)))


def test_methods_share_splits_and_never_test_on_calibration_rows():
    seen = []

    class Spy(TemperatureScaling):
        def fit(self, X, y):
            self.rows = set(X[:, 0])
            return super().fit(X, y)

        def predict_proba(self, X):
            seen.append((self.rows, set(X[:, 0])))
            return super().predict_proba(X)

    run({"a": Spy(), "b": Spy()}, calibration_size=100, test_size=0.5)
    assert seen[::2] == seen[1::2]
    assert seen[0] != seen[2]
    assert all((len(fit), len(test), len(fit | test)) == (100, 300, 400) for fit, test in seen)


def test_the_summary_has_the_corrected_paired_interval():
    comparison = run(calibration_size=400)
    summary = comparison.summary(level=0.9).set_index("method")
    losses = comparison.table.pivot(index="split", columns="method", values="log_loss")
    gaps = losses["none"] - losses["temperature"]
    scale = gaps.std() * np.sqrt(1 / 4 + 200 / 400)
    expected = stats.t.interval(0.9, 3, gaps.mean(), scale)
    assert summary.loc["none", ["low", "high"]].tolist() == pytest.approx(expected)
    assert summary["rank"].to_dict() == {"temperature": 1, "none": 2}
    assert summary.loc["none", "std"] == pytest.approx(losses["none"].std())


@pytest.mark.slow
def test_the_interval_covers_the_true_difference_where_a_naive_one_does_not():
    class Fixed(TemperatureScaling):
        def fit(self, X, y):
            return self

        def predict_proba(self, X):
            return softmax(X / 2, axis=1)

    z, y = simulate(400_000, seed=99)
    truth = log_loss(y, softmax(z, axis=1)) - log_loss(y, softmax(z / 2, axis=1))
    covered, naive = [], []
    for seed in range(60):
        comparison = cross_validate(*simulate(seed=seed), {"a": "none", "b": Fixed()}, logits=True)
        row = comparison.summary(against="b").set_index("method").loc["a"]
        covered.append(row["low"] < truth < row["high"])
        naive.append(abs(row["difference"] - truth) < (row["high"] - row["difference"]) / 11**0.5)
    assert np.mean(covered) > 0.85 > 0.65 > np.mean(naive)


@pytest.mark.slow
def test_with_few_calibration_rows_the_interval_covers_and_is_not_far_too_wide():
    options = {"calibrators": ["none", "temperature"], "logits": True, "calibration_size": 50}
    rows = []
    for seed in range(40):
        z, y = simulate(2000, seed=seed)
        summary = cross_validate(2 * z, y, **options, random_state=seed).summary(against="none")
        rows.append(summary.set_index("method").loc["temperature", ["difference", "low", "high"]])
    estimate, low, high = np.array(rows, float).T
    truth = estimate.mean()  # Each estimate is unbiased, and they are independent.
    assert np.mean((low < truth) & (truth < high)) >= 0.9
    assert np.median(high - low) < 1.6 * (2 * 1.96 * estimate.std())


def test_the_recommendation():
    assert run().recommend() == "temperature"
    assert run(["none", "temperature", "gp", "isotonic"], scores=Z).recommend() is None
    with pytest.raises(ValueError, match="needs results of 'none'"):
        run(["gp"]).recommend()


def test_a_learning_curve():
    comparison = run({"$a_$": "isotonic", "_b": "none"}, calibration_size=[20, 0.5])
    means = comparison.summary().set_index(["method", "calibration_size"])["mean"]
    assert means["_b", 20] == means["_b", 300]  # the same test rows
    ax = comparison.plot_learning_curve()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a_$", "_b"]
    assert list(ax.lines[0].get_ydata()) == [means["$a_$", 20], means["$a_$", 300]]
    plt.close(ax.figure)


def test_a_failure_is_shown_and_the_rest_go_on(tmp_path):
    comparison = run({"none": "none", "shaky": Counted(log=tmp_path / "log", fate="raise")})
    assert comparison.table["failed"].tolist() == [False] * 6 + [True, False]
    assert comparison.summary()["mean"].isna().tolist() == [False, True]
    assert "shaky failed in 1 of 4 fits: RuntimeError: the third fit" in str(comparison)


def test_a_killed_run_resumes_and_other_data_do_not(tmp_path):
    log = tmp_path / "log"
    options = {"calibrators": {"t": Counted(log=log, fate="interrupt")}, "cache": tmp_path / "c"}
    with pytest.raises(KeyboardInterrupt):
        run(**options)
    pd.testing.assert_frame_equal(figures(run(**options)), figures(run({"t": "temperature"})))
    assert len(log.read_text()) == 3 + 2
    next((tmp_path / "c").iterdir()).write_text("{")
    run(**options)
    assert len(log.read_text()) == 6
    run(scores=Z, **options)
    assert len(log.read_text()) == 10


@pytest.mark.slow
def test_results_do_not_depend_on_n_jobs(capsys):
    methods = ["gp", "beta", GPCalibration(monte_carlo=True)]
    parallel = run(methods, n_jobs=2, progress=True)
    assert "12/12" in capsys.readouterr().err
    pd.testing.assert_frame_equal(figures(parallel), figures(run(methods)), check_exact=True)


def test_on_a_dask_cluster_with_a_worker_that_dies(tmp_path):
    need_extra("dask")
    from distributed import Client, LocalCluster

    (receipts := tmp_path / "receipts").mkdir()
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        comparison = run(
            {"t": Counted(log=tmp_path / "log", fate="die")},
            n_splits=12,
            measures={"process": Receipt(receipts)},
            scheduler=cluster.scheduler_address,
        )
        with Client(cluster) as client:
            again = run({"t": "temperature"}, n_splits=12, scheduler=client)
            held = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert len((tmp_path / "log").read_text()) > 12
    expected = figures(run({"t": "temperature"}, n_splits=12))
    pd.testing.assert_frame_equal(figures(comparison).drop(columns="process"), expected)
    pd.testing.assert_frame_equal(figures(again), expected)
    for process in comparison.table["process"].unique():
        assert (receipts / str(int(process))).read_text() == "x"
    assert "gpcal" not in str(held)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration_size": 600}, "600 rows cannot give"),
        ({"calibration_size": 400, "test_size": 300}, "Choose smaller sizes"),
        ({"test_size": 1.5}, "a number of rows or a share"),
        ({"split": ([0, 1], [1, 2])}, "row 1 on both sides"),
        ({"split": np.ones(600, bool)}, "Neither side may be empty"),
        ({"calibrators": ["magic"]}, "no method 'magic'"),
        ({"calibrators": [GPCalibration]}, "is no calibrator"),
        ({"calibrators": ["gp", "gp"]}, "Two calibrators are named"),
        ({"logits": False}, "pass logits=True"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


@pytest.mark.slow
def test_a_scheduler_without_gpcal_is_named(tmp_path):
    need_extra("dask")
    from distributed import Client

    code = (
        "import sys; sys.modules['gpcal'] = None; from distributed.cli.dask_scheduler import main"
    )
    place = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-c", f"{code}; main()", *place, "--scheduler-file", tmp_path / "s"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            with (
                Client(scheduler_file=tmp_path / "s", timeout=120) as client,
                pytest.raises(ImportError, match="not installed on the scheduler"),
            ):
                run(["temperature"], scheduler=client)
        finally:
            scheduler.terminate()


def test_sorting_many_binary_rows_changes_no_figure(monkeypatch):
    rows = simulate(40_000, 2)
    options = {"logits": True, "n_splits": 2, "calibration_size": [5000, 20_000], "test_size": 0.5}
    first = cross_validate(*rows, ["isotonic", "gp"], **options)
    monkeypatch.setattr(sys.modules[cross_validate.__module__], "MANY_ROWS", 10**6)
    second = cross_validate(*rows, ["isotonic", "gp"], **options)
    for metric in ("log_loss", "ece"):
        pd.testing.assert_frame_equal(first.summary(metric), second.summary(metric), atol=1e-12)
