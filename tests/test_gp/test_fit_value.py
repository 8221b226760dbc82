"""A fit is one frozen value, and each update carries its parts over as it should."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss

import gpcal
from gpcal import GPCalibration

RNG = np.random.default_rng(0)
U, SITE = 1.5 * RNG.normal(size=6000), RNG.integers(3, size=6000)
Y = RNG.random(6000) < expit(U)


def test_an_update_leaves_the_earlier_fit_as_it_was():
    calibrator = GPCalibration(logits=True).partial_fit(U[:300], Y[:300], subgroups=SITE[:300])
    earlier, expected = calibrator.fit_, calibrator.predict_proba(U[:9], SITE[:9])
    calibrator.partial_fit(U[300:2000] + 1, Y[300:2000], subgroups=SITE[300:2000])
    assert calibrator.fit_.n_rows == 2000
    assert_array_equal(earlier.predict_proba(U[:9], SITE[:9]), expected)
    with pytest.raises(FrozenInstanceError):
        earlier.n_rows = 0


@pytest.mark.parametrize("method", ["gp", "temperature", "isotonic", "bbq", "dirichlet"])
def test_a_fit_adds_one_attribute(method):
    calibrator = gpcal.make_calibrator(method, logits=True).fit(U[:200], Y[:200])
    assert len(vars(calibrator)) == len(calibrator.get_params()) + 1


def test_rows_without_an_error_leave_the_prior_variances_at_their_scales():
    posterior = GPCalibration(logits=True).fit(U[:300], U[:300] > 0).fit_.posterior
    assert_allclose(posterior.prior_variances[1:], np.square([0.25, 0.25, 0.075, 0.07]))


def test_a_stated_prior_moves_every_levels_log_odds_alike():
    scores = U * (1 + SITE)
    fitted = GPCalibration(logits=True).fit(scores, Y, subgroups=SITE)
    before, after = (
        logit(each.predict_proba(scores[:30], SITE[:30])[:, 1])
        for each in (fitted, fitted.with_class_prior(0.1))
    )
    assert_allclose(after - before, logit(0.1) - logit(Y.mean()))


def test_a_straight_common_map_stays_under_the_terms_that_were_fitted_on_it():
    scores = U * 4.0**SITE
    calibrator = GPCalibration(logits=True, forgetting=0).fit(scores, Y, subgroups=SITE)
    line = calibrator.fit_.map.common
    assert len(line.knots) == 2
    calibrator.partial_fit(scores[:500] + 0.01, Y[:500], subgroups=SITE[:500])
    assert calibrator.fit_.map.common is line


@pytest.mark.parametrize(
    ("later", "first_weight", "later_weight"),
    [(slice(200), 1, 1), (slice(200, 400), 5, 5.5)],
    ids=["copies", "another unit of weights"],
)
def test_earlier_rows_count_anew_when_later_ones_change_the_discount(
    later, first_weight, later_weight
):
    stream = GPCalibration(logits=True).partial_fit(
        2 * U[:200], Y[:200], None, [first_weight] * 200
    )
    stream.partial_fit(2 * U[later], Y[later], None, [later_weight] * 200)
    rows, weights = np.r_[:200, later], np.repeat([first_weight, later_weight], 200)
    whole = GPCalibration(logits=True).fit(2 * U[rows], Y[rows], weights)
    assert_allclose(stream.predict_interval(U[:9]), whole.predict_interval(U[:9]), atol=1e-6)


def test_saved_rows_may_be_among_the_copies_that_come_later(tmp_path):
    GPCalibration(logits=True).fit(U[:400], Y[:400]).save(tmp_path / "model.json")
    copies = np.arange(400) // 4
    calibrator = gpcal.load(tmp_path / "model.json").partial_fit(U[copies], Y[copies])
    assert calibrator.fit_.weighting.discount == pytest.approx(4)


def test_the_class_shares_forget_at_the_rate_of_the_stream():
    calibrator = GPCalibration(logits=True, forgetting=0.002).partial_fit(U[:1000], Y[:1000])
    rare = RNG.random(6000) < expit(U - 3)
    for rows in np.split(np.arange(1000, 4000), 6):
        calibrator.partial_fit(U[rows] - 3, rare[rows])
    assert calibrator.class_prior_[1] == pytest.approx(rare[3000:4000].mean(), abs=0.02)


def test_a_stream_moves_its_terms_when_the_scores_widen():
    """With its terms left where the first rows lay, it would lose over 1% against a batch fit."""
    rng = np.random.default_rng(0)
    truth = 2.5 * rng.normal(size=(9000, 5)) * np.where(np.arange(9000) < 1100, 0.15, 1)[:, None]
    labels, centred = (
        (truth + rng.gumbel(size=truth.shape)).argmax(axis=1),
        truth - truth.mean(1)[:, None],
    )
    scores = centred + 0.1 * centred**3
    stream = GPCalibration(logits=True, forgetting=0).fit(scores[:1100], labels[:1100])
    for rows in np.split(np.arange(1100, 4100), 6):
        stream.partial_fit(scores[rows], labels[rows])
    whole = GPCalibration(logits=True).fit(scores[:4100], labels[:4100])
    losses = [
        log_loss(labels[4100:], each.predict_proba(scores[4100:])) for each in (stream, whole)
    ]
    assert losses[0] / losses[1] < 1.01
