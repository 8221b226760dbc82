"""Record a release: `PYTHONPATH=tests python tests/release/record.py`, with every extra.

Run it once, at the commit that is released. An existing record is never touched.
"""

import json
import lzma
import pickle
import tempfile
import warnings
from contextlib import chdir, suppress
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.naive_bayes import GaussianNB

import classifiers
import gpcal
from gpcal import GPCalibration, active, metrics, plots
from gpcal._cli import main

import release_interface as interface
from release_objects import NAMES, observe, several_labels, sites, train, visits
from support import CALIBRATORS, simulate

FOLDER = Path(__file__).parent / gpcal.__version__


def make_rows():
    (scores, labels), (wide, wide_labels) = simulate(1200, 3), simulate(200, 26)
    return {
        "scores": (2 * scores + np.sin(scores) + [1, 0, 0]).round(1),
        "labels": labels,
        "wide_scores": (2 * wide).round(1),
        "wide_labels": wide_labels,
        "images": np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8),
        "features": np.random.default_rng(1).normal(size=(1200, 5)).round(2),
    }


def core_objects(rows):
    scores, labels = rows["scores"], NAMES[rows["labels"]]
    options = {"logits": True, "classes": NAMES}
    few = {"n_inducing_points": 3, **options}  # which keeps the files small
    for name, make in CALIBRATORS.items():
        calibrator = make(**(few if name.startswith("gp-") else options))
        yield name, calibrator.fit(scores[:200], labels[:200])
    yield "gp-unfitted", GPCalibration(**options)
    wide = rows["wide_scores"], rows["wide_labels"]
    yield "gp-pooled", GPCalibration(logits=True, n_inducing_points=3).fit(*wide)
    yield "gp-short-stream", GPCalibration(**few).partial_fit(scores[:80], labels[:80])
    stream = GPCalibration(forgetting=0.001, **few).partial_fit(scores[:900], labels[:900])
    yield "gp-long-stream", stream.partial_fit(scores[900:1100], labels[900:1100])
    plain = GPCalibration(**few).fit(scores, labels)
    yield "gp-changed-prior", plain.with_class_prior([0.7, 0.2, 0.1])
    temperature = gpcal.TemperatureScaling(**options).fit(scores, labels)
    yield "temperature-changed-prior", temperature.with_class_prior([0.7, 0.2, 0.1])
    yield "gp-copies", GPCalibration(**few).fit(scores[:200].repeat(3, 0), labels[:200].repeat(3))
    by_site = scores + np.outer(sites(len(scores))["site"] == "south", [0, 0, 3])
    yield "gp-subgroups", GPCalibration(**few).fit(by_site, labels, subgroups=sites(len(scores)))
    risks, outcomes = scores[:, 2], rows["labels"] == 2
    yield "gp-two-classes", GPCalibration(logits=True).fit(risks, outcomes)
    stream = GPCalibration(logits=True).partial_fit(risks[:900], outcomes[:900])
    yield "gp-two-class-stream", stream.partial_fit(risks[900:1100], outcomes[900:1100])
    several = several_labels(rows)
    yield "multi-label", gpcal.MultilabelCalibration(logits=True).fit(scores, several)
    wrapper = gpcal.CalibratedClassifier(GaussianNB(), GPCalibration(n_inducing_points=3))
    yield "calibrated-classifier", wrapper.fit(scores, labels)
    yield "adaboost", classifiers.AdaBoost(3).fit(scores, labels)


def deployed_objects(rows):
    """These are stored as JSON too."""
    log_odds, outcomes, frame = visits(rows)
    fit = GPCalibration(logits=True).fit(log_odds, outcomes, features=frame)
    assert fit.feature_effects()["acts_with"].any()
    yield "gp-features", fit
    monitor = gpcal.CalibrationMonitor(fit).update(log_odds, outcomes, features=frame)
    yield "monitor-features", copy(monitor)
    yield "monitor-features-alarm", monitor.update(log_odds, ~outcomes, features=frame)

    scores, few = rows["scores"], {"logits": True, "n_inducing_points": 3}
    votes = np.random.default_rng(0).multinomial(5, softmax(scores / 2, axis=1))
    yield "gp-soft-labels", GPCalibration(classes=NAMES, **few).fit(scores, votes)

    plain, stream = GPCalibration(classes=NAMES, **few), GPCalibration(**few)
    several = gpcal.MultilabelCalibration(logits=True)
    for part in (slice(1000), slice(1000, 1100)):
        plain.partial_fit(scores[part], NAMES[rows["labels"][part]])
        stream.partial_fit(log_odds[part], outcomes[part], features=frame[part])
        several.partial_fit(scores[part], several_labels(rows)[part])
    yield "gp-auto-stream", plain
    yield "gp-auto-stream-features", stream
    yield "multi-label-stream", several

    patient, grouped = np.arange(len(outcomes)) % 400, GPCalibration(**few)
    for part in (slice(1000), slice(1000, 1100)):
        grouped.partial_fit(log_odds[part], outcomes[part], groups=patient[part])
    yield "gp-stream-of-groups", grouped
    yield "gp-censored", GPCalibration(**few).fit(log_odds, follow_up(rows))

    trained = GPCalibration(classes=NAMES, **few).fit(scores, NAMES[rows["labels"]])
    yield "gp-from-gpflow", GPCalibration.from_gpflow(trained.to_gpflow())
    yield "gp-features-from-gpflow", GPCalibration.from_gpflow(fit.to_gpflow())


def follow_up(rows):
    _, outcomes, frame = visits(rows)
    return gpcal.Censored(frame["wait"], outcomes, horizon=pd.Timedelta(days=1))


def record_a_job(rows):
    """The model, the state and the ledgers that `gpcal fit` and `gpcal monitor` leave behind."""
    log_odds, outcomes, _ = visits(rows)
    table = pd.DataFrame({"id": range(len(log_odds)), "logit": log_odds, "label": 1 * outcomes})
    (job := FOLDER / "job").mkdir()
    with chdir(job), tempfile.TemporaryDirectory() as scratch:
        table[:600].to_csv(f"{scratch}/first.csv", index=False)
        table[600:1000].to_csv("watched.csv", index=False)
        assert main(["fit", f"{scratch}/first.csv", "-o", "model.json"]) == 0
        assert main(["monitor", "model.json", "watched.csv"]) == 0


def results(rows):
    scores, labels = rows["scores"], rows["labels"]
    fitted = GPCalibration(logits=True).fit(scores, labels)
    probabilities = fitted.predict_proba(scores)
    yield "comparison", gpcal.cross_validate(scores, labels, ["none", "platt"], logits=True)
    data, options = (scores, labels) * 2, {"calibrator": "temperature", "budget": 600}
    yield "simulation", active.simulate(GaussianNB(), *data, classes=range(3), **options)
    yield "interval", metrics.bootstrap_interval(labels, probabilities)
    yield "calibration-test", metrics.calibration_test(labels, probabilities)
    yield "scorer", metrics.scorer(metrics.expected_calibration_error, n_bins=5)
    log_odds, outcomes, frame = visits(rows)
    risks = GPCalibration(logits=True).fit(log_odds, outcomes, features=frame)
    yield "threshold-features", gpcal.choose_threshold(risks, log_odds, recall=0.9, features=frame)
    choice = gpcal.choose_threshold(risks, log_odds, costs=(1, 4), capacity=300, features=frame)
    yield "threshold-features-capacity", choice
    few_labels = np.where(np.arange(len(outcomes)) < 200, outcomes, np.nan)
    yield "estimate", gpcal.estimate(log_odds, few_labels, logits=True, subgroups=frame["site"])
    yield "censored", follow_up(rows)
    yield "reliability-display", plots.ReliabilityDisplay.from_predictions(labels, probabilities)


def objects_of_extras(rows):
    import gpcal.gpflow  # noqa: F401, I001  It must start TensorFlow.
    import gpflow

    scores, labels = rows["scores"][:60], NAMES[rows["labels"][:60]]
    options = {"logits": True, "classes": NAMES, "n_inducing_points": 3, "max_iter": 5}
    kernel = gpflow.kernels.Matern52(lengthscales=10.0)
    yield "gpflow-kernel", GPCalibration.published(kernel=kernel, **options).fit(scores, labels)
    yield "gpflow-class-terms", GPCalibration(engine="gpflow", **options).fit(scores, labels)
    model = GPCalibration(classwise=False, **options).fit(scores, labels).to_gpflow()
    yield "gpflow-model", gpflow.utilities.deepcopy(model)
    yield from whole_gpflow_models(rows)
    yield "xgboost", classifiers.XGBoost(2, device="cpu").fit(scores, labels)
    yield "mondrian-forest", classifiers.MondrianForest(2).partial_fit(scores, labels)

    images, options = rows["images"], {"device": "cpu", "n_workers": 0}
    for name, depth in {"resnet110-sd": 8, "densenet40": 7, "wide-resnet32": 8}.items():
        network = classifiers.TrainedCNN(name, depth=depth, epochs=1, **options)
        yield f"cnn-{name}", compressible(network.fit(images, labels[: len(images)]))
    network = classifiers.PretrainedCNN("test_resnet", weights=None, **options)
    yield "cnn-pretrained", compressible(network.fit())


def whole_gpflow_models(rows):
    import gpcal.gpflow  # noqa: F401, I001  It must start TensorFlow.
    import gpflow

    fit = GPCalibration(logits=True).fit(rows["scores"][:60], rows["labels"][:60])
    yield "gpflow-whole-model", gpflow.utilities.deepcopy(fit.to_gpflow())
    log_odds, outcomes, frame = (part[:200] for part in visits(rows))
    model = GPCalibration(logits=True).fit(log_odds, outcomes, features=frame).to_gpflow()
    model.q_mu.assign(1.5 * model.q_mu)
    yield "gpflow-model-of-features", gpflow.utilities.deepcopy(model)


def compressible(network):
    """Repeat the first few weights of each layer, so that megabytes compress to kilobytes."""
    network.module_.zero_grad()
    for parameter in network.module_.parameters():
        weights = parameter.detach().numpy()
        weights[...] = np.resize(weights.ravel()[:37], weights.shape)
    return network


def write_json(name, content):
    """One entry a line, so that a reader can find it."""
    lines = (f"{json.dumps(str(key))}: {json.dumps(value)}" for key, value in content.items())
    (FOLDER / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def as_lists(seen):
    return {key: np.asarray(value, float).tolist() for key, value in seen.items()}


def record_a_file(name, item, rows):
    with tempfile.TemporaryDirectory() as scratch:
        item.save(path := Path(scratch, "model.json"))
        (FOLDER / "files" / f"{name}.json.xz").write_bytes(lzma.compress(path.read_bytes()))
        return as_lists(observe(name, gpcal.load(path), rows))


def record():
    (FOLDER / "pickles").mkdir(parents=True)
    warnings.simplefilter("ignore")
    write_json("names.json", interface.names())
    write_json("commands.json", interface.commands())
    with tempfile.TemporaryDirectory() as scratch:
        commands = ("evaluate", "compare", "fit", "demo")
        write_json("json-keys.json", {c: interface.json_keys(c, Path(scratch)) for c in commands})

    rows, observed = make_rows(), {}
    np.savez_compressed(FOLDER / "rows.npz", **rows)
    (FOLDER / "files").mkdir()
    for source in (core_objects, deployed_objects, results, objects_of_extras):
        for name, item in source(rows):
            stored = pickle.dumps(item, 4)
            (FOLDER / "pickles" / f"{name}.pkl.xz").write_bytes(lzma.compress(stored))
            if source is deployed_objects:
                observed[f"{name}.json"] = record_a_file(name, item, rows)
            observed[name] = as_lists(observe(name, pickle.loads(stored), rows))
    write_json("observed.json", observed)
    record_a_job(rows)
    with suppress(InterruptedError):
        train(FOLDER / "checkpoint.pt", rows, n_epochs=1)
    write_json("history.json", dict(enumerate(train(None, rows, n_epochs=3).history_)))


if __name__ == "__main__":
    record()
