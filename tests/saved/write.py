"""Add the fixtures of the current format version. Those that exist are released: never touched."""

import json
from pathlib import Path

import numpy as np
from scipy.special import softmax

from gpcal import CalibrationMonitor, GPCalibration, MultilabelCalibration
from gpcal._registry import METHODS, make_calibrator
from gpcal._storage.file import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"format-{FORMAT_VERSION}"


def simulate(n_classes):
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(400, n_classes))
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    return 2 * truth + np.sin(truth) + np.roll(truth, 1, axis=1) / 2, labels


def write(name, calibrator, scores, subgroups=None):
    model = FOLDER / f"{name}.model.json"
    if model.exists():
        return
    calibrator.save(model)
    common = {} if subgroups is None else {"subgroups": [None] * len(scores)}
    expected = {
        "scores": scores.tolist(),
        "classes": calibrator.classes_.tolist(),
        "probabilities": calibrator.predict_proba(scores, **common).tolist(),
    }
    if subgroups is not None:
        expected["subgroups"] = subgroups
        expected["by_subgroup"] = calibrator.predict_proba(scores, subgroups).tolist()
    if isinstance(calibrator, GPCalibration):
        expected["intervals"] = np.array(calibrator.predict_interval(scores, **common)).tolist()
    if hasattr(calibrator, "partial_fit"):
        levels = {} if subgroups is None else {"subgroups": subgroups}
        calibrator.partial_fit(scores, calibrator.predict(scores, **levels), **levels)
        expected["updated"] = calibrator.predict_proba(scores, **levels).tolist()
    (FOLDER / f"{name}.expected.json").write_text(json.dumps(expected) + "\n")


def write_deployed():
    """A stream with features, at the rate that it chose, and a monitor of it that has fired."""
    if (FOLDER / "deployed.expected.json").exists():
        return
    rng = np.random.default_rng(0)
    u, dose, site = rng.normal(size=2000), rng.normal(size=2000).round(1), rng.choice([*"ab"], 2000)
    y = rng.logistic(size=2000) < u + dose * np.where(site == "a", 1, -1) + 3 * (
        np.arange(2000) > 1000
    )
    calibrator = GPCalibration(logits=True)
    for rows in np.split(np.arange(2000), [1000, 1200, 1400]):
        features = {"dose": dose[rows], "site": site[rows]}
        calibrator.partial_fit(u[rows], y[rows], features=features)
    monitor = CalibrationMonitor(calibrator).update(u[rows], ~y[rows], features=features, time=rows)
    calibrator.save(FOLDER / "deployed.stream.json")
    monitor.save(FOLDER / "deployed.monitor.json")
    new = {"X": [-1.0, 0.0, 2.0], "features": {"dose": [1, None, -9], "site": ["a", "b", "c"]}}
    expected = {
        "rows": new,
        "probabilities": calibrator.predict_proba(**new).tolist(),
        "forgetting": calibrator.forgetting_,
        "summary": monitor.summary(),
        "evidence": monitor.update(**new, y=[True] * 3).history_["evidence"].iloc[-1],
    }
    (FOLDER / "deployed.expected.json").write_text(json.dumps(expected) + "\n")


def main():
    FOLDER.mkdir(exist_ok=True)
    z, y = simulate(3)
    names = np.array(["cat", "élan", "NA"])
    for method in METHODS:
        calibrator = make_calibrator(method).set_params(logits=True, classes=names)
        write(method, calibrator.fit(z, names[y]), np.vstack([z[:5], 50 * z[:2]]))
    p = softmax(z, axis=1)[:, 0].round(2)
    write("gp-one-column", GPCalibration().fit(p, y == 0), np.array([0, 0.01, 0.5, 1]))
    stream = GPCalibration(forgetting=0.001).fit(p, y == 0).partial_fit(p[:50], y[:50] == 0)
    write("gp-stream", stream, np.array([0, 0.01, 0.5, 1]))
    risks = GPCalibration(increasing=True).fit(p, y == 0, subgroups=np.where(y == 1, "a", "b"))
    write(
        "gp-risks", risks.with_class_prior(0.01), np.array([0, 0.3, 0.5, 1]), ["a", "b", "c", "a"]
    )
    write("multi-label", MultilabelCalibration(logits=True).fit(z, np.eye(3)[y]), z[:5])
    write_deployed()
    z, y = simulate(30)
    write("gp-pooled", GPCalibration(logits=True).fit(z, y), z[:2])


if __name__ == "__main__":
    main()
