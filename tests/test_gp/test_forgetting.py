"""`forgetting="auto"` follows the rate that has lately predicted best."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

import gpcal
from gpcal import GPCalibration

from support import data_folder, draw_labels, mean_loss


def drifting(n_rows, n_classes, size):
    """Logits, and labels whose first class comes and goes by this `size` in the log-odds."""
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(n_rows, n_classes))
    truth = logits + np.outer(size * np.sin(np.arange(n_rows) / 300), np.arange(n_classes) == 0)
    return 2 * logits, draw_labels(truth, rng)


def predicted_in_turn(calibrator, scores, labels, batch=200, **columns):
    """The log-loss of each batch after the first 1,000 rows, before it is learned."""
    calibrator.fit(scores[:1000], labels[:1000], **{name: x[:1000] for name, x in columns.items()})
    parts = []
    for start in range(1000, len(labels), batch):
        rows = slice(start, start + batch)
        further = {name: x[rows] for name, x in columns.items()}
        parts.append(calibrator.predict_proba(scores[rows], features=further.get("features")))
        calibrator.partial_fit(scores[rows], labels[rows], **further)
    return mean_loss(np.vstack(parts), labels[1000:])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_is_nearly_as_good_as_the_best_rate(n_classes):
    data, auto = drifting(4000, n_classes, 2.5), GPCalibration(logits=True)
    none, fast = (
        predicted_in_turn(GPCalibration(logits=True, forgetting=f), *data) for f in (0, 0.01)
    )
    assert predicted_in_turn(auto, *data) < fast + 0.3 * (none - fast) < none
    assert auto.forgetting_ == 0.01
    assert "about the last 100 rows count" in auto.summary()


def test_without_drift_it_forgets_nothing():
    scores, labels = drifting(4000, 3, 0)
    auto, none = GPCalibration(logits=True), GPCalibration(logits=True, forgetting=0)
    assert predicted_in_turn(auto, scores, labels, 500) == predicted_in_turn(
        none, scores, labels, 500
    )
    assert auto.forgetting_ == 0


@pytest.mark.slow
def test_it_follows_the_drift_of_a_weighted_feature():
    rng = np.random.default_rng(0)
    u, site, weights = (
        rng.normal(size=4000),
        rng.choice(["a", "b"], 4000),
        rng.uniform(0.5, 2, 4000),
    )
    labels = rng.random(4000) < expit(
        u + np.where((site == "a") ^ (np.arange(4000) > 1500), 1.5, -1.5)
    )
    losses = [
        predicted_in_turn(
            GPCalibration(logits=True, forgetting=f),
            u,
            1 * labels,
            250,
            features=site,
            sample_weight=weights,
        )
        for f in ("auto", 0)
    ]
    assert losses[0] < 0.85 * losses[1]


def test_its_choice_survives_a_file_a_pickle_and_a_stated_prior_and_stays_small(tmp_path):
    (scores, labels), auto, path = (
        drifting(4200, 2, 2.5),
        GPCalibration(logits=True),
        tmp_path / "m.json",
    )
    predicted_in_turn(auto, scores[:2600], labels[:2600])
    auto.save(path)
    size, copies = path.stat().st_size, [gpcal.load(path), pickle.loads(pickle.dumps(auto))]
    stated = auto.with_class_prior(1.02 * auto.class_prior_[1])
    for calibrator in (auto, stated, *copies):
        for rows in np.split(np.arange(2600, 4200), 4):
            calibrator.partial_fit(scores[rows], labels[rows])
        assert calibrator.forgetting_ == 0.01
    assert 1 < stated.class_prior_[1] / auto.class_prior_[1] < 1.03
    assert_array_equal(copies[1].predict_proba(scores), auto.predict_proba(scores))
    assert np.abs(copies[0].predict_proba(scores) - auto.predict_proba(scores)).mean() < 0.005
    auto.save(path)
    assert path.stat().st_size < 1.2 * size
    assert auto.fit(scores, labels).forgetting_ == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Higher scores do not always")
def test_the_housing_stream():
    table = pd.read_parquet(data_folder() / "streams" / "housing_california.parquet")
    data = table["score"].to_numpy(float), table["label"].to_numpy(int)
    auto, fast = (
        predicted_in_turn(GPCalibration(forgetting=f), *data, 100) for f in ("auto", 0.01)
    )
    assert auto < 1.015 * fast
