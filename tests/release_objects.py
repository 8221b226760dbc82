"""What users do with stored objects, through public names only.

The release records these observations, and every later commit must reproduce them.
"""

import numpy as np
import pandas as pd

import classifiers
import gpcal

NAMES = np.array(["cat", "élan", "NA"])


def sites(n_rows):
    return {"site": np.resize(["north", "south", "süd"], n_rows), "ward": np.arange(n_rows) % 2}


def visits(rows):
    """Log-odds, outcomes and features of every kind. Two of the features act together."""
    numbers = rows["features"]
    frame = pd.DataFrame(
        {
            "dose": np.where(numbers[:, 0] > 1.5, np.nan, numbers[:, 0]),
            "day": pd.Timestamp("2024-06-01") + pd.to_timedelta(100 * numbers[:, 1], "D"),
            "wait": pd.to_timedelta(np.abs(numbers[:, 2]), "D"),
            "site": np.where(numbers[:, 3] > 0, "north", "süd").astype(object),
        }
    )
    frame.loc[:2, "site"] = ["anna@example.org", "ben@example.org", "North"]
    log_odds = rows["scores"][:, 2] / 4
    together = 2 * np.sign(numbers[:, 0]) * np.sign(numbers[:, 3])
    return log_odds, log_odds + together + numbers[:, 1] + numbers[:, 4] > 0, frame


def several_labels(rows):
    one = np.eye(3)[rows["labels"]]
    return one + np.roll(one, 1, axis=0) > 0


def observe(name, item, rows):
    """Named results. Those that start with "continued" come from further learning."""
    if "features" in name:
        return _observe_with_features(name, item, rows)
    if name == "multi-label-stream":
        scores, before = rows["scores"], item.predict_proba(rows["scores"][:4])
        item.partial_fit(scores[-100:], several_labels(rows)[-100:])
        return {"probabilities": before, "continued": item.predict_proba(scores[:4])}
    if "subgroups" in name:
        scores = rows["scores"][:6, -item.n_features_in_ :]
        return {"probabilities": item.predict_proba(scores, subgroups=sites(6))}
    if isinstance(item, gpcal.MultilabelCalibration):
        return {"probabilities": item.predict_proba(rows["scores"][:4]), "slopes": item.slopes_}
    if isinstance(item, gpcal.Comparison):
        return {"rank": item.summary("sharpness")["mean"], "log_loss": item.summary()["mean"]}
    if isinstance(item, gpcal.Estimate):
        return {
            "interval": [item.low, item.estimate, item.high],
            "levels": item.by_subgroup["estimate"],
            "labels needed": item.labels_needed(margin=0.02),
        }
    if isinstance(item, gpcal.Censored):
        return {"ratio": gpcal.metrics.observed_over_expected(item, np.full(len(item), 0.5))}
    if isinstance(item, gpcal.active.Simulation):
        return {"history": item.history, "rows": item.training_rows}
    if isinstance(item, tuple):
        return {key: value for key, value in item._asdict().items() if key != "calibrator"}
    if hasattr(item, "plot"):
        return {key: value for key, value in vars(item).items() if not isinstance(value, str)}
    if hasattr(item, "predict_logits"):
        return {"logits": item.predict_logits(rows["images"][:2])[:, :5]}
    if hasattr(item, "predict_y"):
        return {"probabilities": item.predict_y(rows["scores"][:4])[0].numpy()}
    if not hasattr(item, "fit"):  # a scorer
        fitted = gpcal.NoCalibration(logits=True).fit(rows["scores"], rows["labels"])
        return {"score": item(fitted, rows["scores"], rows["labels"])}
    return _observe_estimator(item, rows)


def _observe_with_features(name, item, rows):
    log_odds, outcomes, frame = visits(rows)
    common, rare, last = slice(3, 12), slice(3), slice(-100, None)
    if hasattr(item, "predict_y"):
        inputs = item.inputs(log_odds[:12], features=frame[:12])
        trained = gpcal.GPCalibration.from_gpflow(item)
        return {
            "probabilities": item.predict_y(inputs)[0].numpy(),
            "bound": item.elbo((inputs, outcomes[:12, None].astype(int))).numpy(),
            "trained": trained.predict_proba(log_odds[common], features=frame[common]),
        }
    if isinstance(item, gpcal.ThresholdChoice):
        return {"accepted": item.accepts(log_odds[3:50], features=frame[3:50])}
    if isinstance(item, gpcal.CalibrationMonitor):
        seen = {"alarm": [item.alarm_ or 0, item.n_rows_], "observed": item.history_["observed"]}
        item.update(log_odds[last], outcomes[last], features=frame[last], time=np.arange(100))
        return seen | {"continued": item.history_["observed"]}
    seen = {
        "probabilities": item.predict_proba(log_odds[common], features=frame[common]),
        "rare levels": item.predict_proba(log_odds[rare], features=frame[rare]),
        "intervals": item.predict_interval(log_odds[common], features=frame[common]),
        "effects": item.feature_effects()["effect"],
    }
    if "gpflow" not in name:
        item.partial_fit(log_odds[last], outcomes[last], features=frame[last])
        seen["continued"] = item.predict_proba(log_odds[common], features=frame[common])
    return seen


def _observe_estimator(estimator, rows):
    scores, labels = rows["scores"], NAMES[rows["labels"]]
    if not hasattr(estimator, "classes_"):
        return {"continued by fit": estimator.fit(scores, labels).predict_proba(scores[:4])}
    if len(estimator.classes_) > len(NAMES):
        scores, labels = rows["wide_scores"], rows["wide_labels"]
    elif len(estimator.classes_) == 2:
        scores, labels = scores[:, 2], rows["labels"] == 2
    new = np.concatenate([scores[:3], 50 * scores[:1]])
    seen = {
        "probabilities": estimator.predict_proba(new),
        "predicted": estimator.predict(new)[:, None] == estimator.classes_,
    }
    for name in ("temperature_", "elbo_", "n_iter_", "n_features_in_", "class_prior_"):
        if hasattr(estimator, name):
            seen[name] = getattr(estimator, name)
    if isinstance(estimator, gpcal.GPCalibration):
        seen["intervals"] = estimator.predict_interval(new[:2])
        seen["curve"] = estimator.latent([-3.0, 0.5, 4.0])
        if not estimator.classwise and estimator.kernel is not None:
            seen["GPflow model"] = estimator.to_gpflow().predict_f(new)[0].numpy()
            seen["continued by fit"] = estimator.fit(scores[:60], labels[:60]).predict_proba(new)
    if hasattr(estimator, "partial_fit") and not np.isnan(getattr(estimator, "elbo_", 0)):
        estimator.partial_fit(scores[-100:], labels[-100:])
        seen["continued by partial_fit"] = estimator.predict_proba(new)
    return seen


class Labels:
    """Validation labels that count the epochs, and interrupt the training after some of them."""

    def __init__(self, labels, n_epochs):
        self.labels, self.left = labels, n_epochs

    def __array__(self, dtype=None, copy=None):
        if not self.left:
            raise InterruptedError
        self.left -= 1
        return self.labels


def train(checkpoint, rows, n_epochs):
    """A run of three epochs, which is interrupted if it needs more than `n_epochs` to finish."""
    images, labels = rows["images"], rows["labels"][: len(rows["images"])]
    network = classifiers.TrainedCNN(
        "densenet40", depth=7, epochs=3, checkpoint=checkpoint, device="cpu", n_workers=0
    )
    return network.fit(images, labels, validation=(images, Labels(labels, n_epochs)))
