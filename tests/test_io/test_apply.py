"""`gpcal apply` loses nothing of the columns that it does not add."""

import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpcal
from gpcal._io import table

JSON_VALUES = {
    "score": [0.25, 0.75],
    "input_ids": [list(range(1024)), [7]],
    "emb": [[i / 7 for i in range(768)]] * 2,
    "meta": [{"a": 1, "b": ["x", "é"]}, {"a": 2**60, "b": []}],
    "long": [2**63 - 1, None],
    "code": ["007", "NA"],
    "flag": [True, False],
    "text": ['two\nlines, "quoted"', " spaced "],
}
OTHER_VALUES = {
    "day": [datetime.date(2024, 2, 29), datetime.date(1850, 1, 1)],
    "time": [datetime.datetime(2024, 1, 2, 3, 4, 5, 678901, datetime.UTC)] * 2,
    "price": [Decimal("12345678901234567.10"), Decimal("0.10")],
}


@pytest.fixture(autouse=True)
def _model(command):
    gpcal.NoCalibration().fit([0.2, 0.8], [0, 1]).save("m.json")


def read_back(path):
    """Each column's values, as the format holds them."""
    if path.endswith("parquet"):
        return pq.read_table(path).to_pydict()
    if path.endswith("jsonl"):
        rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
        return {name: [row[name] for row in rows] for name in rows[0]}
    if path.endswith("xlsx"):
        names, *rows = openpyxl.load_workbook(path).active.values
    else:
        with open(path, newline="", encoding="utf-8") as file:
            names, *rows = csv.reader(file)
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def is_same(got, value):
    """Equal, or the whole value as text or as JSON text."""
    if isinstance(value, list | dict) and isinstance(got, str):
        return json.loads(got) == value
    midnight = f"{value} 00:00:00"  # A workbook's dates have a time.
    return got == value or str(got) in ("" if value is None else str(value), midnight)


@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("source", ["parquet", "jsonl"])
def test_every_value_survives(command, source, output):
    values = JSON_VALUES | (OTHER_VALUES if source == "parquet" else {})
    if source == "parquet":
        pq.write_table(pa.table(values), "in.parquet")
    else:
        Path("in.jsonl").write_text("\n".join(map(json.dumps, pa.table(values).to_pylist())))
    command(f"apply m.json in.{source} -o out.{output}")
    got = read_back(f"out.{output}")
    assert list(got) == [*values, "calibrated_0", "calibrated_1", "predicted_class"]
    for name, column in values.items():
        assert all(map(is_same, got[name], column)), name
    if output == "parquet":
        assert pq.read_table("out.parquet").select(list(values)).equals(pa.table(values))


@pytest.mark.parametrize("output", ["jsonl", "parquet"])
def test_a_field_whose_type_varies_survives(command, output, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 1)
    mixed, late = [1, "01", None, {"a": 1}, {"b": [2]}, 2**70, True, 2.5] * 5, [None] * 39 + [[1]]
    rows = ({"score": 0.5, "mixed": a, "late": b} for a, b in zip(mixed, late, strict=True))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(f"apply m.json in.jsonl -o out.{output}")
    got = read_back(f"out.{output}")
    decode = json.loads if output == "parquet" else lambda value: value
    assert json.dumps([value and decode(value) for value in got["mixed"]]) == json.dumps(mixed)
    assert got["late"] == late


def test_the_cells_of_a_csv_file_stay_as_they_were(command):
    text = "id,score,when,amount\n007,.80,2024-01-02,1.10\n123456789012345678901,1e-1,,1e3\n"
    Path("in.csv").write_text(text)
    printed = command("apply m.json in.csv").out
    assert [line.rsplit(",", 3)[0] for line in printed.splitlines()] == text.splitlines()


@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet", "xlsx"])
def test_classes_keep_their_leading_zeros(command, output):
    Path("in.csv").write_text("p_01,p_02,label\n.8,.2,01\n.1,.9,02\n.7,.3,02\n")
    command("fit in.csv -o codes.json --method none")
    command(f"apply codes.json in.csv -o out.{output}")
    got = read_back(f"out.{output}")
    assert (got["predicted_class"], list(got)[3]) == (["01", "02", "01"], "calibrated_01")


def test_only_cells_that_a_spreadsheet_could_run_are_escaped(command):
    harmless = ["+1 (555) 010-0000", "@ann", "+01:00", "-ve", "-1.5e3", "- a list", "="]
    running = ["=1+1", " =A1", "+SUM(A1)", "@SUM (1)", "-2+3+cmd|' /C calc'!A0", "-\nHYPERLINK(1)"]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([["=n", "score"], *([c, 0.5] for c in harmless + running)])
    assert "7 cells got a leading apostrophe" in command("apply m.json in.csv -o out.csv").err
    assert read_back("out.csv")["'=n"] == [*harmless, *(f"'{cell}" for cell in running)]


@pytest.mark.parametrize(
    ("text", "encoding", "flag"),
    [
        ("złośliwy", "cp1250", ""),
        ("悪性、良性", "cp932", "--encoding cp932"),
        ("悪性", "utf-8-sig", ""),
        ("złośliwy", "utf-16", ""),
    ],
)
def test_csv_is_written_in_the_encoding_that_it_was_read_in(command, text, encoding, flag):
    Path("in.csv").write_text(f"wynik,score\n{text},0.1\n{text},0.7\n", encoding)
    command(f"apply m.json in.csv -o out.csv {flag}")
    assert Path("out.csv").read_text(encoding).splitlines()[2].startswith(f"{text},0.7,")
    assert Path("out.csv").read_bytes()[:8] == Path("in.csv").read_bytes()[:8]


def test_new_levels_are_counted_and_a_null_partition_is_missing(command, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 60)
    scores = np.linspace(0.1, 0.9, 12)
    fit = gpcal.GPCalibration().fit(scores, [0, 1] * 6, subgroups={"site": [*"aabb"] * 3})
    fit.save("m.json")
    Path("in.csv").write_text("score,site\n" + "0.5,x\n0.5,y\n" * 20 + "0.5,a\n0.5,\n")
    assert "40 rows have a level that is new or rare" in command("apply m.json in.csv").err
    Path("in.csv").write_text("score,site\n" + "0.5,x\n0.5,y\n" * 20)
    assert "has a level of 'site'" in command("apply m.json in.csv -o out.csv", 1).err
    assert not Path("out.csv").exists()
    for level in ("__HIVE_DEFAULT_PARTITION__", "a"):
        Path(f"parts/site={level}").mkdir(parents=True)
        Path(f"parts/site={level}/0.csv").write_text("score\n0.5\n")
    assert "never saw" not in command("apply m.json parts -o out.jsonl").err
    assert read_back("out.jsonl")["site"] == [None, "a"]
