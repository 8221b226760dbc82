"""However scores and labels are spelled or stored, the result is the same."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.exceptions import DataConversionWarning

from gpcal import TemperatureScaling

from support import polars, simulate

LOGITS, LABELS = simulate(n_classes=3)
NAMES = np.array(["owl", "cat", "dog"])  # not in sorted order


def fit_predict(calibrator, scores, labels, **options):
    return calibrator.fit(scores, labels, **options).predict_proba(scores)


@pytest.mark.parametrize(
    "classes",
    [
        ["a", "b", "c"],
        [1, 2, 3],
        [0.0, 1.0, 2.0],
        [10, 20, 40],
        [False, True],
        [-1, 1],
        [b"n", b"y"],
    ],
    ids=str,
)
def test_label_spellings(make, classes):
    logits, labels = simulate(n_classes=len(classes))
    expected = fit_predict(make(logits=True), logits, labels)
    calibrator = make(logits=True)
    assert_array_equal(fit_predict(calibrator, logits, np.array(classes)[labels]), expected)
    assert_array_equal(calibrator.predict(logits), np.array(classes)[expected.argmax(axis=1)])


def test_one_hot_and_column_labels(make):
    expected = fit_predict(make(logits=True), LOGITS, LABELS)
    assert_array_equal(fit_predict(make(logits=True), LOGITS, np.eye(3)[LABELS]), expected)
    with pytest.warns(DataConversionWarning):
        assert_array_equal(fit_predict(make(logits=True), LOGITS, LABELS[:, None]), expected)


@pytest.mark.parametrize(
    ("scores", "labels", "options", "classes"),
    [
        (LOGITS, NAMES[LABELS], {"classes": NAMES}, NAMES),
        (LOGITS, pd.Series(NAMES[LABELS], dtype="category"), {"classes": list(NAMES)}, NAMES),
        (pd.DataFrame(LOGITS, columns=NAMES), pd.Series(NAMES[LABELS]), {}, NAMES),
        (pd.DataFrame(LOGITS, columns=NAMES), pd.get_dummies(NAMES[LABELS]), {}, NAMES),
        (pd.DataFrame(LOGITS, columns=[2, 1, 0]), 2 - LABELS, {}, [2, 1, 0]),
        (pd.DataFrame(LOGITS, columns=NAMES), LABELS, {}, [0, 1, 2]),
        (pd.DataFrame(LOGITS, columns=[2, 1, 0]), LABELS, {"classes": [0, 1, 2]}, [0, 1, 2]),
        (LOGITS, pd.Series(LABELS, dtype="Int64"), {}, [0, 1, 2]),
    ],
)
def test_labels_find_their_columns(scores, labels, options, classes):
    calibrator = TemperatureScaling(logits=True, **options).fit(scores, labels)
    assert_array_equal(calibrator.classes_, classes)
    expected = TemperatureScaling(logits=True).fit(LOGITS, LABELS).temperature_
    assert calibrator.temperature_ == pytest.approx(expected)


def test_labels_find_the_columns_of_a_polars_frame():
    named = polars().DataFrame(LOGITS, schema=NAMES.tolist())
    test_labels_find_their_columns(named, polars().Series(NAMES[LABELS]), {}, NAMES)
    numbered = polars().DataFrame(LOGITS, schema=["2", "1", "0"])
    test_labels_find_their_columns(numbered, 2 - LABELS, {}, [2, 1, 0])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda z: polars().DataFrame(z),
        lambda z: pd.DataFrame(z, dtype="Float64"),
        *(lambda z, t=t: z.astype(t) for t in (np.float16, np.float32, np.longdouble, ">f8")),
    ],
)
def test_containers(make, convert):
    logits = LOGITS.astype(np.float16).astype(float)  # exact in every float type
    expected = fit_predict(make(logits=True), logits, LABELS)
    assert_allclose(fit_predict(make(logits=True), convert(logits), LABELS), expected, atol=1e-5)


def test_torch_tensors(make):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(LOGITS, dtype=torch.bfloat16, requires_grad=True)
    expected = fit_predict(make(logits=True), tensor.detach().float().numpy(), LABELS)
    weights = torch.ones(len(LABELS))
    got = fit_predict(make(logits=True), tensor, torch.tensor(LABELS), sample_weight=weights)
    assert_array_equal(got, expected)


@pytest.mark.parametrize("n_classes", [3, 40])
@pytest.mark.parametrize("logits", [False, True])
def test_read_only_memory_maps(make, tmp_path, n_classes, logits):
    """Any attempt to modify an input would raise."""
    scores, labels = simulate(n_classes=n_classes)
    scores = scores if logits else softmax(scores, axis=1).round(3)
    mapped = []
    for i, array in enumerate([scores, labels, np.ones(len(labels))]):
        np.save(tmp_path / f"{i}.npy", array)
        mapped.append(np.load(tmp_path / f"{i}.npy", mmap_mode="r"))
    got = make(logits=logits).fit(*mapped).predict_proba(mapped[0])
    assert_array_equal(got, fit_predict(make(logits=logits), scores, labels))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_one_column_is_the_positive_class(make, shape):
    logits, labels = simulate(n_classes=2)
    odds = (logits[:, 1] - logits[:, 0]).reshape(shape)
    expected = fit_predict(make(logits=True), np.column_stack([-odds / 2, odds / 2]), labels)
    assert_array_equal(fit_predict(make(logits=True), odds, labels), expected)
    both = np.column_stack([1 - expit(odds), expit(odds)])
    assert_array_equal(fit_predict(make(), expit(odds), labels), fit_predict(make(), both, labels))
