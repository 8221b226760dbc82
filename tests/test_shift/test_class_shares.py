"""Changed class shares: known, estimated, and when more than they has changed."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import gpcal
from gpcal import GPCalibration, TemperatureScaling

from support import ROOT, data_folder, mean_loss, real_split, simulate


def redrawn(labels, shares, n_rows, rng):
    """Rows with these class shares, and no row twice."""
    chances = (shares / np.maximum(np.bincount(labels, minlength=len(shares)), 1))[labels]
    kept = np.flatnonzero(rng.random(len(labels)) < chances / chances.max())
    return rng.permutation(kept)[:n_rows]


@pytest.mark.parametrize("prior", [[0.7, 0.2, 0.1], {"c": 0.1, "a": 0.7, "b": 0.2}], ids=str)
def test_known_shares_follow_bayes_rule_and_are_saved(make, prior, tmp_path):
    z, y = simulate(600, 3)
    calibrator = make(logits=True).fit(z, np.array([*"abc"])[y])
    assert_allclose(calibrator.class_prior_, np.bincount(y) / 600)
    before = calibrator.predict_proba(z)
    expected = before * [0.7, 0.2, 0.1] / calibrator.class_prior_
    calibrator.with_class_prior([0, 0, 1]).with_class_prior(prior).save(tmp_path / "model.json")
    loaded = gpcal.load(tmp_path / "model.json")
    if getattr(loaded, "monotone", False):  # No class may fall behind one with a lower score.
        expected = np.where(z[:, None] <= z[:, :, None], expected[:, None], 0).max(axis=2)
    assert_allclose(loaded.predict_proba(z), expected / expected.sum(axis=1, keepdims=True))
    assert_allclose(loaded.class_prior_, [0.7, 0.2, 0.1])
    assert loaded.check_shift(z).p_value < 1e-6 < 0.99 < calibrator.check_shift(z).p_value
    assert_array_equal(calibrator.predict_proba(z), before)


@pytest.mark.parametrize("name", ["ji_adult_lr", "rare_toxic_identity_hate"])
def test_undersampled_negatives_are_corrected(name):
    logits, (scores, labels), (new, truth) = real_split(name, 5000)
    kept = (labels == 1) | (np.arange(5000) % 10 == 0)
    corrected = GPCalibration(logits=logits).fit(scores[kept], labels[kept])
    corrected = corrected.with_class_prior(labels.mean())
    whole = GPCalibration(logits=logits).fit(scores, labels)
    losses = [mean_loss(c.predict_proba(new), truth) for c in (corrected, whole)]
    print(f"{name}: corrected / all rows {losses[0] / losses[1]:.3f}")
    assert losses[0] <= 1.02 * losses[1]
    (lower, upper), p = corrected.predict_interval(new[:20]), corrected.predict_proba(new[:20])
    assert ((lower < p) & (p < upper)).all()


@pytest.mark.parametrize("n_classes", [2, 5, 30])
def test_adapt_finds_new_shares_and_leaves_old_ones(n_classes):
    (z, y), rng = simulate(40_000, n_classes, spread=3), np.random.default_rng(0)
    calibrator = GPCalibration(logits=True).fit(2 * z[:2000], y[:2000])
    shares = softmax(np.linspace(0, 2.5, n_classes))
    rows = 2000 + redrawn(y[2000:], shares, 5000, rng)
    assert np.abs(calibrator.adapt(2 * z[rows]).class_prior_ - shares).sum() < 0.15
    assert_array_equal(calibrator.adapt(2 * z[2000:5000]).class_prior_, calibrator.class_prior_)
    with pytest.raises(ValueError, match=r"More than the class shares.*new labels.*force=True"):
        calibrator.adapt(z[rows])
    assert calibrator.adapt(z[rows], force=True).class_prior_[-1] > calibrator.class_prior_[-1]


@pytest.mark.slow
@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 200), (2, 2000), (10, 1000)])
def test_both_tests_keep_their_level(n_classes, n_rows):
    unchanged, shifted = [], []
    for seed in range(100):
        (z, y), rng = simulate(n_rows + 6000, n_classes, seed=seed), np.random.default_rng(seed)
        calibrator = TemperatureScaling(logits=True).fit(z[6000:], y[6000:])
        rows = redrawn(y[:6000], rng.dirichlet(np.full(n_classes, 2)), 2000, rng)
        unchanged.append(calibrator.check_shift(z[:2000]).p_value)
        shifted.append(calibrator.check_shift(z[rows]).label_shift_p_value)
    alarms = np.mean(np.array([unchanged, shifted]) < 0.05, axis=1)
    print(f"{n_classes} classes, {n_rows} rows: false alarms at 5% {alarms}")
    assert alarms.max() <= 0.11  # three standard errors
    assert min(shifted) > 1e-4


def test_a_real_change_of_the_inputs_is_refused():
    with np.load(data_folder() / "shift" / "housing_california_regions.npz") as data:
        scores, labels, is_new = data["scores"], data["labels"], data["is_target"]
    with pytest.raises(ValueError, match="More than the class shares"):
        GPCalibration().fit(scores[~is_new], labels[~is_new]).adapt(scores[is_new])


def test_a_stream_keeps_its_shares_up_to_date():
    (z, y), stream = simulate(900, 3), GPCalibration(logits=True)
    for rows in np.split(np.arange(900), [1, 300]):
        stream.partial_fit(z[rows], y[rows])
    assert_allclose(stream.class_prior_, np.bincount(y) / 900)
    stated = stream.with_class_prior(pd.Series([0.5, 0.3, 0.2])).partial_fit(z[:9], y[:9])
    moved = [0.5, 0.3, 0.2] * np.bincount(np.append(y, y[:9])) / np.bincount(y)
    assert_allclose(stated.class_prior_, moved / moved.sum(), atol=1e-4)


def test_noisy_shares_of_many_classes_lean_towards_equal_ones():
    prior = TemperatureScaling(logits=True).fit(*simulate(300, 200)).class_prior_
    assert_allclose(prior, 1 / 200, rtol=0.5)


@pytest.mark.parametrize("prior", [[1, 1], [0.5, 0.25, 0.25], [-1, 2], {"a": 1}, [np.nan, 1]])
def test_bad_shares(prior):
    with pytest.raises(ValueError, match="class_prior must"):
        TemperatureScaling(logits=True).fit(*simulate(50, 2)).with_class_prior(prior)


def test_an_old_fit_says_that_it_kept_no_shares():
    old = gpcal.load(ROOT / "tests" / "saved" / "format-1" / "gp.model.json")
    with pytest.raises(ValueError, match="has no class shares"):
        old.with_class_prior([0.2, 0.3, 0.5])


def test_a_class_without_calibration_rows_counts_as_half_a_row():
    z, _ = simulate(1000, 4)
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    with pytest.warns(UserWarning, match="3"):
        calibrator = GPCalibration(logits=True).fit(z, labels)
    assert calibrator.class_prior_ == pytest.approx(np.array([900.5, 90.5, 10.5, 0.5]) / 1002)


@pytest.mark.parametrize("n_rows", [20, 1000])
def test_adapt_starts_from_a_stated_prior(n_rows):
    rng = np.random.default_rng(0)
    truth = rng.normal(-4, 1.5, 40_000)
    p, y = expit(1.5 * truth + 1), rng.random(40_000) < expit(truth)
    kept = np.flatnonzero(y[:20_000] | (rng.random(20_000) < 0.05))
    stated = GPCalibration().fit(p[kept], y[kept]).with_class_prior(y.mean())
    for rows in np.split(p[20_000 : 20_000 + 10 * n_rows], 10):
        assert stated.adapt(rows).class_prior_[1] == pytest.approx(y.mean(), rel=0.25)
    more = 20_000 + redrawn(1 * y[20_000:], np.array([0.7, 0.3]), 2000, rng)
    assert stated.adapt(p[more]).class_prior_[1] == pytest.approx(0.3, abs=0.06)


def test_scores_that_say_little_cannot_tell_the_shares():
    z, y = simulate(4000, 2, spread=0.05)
    with pytest.raises(ValueError, match=r"too little.*with_class_prior"):
        GPCalibration(logits=True).fit(z[:2000], y[:2000]).adapt(z[2000:])


@pytest.mark.parametrize(
    ("name", "most"),
    [("sport_mlb_538", 1.01), ("sport_nba_538", 1.01), ("housing_california", 1.05)],
)
def test_adapting_to_each_block_of_a_real_stream_does_little_harm(name, most):
    table = pd.read_parquet(data_folder() / "streams" / f"{name}.parquet")
    p, y = table["score"].to_numpy(float), table["label"].to_numpy()
    fitted, blocks = GPCalibration().fit(p[:2000], y[:2000]), []
    for start in range(2250, len(y), 250):
        current = fitted
        with suppress(ValueError):
            current = fitted.adapt(p[start - 250 : start])
        blocks.append(current.predict_proba(p[start : start + 250]))
    ratio = mean_loss(np.vstack(blocks), y[2250:]) / mean_loss(
        fitted.predict_proba(p[2250:]), y[2250:]
    )
    print(f"{name}: adapted / unchanged {ratio:.3f}")
    assert ratio <= most


def test_features_tell_the_shares_where_the_scores_cannot(tmp_path):
    def rows(rate, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(3000) < rate
        return rng.normal(0.05 * y), y, pd.DataFrame({"marker": rng.normal(2.0 * y)})

    (scores, y, frame), (new, _, new_frame) = rows(0.5, 0), rows(0.2, 1)
    calibrator = GPCalibration(logits=True).fit(scores, y, features=frame)
    assert calibrator.check_shift(new, features=new_frame).class_prior[1] == pytest.approx(
        0.2, abs=0.03
    )
    assert calibrator.adapt(new, features=new_frame).class_prior_[1] == pytest.approx(0.2, abs=0.04)
    assert_array_equal(
        calibrator.adapt(scores, features=frame).class_prior_, calibrator.class_prior_
    )
    with pytest.raises(ValueError, match="say too little"):
        calibrator.adapt(new)
    with pytest.raises(ValueError, match="More than the class shares has changed"):
        calibrator.adapt(scores, features=frame + 1.5)
    with pytest.raises(ValueError, match="had no features"):
        TemperatureScaling(logits=True).fit(scores, y).check_shift(new, features=new_frame)
