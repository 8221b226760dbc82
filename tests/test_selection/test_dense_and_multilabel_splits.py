"""`cross_validate` on dense outputs and on multi-label data."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gpcal import GPCalibration, MultilabelCalibration, PlattScaling, cross_validate, metrics

from support import simulate, simulate_images, simulate_labels


class Spy(BaseEstimator):
    """It fails if an image, whose number is in its scores, is on both sides."""

    def fit(self, X, y):
        self.images_ = set(X[:, 0])
        return self

    def predict_proba(self, X):
        assert not self.images_ & set(X[:, 0])
        return np.full(X.shape, 1 / 3)


def test_no_image_is_divided():
    logits, masks = simulate_images(20, 3)
    logits[:, 0], masks[:, 0] = np.arange(20)[:, None, None], 255
    options = {"logits": True, "class_axis": 1, "ignore_index": 255}
    result = cross_validate(logits, masks, [Spy()], groups=np.arange(20) // 2, **options)
    assert not result.table["failed"].any()
    assert result.n_rows == 20 * 110
    flat = np.moveaxis(logits, 1, -1).reshape(-1, 3), masks.ravel()
    assert cross_validate(*flat, [Spy()], logits=True, ignore_index=255).table["failed"].all()


def test_a_fixed_split_of_images_scores_as_a_fit_by_hand():
    logits, masks = simulate_images(20, 3)
    masks[:, 0], options = 255, {"class_axis": 1, "ignore_index": 255}
    result = cross_validate(logits, masks, "gp", logits=True, split=np.arange(20) < 12, **options)
    p = (
        GPCalibration(logits=True, **options)
        .fit(logits[:12], masks[:12])
        .predict_proba(logits[12:])
    )
    assert result.table["log_loss"][0] == pytest.approx(metrics.log_loss(masks[12:], p, **options))
    with pytest.raises(ValueError, match="has its own ignore_index"):
        cross_validate(*simulate(), GPCalibration(ignore_index=255), logits=True)


def test_several_labels_score_as_fits_by_hand():
    log_odds, labels = simulate_labels(400, 3)
    scores, y = 3 * log_odds, labels.astype(float)
    y[:50, 1] = np.nan
    methods = {"none": "none", "gp": "gp", "platt": "platt", "other": LogisticRegression()}
    options = {"logits": True, "multilabel": True, "split": np.arange(400) < 200}
    result = cross_validate(scores, y, methods, **options)
    apart = [
        PlattScaling(logits=True, ignore_index=np.nan)
        .fit(x[:200], own[:200])
        .predict_proba(x[200:])[:, 1]
        for x, own in zip(scores.T, y.T, strict=True)
    ]
    shared = (
        MultilabelCalibration(logits=True).fit(scores[:200], y[:200]).predict_proba(scores[200:])
    )
    expected = [
        log_loss(labels[200:].ravel(), p.ravel())
        for p in (expit(scores[200:]), shared, np.transpose(apart))
    ]
    np.testing.assert_allclose(result.table["log_loss"][:3], expected)
    assert not result.table["failed"].any()
    assert result.recommend() is not None


def test_the_multilabel_calibrator_declares_the_data_and_weights_reach_it():
    log_odds, labels = simulate_labels(300, 3)
    methods, weights = ["none", MultilabelCalibration()], np.linspace(0, 2, 300)
    result = cross_validate(expit(3 * log_odds), labels, methods, sample_weight=weights, n_splits=4)
    assert result.recommend() == "MultilabelCalibration"
    with pytest.raises(ValueError, match="MultilabelCalibration"):
        cross_validate(log_odds, labels, logits=True)
