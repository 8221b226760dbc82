"""Scores of any rank, `class_axis` and `ignore_index`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import gpcal
from gpcal import GPCalibration, TemperatureScaling

from support import mean_loss, simulate, simulate_images


def test_maps_give_the_same_as_their_rows(make):
    """With one pixel in each image, no row depends on another."""
    logits, labels = simulate(120, 3)
    maps, masks = np.full((120, 3, 2, 4), np.nan), np.full((120, 2, 4), 255, np.uint8)
    maps[:, :, 1, 2], masks[:, 1, 2] = logits, labels
    dense = make(logits=True, class_axis=1, ignore_index=255).fit(maps, masks)
    new = np.random.default_rng(1).normal(size=(2, 3, 5, 4))
    p, flat = dense.predict_proba(new), make(logits=True).fit(logits, labels)
    assert p.shape == new.shape
    np.testing.assert_allclose(p[1, :, 3].T, flat.predict_proba(new[1, :, 3].T), atol=0.01)
    np.testing.assert_array_equal(dense.predict(new), p.argmax(axis=1))


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1, -3])
def test_any_axis_may_hold_the_classes(axis, tmp_path):
    logits, labels = simulate(120, 3)
    scores = np.moveaxis(logits.reshape(4, 5, 6, 3), -1, axis)
    masks = labels.reshape(4, 5, 6).copy()
    masks[0] = -100
    fitted = TemperatureScaling(logits=True, class_axis=axis, ignore_index=-100).fit(scores, masks)
    expected = TemperatureScaling(logits=True).fit(logits[30:], labels[30:]).temperature_
    assert fitted.temperature_ == pytest.approx(expected)
    fitted.save(tmp_path / "model.json")
    p = gpcal.load(tmp_path / "model.json").predict_proba(scores)
    np.testing.assert_allclose(p, softmax(scores / expected, axis=axis), rtol=1e-6)
    assert fitted.score(scores, masks) == np.mean(logits[30:].argmax(axis=1) == labels[30:])


def test_a_matrix_may_have_its_classes_first():
    logits, labels = simulate(50, 3)
    fitted = TemperatureScaling(logits=True, class_axis=0).fit(logits.T, labels)
    expected = TemperatureScaling(logits=True).fit(logits, labels).predict_proba(logits)
    np.testing.assert_allclose(fitted.predict_proba(logits.T), expected.T)
    with pytest.raises(ValueError, match="class_axis=0"):
        TemperatureScaling(logits=True).fit(logits.T, labels)


def test_one_channel_and_masks_with_a_channel_or_one_hot():
    logits, masks = simulate_images(6, 2)
    plain = TemperatureScaling(logits=True, class_axis=1).fit(logits, masks)
    one_hot = np.stack([masks == 0, masks == 1], axis=1)
    for X, y in [(np.diff(logits, axis=1), masks[:, None]), (logits, one_hot)]:
        fitted = TemperatureScaling(logits=True, class_axis=1).fit(X, y)
        np.testing.assert_allclose(fitted.predict_proba(X), plain.predict_proba(logits), rtol=1e-6)


@pytest.mark.parametrize("marker", [-100, "void", np.nan])
def test_ignore_index_on_flat_rows_keeps_names_weights_and_subgroups(marker):
    logits, labels = simulate(90, 2)
    names = np.array(["b", "a"] if marker == "void" else [7, 3], object)
    frame, y = pd.DataFrame(logits, columns=list(map(str, names))), pd.Series(list(names[labels]))
    weights, sites = np.linspace(0.5, 1, 90), np.arange(90) % 4
    y = y.where(np.arange(90) >= 30, marker)
    fitted = GPCalibration(logits=True, ignore_index=marker).fit(frame, y, weights, sites)
    expected = GPCalibration(logits=True).fit(frame[30:], y[30:], weights[30:], sites[30:])
    assert fitted.classes_.tolist() == names.tolist()
    np.testing.assert_array_equal(
        fitted.predict_proba(frame, sites), expected.predict_proba(frame, sites)
    )


def test_weights_and_subgroups_may_be_given_per_example():
    logits, masks = simulate_images(8, 3)
    weights, sites = np.linspace(0, 1, 8), np.arange(8) % 2
    first, second = (
        GPCalibration(logits=True, class_axis=1).fit(logits, masks, own, sites)
        for own in (weights, np.broadcast_to(weights[:, None, None], masks.shape))
    )
    p = first.predict_proba(logits, sites)
    np.testing.assert_array_equal(p, second.predict_proba(logits, sites))
    np.testing.assert_allclose(p[3:4], first.predict_proba(logits[3:4], [1]))
    with pytest.raises(ValueError, match=r"each of the 8 examples, or for each position"):
        first.fit(logits, masks, np.ones(5))


def test_errors_name_the_likely_axis_and_the_position():
    logits, masks = simulate_images(4, 3)
    with pytest.raises(ValueError, match=r"need labels of shape \(4, 3, 12\).*pass class_axis=1"):
        GPCalibration(logits=True).fit(logits, masks)
    with pytest.raises(ValueError, match="resize logits"):
        GPCalibration(logits=True, class_axis=1).fit(logits[..., ::2], masks)
    with pytest.raises(ValueError, match="class_axis is 4"):
        GPCalibration(logits=True, class_axis=4).fit(logits, masks)
    fitted = GPCalibration(logits=True, class_axis=1, ignore_index=255).fit(logits, masks)
    with pytest.raises(ValueError, match="set class_axis=3"):
        fitted.predict_proba(np.moveaxis(logits, 1, -1))
    with pytest.raises(ValueError, match="No label differs from ignore_index=255"):
        fitted.fit(logits, np.full_like(masks, 255))
    masks[0], logits[2, 1, 5, 7] = 255, np.nan
    for call in (lambda: fitted.fit(logits, masks), lambda: fitted.predict(logits)):
        with pytest.raises(ValueError, match=r"NaN, first in position \(2, 5, 7\)"):
            call()
    with pytest.raises(ValueError, match="ignore_index=255"):
        GPCalibration(logits=True, class_axis=1).fit(logits[:2], masks[:2])


def test_a_wrong_axis_of_the_same_length_is_refused():
    logits, labels = simulate(400, 5)
    with pytest.raises(ValueError, match=r"pass class_axis=1.*otherwise class_axis=2"):
        TemperatureScaling(logits=True).fit(
            logits.reshape(80, 5, 5).transpose(0, 2, 1), labels.reshape(80, 5)
        )


def test_the_design_effect_is_that_of_equal_correlation():
    """Kish: 1 + (m − 1)·ρ for clusters of m rows, where here each pixel has nine near copies."""
    logits, labels = simulate(3000, 3)
    noise = 1e-3 * np.random.default_rng(0).normal(size=(300, 100, 3))
    tokens = logits.repeat(10, axis=0).reshape(300, 100, 3) + noise
    fitted = GPCalibration(logits=True).fit(tokens, labels.repeat(10).reshape(300, 100))
    assert fitted.fit_.weighting.discount == pytest.approx(10, rel=0.2)
    assert "for copies, groups or weights" in fitted.summary()


@pytest.mark.parametrize("as_stream", [False, True])
def test_correlated_pixels_widen_intervals_and_cost_no_log_loss(as_stream):
    logits, masks = simulate_images(1030, 3)
    dense = GPCalibration(logits=True, class_axis=1)
    for image in range(30) if as_stream else ():
        dense.partial_fit(logits[image : image + 1], masks[image : image + 1])
    dense = dense if as_stream else dense.fit(logits[:30], masks[:30])
    rows, labels = np.moveaxis(logits, 1, -1).reshape(1030, -1, 3), masks.reshape(1030, -1)
    flat = GPCalibration(logits=True).fit(rows[:30].reshape(-1, 3), labels[:30].ravel())
    new, truth = rows[30:, 0], labels[30:, 0]
    true = softmax(new[:200] / 2, axis=1)
    wide, narrow = (own.predict_interval(new[:200]) for own in (dense, flat))
    assert np.mean(wide[1] - wide[0]) > np.mean(narrow[1] - narrow[0])
    assert np.mean((wide[0] <= true) & (true <= wide[1])) > 0.75
    assert np.mean((narrow[0] <= true) & (true <= narrow[1])) < 0.6
    assert mean_loss(dense.predict_proba(new), truth) < mean_loss(flat.predict_proba(new), truth)
