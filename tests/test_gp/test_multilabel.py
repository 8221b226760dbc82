"""`MultilabelCalibration`."""

import pickle
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import accuracy_score

import gpcal
from gpcal import GPCalibration, MultilabelCalibration

from support import data_folder, need_extra, simulate_labels


def cross_entropy(labels, p):
    return -np.mean(labels * np.log(p) + (1 - labels) * np.log1p(-p))


def fitted_on_distorted(n_rows=500, **options):
    log_odds, labels = simulate_labels(n_rows, 4)
    scores = [2, 3, 2, 1] * log_odds + [0, 2, -3, 0]
    return MultilabelCalibration(logits=True, **options).fit(scores, labels), scores, labels


def test_it_recovers_each_labels_offset_and_slope():
    fitted, scores, labels = fitted_on_distorted(20_000)
    p, true = fitted.predict_proba(scores), expit(simulate_labels(20_000, 4)[0])
    assert np.abs(p - true).mean(axis=0).max() < 0.01
    np.testing.assert_allclose(
        fitted.slopes_ / fitted.slopes_[3], [1 / 2, 1 / 3, 1 / 2, 1], rtol=0.12
    )
    np.testing.assert_allclose(fitted.predict_log_proba(scores), np.log(p), atol=1e-12)
    assert fitted.score(scores, labels) == accuracy_score(labels, p > 0.5)


@pytest.mark.parametrize("labels_of_last", [0, np.nan])
def test_a_label_without_positives_or_labels_borrows_from_the_rest(labels_of_last):
    log_odds, labels = simulate_labels(300, 8)
    log_odds[:, -1], labels = log_odds[:, -1] - 4, labels.astype(float)
    labels[:, -1] = labels_of_last
    fitted = MultilabelCalibration(logits=True).fit(4 * log_odds, labels)
    np.testing.assert_allclose(
        fitted.predict_proba(np.full((1, 8), 4.0))[0, -1], expit(1), atol=0.15
    )


def test_missing_labels_are_left_out_cell_by_cell_in_any_form():
    log_odds, labels = simulate_labels(300, 3)
    hidden = np.random.default_rng(0).random(labels.shape) < 0.3
    first = MultilabelCalibration(logits=True).fit(log_odds, np.where(hidden, np.nan, labels))
    assert np.abs(first.predict_proba(log_odds) - expit(log_odds)).mean() < 0.03
    for y in (
        np.where(hidden, -1, labels),
        np.where(hidden, None, labels).tolist(),
        np.ma.array(labels, mask=hidden),
    ):
        for scores in (np.where(hidden, np.nan, log_odds), np.where(hidden, -50, log_odds)):
            other = MultilabelCalibration(logits=True, ignore_index=-1).fit(scores, y)
            np.testing.assert_allclose(
                other.predict_proba(log_odds), first.predict_proba(log_odds), atol=1e-5
            )


def test_forms_of_the_same_data_give_the_same_fit():
    fitted, scores, labels = fitted_on_distorted()
    expected, names = fitted.predict_proba(scores), list("abcd")
    frame, shuffled = (
        pd.DataFrame(scores, columns=names).add_prefix("p_"),
        pd.DataFrame(labels == 1, columns=names)[list("dacb")],
    )
    by_name = clone(fitted).fit(frame, shuffled)
    assert by_name.classes_.tolist() == names
    others = [
        by_name.predict_proba(frame),
        clone(fitted).fit(scores, sparse.csr_array(labels)).predict_proba(scores),
        clone(fitted)
        .fit_batches(zip(np.split(scores, 5), np.split(labels, 5), strict=True))
        .predict_proba(scores),
        MultilabelCalibration().fit(expit(scores), labels).predict_proba(expit(scores)),
        clone(fitted).fit(scores.repeat(5, 0), labels.repeat(5, 0)).predict_proba(scores),
        clone(fitted).fit(scores, labels, np.full(500, 100)).predict_proba(scores),
    ]
    for p in others:
        np.testing.assert_allclose(p, expected, atol=2e-3)


def test_maps_of_several_labels_keep_their_shape():
    fitted, scores, labels = fitted_on_distorted()
    maps, masks = (own.reshape(50, 5, 2, 4).transpose(0, 3, 1, 2) for own in (scores, labels))
    p = MultilabelCalibration(logits=True, class_axis=1).fit(maps, masks).predict_proba(maps)
    np.testing.assert_allclose(
        p.transpose(0, 2, 3, 1).reshape(-1, 4), fitted.predict_proba(scores), atol=0.05
    )


@pytest.mark.parametrize("scale", [0, 1e-12, 1e9, 1e300, np.inf])
@pytest.mark.parametrize("logits", [False, True])
def test_extreme_scores_give_valid_probabilities_in_their_order(scale, logits):
    log_odds, labels = simulate_labels(200, 3)
    scores = scale * log_odds if logits else expit(scale * log_odds)
    p = MultilabelCalibration(logits=logits).fit(scores, labels).predict_proba(scores)
    assert cross_entropy(labels, p) < cross_entropy(labels, labels.mean()) * (
        1.01 if scale < 1 else 0.9
    )
    assert (np.diff(p[np.argsort(scores[:, 0]), 0]) >= 0).all()


def exported(form, fitted, scores, folder):
    if form == "json":
        fitted.save(folder / "model.json")
        return gpcal.load(folder / "model.json").predict_proba(scores)
    if form == "pickle":
        return pickle.loads(pickle.dumps(fitted)).predict_proba(scores)
    if form == "torch":
        need_extra("torch")
        return fitted.to_torch()(pytest.importorskip("torch").tensor(scores)).exp()
    need_extra(*["onnx"] * (form == "onnx"))
    fitted.export(path := str(folder / f"model.{form}"))
    if form == "py":
        return runpy.run_path(path)["predict_proba"](scores)
    return (
        pytest.importorskip("onnxruntime").InferenceSession(path).run(None, {"scores": scores})[0]
    )


@pytest.mark.parametrize("form", ["json", "pickle", "py", "onnx", "torch"])
@pytest.mark.parametrize("logits", [False, True])
def test_it_saves_and_exports(form, logits, tmp_path):
    _, scores, labels = fitted_on_distorted()
    new = np.vstack([scores, [[np.inf, -np.inf, 1e30, -80]]])
    scores, new = ((own if logits else expit(own)).astype(np.float32) for own in (scores, new))
    fitted = MultilabelCalibration(logits=logits, classes=list("abcd")).fit(scores, labels)
    np.testing.assert_allclose(
        exported(form, fitted, new, tmp_path), fitted.predict_proba(new), atol=1e-5
    )


@pytest.mark.parametrize("logits", [False, True])
def test_a_single_label_calibrator_names_this_class(make, logits):
    log_odds, labels = simulate_labels(50, 3)
    with pytest.raises(ValueError, match="use MultilabelCalibration"):
        make(logits=logits).fit(log_odds if logits else expit(log_odds), labels)


def test_bad_input_is_explained(tmp_path):
    fitted, scores, labels = fitted_on_distorted()
    for call, message in [
        (lambda: fitted.fit(scores, labels[:, 0]), "exactly one class, use GPCalibration"),
        (lambda: fitted.fit(scores, 2 * labels - 1), "holds -1.*ignore_index"),
        (lambda: fitted.fit(scores, labels * np.nan), "Every label is missing"),
        (lambda: MultilabelCalibration().fit(scores, labels), "pass logits=True"),
        (lambda: fitted.predict(scores[:, :3]), "expecting 4"),
        (lambda: fitted.adapt(scores), "one class per row"),
        (lambda: fitted.export(tmp_path / "model.sql"), "Export to .onnx or .py"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # of labels that a hundred rows lack
@pytest.mark.parametrize(("size", "goal"), [(100, 0.98), (1000, 1.005)])
@pytest.mark.parametrize("name", ["toxic_comments", "cxr14_asymmetric_focal", "ecg_ptbxl"])
def test_it_beats_one_calibrator_per_label_on_real_scores(name, size, goal):
    with np.load(data_folder() / "multilabel" / f"{name}.npz") as data:
        X, Y, logits = data["scores"], data["labels"], str(data["kind"]) == "logits"
    losses = np.zeros(2)
    for seed in range(5):
        fit, test = np.split(np.random.default_rng(seed).permutation(len(Y))[: size + 9000], [size])
        shared = MultilabelCalibration(logits=logits).fit(X[fit], Y[fit]).predict_proba(X[test])
        apart = [
            GPCalibration(logits=logits, classes=[0, 1])
            .fit(x[fit], y[fit])
            .predict_proba(x[test])[:, 1]
            for x, y in zip(X.T, Y.T, strict=True)
        ]
        losses += [cross_entropy(Y[test], p) for p in (shared, np.transpose(apart))]
    print(f"{name}, {size} rows: {losses[0] / losses[1]:.4f}")
    assert losses[0] / losses[1] <= goal
