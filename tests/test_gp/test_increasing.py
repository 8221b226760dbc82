"""A higher score never gets a lower risk."""

import numpy as np
import pytest
from scipy.special import expit

import gpcal
from gpcal import GPCalibration

from support import mean_loss, real_split

GRID = np.unique([0, 5e-324, *expit(np.sinh(np.linspace(-7, 4, 5001))), 1])


def dipping(seed, n_rows=50):
    """Too few rows to tell, with errors among the highest scores."""
    rng = np.random.default_rng(seed)
    p = np.sort(expit(2.5 * rng.normal(size=n_rows)))
    y = rng.random(n_rows) < p
    y[-3:] = False
    return p, y


def falls(calibrator):
    return np.diff(calibrator.predict_proba(GRID)[:, 1]).min() < -1e-15


@pytest.mark.parametrize("options", [{}, {"increasing": True}, {"monte_carlo": True}], ids=str)
@pytest.mark.slow
def test_the_order_is_kept_where_a_free_fit_dips(options, tmp_path):
    assert sum(falls(GPCalibration(increasing=False).fit(*dipping(s))) for s in range(12)) >= 3
    for seed in range(12):
        GPCalibration(**options).fit(*dipping(seed)).save(tmp_path / "model.json")
        calibrator = gpcal.load(tmp_path / "model.json")
        assert not falls(calibrator)
        assert (np.diff(calibrator.predict_proba([0.82, 0.9975, 0.9999])[:, 1]) > 0).all()
        assert not falls(calibrator.partial_fit(*dipping(seed + 99, 20)))


def test_clear_evidence_against_the_order_is_followed_and_reported():
    rng = np.random.default_rng(0)
    p = rng.random(3000)
    y = rng.random(3000) < np.where(p < 0.8, p, 0.2)
    with pytest.warns(UserWarning, match="Higher scores do not always.*increasing"):
        free = GPCalibration().fit(p, y)
    assert falls(free)
    assert "not increasing" in free.summary()
    assert not falls(GPCalibration(increasing=True).fit(p, y))
    assert not falls(GPCalibration(increasing=True).fit(p, rng.random(3000) > p))


@pytest.mark.parametrize(
    "name", ["cleanlab_imdb", "ji_adult_gaussiannb", "rare_toxic_identity_hate"]
)
@pytest.mark.parametrize("size", [100, 1000])
def test_the_guarantee_costs_little(name, size):
    logits, fit, (scores, labels) = real_split(name, size)
    kept, free = (
        mean_loss(
            GPCalibration(logits=logits, increasing=flag).fit(*fit).predict_proba(scores), labels
        )
        for flag in (True, False)
    )
    assert kept <= 1.005 * free


def test_bad_values():
    with pytest.raises(ValueError, match="needs two classes"):
        GPCalibration(increasing=True).fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="must be True or False"):
        GPCalibration(increasing="yes").fit(*dipping(0))
