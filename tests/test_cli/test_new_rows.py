"""`gpcal update` and `gpcal monitor` count each row once, wait for labels and ignore the order."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal
from gpcal._io.fingerprints import digest, hash_numbers, hash_texts

RNG = np.random.default_rng(0)
P = expit(1.5 * RNG.normal(size=4000) - 1)
TABLE = pd.DataFrame({"id": [f"loan-{n}" for n in RNG.permutation(4000)], "score": P})
TABLE["label"] = (RNG.random(4000) < P).astype(int).astype(object)
FITTED, LATER = TABLE[:1000], TABLE[1000:]
BOTH = pytest.mark.parametrize("command", ["update", "monitor"])


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch, gp):
    monkeypatch.chdir(tmp_path)
    FITTED.to_csv("fitted.csv", index=False)
    gp("fit fitted.csv -o model.json")


@pytest.fixture
def give(gp):
    """Runs a command on a table, and returns its counts of new, seen, pending and waiting rows."""

    def run(command, table, flags="", status=0):
        table.to_csv("rows.csv", index=False)
        found = json.loads(gp(f"{command} model.json rows.csv --json {flags}", status=status).out)
        return [found[f"n_{kind}"] for kind in ("new", "seen", "pending", "waiting")]

    return run


def n_counted(command):
    if command == "monitor":
        return gpcal.load("model.monitor.json").n_rows_
    return gpcal.load("model.json").fit_.n_independent_rows - len(FITTED)


@BOTH
@pytest.mark.parametrize("columns", [["id", "score", "label"], ["score", "label"]])
def test_repeated_cumulative_and_rolling_extracts_count_each_row_once(give, command, columns):
    extracts = [LATER[:600], LATER[:600], LATER[:900], LATER[:1500], LATER[1200:1800]]
    counts = [give(command, rows.sort_values("id")[columns])[:2] for rows in extracts]
    assert counts == [[600, 0], [0, 600], [300, 600], [600, 900], [300, 300]]
    assert n_counted(command) == pytest.approx(1800, rel=0.02 * (command == "update"))


@BOTH
def test_the_rows_of_the_fit_are_not_new(give, command):
    assert give(command, TABLE[500:1200])[:2] == [200, 500]


def test_rows_that_the_model_has_learned_do_not_test_it(give):
    give("update", LATER[:500])
    assert give("monitor", LATER[:800])[:2] == [300, 500]
    assert give("update", LATER[:800])[:2] == [300, 500]


def test_an_id_with_a_new_score_is_a_new_row(give):
    assert give("monitor", LATER[:500])[0] == 500
    assert give("monitor", LATER[500:1000].assign(id=LATER["id"][:500].to_numpy()))[0] == 500


@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_that_start_afresh_are_no_ids(give, first):
    coarse = LATER.assign(score=LATER["score"].round(1).clip(0.05, 0.95))
    months = [coarse[n : n + 400].assign(id=np.arange(400) + first) for n in (0, 400, 800)]
    assert [give("monitor", month)[0] for month in [*months, months[1]]] == [400, 400, 400, 0]


def test_coarse_scores_without_ids_are_known_by_their_files(give):
    coarse = LATER.drop(columns="id").assign(score=LATER["score"].round(1).clip(0.05, 0.95))
    files = [coarse[:400], coarse[400:800], coarse[400:800][::-1], coarse[400:1100]]
    assert [give("monitor", rows)[0] for rows in files] == [400, 400, 0, 300]


def test_a_row_is_the_same_in_any_format_and_under_any_name_of_its_key(gp, give):
    rows = LATER[:300].rename(columns={"id": "contract"}).assign(contract=np.arange(300) * 7 + 50)
    give("monitor", rows, "--key contract")
    rows[100:].astype({"score": "float32", "contract": float, "label": int}).to_parquet("p.parquet")
    assert "0 rows are new, 200 were counted before" in gp("monitor model.json p.parquet").err
    assert "Correct --key" in gp("monitor model.json p.parquet --key nothing", status=1).err


@BOTH
def test_a_changed_label_is_reported(gp, give, command):
    give(command, rows := LATER[:300].copy())
    rows.iloc[:7, 2] = 1 - rows.iloc[:7, 2]
    rows.to_csv("rows.csv", index=False)
    said = gp(f"{command} model.json rows.csv").err
    assert "0 rows are new" in said
    assert "7 rows that were counted before now have another label" in said


def test_ids_stay_out_of_every_file_and_the_model_works_without_its_ledger(give):
    give("update", LATER[:300])
    give("monitor", LATER[300:600])
    for path in Path().glob("model*"):
        assert b"loan-" not in path.read_bytes()
    assert Path("model.json.ledger").stat().st_mode & 0o007 == 0
    Path("model.json.ledger").unlink()
    assert give("update", LATER[600:700])[0] == 100


def test_fingerprints_never_change():
    """Other values would make every row in every ledger new."""
    numbers = hash_numbers(np.array([[0.25, -0.0], [np.nan, 1e-30]]))
    assert (
        digest(np.append(numbers, hash_texts(["loan-1", "é"])))
        == "1116c9b19e1fb5729181c83d4882adb2"
    )


@BOTH
def test_blank_labels_are_pending(give, command):
    rows = LATER[:600]
    assert give(command, rows.assign(label=None)) == [0, 0, 600, 0]
    assert give(command, rows.assign(label=rows["label"][::3])) == [200, 0, 400, 0]
    assert give(command, rows) == [400, 200, 0, 0]


@BOTH
def test_ids_that_the_file_of_labels_lacks_are_pending(give, command):
    for n_labels, expected in {1: [1, 0, 599], 250: [249, 1, 350], 900: [350, 250, 0]}.items():
        LATER[:n_labels].drop(columns="score")[::-1].to_csv("labels.csv", index=False)
        scores = LATER[:600].drop(columns="label")
        assert give(command, scores, "--labels labels.csv")[:3] == expected


def as_known_in(month, rows):
    """An event is known within its month, and a non-event two months later."""
    rows = rows[rows["month"] <= month]
    return rows.assign(
        label=rows["label"].where((rows["label"] == 1) | (rows["month"] < month - 1))
    )


MONTHS = LATER.assign(month=np.arange(3000) // 500)


@BOTH
def test_a_period_counts_once_its_labels_are_in(give, command):
    counts = [give(command, as_known_in(month, MONTHS), "--time month") for month in range(6)]
    assert [count[0] for count in counts] == [0, 0, 500, 500, 500, 500]
    assert counts[-1][3] == MONTHS["label"][2000:].sum()


def test_without_a_time_labels_that_come_by_their_class_get_a_question(gp):
    as_known_in(2, MONTHS).drop(columns="month").to_csv("rows.csv", index=False)
    assert "Add --time" in gp("monitor model.json rows.csv", status=1).err
    assert "Name its column with --time" in gp("update model.json rows.csv --wait 3", status=1).err


def test_a_label_that_never_comes_holds_up_nothing_beyond_the_wait(give):
    rows = as_known_in(5, MONTHS).copy()
    rows.iloc[3, 2] = None
    assert give("monitor", rows, "--time month")[0] == 0
    assert give("monitor", rows, "--time month --wait 2")[0] == 1999


def test_a_file_that_leaves_out_rows_without_labels_waits_too(give):
    rows = as_known_in(5, MONTHS).dropna()
    dated = rows.assign(month=pd.Timestamp("2026-01-01") + pd.to_timedelta(30 * rows["month"], "D"))
    assert give("monitor", dated, "--time month --wait 60")[0] == 2000


@pytest.mark.parametrize(("command", "result"), [("update", "model"), ("monitor", "model.monitor")])
@pytest.mark.parametrize("has_dates", [False, True])
def test_the_order_of_lines_means_nothing(give, command, result, has_dates):
    rows = LATER[:1500]
    if has_dates:
        rows = rows.assign(date=pd.to_datetime(MONTHS["month"], unit="D"))
    results = []
    shutil.copytree(".", start := Path("..", Path.cwd().name + "-start"))
    for turned in (rows, rows[::-1], rows.sort_values("label", ascending=False)):
        Path("model.monitor.json").unlink(missing_ok=True)
        shutil.copytree(start, ".", dirs_exist_ok=True)
        give(command, turned)
        found = gpcal.load(f"{result}.json")
        is_model = command == "update"
        results.append(
            found.predict_proba(TABLE[["score"]]) if is_model else found.history_["evidence"]
        )
    assert_allclose(results[1:], [results[0]] * 2, rtol=1e-9)


def test_a_column_of_dates_whose_name_does_not_tell_gets_a_question(gp, give):
    rows = LATER[:600].assign(opened=pd.date_range("2026", periods=600))[::-1]
    rows.to_csv("rows.csv", index=False)
    assert "Add --time opened, or --shuffle" in gp("update model.json rows.csv", status=1).err
    rows.assign(label=rows["label"][1:]).to_csv("late.csv", index=False)
    assert "Add --time opened" in gp("monitor model.json late.csv", status=1).err
    assert give("monitor", rows)[0] == give("update", rows, "--shuffle")[0] == 600


@BOTH
def test_several_labels_per_row(gp, give, command):
    rows = TABLE.rename(columns={"score": "p_cat", "label": "cat"})
    rows = rows.assign(p_dog=1 - rows["p_cat"], dog=1 - rows["cat"])
    rows[:500].to_csv("fitted.csv", index=False)
    gp("fit fitted.csv --multilabel -o model.json")
    late = rows[400:800].copy()
    late.loc[late.index[-50:], ["cat", "dog"]] = None
    assert give(command, late) == [250, 100, 50, 0]
    assert give(command, rows[400:800]) == [50, 350, 0, 0]
