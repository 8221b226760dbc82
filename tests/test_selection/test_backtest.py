"""`cross_validate(time=)` fits on the past and tests on the future."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator

import gpcal
from gpcal import cross_validate

from support import mean_loss, simulate_features, simulate_labels


def stream(drift, n_rows=3000):
    rng = np.random.default_rng(0)
    u = 1.5 * rng.normal(size=n_rows)
    return u, 1 * (rng.random(n_rows) < expit(u + drift * (np.arange(n_rows) > n_rows / 2)))


class LatestSeen(BaseEstimator):
    """Scores are times here. It predicts 0.9 if a row is later than all that it saw, else 0.1."""

    def fit(self, X, y):
        self.latest_ = X.max()
        return self

    def predict_proba(self, X):
        return np.where(X[:, 0] > self.latest_, 0.9, 0.1)


@pytest.mark.parametrize("groups", [None, np.arange(400) // 30])
def test_no_test_row_is_as_early_as_a_calibration_row(groups):
    rng = np.random.default_rng(0)
    order = rng.permutation(400)
    days = (np.arange(400) // (7 if groups is None else 30))[order]
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(days if groups is None else order, "D")
    options = {
        "time": time,
        "groups": None if groups is None else groups[order],
        "calibration_size": [50, 200],
    }
    table = cross_validate(
        days / 100, np.ones(400, int), LatestSeen(), classes=[0, 1], n_splits=4, **options
    ).table
    assert len(table) == 8
    assert np.allclose(table["log_loss"], -np.log(0.9))
    assert (table["calibration_size"] % (7 if groups is None else 30) == 0).all()


@pytest.mark.slow
def test_one_fit_and_an_updated_one_are_scored_as_by_hand():
    u, y = stream(2)
    result = cross_validate(u, y, ["none", "gp"], logits=True, time=np.arange(3000), n_splits=3)
    losses = result.table.set_index(["method", "split"])["log_loss"]
    calibrator, parts = gpcal.GPCalibration(logits=True).fit(u[:1500], y[:1500]), []
    assert losses["gp", 2] == pytest.approx(mean_loss(calibrator.predict_proba(u[2500:]), y[2500:]))
    for rows in np.split(np.arange(1500, 2000), 5):
        parts.append(calibrator.predict_proba(u[rows]))
        calibrator.partial_fit(u[rows], y[rows])
    assert losses["gp, updated", 0] == pytest.approx(mean_loss(np.vstack(parts), y[1500:2000]))
    apart = cross_validate(
        u, y, "gp", logits=True, time=np.arange(3000), n_splits=3, n_jobs=2
    ).table
    assert apart["log_loss"].tolist() == pytest.approx(result.table["log_loss"][3:].tolist())
    assert result.updating_pays()
    assert "Updating pays" in str(result)


def test_without_drift_updating_does_not_pay_also_from_a_cache(tmp_path):
    options = {"logits": True, "time": np.arange(1600), "n_splits": 2, "cache": tmp_path}
    first, second = (cross_validate(*stream(0, 1600), "gp", **options) for _ in range(2))
    assert not second.updating_pays()
    assert second.table["log_loss"].tolist() == first.table["log_loss"].tolist()
    assert second.table["log_loss"].nunique() == 4


def test_features_weights_many_classes_and_labels():
    z, y, frame, _ = simulate_features(600, 3)
    options = {
        "logits": True,
        "time": frame["day"],
        "n_splits": 1,
        "sample_weight": 1 + frame["smoker"],
    }
    for data in ((z, y), simulate_labels(600, 3)):
        result = cross_validate(
            *data, "gp", features=frame[["site"]], multilabel=data[1].ndim == 2, **options
        )
        assert result.table["method"].tolist() == ["gp", "gp, updated"]
        assert result.table["reason"].tolist() == ["", ""]


def test_mistakes_are_explained():
    u, y = stream(0, 100)
    for options, message in [
        ({"time": np.zeros(100)}, "same time"),
        ({"time": ["01/02/2026"] * 100}, "Row 0 of time"),
        ({"time": np.arange(100), "split": np.arange(100) < 50}, "only one of them"),
    ]:
        with pytest.raises(ValueError, match=message):
            cross_validate(u, y, "platt", logits=True, **options)
    with pytest.raises(ValueError, match="No method was updated"):
        cross_validate(u, y, "platt", logits=True, n_splits=1).updating_pays()
