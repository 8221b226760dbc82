"""Whatever is shipped rests on at least five rows, and names nothing that has fewer."""

import lzma
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gpcal
from gpcal import GPCalibration, MultilabelCalibration

from release_objects import visits
from support import ROOT, need_extra

RNG = np.random.default_rng(0)
U, A, B = RNG.normal(size=(3, 1200))
# Rows 0 to 3 share an address, rows 4 to 199 have one each, and the rest have three among them.
ADDRESSES = np.array([f"rare{max(i, 3)}" if i < 200 else f"team{i % 3}" for i in range(1200)])
Y = RNG.random(1200) < expit(U + 2 * (ADDRESSES == "team0") * np.sign(A))
FRAME = pd.DataFrame({"address": ADDRESSES, "a": A})


def stream():
    calibrator = GPCalibration(logits=True)
    for rows in np.split(np.arange(1200), [1000, 1100]):
        calibrator.partial_fit(U[rows], Y[rows], features=FRAME.iloc[rows])
    return calibrator


def weighted(weight):
    weights = np.where(np.arange(1200) == 9, weight, 1)
    return GPCalibration(logits=True).fit(U, Y, weights, features=FRAME)


FITS = {
    "fit": lambda: GPCalibration(logits=True).fit(U, Y, features=FRAME),
    "stream": stream,
    "a whole weight": lambda: weighted(12),
    "a relative weight": lambda: weighted(12.5),
    "eight labels": lambda: MultilabelCalibration(logits=True).fit(
        U[:, None] + np.arange(8), RNG.random((1200, 8)) < 0.8, features=FRAME
    ),
    "eight tokens": lambda: GPCalibration(logits=True).fit(
        RNG.normal(size=(1200, 8, 2)), RNG.integers(2, size=(1200, 8)), features=FRAME
    ),
}


@pytest.mark.filterwarnings("ignore:Higher scores do not always")
@pytest.mark.parametrize("name", FITS)
def test_nothing_that_is_shipped_names_a_rare_level(name, tmp_path):
    calibrator = FITS[name]()
    calibrator.save(tmp_path / "model.json")
    gpcal.CalibrationMonitor(calibrator).save(tmp_path / "monitor.json")
    for suffix in ["py", "sql"][: 1 if name == "eight labels" else 2]:
        calibrator.export(tmp_path / f"model.{suffix}")
    stored = [path.read_bytes() for path in tmp_path.iterdir()]
    for content in stored + [pickle.dumps(calibrator)] * (name != "stream"):
        assert b"team1" in content
        assert not any(f"rare{i}".encode() in content for i in range(3, 10))


def test_graphs_and_tables_name_none_either(tmp_path):
    need_extra("onnx", "torch")
    calibrator = GPCalibration(logits=True).partial_fit(U, Y, subgroups=ADDRESSES)
    assert calibrator.to_torch().levels == [["team0", "team1", "team2"]]
    for suffix in ("onnx", "csv"):
        calibrator.export(path := tmp_path / f"model.{suffix}")
        assert b"team1" in path.read_bytes()
        assert b"rare3" not in path.read_bytes()


@pytest.mark.parametrize("name", ["fit", "stream"])
def test_a_rare_level_is_a_new_one_before_and_after_saving(name, tmp_path):
    calibrator = FITS[name]()
    expected = calibrator.predict_proba(U[:200], features=FRAME[:200].assign(address="new"))
    assert_allclose(calibrator.predict_proba(U[:200], features=FRAME[:200]), expected)
    calibrator.save(tmp_path / "model.json")
    loaded = gpcal.load(tmp_path / "model.json")
    assert_allclose(*(c.predict_proba(U, features=FRAME) for c in (loaded, calibrator)))
    assert_allclose(loaded.predict_proba(U[:200], features=FRAME[:200]), expected)


def test_a_stream_goes_on_counting_a_rare_level():
    calibrator = pickle.loads(pickle.dumps(stream()))
    both = pd.DataFrame({"address": ["rare3", "new"], "a": 0.0})
    calibrator.partial_fit([0.0], [True], features=both[:1])
    assert np.ptp(calibrator.predict_proba([0.0, 0.0], features=both)[:, 1]) > 1e-3


def test_the_interval_of_a_rare_level_allows_for_the_spread_of_the_levels():
    rng = np.random.default_rng(0)
    level = np.append(rng.integers(30, size=3000), 30 + np.arange(300))
    truth = expit((u := rng.normal(size=3300)) + rng.normal(size=330)[level])
    calibrator = GPCalibration(logits=True).fit(u, rng.random(3300) < truth, subgroups=level)
    low, high = (end[:, 1] for end in calibrator.predict_interval(u[3000:], subgroups=level[3000:]))
    assert np.mean((low < truth[3000:]) & (truth[3000:] < high)) > 0.85


def test_in_a_table_of_counts_a_line_stands_for_many_rows():
    counts = {"a": [900, 100, 500, 500], "b": [500, 500, 100, 900]}
    scores, labels, site = [0.3, 0.3, 0.7, 0.7] * 2, [0, 1] * 4, np.repeat(list(counts), 4)
    calibrator = GPCalibration().fit(scores, labels, np.ravel([*counts.values()]), site)
    assert_allclose(calibrator.predict_proba([0.3, 0.3], ["a", "b"])[:, 1], [0.1, 0.5], atol=0.03)


def test_a_file_of_an_earlier_release_loses_the_names_when_it_is_saved_again(tmp_path):
    release, path = ROOT / "tests" / "release" / "0.3.0", tmp_path / "model.json"
    with np.load(release / "rows.npz") as rows:
        log_odds, _, frame = visits(rows)
    for name in ("gp-features", "gp-auto-stream-features", "monitor-features"):
        path.write_bytes(lzma.decompress((release / "files" / f"{name}.json.xz").read_bytes()))
        assert "anna@example.org" in path.read_text()
        (old := gpcal.load(path)).save(path)
        assert "anna@example.org" not in path.read_text()
        fits = (getattr(item, "calibrator", item) for item in (old, gpcal.load(path)))
        assert_allclose(*(fit.predict_proba(log_odds[3:], features=frame[3:]) for fit in fits))


def rows_per_prediction(calibrator, frame):
    """At one score, rows get the same probability just if they share their bins and regions."""
    p = calibrator.predict_proba(np.zeros(len(frame)), features=frame)[:, 1]
    return np.unique(p.round(12), return_counts=True)[1]


@pytest.mark.parametrize("seed", range(8))
def test_every_bin_has_five_rows_whatever_the_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    n_rows = [7, 12, 100, 1000][seed % 4]
    x = np.where(
        rng.random(n_rows) < 0.7, rng.integers(3, size=n_rows), rng.lognormal(0, 2, n_rows)
    )
    weights = rng.lognormal(0, 1.5, n_rows) if seed > 3 else None
    calibrator = GPCalibration(logits=True, increasing=True)
    calibrator.fit(U[:n_rows], rng.logistic(size=n_rows) < np.log1p(x), weights, features=x)
    (bins,) = calibrator.fit_.feature_columns
    low, high = bins.limits[1:3] or (-np.inf, np.inf)  # Beyond these, a bin's correction fades.
    assert rows_per_prediction(calibrator, x.clip(low + 1e-9, high)).min() >= 5


def test_an_outlier_changes_nothing_and_an_edge_gives_no_value_away(tmp_path):
    def fit(*values):
        gain = np.append(values, np.zeros(1200 - len(values)))
        return GPCalibration(logits=True).fit(U, Y, features={"gain": gain}), gain

    calibrator, gain = fit(1234567)
    assert_array_equal(rows_per_prediction(calibrator, gain), [1200])
    for name, smallest in {"one": 1234567, "other": 1262626}.items():
        fit(smallest, *range(2_000_000, 2_000_004))[0].save(tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_a_row_that_is_alone_in_its_cell_of_a_pair_does_not_decide_that_cell():
    a, b = np.digitize(A, [-0.5, 0.5]), np.digitize(B, [-0.5, 0.5])
    kept = (a + b < 4) | (np.cumsum(a + b == 4) == 1)  # One row stays in the last cell.
    y = np.random.default_rng(0).random(1200) < expit(U + 3 * (-1) ** (a + b))
    frame, lone, found = pd.DataFrame({"a": a, "b": b})[kept], (a + b == 4)[kept], []
    for outcome in (False, True):
        labels = np.where(lone, outcome, y[kept])
        calibrator = GPCalibration(logits=True).fit(U[kept], labels, subgroups=frame)
        assert calibrator.feature_effects()["acts_with"].all()
        found.append(calibrator.predict_proba([0.0], subgroups=frame[lone])[0, 1])
    assert abs(found[1] - found[0]) < 0.01


@pytest.mark.parametrize("second", [B, np.digitize(B, [-2.3, 0, 2.3]).astype(str)])
def test_every_value_of_a_pairs_table_is_read_by_five_rows(second):
    y = np.random.default_rng(0).random(1200) < expit(U + 2 * np.sin(2 * A) * np.sign(B))
    effects = GPCalibration(logits=True).fit(U, y, features={"a": A, "b": second}).fit_.effects
    first, other = (c.codes(x) for c, x in zip(effects.model.columns, (A, second), strict=True))
    table = effects.offsets[0, 1][:, 1].round(12)
    read = table[first * effects.model.columns[1].size + other]
    assert min(np.sum(read == value) for value in set(table) - {0}) >= 5
    assert len(set(table)) > 30
