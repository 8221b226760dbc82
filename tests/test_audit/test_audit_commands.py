"""`gpcal sample` and `gpcal estimate`, from a file without labels to an answer."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import gpcal
from gpcal._cli import main

RNG, N = np.random.default_rng(0), 2000
Z = RNG.normal(1, 1.8, N)
TABLE = pd.DataFrame({"score": expit(2 * Z).round(5), "system": RNG.choice(["old", "new"], N)})
Y = 1 * (RNG.logistic(size=N) < Z)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(words, status=0):
        assert main(words.split()) == status
        output, errors = capsys.readouterr()
        return errors if status else json.loads(output) if "--json" in words else output

    return command


def only(rows, labels=Y):
    return pd.Series(labels).where(np.isin(np.arange(N), rows))


@pytest.mark.parametrize("key", ["id", "source_row"])
def test_two_rounds_of_labels_give_what_python_gives(key, run):
    (TABLE.assign(id=np.arange(1, N + 1)) if key == "id" else TABLE).to_csv("all.csv", index=False)
    planned = run("estimate all.csv --margin 0.03 --json")["labels_needed"]
    assert planned == gpcal.estimate(TABLE["score"]).labels_needed(0.03)
    done = []
    for flags in ("-n 60 -o first.csv", "-n 40 -o second.csv --labels done.csv"):
        run(f"sample all.csv {flags}")
        drawn = pd.read_csv(flags.split()[3])
        assert drawn["label"].isna().all()
        assert drawn["score"].tolist() == TABLE["score"][drawn[key] - 1].tolist()
        done.append(drawn.assign(label=Y[drawn[key] - 1]))
        pd.concat(done).sample(frac=1, random_state=0).to_csv("done.csv", index=False)
    found = run("estimate all.csv --labels done.csv --json")
    expected = gpcal.estimate(TABLE["score"], only(pd.concat(done)[key] - 1))
    assert (found["chosen_by"], found["n_labels"]) == ("drawn", 100)
    assert [found["low"], found["high"]] == pytest.approx([expected.low, expected.high])
    assert "may hold labels" in run("sample all.csv -n 5 -o done.csv", 1)
    assert "gpcal estimate" in run("evaluate all.csv --labels done.csv", 1)


@pytest.mark.parametrize("name", ["answer", "category", "ground_truth", "reference"])
def test_a_full_column_with_the_name_of_a_label_is_not_taken_for_it(name, run):
    texts = pd.Series([f"Text {row % 7}, of a kind." for row in range(N)]).mask(Z > 5)
    table = TABLE.assign(id=np.arange(N), **{name: texts})
    table.to_csv("all.csv", index=False)
    assert run("estimate all.csv --margin 0.03 --json")["n_labels"] == 0
    run("sample all.csv -n 100 -o drawn.csv")
    drawn = pd.read_csv("drawn.csv")
    assert list(drawn) == [*table, "label"]
    drawn.assign(label=Y[drawn["id"]]).to_csv("drawn.csv", index=False)
    table.assign(is_right=only(drawn["id"])).to_csv("joined.csv", index=False)
    expected = gpcal.estimate(TABLE["score"], only(drawn["id"])).estimate
    for files in ("all.csv --labels drawn.csv", "joined.csv"):
        assert run(f"estimate {files} --json")["estimate"] == pytest.approx(expected)


def test_numbered_rows_are_refused_once_the_file_has_another_order(run):
    TABLE.to_csv("all.csv", index=False)
    run("sample all.csv -n 50 -o drawn.csv")
    pd.read_csv("drawn.csv").assign(label=np.arange(50) % 2).to_csv("drawn.csv", index=False)
    TABLE[::-1].to_csv("all.csv", index=False)
    assert "in its earlier order" in run("estimate all.csv --labels drawn.csv", 1)


def test_blank_labels_subgroups_and_the_pointer_from_evaluate(run):
    TABLE.assign(label=only(range(200)).astype("Int64")).to_csv("all.csv", index=False)
    text = run("estimate all.csv --by system --difference new old --of recall --threshold 0.9")
    assert "The recall of class 1 at a threshold of 0.9 over 2,000 rows is" in text
    assert "new less old is" in text
    assert "gpcal estimate" in run("evaluate all.csv", 1)


def test_a_judges_verdicts_and_the_question_name_the_flags(run):
    even = np.ravel([np.flatnonzero(k == Y)[:200] for k in (0, 1)])
    words = np.array(["fail", "pass"])
    pd.DataFrame({"judge": words[1 * (Z > 0)], "label": only(even, words[Y])}).to_csv("all.csv")
    assert "--chosen-by label" in run("estimate all.csv --scores judge", 1)
    found = run("estimate all.csv --scores judge --chosen-by label --level 0.99 --json")
    assert found["low"] < Y.mean() < found["high"]


def test_many_classes(run):
    logits, names = 2 * RNG.normal(size=(N, 3)), np.array(["cat", "dog", "fox"])
    labels = (logits + RNG.gumbel(size=logits.shape)).argmax(axis=1)
    table = pd.DataFrame(softmax(logits, axis=1), columns=[f"p_{name}" for name in names])
    table.assign(label=only(range(N - 1), names[labels])).to_csv("all.csv", index=False)
    accuracy = np.mean(logits.argmax(axis=1) == labels)
    assert run("estimate all.csv --json")["estimate"] == pytest.approx(accuracy, abs=1e-3)
    found = run("estimate all.csv --of rate --event dog --json")
    assert found["estimate"] == pytest.approx(np.mean(labels == 1), abs=1e-3)
    assert "--event" in run("estimate all.csv --of rate", 1)
