"""New rows that are unlike those of the fit: in their scores, features or class shares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import gpcal
from gpcal import GPCalibration, choose_threshold

from support import draw_labels


def draw(n_rows, seed=0, shift=0.0, centre=0.0):
    rng = np.random.default_rng([n_rows, seed])
    z = centre + 1.5 * rng.normal(size=n_rows)
    return expit(z), 1 * (rng.random(n_rows) < expit(z + shift))


@pytest.mark.parametrize("has_a_zero", [False, True])
def test_beyond_its_scores_a_fit_is_unsure_and_promises_nothing(has_a_zero):
    p, y = draw(2000)
    low, high = np.append(p[p < 0.8], [0] * has_a_zero), np.array([0.99, 1.0])
    calibrator = GPCalibration().fit(low, np.append(y[p < 0.8], [0] * has_a_zero))
    lower, upper = calibrator.predict_interval([0.5, *high])
    assert upper[0, 1] - lower[0, 1] < 0.1
    assert (lower[1:, 1] < 0.8).all()
    assert (upper[1:, 1] > 0.99).all()
    assert choose_threshold(calibrator, high.repeat(500), precision=0.9).threshold is None
    assert choose_threshold(GPCalibration().fit(p, y), p, precision=0.9).share > 0.02


def test_the_same_holds_among_several_classes():
    rng = np.random.default_rng(0)
    z = 4 * rng.normal(size=(6000, 3))
    y, is_doubtful = draw_labels(z, rng), softmax(z, axis=1).max(axis=1) < 0.8
    doubtful, whole = (
        GPCalibration(logits=True).fit(z[rows], y[rows]) for rows in (is_doubtful, slice(None))
    )
    lowest = [fit.predict_interval([[9, 0, 0]])[0][0, 0] for fit in (doubtful, whole)]
    assert lowest[0] < 0.9 < 0.99 < lowest[1]
    shares = [choose_threshold(fit, z, precision=0.97).share for fit in (doubtful, whole)]
    assert shares[0] == 0
    assert shares[1] > 0.5


@pytest.mark.slow
def test_a_promised_recall_holds_although_some_events_have_low_scores():
    broken = 0
    for seed in range(100, 130):
        rng = np.random.default_rng(seed)
        p = expit(2 * rng.normal(size=4000) - 4)
        chances = 0.005 + 0.995 * p
        fit = GPCalibration().fit(p[:1000], rng.random(1000) < chances[:1000])
        accepted = choose_threshold(fit, p, recall=0.95).accepts(p)
        broken += chances[accepted].sum() < 0.95 * chances.sum()
    assert broken <= 6


AGE = np.random.default_rng(0).uniform(20, 90, 4000)
P, Y = draw(4000, shift=(AGE - 55) / 20)


def test_a_correction_fades_beyond_the_range_that_taught_it():
    calibrator = GPCalibration().fit(P, Y, features={"age": AGE})
    ages = np.array([89, 90.5, 95, 200, 365 * 30, -400])
    p = calibrator.predict_proba(np.full(6, 0.5), features={"age": ages})[:, 1]
    shifts = (
        np.log(p / (1 - p))
        - np.diff(np.log(calibrator.fit_.without_features().predict_proba([0.5])))[0]
    )
    assert shifts[0] > 1
    assert_allclose(shifts, shifts[0] * np.array([1, 1, 0.5, 0, 0, 0]), atol=1e-9)
    alone = [calibrator.predict_proba([0.5], features={"age": [age]})[0, 1] for age in ages]
    assert_allclose(alone, p)


def test_next_year_does_not_get_the_correction_of_the_last_week():
    days = np.random.default_rng(0).uniform(0, 730, 8000)
    p, y = draw(8000, shift=np.cos(2 * np.pi * days / 365))
    dates = pd.DataFrame({"date": pd.Timestamp("2025") + pd.to_timedelta(days, "D")})
    old, new = days < 365, days >= 365
    calibrator = GPCalibration().fit(p[old], y[old], features=dates[old])
    with_dates = log_loss(y[new], calibrator.predict_proba(p[new], features=dates[new]))
    assert with_dates <= log_loss(y[new], GPCalibration().fit(p[old], y[old]).predict_proba(p[new]))


def test_later_rows_extend_the_range():
    calibrator = GPCalibration(forgetting=0).fit(P, Y, features={"age": AGE})
    p, y = draw(500, shift=1.75)
    calibrator.partial_fit(p, y, features={"age": np.linspace(100, 120, 500)})
    assert calibrator.predict_proba([0.5], features={"age": [110]})[0, 1] > 0.8


DAYS = pd.Timestamp("2025") + pd.to_timedelta(AGE, "D")
WORDS = np.where(AGE > 55, "old", "young")


@pytest.mark.parametrize("later", [AGE, DAYS, WORDS], ids=["numbers", "dates", "words"])
@pytest.mark.parametrize("first", [np.nan, None], ids=["NaN", "None"])
def test_a_column_that_was_empty_is_learned_once_it_has_values(first, later, tmp_path):
    assert_is_learned([first] * 1200, later, tmp_path)


def test_a_column_that_was_constant_is_learned_once_it_varies(tmp_path):
    assert_is_learned(np.zeros(1200), AGE, tmp_path)


def assert_is_learned(first, later, tmp_path):
    def loss(column):
        fit = GPCalibration().fit(
            P[:1200], Y[:1200], features={"age": column, "site": Y[:1200] * 0}
        )
        fit.save(tmp_path / "model.json")
        fit, new = gpcal.load(tmp_path / "model.json"), pd.DataFrame({"age": later, "site": 0})
        fit.partial_fit(P[1200:3000], Y[1200:3000], features=new[1200:3000])
        fit.save(tmp_path / "model.json")
        fit = gpcal.load(tmp_path / "model.json")
        return log_loss(Y[3000:], fit.predict_proba(P[3000:], features=new[3000:]))

    assert loss(first) < 1.02 * loss(later[:1200]) < 0.97 * log_loss(Y[3000:], P[3000:])


def undersampled(n_rows, seed):
    p, y = draw(8 * n_rows, seed, centre=-3)
    kept = (y == 1) | (np.arange(len(y)) % 10 == 0)
    return p[kept], y[kept]


RARE_P, RARE_Y = draw(20_000, centre=-3)


@pytest.mark.parametrize("batch_size", [40, 2000])
@pytest.mark.parametrize("source", ["sampled", "population"])
def test_after_a_stated_prior_new_rows_may_be_sampled_either_way(source, batch_size):
    calibrator = GPCalibration(forgetting=0).fit(*undersampled(500, 1))
    calibrator = calibrator.with_class_prior(RARE_Y.mean())
    p, y = undersampled(1500, 2) if source == "sampled" else draw(2000, 2, centre=-3)
    for start in range(0, 2000, batch_size):
        calibrator.partial_fit(p[start : start + batch_size], y[start : start + batch_size])
    assert calibrator.predict_proba(RARE_P)[:, 1].mean() == pytest.approx(RARE_Y.mean(), rel=0.1)


def test_new_labels_move_a_stated_prior_that_was_that_of_the_rows():
    calibrator = GPCalibration().fit(RARE_P[:2000], RARE_Y[:2000])
    p, y = draw(20_000, 1, shift=1, centre=-3)
    calibrator = calibrator.with_class_prior(RARE_Y[:2000].mean()).partial_fit(p, y)
    assert calibrator.predict_proba(p)[:, 1].mean() == pytest.approx(y.mean(), rel=0.07)


def test_new_labels_that_suit_neither_reading_get_a_question():
    calibrator = GPCalibration().fit(*undersampled(500, 1)).with_class_prior(RARE_Y.mean())
    before = calibrator.fit_
    with pytest.raises(ValueError, match=r"with_class_prior .* unclear how they were sampled"):
        calibrator.partial_fit(*draw(3000, 2, shift=1.15, centre=-3))
    assert calibrator.fit_ is before
