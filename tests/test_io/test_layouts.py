"""The layouts that common tools write give the figures of the arrays behind them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

import gpcal
from gpcal._io.formats import records

from support import polars, simulate

Z, Y = simulate(120, 3)
P, NAMES = softmax(Z, axis=1), np.array(["owl", "cat", "dog"])
LOSS = pytest.approx(log_loss(Y, P), rel=1e-4)
WIDE = pd.DataFrame(P, columns=[f"p_{name}" for name in NAMES]).assign(label=NAMES[Y])
Z2, Y2 = simulate(120, 2)
P2 = softmax(Z2, axis=1)[:, 1]


def ranked(p, label="label", score="score"):
    return [{label: NAMES[k], score: p[k]} for k in np.argsort(-p)]


def sparse(p):
    return {"type": 0, "size": 3, "indices": [0, 1, 2], "values": p.tolist()}


def dense(p):
    return {"type": 1, "size": None, "indices": None, "values": p.tolist()}


CELLS = {
    "list": np.ndarray.tolist,
    "array": lambda p: p,
    "wrapped array": lambda p: np.array2string(p, max_line_width=20),
    "repr": repr,
    "tensor": lambda p: f"tensor({p.tolist()}, device='cuda:0')",
    "NumPy scalars": lambda p: "[" + ", ".join(f"np.float64({v})" for v in p) + "]",
    "tuple": lambda p: tuple(p.tolist()),
    "nested": lambda p: [p.tolist()],
    "Spark dense": dense,
    "Spark mixed": lambda p: sparse(p) if p[0] > 0.5 else dense(p),
    "Spark printed": lambda p: f"(3,[0,1,2],{p.tolist()})" if p[0] > 0.5 else str(p.tolist()),
    "named: dictionary": lambda p: dict(zip(NAMES.tolist(), p.tolist(), strict=True)),
    "named: ranked": lambda p: json.loads(json.dumps(ranked(p))),
    "named: other keys": lambda p: json.dumps(ranked(p, "Name", "Confidence")),
    "named: zero-shot": lambda p: {"labels": NAMES[::-1].tolist(), "scores": p[::-1].tolist()},
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": pd.DataFrame.to_excel,
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("form", CELLS)
@pytest.mark.slow
def test_scores_inside_a_cell(evaluate, form, suffix):
    labels = NAMES[Y] if form.startswith("named") else Y
    frame = pd.DataFrame({"label": labels, "probs": list(map(CELLS[form], P))})
    frame = frame.assign(vec=np.random.default_rng(0).normal(size=(120, 5)).tolist(), text="a, b")
    WRITERS[suffix](frame, f"f.{suffix}")
    assert evaluate(f"f.{suffix}")["log_loss"] == evaluate(f"f.{suffix} --scores probs")["log_loss"]
    assert evaluate(f"f.{suffix}")["log_loss"] == LOSS


def test_a_sparse_vector_leaves_out_zeros(evaluate):
    vectors = [{"type": 0, "size": 3, "indices": [int(k)], "values": [1.0]} for k in P.argmax(1)]
    frame = pd.DataFrame({"label": Y + 0.0, "rawPrediction": map(dense, Z), "probability": vectors})
    frame.assign(prediction=P.argmax(1) + 0.0).to_parquet("f.parquet")
    assert evaluate("f.parquet")["brier"] == pytest.approx(2 * np.mean(P.argmax(1) != Y))


def test_json_as_pandas_polars_and_services_write_it(evaluate, command, monkeypatch):
    WIDE.to_json("pandas.json", orient="records")
    WIDE.to_json("table.json", orient="table")
    polars().DataFrame(WIDE.to_dict("list")).write_json("polars.json")
    Path("service.json").write_text(json.dumps({"n": 1, "rows": WIDE.to_dict("records")}, indent=1))
    for name in ("pandas", "table", "polars", "service"):
        assert evaluate(f"{name}.json")["log_loss"] == LOSS
    monkeypatch.setattr(records, "MAX_ARRAY", 5000)
    for name in ("pandas", "service"):
        assert "over the limit of 5,000" in command(f"evaluate {name}.json", 1).err


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_files_and_partitioned_folders_of_duckdb(evaluate, kind):
    duckdb = pytest.importorskip("duckdb")
    WIDE.to_parquet("in.parquet")
    query = "select label, {'owl': p_owl, 'cat': p_cat, 'dog': p_dog} as p from 'in.parquet'"
    duckdb.sql(f"copy ({query}) to 'one.{kind}' (format {kind})")
    assert evaluate(f"one.{kind}")["log_loss"] == LOSS
    if kind != "json":
        duckdb.sql(f"copy ({query}) to 'parts' (format {kind}, partition_by label)")
        assert evaluate("parts")["log_loss"] == LOSS


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_folder_of_parts(evaluate, command, suffix):
    Path("out").mkdir()
    for number, rows in enumerate([*np.split(np.arange(120), 12), []]):
        WRITERS[suffix](WIDE.iloc[rows].reset_index(drop=True), f"out/part.{number}.{suffix}")
    for name in ("_SUCCESS", "._SUCCESS.crc", f".part.0.{suffix}.crc", "_metadata"):
        Path("out", name).write_bytes(b"crc\0\0")
    assert evaluate("out")["log_loss"] == LOSS
    command("fit out -o m.json --method none")
    command("apply m.json out -o p.npy")
    np.testing.assert_allclose(np.load("p.npy"), P, atol=1e-9)
    assert "would become a part" in command("apply m.json out -o out/more.csv", 1).err
    WRITERS[suffix](WIDE.iloc[:9].assign(label=[*NAMES[Y[:8]], "elk"]), f"out/part.3.{suffix}")
    assert f" of part.3.{suffix}: the label 'elk'" in command("evaluate out", 1).err


@pytest.mark.parametrize(
    "labels",
    [
        pd.get_dummies(NAMES[Y], prefix="true"),
        pd.get_dummies(NAMES[Y], prefix="y", dtype=float),
        pd.get_dummies(NAMES[Y], dtype=int).rename(columns="p_{}_outcome".format),
        pd.DataFrame({"label": np.eye(3, dtype=int)[Y].tolist()}),
        *(pd.DataFrame({name: NAMES[Y]}) for name in ("Actual_Animal", "animalLabel", "y.true")),
    ],
    ids=lambda frame: frame.columns[0],
)
def test_one_hot_and_affixed_labels(evaluate, labels):
    WIDE.drop(columns="label").join(labels).assign(predicted_label="cat").to_csv("f.csv")
    assert evaluate("f.csv")["log_loss"] == LOSS


def test_arrays_under_other_names(evaluate):
    np.savez("a.npz", predictions=P, ground_truth=Y, features=Z[:, :2])
    np.savez("b.npz", P, np.eye(3)[Y])
    np.savez("c.npz", logits=0 * Z, mine=P, labels=Y[:, None])
    for line in ("a.npz", "b.npz --scores arr_0 --label arr_1", "c.npz --scores mine"):
        assert evaluate(line)["log_loss"] == LOSS
    assert evaluate("c.npz --scores logits")["log_loss"] == pytest.approx(np.log(3))


@pytest.mark.parametrize(
    "names",
    [
        ("true_label", "pred_label", "confidence"),
        ("Purchase", "prediction_label", "prediction_score"),
        ("gold", "label", "score"),
        ("target", "answer", "prob"),
    ],
)
@pytest.mark.parametrize("classes", [[0, 1], ["no", "yes"], [3, 1, 2], NAMES], ids=str)
def test_a_predicted_label_with_its_confidence(evaluate, names, classes):
    y, p = (Y, P) if len(classes) == 3 else (Y2, softmax(Z2, axis=1))
    columns = np.array(classes)[y], np.array(classes)[p.argmax(axis=1)], p.max(axis=1)
    pd.DataFrame(dict(zip(names, columns, strict=True))).to_csv("f.csv", index=False)
    figures = evaluate("f.csv")
    for name, value in figures.items():
        is_unknown = len(classes) == 3 and name in ("log_loss", "brier")
        target = {"target": "top_label"} if name in ("ece", "mce") else {}
        expected = gpcal.metrics.METRICS[name](y, p, **target)
        assert value == (None if is_unknown else pytest.approx(expected))


def test_a_predicted_label_beside_the_probability_of_a_class_changes_nothing(evaluate):
    for name, threshold in [("score", 0.5), ("confidence", 0.5), ("p", 0.9)]:
        pd.DataFrame({"y_true": Y2, "y_pred": 1 * (threshold < P2), name: P2}).to_csv("f.csv")
        assert evaluate("f.csv")["log_loss"] == pytest.approx(log_loss(Y2, P2))


def test_a_binary_feature_is_no_predicted_label(evaluate):
    pd.DataFrame({"y": Y2, "sex": np.arange(120) % 2, "confidence": P2}).to_csv("f.csv")
    assert evaluate("f.csv")["log_loss"] == pytest.approx(log_loss(Y2, P2))


def test_a_stated_confidence_may_be_a_percentage_below_a_half(evaluate):
    percent = np.round(100 * P2)
    frame = pd.DataFrame({"gold": Y % 2, "prediction": np.where(Y2, Y, Y + 1) % 2})
    frame.assign(confidence=percent).to_csv("f.csv")
    figures = evaluate("f.csv")
    assert figures["error"] == pytest.approx(1 - Y2.mean())
    assert figures["overconfidence"] == pytest.approx(percent[Y2 == 0].mean() / 100)


def test_fit_and_apply_calibrate_a_confidence(command, evaluate):
    outputs = [ranked(p)[:1] for p in P]
    pd.DataFrame({"truth": NAMES[Y], "output": outputs}).to_json("f.json", orient="records")
    assert evaluate("f.json")["error"] == pytest.approx(np.mean(P.argmax(axis=1) != Y))
    command("fit f.json -o m.json")
    command("apply m.json f.json -o out.csv")
    expected = gpcal.GPCalibration().fit(P.max(1), P.argmax(1) == Y).predict_proba(P.max(1))[:, 1]
    out = pd.read_csv("out.csv")
    assert list(out.columns) == ["truth", "output", "calibrated_confidence"]
    np.testing.assert_allclose(out["calibrated_confidence"], expected, atol=1e-6)
    table = json.loads(command("compare f.json --methods gp --json --report r.html").out)["methods"]
    assert table[0]["error"] == table[1]["error"]


@pytest.mark.parametrize(("ours", "theirs"), [("id", "ID"), ("image_id", "id"), ("filename",) * 2])
def test_labels_in_a_second_file_are_joined_by_id(evaluate, command, ours, theirs):
    ids = np.array([f"img{i}.png" for i in range(120)]) if ours != "id" else np.arange(120)
    WIDE.drop(columns="label").assign(**{ours: ids}).to_csv("s.csv", index=False)
    labels = pd.DataFrame({theirs: ids, "target": NAMES[Y]}).sample(frac=1, random_state=0)
    labels.to_parquet("l.parquet", index=False)
    assert evaluate("s.csv --labels l.parquet")["log_loss"] == LOSS
    for changed, message in [
        (labels.drop(7), f"the id '{ids[7]}' has no label"),
        (labels.loc[[*range(120), 9]], f"the id '{ids[9]}' is repeated"),
        (pd.concat([labels, labels[:1].assign(**{theirs: 999})]), "the id '999' has no scores"),
    ]:
        changed.to_csv("l.csv", index=False)
        assert message in command("evaluate s.csv --labels l.csv", 1).err


def test_weights_and_groups_mean_what_they_do_in_python(evaluate, command):
    w, groups = np.linspace(0, 3, 120), np.arange(120) // 9
    WIDE.assign(sample_weight=w, site=groups).to_csv("f.csv")
    assert "add --weight sample_weight" in command("evaluate f.csv").err
    weighted = evaluate("f.csv --weight sample_weight")["log_loss"]
    assert weighted == pytest.approx(log_loss(Y, P, sample_weight=w))
    command("fit f.csv --weight sample_weight --method temperature -o m.json")
    expected = gpcal.TemperatureScaling().fit(P, Y, w).temperature_
    assert gpcal.load("m.json").temperature_ == pytest.approx(expected)
    line = "compare f.csv --weight sample_weight --group site --methods none --json --report r.html"
    table = gpcal.cross_validate(P, Y, "none", sample_weight=w, groups=groups).table
    (got,) = json.loads(command(line).out)["methods"]
    assert got["log_loss"] == pytest.approx(table["log_loss"].mean())
    WIDE.assign(w=1 - w).to_csv("f.csv")
    assert "row 42: --weight found '-0.008" in command("evaluate f.csv --weight w", 1).err


VOTES = np.random.default_rng(0).multinomial(500, P)
QUESTIONS = {
    "label is the prediction": (
        pd.DataFrame({"Buy": Y2, "Label": 1 * (P2 > 0.5), "Score_0": 1 - P2, "Score_1": P2}),
        "--label Buy",
        log_loss(Y2, P2),
    ),
    "counts": (
        pd.DataFrame(VOTES, columns=NAMES).assign(label=NAMES[Y]),
        "--counts",
        log_loss(Y, VOTES / 500),
    ),
    "two models": (
        pd.DataFrame({"y": Y2, "prob_lr": P2, "prob_xgb": P2**2}),
        "--scores prob_lr",
        log_loss(Y2, P2),
    ),
    "no score": (
        pd.DataFrame({"amount": np.exp(Z2[:, 0]) * 50, "y_true": Y2, "y_pred": Y2[::-1]}),
        "--scores amount",
        None,
    ),
    "features": (pd.DataFrame({"x0": Z[:, 0], "x1": Z[:, 1], "y": Y2}), "--scores x0 x1", None),
}


@pytest.mark.parametrize("case", QUESTIONS)
def test_a_doubtful_file_gets_a_question_whose_answer_works(evaluate, command, case):
    frame, answer, loss = QUESTIONS[case]
    frame.to_csv("f.csv", index=False)
    assert answer in command("evaluate f.csv", 1).err
    got = evaluate(f"f.csv {answer}{' --logits' * (loss is None)}")["log_loss"]
    assert got > 1 if loss is None else got == pytest.approx(loss)


LINES = '{"label": "a", "p": {"a": 0.8, "b": 0.2}}\n{"label": "b", "p": {"a": 0.1, "b": 0.9}}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES.replace("0.8", "null"), "row 1: 'a' in 'p' has no score"),
        ("# run 7\n" + LINES, "row 1: it is a comment"),
        ("```json\n" + LINES + "```", "row 1: it is a comment or a code fence"),
        ("```csv\nlabel,p\n0,0.1\n1,0.7\n0,0.2\n```", "row 6: it is a code fence"),
        ("label, p\n0, [0.9  0.1]\n1, [0.3 0.7]\n1, []\n", "row 4: 'p' does not hold"),
        ("[" + LINES + "]", "not valid JSON"),
        ("label,p\n0,[0.1 ... 0.2]\n1,[0.3 ... 0.4]\n", "NumPy cut the array short"),
        ("y_a,y_b,p_a,p_b\n" + "1,0,.5,.5\n" * 30 + "1,1,.5,.5\n", "row 32: its labels"),
    ],
)
def test_an_error_names_the_real_cause(command, text, message):
    Path("f").write_text(text)
    assert message in command("evaluate f", 1).err
