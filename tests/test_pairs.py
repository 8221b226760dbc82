"""Every option and operation of the GP, crossed with every other, keeps the promises.

A case is a fit with two features. To add a feature, name it in `FEATURES` and handle it in `Case`.
"""

import pickle
import runpy
import sqlite3
from contextlib import closing
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import gpcal

from support import draw_labels, need_extra

PARAMETERS = {
    "monotone": {"monotone": True},
    "increasing": {"increasing": True},
    "forgetting": {"forgetting": 0.002},
    "classwise": {"classwise": False},
    "monte_carlo": {"monte_carlo": True, "n_draws": 5},
}
DATA = ["weights", "clusters", "groups", "subgroups", "features", "dense", "soft", "multi-label"]
DATA += ["censored"]
CHANGES = ["partial_fit", "prior"]
COPIES = ["save", "pickle"]
EXPORTS = ["onnx", "py", "sql", "csv", "torch"]
FEATURES = [*PARAMETERS, *DATA, *CHANGES, *COPIES, *EXPORTS]

# Pairs without a meaning.
REFUSED = {
    ("monotone", "multi-label"): "labels do not compete, so a row has no order to keep",
    ("increasing", "multi-label"): "each label's map always increases",
    ("multi-label", "prior"): "the labels' rates are no shares of a whole",
    ("multi-label", "sql"): "an expression has one value",
    ("multi-label", "csv"): "a table has one score",
    ("soft", "multi-label"): "votes are shares of one class per row",
    ("soft", "censored"): "a follow-up has one outcome",
    ("multi-label", "censored"): "a follow-up is about one event",
    ("dense", "censored"): "a follow-up is that of a whole row",
    ("features", "csv"): "a table has no column for further numbers",
}
N_ROWS, N_NEW, POSITIONS = 600, 120, 4


@pytest.fixture(autouse=True)
def short_streams_try_every_rate(monkeypatch):
    monkeypatch.setattr("gpcal.gp.updating.FEWEST_ROWS", 400)


def cases():
    for pair in combinations(FEATURES, 2):
        if pair not in REFUSED and not set(pair) <= set(EXPORTS):
            for n_classes in (
                [2] if {"increasing", "sql", "csv", "censored"} & set(pair) else [2, 4]
            ):
                yield pytest.param(pair, n_classes, id=f"{'-'.join(pair)}-{n_classes}")


class Case:
    """Scores that are too sharp, biased towards a class, and biased further at one site."""

    def __init__(self, features, n_classes):
        self.features, self.n_classes = set(features), n_classes
        rng, n = np.random.default_rng(0), N_ROWS + N_NEW
        truth = 1.5 * rng.normal(size=(n, n_classes))
        self.sites = np.array(["north", "south", "west"])[np.arange(n) // POSITIONS % 3]
        self.scores = 2 * truth + np.sin(2 * truth)
        self.ages = np.where(np.arange(n) // POSITIONS % 7, np.arange(n) // POSITIONS % 5, np.nan)
        self.scores[:, -1] += np.nan_to_num(self.ages) * ("features" in features)
        self.scores[:, 0] += 1 + 3 * (self.sites == "south")
        self.labels = draw_labels(truth, rng)
        if "multi-label" in features:
            self.labels = (truth + rng.logistic(size=truth.shape) > 0).astype(int)
        if "soft" in features:
            self.labels = rng.multinomial(5, softmax(truth, axis=1))
        self.weights = rng.uniform(0.2, 3, n)
        self.new = np.arange(N_ROWS, n)

    def shaped(self, values):
        """For dense outputs, several positions to an example."""
        if "dense" not in self.features:
            return values
        return values.reshape(-1, POSITIONS, *values.shape[1:])

    def levels(self, rows):
        step = POSITIONS if "dense" in self.features else 1
        columns = {"subgroups": self.sites, "features": self.ages}
        return {name: columns[name][rows][::step] for name in self.features & set(columns)}

    def fit(self, folder):
        kind = (
            gpcal.MultilabelCalibration if "multi-label" in self.features else gpcal.GPCalibration
        )
        options = [PARAMETERS[name].items() for name in self.features & set(PARAMETERS)]
        calibrator = kind(logits=True, **{key: value for pairs in options for key, value in pairs})
        rows = np.arange(N_ROWS).repeat(3 if "clusters" in self.features else 1)
        is_stream = "partial_fit" in self.features
        for batch in np.split(rows, 3 if is_stream else 1):
            arguments = self.levels(batch)
            if "weights" in self.features:
                arguments["sample_weight"] = self.shaped(self.weights[batch])
            if "groups" in self.features:
                arguments["groups"] = self.shaped(batch // POSITIONS)
            learn = calibrator.partial_fit if is_stream else calibrator.fit
            labels = self.shaped(self.labels[batch])
            if "censored" in self.features:
                ends = np.resize(0.3 + batch % 7 / 3, labels.shape)
                times = np.where(labels == 1, 0.5, 9)
                labels = gpcal.Censored(np.minimum(ends, times), times < ends, horizon=1)
            learn(self.shaped(self.scores[batch]), labels, **arguments)
        if "prior" in self.features:
            shares = np.geomspace(1, 12, self.n_classes)
            calibrator = calibrator.with_class_prior(shares / shares.sum())
        expected = self.call(calibrator.predict_proba)
        if "save" in self.features:
            calibrator.save(folder / "model.json")
            calibrator = gpcal.load(folder / "model.json")
        if "pickle" in self.features:
            calibrator = pickle.loads(pickle.dumps(calibrator))
        assert_array_equal(self.call(calibrator.predict_proba), expected)
        return calibrator

    def call(self, method):
        """Its result for the new rows, as flat rows."""
        result = np.asarray(method(self.shaped(self.scores[self.new]), **self.levels(self.new)))
        return result.reshape(-1, N_NEW, self.n_classes).squeeze()

    def exported(self, calibrator, target, folder):
        """The probabilities of the new rows from the export."""
        scores, path = self.scores[self.new], folder / f"model.{target}"
        sites = self.sites[self.new, None] if "subgroups" in self.features else None
        ages = self.ages[self.new, None] if "features" in self.features else None
        if target == "torch":
            need_extra("torch")
            import torch

            module = calibrator.to_torch()
            codes = None if sites is None else np.searchsorted(module.levels[0], sites)
            inputs = (x if x is None else torch.tensor(x) for x in (scores, codes, ages))
            return module(*inputs).exp().numpy()
        if target == "onnx":
            onnxruntime = pytest.importorskip("onnxruntime")
            calibrator.export(path)
            inputs = {"scores": scores.astype("f4")}
            inputs |= {} if sites is None else {"subgroups": sites.astype(object)}
            inputs |= {} if ages is None else {"features": ages}
            return onnxruntime.InferenceSession(path).run(None, inputs)[0]
        calibrator.export(path)
        if target == "py":
            return runpy.run_path(str(path))["predict_proba"](scores, sites, ages)
        frame = pd.DataFrame(scores, columns=["score_0", "score_1"]).assign(
            feature_0=self.ages[self.new]
        )
        p = (from_sql if target == "sql" else from_table)(path, frame, self.sites[self.new])
        return np.column_stack([1 - p, p])


def from_sql(path, frame, sites):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.assign(subgroup_0=sites).to_sql("t", database)
        return np.ravel(database.execute(f"SELECT {path.read_text()} FROM t").fetchall())


def from_table(path, frame, sites):
    table, p = pd.read_csv(path, converters={"score": float}), []
    for log_odds, site in zip(frame["score_1"] - frame["score_0"], sites, strict=True):
        points = table[table["subgroup_0"] == site] if "subgroup_0" in table else table
        p.append(np.interp(log_odds, points["score"], points["probability"]))
    return np.array(p)


def check_promises(case, calibrator, p):
    scores = case.scores[case.new]
    assert ((p > 0) & (p < 1)).all()
    assert_allclose(np.exp(case.call(calibrator.predict_log_proba)), p, rtol=1e-9)
    lower, upper = case.call(calibrator.predict_interval)
    assert ((lower <= p) & (p <= upper) & (lower < upper)).all()
    parts = calibrator.explain(case.shaped(scores), **case.levels(case.new), label=1)
    assert_allclose(expit(parts["calibrated"]), p[:, 1], rtol=1e-6)
    assert_allclose(parts.iloc[:, :-1].sum(axis=1), parts["calibrated"], atol=1e-9)
    kinds = pd.DataFrame({"site": case.sites, "age": case.ages * ("features" in case.features)})
    alike = kinds.iloc[case.new].fillna(-1).groupby(["site", "age"]).indices.values()
    if "multi-label" in case.features:
        for rows in alike:
            assert_array_equal(p[rows].argsort(axis=0), scores[rows].argsort(axis=0))
        return
    assert_allclose(p.sum(axis=1), 1, rtol=1e-12)
    if "monotone" in case.features:
        assert_array_equal(p.argsort(axis=1), scores.argsort(axis=1))
    if "increasing" in case.features:
        for rows in alike:
            assert (np.diff(p[rows, 1][np.diff(scores[rows]).ravel().argsort()]) >= 0).all()


@pytest.mark.parametrize(("pair", "n_classes"), list(cases()))
def test_a_pair_keeps_the_promises(pair, n_classes, tmp_path):
    run(Case(pair, n_classes), tmp_path)


@pytest.mark.parametrize("target", EXPORTS)
@pytest.mark.parametrize("left_out", ["monotone", "increasing", "subgroups"])
@pytest.mark.slow
def test_everything_at_once(target, left_out, tmp_path):
    features = {*PARAMETERS, *DATA, *CHANGES, *COPIES, target} - {"multi-label", left_out}
    features -= {"censored"}
    features -= {"features"} if target == "csv" else set()
    has_two = "increasing" in features or target in ("sql", "csv")
    run(Case(features, 2 if has_two else 5), tmp_path)


def run(case, folder):
    calibrator = case.fit(folder)
    p = case.call(calibrator.predict_proba)
    check_promises(case, calibrator, p)
    for target in case.features & set(EXPORTS):
        exported = case.exported(calibrator, target, folder)
        assert_allclose(exported, p, atol=1e-4, rtol=0)
        if "monotone" in case.features:
            assert_array_equal(exported.argmax(axis=1), case.scores[case.new].argmax(axis=1))


@pytest.mark.parametrize("pair", REFUSED, ids="-".join)
def test_the_other_pairs_are_refused(pair, tmp_path):
    cause = "unexpected keyword|one class per row|two classes|holds numbers|must be 0 or 1"
    cause += "|one time for each row"
    with pytest.raises((AttributeError, TypeError, ValueError), match=cause):
        run(Case(pair, 2), tmp_path)
