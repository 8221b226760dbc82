"""Columns of features as people really have them give the fit of the clean column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal
from gpcal import GPCalibration
from gpcal._data.column_types import typed

from support import polars

RNG = np.random.default_rng(0)
U, AGE = RNG.normal(size=600), RNG.integers(20, 90, 600)
Y = RNG.random(600) < expit(U + (AGE - 55) / 15)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(AGE, "D"))
WAITS = pd.Series(pd.to_timedelta(AGE, "h"))


def fit(column, argument="features"):
    return GPCalibration(logits=True).fit(U, Y, **{argument: {"x": column}})


def predictions(column, argument="features"):
    return fit(column, argument).predict_proba(U, **{argument: {"x": column}})


def with_cell(column, cell):
    return pd.Series([cell, *column[1:]], dtype=object)


@pytest.mark.parametrize("mark", ["?", "", " ", "NA", "n/a"])
@pytest.mark.parametrize("column", [AGE, AGE.astype(str), AGE / 10, DAYS, WAITS])
def test_a_mark_among_quantities_is_a_gap(column, mark):
    assert_allclose(predictions(with_cell(column, mark)), predictions([None, *AGE[1:]]), atol=1e-9)


def test_a_slip_among_numbers_is_named_and_the_remedy_works():
    for column in (AGE, AGE.astype(str)):
        with pytest.raises(
            ValueError, match=r"'x' holds numbers, but also '<20'.*categorical type"
        ):
            fit(with_cell(column, "<20"))
    assert fit(with_cell(AGE, "<20").astype("category")).feature_effects()["kind"][0] == "category"


@pytest.mark.parametrize(
    "column",
    [AGE.astype(str), with_cell(np.char.zfill(AGE.astype(str), 3), "?"), ["1", "2", "3+"] * 200],
)
def test_numerals_that_name_things_stay_levels(column):
    assert fit(column).feature_effects()["kind"][0] == "category"


def test_periods_are_dates():
    assert_allclose(predictions(DAYS.dt.to_period("D")), predictions(DAYS))
    monitor = gpcal.CalibrationMonitor(GPCalibration(logits=True).fit(U, Y))
    assert monitor.update(U, Y, time=DAYS.dt.to_period("M")).history_["time"].max().month == 3


@pytest.mark.parametrize("fitted", [AGE, DAYS, WAITS])
@pytest.mark.parametrize("form", [np.asarray, lambda x: with_cell(x, "?"), lambda x: x.astype(str)])
def test_another_quantity_than_the_fits_is_an_error(fitted, form):
    calibrator = fit(fitted)
    for given in (AGE, DAYS, WAITS):
        if given is fitted:
            got = calibrator.predict_proba(U, features={"x": form(given)})
            assert_allclose(got[1:], predictions(fitted)[1:])
        else:
            with pytest.raises(ValueError, match="'x' held"):
                calibrator.predict_proba(U, features={"x": form(given)})


@pytest.mark.parametrize(
    "form",
    [
        list,
        pa.array,
        lambda ids: pd.array(ids, "Int64"),
        lambda ids: pd.Series(pd.array(ids, "int64[pyarrow]")),
        lambda ids: pd.Series(pd.array(ids, "Int64")).astype("category"),
        lambda ids: polars().Series(ids),
    ],
)
def test_long_integers_with_gaps_stay_distinct_levels(form):
    small = [None, *(AGE[1:] // 30).tolist()]
    large = [None, *(2**60 + level for level in small[1:])]
    assert_allclose(predictions(form(large), "subgroups"), predictions(small, "subgroups"))


@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}])
@pytest.mark.parametrize("form", [list, pd.Series, pa.array])
def test_lists_and_records_are_refused_unless_they_go_unused(cell, form):
    with pytest.raises(ValueError, match="'x' holds lists or records"):
        fit(form([cell] * 600))
    got = fit(AGE).predict_proba(U, features={"x": AGE, "other": form([cell] * 600)})
    assert_allclose(got, predictions(AGE))


@pytest.mark.parametrize("cells", [[1.5, np.nan], [3, 4], ["a", " "], [2**60 + 1, 2], [1, 2.5]])
@pytest.mark.parametrize("argument", ["features", "subgroups"])
def test_a_short_list_is_read_as_pandas_would_read_it(cells, argument):
    ours, theirs = (typed(column, argument, is_fitted=True) for column in (cells, tuple(cells)))
    np.testing.assert_array_equal(ours[0], theirs[0], strict=True)
    assert ours[1] == theirs[1]
