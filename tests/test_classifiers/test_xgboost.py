"""The XGBoost classifier."""

import pytest
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from support import need_extra

need_extra("xgboost")

from classifiers import XGBoost

X, Y = load_digits(return_X_y=True)


@parametrize_with_checks([XGBoost(5, n_jobs=1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_xgboost_reports_the_device_that_it_used():
    if XGBoost(2).fit(X, Y).device_ == "cpu":
        with pytest.raises(ValueError, match="finds no GPU"):
            XGBoost(2, device="cuda").fit(X, Y)
    else:
        assert XGBoost(2, device="cuda").fit(X, Y).device_.startswith("cuda")
