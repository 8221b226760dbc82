"""Reading a classifier's training data."""

import numpy as np
import pandas as pd
import pytest

from gpcal import read_examples

RNG = np.random.default_rng(0)
N = 120
FRAME = pd.DataFrame(
    {
        "row": np.arange(N),
        "size": np.where(np.arange(N) % 7, RNG.normal(size=N).round(3), np.nan),
        "site": RNG.choice(["north", "south", None], N),
        "note": [f"seen {i} times, and well" for i in range(N)],
        "day": pd.to_datetime("2026-01-01") + pd.to_timedelta(RNG.integers(30, size=N), "D"),
        "key": [f"k{i}" for i in range(N)],
        "kind": np.repeat(["cat", "dog"], N // 2),
    }
)
WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "b.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", na_rep="NA"),
    "c.parquet": FRAME.to_parquet,
    "d.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "e.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("name", [*WRITERS, None])
def test_every_format_gives_the_same_examples(name, tmp_path):
    if name:
        WRITERS[name](tmp_path / name)
    features, labels, groups, identifiers = read_examples(
        tmp_path / name if name else FRAME, "Kind"
    )
    assert (list(features), identifiers, groups) == (
        ["size", "site", "note", "day"],
        ["row", "key"],
        None,
    )
    np.testing.assert_array_equal(features["size"], FRAME["size"])
    assert features["site"].value_counts().to_dict() == FRAME["site"].value_counts().to_dict()
    assert (features["site"].dtype, features["note"].dtype) == ("category", "string")
    assert (features["day"] == FRAME["day"]).all()
    assert labels.tolist() == FRAME["kind"].tolist()


def test_columns_can_be_chosen(tmp_path):
    FRAME.assign(ward=np.arange(N) % 3).to_csv(tmp_path / "a.csv", index=False)
    found = read_examples(tmp_path / "a.csv", "kind", features=["si*"], by=["ward"], group="row")
    assert list(found.features) == ["size", "site", "ward"]
    assert list(found.features["ward"].cat.categories) == ["0", "1", "2"]
    assert found.groups.tolist() == list(map(str, range(N)))


def test_arrays_are_spread_over_columns(tmp_path):
    np.savez(tmp_path / "a.npz", X=(X := RNG.normal(size=(N, 3))), y=np.arange(N) % 2)
    np.testing.assert_array_equal(read_examples(tmp_path / "a.npz", "y").features, X)


def test_spellings_are_one_class_or_level():
    sites = ["Côte d'Or", "co\u0302te\u00a0d'or.", "x"] * 40
    assert read_examples(FRAME.assign(site=sites), "kind").features["site"].nunique() == 2
    labels = read_examples(FRAME.assign(kind=["Cat", "cat ", "a", "A"] * 30), "kind").labels
    assert labels[:4].tolist() == ["Cat", "Cat", "a", "A"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"code": np.repeat([3, 5], N // 2)}, "'code' gives the label of every row away"),
        ({"kind": np.arange(N) / 7}, "120 different labels"),
        ({"kind": ["-", "cat", "dog"] * 40}, "row 0: its label is '-'"),
        ({"kind": "cat"}, "1 different labels"),
        ({"kind": ["cat", "dog", None] * 40}, "row 2: it has no label"),
        ({"kind": ["cat", "dog", "  "] * 40}, "row 2: its label is ''"),
        ({"kind": ["cat", "dog", "N/A"] * 40}, "row 2: its label is 'N/A'"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        read_examples(FRAME.assign(**changes), "kind")
