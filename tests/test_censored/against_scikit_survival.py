"""scikit-survival needs NumPy 2 or an old scikit-learn, so CI gives this its own environment."""

import numpy as np
import pytest
from sksurv import metrics as theirs
from sksurv.datasets import load_whas500
from sksurv.linear_model import CoxPHSurvivalAnalysis

from gpcal import Censored, metrics


def test_the_brier_score_and_the_auc_at_a_horizon():
    X, y = load_whas500()
    # It weighs an event by the chance of being followed beyond it, which differs where times tie.
    y["lenfol"] += np.random.default_rng(0).uniform(0, 0.1, len(y))
    X, horizon = X[["age", "hr", "bmi"]], 1000
    curves = CoxPHSurvivalAnalysis().fit(X, y).predict_survival_function(X)
    risks, outcomes = np.array([1 - curve(horizon) for curve in curves]), Censored(y, horizon=1000)
    (brier,) = theirs.brier_score(y, y, 1 - risks, horizon)[1]
    (auc,) = theirs.cumulative_dynamic_auc(y, y, risks, horizon)[0]
    assert metrics.brier_score(outcomes, risks) / 2 == pytest.approx(brier)
    assert metrics.roc_auc(outcomes, risks) == pytest.approx(auc)
