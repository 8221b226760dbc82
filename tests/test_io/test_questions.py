"""A file gives the right figures, or a question whose answer works."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import PatternFill
from scipy.special import log_softmax, softmax
from sklearn.metrics import log_loss

from support import simulate

RNG = np.random.default_rng(1)
Z2, Y2 = simulate(120, 2)
P2 = softmax(Z2, axis=1)[:, 1]
Z, Y = simulate(120, 4)
P, LETTERS = softmax(Z, axis=1), np.array([*"ABCD"])
PLAIN, LOSS = pd.DataFrame({"score": P2, "label": Y2}), pytest.approx(log_loss(Y2, P2))
SHUFFLED = RNG.permutation(120)


def features(*names):
    return {name: RNG.normal(size=120) for name in names}


@pytest.mark.parametrize("key", ["customer_no", "mrn", "Patient"])
@pytest.mark.parametrize("several", [False, True])
def test_files_are_joined_on_any_shared_unique_column(evaluate, key, several):
    frame = PLAIN.assign(**{key: [f"K{i}" for i in range(120)]}, site=np.arange(120) % 3)
    frame = frame.rename(columns={"score": "p_a", "label": "y_a"} if several else {})
    frame.iloc[:, [0, 2, 3]].to_csv("s.csv")
    frame.iloc[SHUFFLED, 1:].reset_index(drop=True).to_csv("l.csv")
    flags = " --multilabel --label y_*" * several
    assert evaluate(f"s.csv --labels l.csv{flags}")["log_loss"] == LOSS


def test_keys_that_disagree_get_a_question_and_position_needs_agreement(evaluate, command):
    frame = PLAIN.assign(mrn=np.arange(120) + 500, row=range(120))
    frame.drop(columns="label").to_csv("s.csv", index=False)
    labels = frame.drop(columns="score").iloc[SHUFFLED]
    labels.assign(row=range(120)).to_csv("l.csv", index=False)
    assert "--key mrn or --key row" in command("evaluate s.csv --labels l.csv", 1).err
    assert evaluate("s.csv --labels l.csv --key mrn")["log_loss"] == LOSS
    frame.assign(mrn=frame["mrn"] // 2)[["score", "mrn"]].to_csv("s.csv", index=False)
    labels.assign(mrn=labels["mrn"] // 2).to_csv("l.csv", index=False)
    assert "'mrn' is in both files" in command("evaluate s.csv --labels l.csv", 1).err


BESIDE = {
    "a topic": {"category": RNG.choice(["law", "art"], 120)},
    "a class of travel": {"class": RNG.choice(["first", "second"], 120)},
    "numbered features": features(*(f"f{i}" for i in range(30))),
    "named features": features("age", "income", "risk_of_rain"),
    "an empty column": {"target": None},
    "a count": {"count": RNG.integers(9, size=120)},
}


@pytest.mark.parametrize("case", BESIDE)
def test_label_and_score_are_the_label_and_the_score(evaluate, case):
    PLAIN.assign(**BESIDE[case]).to_csv("f.csv", index=False)
    assert evaluate("f.csv")["log_loss"] == LOSS


OPTIONS = pd.DataFrame(P, columns=LETTERS)
SHARES = RNG.random(120)
TABLE = pd.DataFrame(
    {"score": np.repeat([0.2, 0.6], 2), "label": [0, 1] * 2, "count": [8, 2, 3, 7]}
)
QUESTIONS = {
    "a second label": (PLAIN.assign(label=1 * (P2 > 0.3), target=Y2), "--label", "target", LOSS),
    "features beside a score": (
        pd.DataFrame({"y": Y2, "ensemble_score": P2, **features("a_0", "a_1", "b_0", "b_1")}),
        "--scores ensemble_score",
        "",
        LOSS,
    ),
    "a pair that sums to 1": (
        pd.DataFrame({"y": Y2, "ensemble_score": P2, "img dark": SHARES, "img light": 1 - SHARES}),
        "--scores ensemble_score",
        "",
        LOSS,
    ),
    "an empty label": (
        OPTIONS.assign(pick=LETTERS[P.argmax(axis=1)], key=LETTERS[Y], Correct=None),
        "--label key",
        "",
        pytest.approx(log_loss(Y, P)),
    ),
    "counts": (
        TABLE,
        "--weight count",
        "",
        pytest.approx(log_loss(TABLE["label"], TABLE["score"], sample_weight=TABLE["count"])),
    ),
    "several models": (
        pd.concat(PLAIN.assign(case=range(120), model=name) for name in ("forest", "net")),
        "--by model",
        "",
        LOSS,
    ),
}


@pytest.mark.parametrize("case", QUESTIONS)
def test_a_question_names_an_answer_that_works(evaluate, command, case):
    frame, answer, more, loss = QUESTIONS[case]
    frame.to_csv("f.csv", index=False)
    question = command("evaluate f.csv", 1).err
    assert answer in question
    assert "--label pick" not in question
    assert evaluate(f"f.csv {answer} {more}")["log_loss"] == loss


def test_an_answer_that_could_not_be_parsed_is_wrong(evaluate, command):
    answers = np.append(["", "", "[invalid]"], LETTERS[P.argmax(axis=1)][3:])
    frame = {"category": "law", "correct_answer": LETTERS[Y], "extracted_answer": answers}
    pd.DataFrame(frame).assign(confidence=P.max(axis=1)).to_csv("f.csv", index=False)
    assert evaluate("f.csv")["error"] == pytest.approx(np.mean(answers != LETTERS[Y]))
    assert "3 answers are missing" in command("evaluate f.csv").err


def test_the_logs_of_lm_evaluation_harness(evaluate):
    logs = log_softmax(Z, axis=1) - 1
    logs[Y == 0, 3] = -np.inf  # These questions have three options.
    with open("samples.jsonl", "w") as file:
        for number, (row, label) in enumerate(zip(logs, Y, strict=True)):
            options = [[str(value), str(value == row.max())] for value in row[np.isfinite(row)]]
            responses = {"resps": [[option] for option in options], "filtered_resps": options}
            sample = {"doc_id": number, "doc": {"answer": 1}, "target": str(label), "acc": 1.0}
            print(json.dumps(sample | responses), file=file)
    assert evaluate("samples.jsonl")["log_loss"] == pytest.approx(log_loss(Y, softmax(logs, 1)))


def test_formatted_empty_cells_are_no_columns(evaluate):
    PLAIN.to_excel("f.xlsx", index=False)
    book = openpyxl.load_workbook("f.xlsx")
    for row in range(1, 122):
        book.active.cell(row, 2**14).fill = PatternFill("solid", fgColor="FF0000")
    book.save("f.xlsx")
    assert evaluate("f.xlsx")["log_loss"] == LOSS


DEEP = '{"score": 0.5, "label": 1, "x": ' + "[" * 500 + "]" * 500 + "}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"score,label\n0.1,a\n0.5,{'b' * 10**6}\n", "row 3: its label is over the limit of 1,000"),
        ('{"score": 0.2, "label": 0}\n' + DEEP, "row 2: it is nested past the limit of 64"),
        (f"[{DEEP}]", "row 1: it is nested past the limit of 64"),
        (DEEP.replace("[", "[" * 900), "row 1: it is nested past the limit of 64"),
    ],
    ids=["label", "lines", "array", "deeper"],
)
def test_input_past_a_limit_gets_one_line(command, text, message):
    Path("f").write_text(text)
    (line,) = command("evaluate f", 1).err.splitlines()
    assert message in line
