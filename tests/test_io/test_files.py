"""Files as people save them give the same scores as clean ones, or one clear line."""

import gzip
import json
import pickle
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from gpcal._io import table
from gpcal._io.labelled import read_labelled
from gpcal._io.names import FileOptions
from gpcal._io.numbers import parse_number

from support import simulate

Z, Y = simulate(80, 3)
Z = Z.round(3)
P = softmax(Z, axis=1).round(4)
CLASSES = np.array(["élan", "NA", "None"])
FRAME = pd.DataFrame(P, columns=CLASSES).assign(label=CLASSES[Y])
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "scores"
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if callable(content):
            with open(path, "wb") as file:
                content(file)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labelled(str(path), FileOptions(**options))

    return read


def with_line(number, line, text=CLEAN):
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


def scores_as(convert):
    return FRAME.assign(**{name: FRAME[name].map(convert) for name in CLASSES})


def workbook(file, *names):
    with pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="Notes", index=False)
        for name in names:
            FRAME.to_excel(book, sheet_name=name, startrow=2, startcol=1)
            book.sheets[name]["A1"] = "Scores of 2024"


def records(convert):
    rows = ({"id": i, "p": convert(P[i]), "label": CLASSES[Y[i]]} for i in range(len(Y)))
    return "\n".join(map(json.dumps, rows))


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": SEMICOLONS.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Model 7, run of 2024-01-02\nThreshold,0.5,,\n\n" + CLEAN,
    "stray spaces": CLEAN.replace(",", " ,\xa0"),
    "spaces around quotes": FRAME.to_csv(index=False, quoting=1).replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "letter case": FRAME.assign(label=FRAME["label"].str.upper()).rename(
        columns={"label": "Label"}
    ),
    "decomposed accents": FRAME.assign(label=[unicodedata.normalize("NFD", n) for n in CLASSES[Y]]),
    "percent signs": scores_as(lambda p: f"{100 * p:.2f} %".replace(".", ",")),
    "bare percentages": scores_as(lambda p: round(100 * p, 2)),
    "prefix": FRAME.rename(columns={name: f"p_{name}" for name in CLASSES}),
    "brackets": FRAME.rename(columns={name: f"P({name})" for name in CLASSES}),
    "index": FRAME.to_csv(),
    "row names of R": FRAME.to_csv(index_label=False),
    "other columns": FRAME.assign(ID=Z[:, 0], age=Y + 7, confidence=P.max(1), note="a,\nb"),
    "phone numbers": FRAME.assign(phone="+44 20 7946 0000 1234 5678 9012 3456"),
    "a comma in the last cell": FRAME.assign(note="a, b"),
    "colour codes": FRAME.assign(status="\x1b[31mfail\x1b[0m"),
    "colour codes, a byte more": FRAME.assign(status2="\x1b[31mfail\x1b[0m"),
    "inches": CLEAN.replace("\n", ',5" disk\n'),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": lambda file: FRAME.set_axis(np.arange(80) ** 2).to_parquet(file),
    "xlsx": lambda file: workbook(file, "Scores"),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json dictionaries": records(lambda p: dict(zip(CLASSES, p, strict=True))),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_reads_the_same(read, form):
    data = read(SAME[form])
    np.testing.assert_allclose(data.scores, P, rtol=1e-12)
    assert (data.classes.tolist(), data.logits) == (CLASSES.tolist(), False)
    assert data.indices.tolist() == Y.tolist()


def logits(*names, **others):
    return pd.DataFrame(Z, columns=names or None).assign(**others)


LOGITS = {
    "numbered header": (logits(y=Y).to_csv(), [0, 1, 2], {}),
    "float labels": (logits("z0", "z1", "z2", target=Y + 0.0, loss=P[:, 0]), [0, 1, 2], {}),
    "labels from 1": (logits("z0", "z1", "z2", y_true=Y + 1), [1, 2, 3], {}),
    "indices of names": (logits("a", "b", "c", sample=range(80), label=Y), [0, 1, 2], {}),
    "names out of order": (logits("7", "3", "5", label=np.array([7, 3, 5])[Y]), [7, 3, 5], {}),
    "sorted names": (logits("s0", "s1", "s2", label=np.array([*"abc"])[Y]), [*"abc"], {}),
    "classes id and y": (
        logits("id", "y", "Y", label=np.array(["id", *"yY"])[Y]),
        ["id", *"yY"],
        {},
    ),
    "unicode minus": (logits(y=Y).to_csv().replace("-", "\u2212"), [0, 1, 2], {}),
    "no header": (logits(y=Y).to_csv(index=False, header=False), [0, 1, 2], {"label": "column_4"}),
    "wildcard": (logits("z0", "z1", "z2", t=Y), [0, 1, 2], {"scores": ["Z*"], "label": "t"}),
    "range": (logits("a", "b", "c", d=Z[:, 0], y=Y), [0, 1, 2], {"scores": ["a:c"]}),
    "classes": (logits(y=np.array([*"cab"])[Y]), [*"cab"], {"classes": ["c,a,b"]}),
    "npz": (lambda file: np.savez(file, scores=Z, labels=Y, kind="logits"), [0, 1, 2], {}),
    "parquet list": (pd.DataFrame({"z": list(Z), "y": Y}).to_parquet, [0, 1, 2], {}),
}


@pytest.mark.parametrize("form", LOGITS)
def test_logits_and_their_classes(read, form):
    content, classes, options = LOGITS[form]
    data = read(content, **options)
    np.testing.assert_array_equal(data.scores, Z)
    assert (data.classes.tolist(), data.indices.tolist(), data.logits) == (classes, list(Y), True)


@pytest.mark.parametrize(
    ("column", "no", "yes"),
    [
        ("score", 0, 1),
        ("score", -1, 1),
        ("p", "No", "Yes"),
        ("p", "FALSCH", "WAHR"),
        ("p_ham", "spam", "ham"),
        ("p0", 1, 0),
    ],
)
def test_one_column_is_for_the_positive_class(read, column, no, yes):
    data = read(pd.DataFrame({"id": range(80), column: P[:, 0], "y": np.where(Y == 0, yes, no)}))
    assert (data.classes.tolist(), data.indices.tolist()) == ([no, yes], list(Y == 0))
    assert not any("WARNING" in note for note in data.notes)


def test_a_class_without_examples_keeps_its_column(read):
    assert read(FRAME[Y < 2]).classes.tolist() == CLASSES.tolist()
    assert read(logits("l_a", "l_b", "l_c", y=np.array([*"aba"])[Y])).scores.shape == (80, 3)


def test_labels_in_a_file_of_their_own(read, tmp_path):
    np.save(tmp_path / "y.npy", Y)
    names = np.array(["a b", "c", "d"])[Y]
    (tmp_path / "y.txt").write_text("\n".join(names))
    (tmp_path / "y.csv").write_text("label\n" + "\n".join(map(str, Y)))
    for name in ("y.npy", "y.txt", "y.csv"):
        data = read(lambda file: np.save(file, Z.astype(">f8")), labels=str(tmp_path / name))
        assert data.indices.tolist() == Y.tolist()
    with pytest.raises(ValueError, match=r"79 rows, but .* has 80 labels"):
        read(lambda file: np.save(file, Z[1:]), labels=str(tmp_path / "y.npy"))


def test_what_was_understood_is_announced(read):
    notes = " | ".join(read(("Title\n" + FRAME.assign(id=1).to_csv()).encode("cp1252")).notes)
    for part in ("80 rows of probabilities", "Windows-1252", "above row 2", "not use '', 'id'"):
        assert part in notes
    with pytest.raises(ValueError, match="Pass --probabilities in place of --logits"):
        read(CLEAN, kind="logits")
    assert "WARNING" in read(pd.DataFrame({"score": P[:, 0], "y": 1 * (Y != 0)})).notes[-1]


def bomb(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("scores.npy", bytes(2**26 + 1))


BROKEN = {
    "empty": ("", "it is empty"),
    "only a header": ("a,b,label\n", "no rows of data"),
    "text for a score": (with_line(7, "0.2,abc,0.3,NA"), "row 7: 'abc' in column 'NA' is not a"),
    "in the first row": (with_line(2, "x,y,z,NA"), "row 2: 'x'"),
    "missing score": (with_line(2, ",,,NA"), "row 2: 'élan' has no score"),
    "NaN": (with_line(80, "nan,0.5,0.5,NA"), "row 80: 'nan'"),
    "missing label": (with_line(9, "0.2,0.5,0.3, "), "row 9: it has no label"),
    "misspelt label": (with_line(9, "0.2,0.5,0.3,elan"), "row 9: the label 'elan' is none"),
    "short row": (with_line(5, "0.2,0.5,NA"), "row 5: it has 3 cells"),
    "long row": (with_line(5, "0.2,0.5,0.3,NA,1"), "row 5: it has 5 cells"),
    "unquoted decimal commas": ("score,label\n0,25,1\n0,75,0\n", "row 2: it has 3 cells"),
    "footer": (CLEAN + "Total: 80 rows\n", "row 82: it has 1 cells"),
    "open quote": (with_line(70, '0.2,0.5,0.3,"NA'), "row 70: its quotation marks"),
    "bad sum": (with_line(11, "0.9,0.5,0.3,NA"), "row 11 sums to 1.7"),
    "out of range": (with_line(11, "20,50,30,NA"), "row 11 of the scores holds 20"),
    "two readings": (with_line(4, "1.234;0;0;NA", SEMICOLONS), "row 4: '1.234' .* thousands"),
    "no label column": (FRAME.rename(columns={"label": "animal"}), "Name it with --label"),
    "two label columns": (FRAME.assign(target=Y), "could be the label"),
    "repeated class": (FRAME.iloc[:, [0, 1, 2, 2, 3]], "--scores|same class"),
    "two models": (logits("a0", "a1", "a2", b0=P[:, 0], b1=P[:, 1], b2=P[:, 2], y=Y), "could be"),
    "class or not": (logits("a", "b", "c", y=np.array([*"aba"])[Y]), "no label names 'c'"),
    "unsorted names": (logits(y=np.array([*"cab"])[Y]), "do not say which .* --classes"),
    "one-vs-rest": (scores_as(lambda p: p**0.3), "do not sum to 1"),
    "which is positive": (pd.DataFrame({"p": P[:, 0], "y": CLASSES[Y % 2]}), "NEGATIVE POSITIVE"),
    "percent or logit": (pd.DataFrame({"score": 100 * P[:, 0], "y": Y % 2}), "--percentages"),
    "two sheets": (lambda file: workbook(file, "A", "B"), "Name one with --sheet"),
    "broken JSON": (records(list)[:-9], "row 80: it is not a JSON object"),
    "ragged JSON": (records(list) + '\n{"p": [1.0], "label": "NA"}', "row 81: 'p' does not hold"),
    "truncated gzip": (gzip.compress(CLEAN.encode())[:-30], "truncated"),
    "truncated parquet": (FRAME.to_parquet()[:-30], "truncated"),
    "truncated zip": (b"PK\x03\x04 and no more", "truncated"),
    "binary": (bytes(range(256)), "not text"),
    "pickle": (pickle.dumps(FRAME), "pickle"),
    "objects in npy": (lambda file: np.save(file, Z.astype(object)), "pickled"),
    "objects in npz": (lambda file: np.savez(file, scores=Z, labels=Y.astype(object)), "pickled"),
    "three axes": (lambda file: np.save(file, Z[None]), r"shape \(1, 80, 3\)"),
    "too many columns": (lambda file: file.write(b"0.5," * 100_001), "limit of 100,000"),
    "long line": (lambda file: file.write(b"x" * (2**24 + 1)), "row 1: it is over the limit"),
    "gzip bomb": (lambda file: file.write(gzip.compress(b"\n" * 2**27)), "unpacks to over"),
    "zip bomb": (bomb, "unpacks to over"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_gets_one_clear_line(read, fault):
    content, message = BROKEN[fault]
    with pytest.raises(table.FileError, match=message) as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_chunks_join_up(read, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 1)
    for form in ("clean", "parquet", "json dictionaries"):
        np.testing.assert_array_equal(read(SAME[form]).scores, P)
    with pytest.raises(ValueError, match="row 75: 'x'"):
        read(with_line(75, "x,0,1,NA"))


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("0,123", ".", 0.123),
        ("1,234", ",", 1.234),
        ("1.234,5", ".", 1234.5),
        ("1 234,5", ",", 1234.5),
        ("\u22121,5E-03", ",", -0.0015),
        ("7.3%", ".", 0.073),
        ("1,234", ".", np.nan),
        ("0.1 0.2", ".", np.nan),
    ],
)
def test_numbers(text, decimal, value):
    np.testing.assert_equal(parse_number(text, decimal), value)


def test_the_check_against_chance_uses_the_weights(read):
    scores = np.linspace(0.1, 0.9, 40).repeat(2)
    counts = pd.DataFrame({"score": scores, "y": [0, 1] * 40})
    counts["n"] = np.rint(100 * np.where(counts["y"], scores, 1 - scores))
    assert "WARNING" not in str(read(counts, weight="n").notes)
    assert "WARNING" in str(read(counts.assign(y=1 - counts["y"]), weight="n").notes)
