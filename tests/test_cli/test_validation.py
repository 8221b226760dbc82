"""The validation of a risk model, against statsmodels and textbook formulas."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import beta
from sklearn.metrics import brier_score_loss, roc_auc_score

from gpcal import PlattScaling, metrics, plots
from gpcal._cli import main
from gpcal.metrics._sites import random_effects


def simulate(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(-1, 1.2, n_rows)
    return 1 * (rng.random(n_rows) < true_rate(expit(x))), expit(x)


def true_rate(risk):
    return expit(0.3 + 0.6 * logit(risk))


Y, RISK = simulate(1500)
SITES = np.resize(["north", "south", "<b>$x_$", "west"], 1500)


def test_the_curve_its_band_and_the_index_are_those_of_statsmodels():
    formulas = pytest.importorskip("statsmodels.formula.api")
    first, *inner, last = np.quantile(logit(RISK), [0.05, 0.35, 0.65, 0.95], method="inverted_cdf")
    spline = f"cr(x, knots={list(map(float, inner))}, lower_bound={first}, upper_bound={last})"
    model = formulas.logit(f"y ~ 0 + {spline}", pd.DataFrame({"y": Y, "x": logit(RISK)}))
    distances = np.abs(model.fit(disp=0).predict() - RISK)
    assert metrics.integrated_calibration_index(Y, RISK) == pytest.approx(distances.mean())
    for quantile in (0.5, 0.9):
        expected = np.quantile(distances, quantile, method="inverted_cdf")
        found = metrics.integrated_calibration_index(Y, RISK, quantile=quantile)
        assert found == pytest.approx(expected)
    ours = plots.SmoothCurveDisplay.from_predictions(Y, RISK)
    plain, robust = (
        model.fit(disp=0, cov_type=kind).get_prediction(pd.DataFrame({"x": logit(ours.predicted)}))
        for kind in ("nonrobust", "HC0")
    )
    assert ours.observed == pytest.approx(plain.predicted)
    bands = np.array([prediction.conf_int(alpha=0.1) for prediction in (plain, robust)])
    assert ours.low == pytest.approx(bands[..., 0].min(axis=0))
    assert ours.high == pytest.approx(bands[..., 1].max(axis=0))


@pytest.mark.parametrize("kind", ["plain", "copies", "weights"])
def test_the_band_covers_a_curve_far_from_the_diagonal(kind):
    covered = []
    for seed in range(40):
        y, risk = (x.repeat(3 if kind == "copies" else 1) for x in simulate(400, seed))
        weights = np.random.default_rng(seed).lognormal(size=400) if kind == "weights" else None
        curve = plots.SmoothCurveDisplay.from_predictions(y, risk, sample_weight=weights)
        truth = true_rate(curve.predicted)
        covered.append((curve.low < truth) & (truth < curve.high))
    assert 0.85 < np.mean(covered) < 0.99


@pytest.mark.parametrize("levels", [[0.3], [0, 1], [0.1, 0.5], [0, 0.2, 1]])
def test_with_few_distinct_scores_the_curve_passes_through_their_rates(levels):
    risk = np.resize(levels, 1500)
    expected = np.mean([abs(Y[risk == level].mean() - level) for level in levels])
    assert metrics.integrated_calibration_index(Y, risk) == pytest.approx(expected)


def test_pooling_is_that_of_statsmodels():
    meta_analysis = pytest.importorskip("statsmodels.stats.meta_analysis")
    values, variances = np.array([0.1, 0.5, -0.3, 0.9, 0.2]), np.array([1, 2, 3, 9, 1.5]) / 100
    theirs = meta_analysis.combine_effects(values, variances, method_re="dl")
    variance = max(theirs.var_hksj_re, theirs.var_eff_w_re)
    expected = theirs.mean_effect_re, variance, theirs.tau2
    assert random_effects(values, variances) == pytest.approx(expected)


def test_the_jeffreys_test_of_a_rating_grade():
    table = metrics.calibration_by_subgroup(np.arange(198) < 24, [0.074] * 198, ["B"] * 198)
    assert table["jeffreys_p_value"].item() == pytest.approx(beta(24.5, 174.5).cdf(0.074))
    assert table["jeffreys_p_value"].round(3).item() == 0.009


@pytest.mark.parametrize("risk", [RISK, np.full(1500, 0.3)], ids=["varied", "constant"])
def test_platts_intercept_and_slope_give_its_predictions(risk):
    fitted = PlattScaling().fit(risk, Y)
    for calibrator in (fitted, fitted.with_class_prior(0.05)):
        by_hand = expit(calibrator.intercept_ + calibrator.slope_ * logit(risk))
        assert calibrator.predict_proba(risk)[:, 1] == pytest.approx(by_hand)


@pytest.fixture
def figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    site = np.where(np.isin(np.arange(1500), np.flatnonzero(Y == 0)[:4]), "tiny", SITES)
    pd.DataFrame({"risk": RISK, "label": Y, "site": site}).to_csv("rows.csv", index=False)
    assert main(["evaluate", "rows.csv", "--by", "site", "--report", "page.html", "--json"]) == 0
    return json.loads(capsys.readouterr().out), site


@pytest.mark.slow
def test_the_report_has_each_site_and_the_brier_score_of_journals(figures):
    found, site = figures
    brier = found["measures"]["brier_of_event"]["estimate"]
    assert brier == pytest.approx(brier_score_loss(Y, RISK))
    (sites,) = found["sites"]
    levels, north = {level["level"]: level for level in sites["levels"]}, site == "north"
    auc = roc_auc_score(Y[north], RISK[north])
    assert levels["north"]["roc_auc"]["estimate"] == pytest.approx(auc)
    assert levels["tiny"]["observed_over_expected"] == {"estimate": 0, "low": None, "high": None}
    mean, new = (sites[key]["calibration_slope"] for key in ("pooled", "new_site"))
    assert new["low"] < mean["low"] < 0.6 < mean["high"] < min(new["high"], 1)


@pytest.mark.slow
def test_the_report_in_a_browser(figures, tmp_path):
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        page = browser.new_page(viewport={"width": 360, "height": 800})
        page.goto((tmp_path / "page.html").as_uri())
        assert "<b>$x_$" in page.inner_text("body")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        browser.close()
