"""A column that has broken is named, without labels, and an honest change is left alone."""

import numpy as np
import pandas as pd
import pytest

import gpcal


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.6, n_rows),
            "gains": rng.lognormal(7, 1, n_rows) * (rng.random(n_rows) < 0.1),
            "rating": rng.integers(1, 6, n_rows),
            "month": rng.integers(1, 13, n_rows),
            "smoker": rng.integers(2, size=n_rows),
            "site": rng.choice(["north", "south", "west"], n_rows),
            "day": pd.Timestamp("2025") + pd.to_timedelta(rng.integers(365, size=n_rows), "D"),
        }
    )


P = np.random.default_rng(0).random(1000)
Y, NEW = np.random.default_rng(1).random(1000) < P, table(1000, 2)


@pytest.fixture(scope="module")
def fitted():
    return gpcal.GPCalibration().fit(P, Y, features=table(1000, 3))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"income": 100 * NEW["income"]}, "'income' lies far above the fit's range in 100%"),
        ({"income": NEW["income"] / 1000}, "'income' lies far below"),
        ({"income": 0}, "'income' lies far below"),
        ({"income": np.nan}, "'income' is empty in 100% of the rows, against 0% in the fit"),
        ({"gains": 100 * NEW["gains"]}, "'gains' lies far above"),
        ({"rating": 20 * NEW["rating"]}, "'rating' lies far above"),
        ({"site": NEW["site"].replace("north", "N")}, "'site' has a new or rare level"),
        ({"site": NEW["site"].where(P < 0.5)}, "'site' is empty"),
        ({"day": None}, "'day' is empty"),
    ],
)
def test_a_broken_column_is_named(change, words, fitted):
    for check in (
        fitted.check_shift,
        lambda p, **given: gpcal.CalibrationMonitor(fitted).update(p, Y, **given),
    ):
        with pytest.warns(UserWarning, match=f"seems to have broken: {words}") as caught:
            check(P, features=NEW.assign(**change))
        assert len(caught) == 1


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"income": 1.5 * NEW["income"]},
        {"month": 12},
        {"month": 1},
        {"smoker": 0},
        {"smoker": 1},
        {"site": "west"},
        {"day": NEW["day"] + pd.Timedelta(days=3650)},
    ],
)
def test_an_honest_change_gets_no_warning(change, fitted, recwarn):
    for n_rows in (3, 30, 1000):
        fitted.check_shift(P[:n_rows], features=NEW.assign(**change)[:n_rows])
    assert not recwarn.list
