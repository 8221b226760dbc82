"""Decisions by cost and by capacity, against brute force and against what then happens."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from gpcal import GPCalibration, HistogramBinning, PlattScaling, choose_threshold
from gpcal._cli import main


def simulate(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(-1, 1.5, n_rows)
    return expit(2 * z), rng.random(n_rows) < expit(z), rng.lognormal(2, 1, n_rows)


SCORE, Y, AMOUNT = simulate(1000)
FITTED = GPCalibration().fit(SCORE, Y)


def test_every_calibrator_accepts_from_the_break_even_probability(make):
    calibrator = make().fit(SCORE[:300], Y[:300])
    choice, p = choose_threshold(calibrator, SCORE, costs=(1, 4)), calibrator.predict_proba(SCORE)
    assert choice.threshold == 0.2
    assert choice.accepts(SCORE).tolist() == (p[:, 1] >= 0.2).tolist()
    assert choice.expected == pytest.approx(np.minimum(p[:, 0], 4 * p[:, 1]).sum())
    assert np.isnan(choice.outlook["cost"][1]) != isinstance(calibrator, GPCalibration)
    assert ("Each range holds" in str(choice)) == isinstance(calibrator, GPCalibration)


@pytest.mark.parametrize("capacity", [None, 1, 3, 20])
def test_with_costs_for_each_row_no_other_choice_is_cheaper(capacity):
    scores, costs = SCORE[:10], (2, AMOUNT[:10])
    p, every = FITTED.predict_proba(scores)[:, 1], np.array(list(product([0, 1], repeat=10)))
    allowed = every[every.sum(axis=1) <= (capacity or 10)]
    totals = allowed @ (2 * (1 - p)) + (1 - allowed) @ (AMOUNT[:10] * p)
    choice = choose_threshold(FITTED, scores, costs=costs, capacity=capacity)
    choice = pickle.loads(pickle.dumps(choice))
    assert choice.expected == pytest.approx(totals.min())
    assert choice.accepts(scores, costs=costs).tolist() == allowed[totals.argmin()].tolist()
    with pytest.raises(ValueError, match="Pass the rows' costs="):
        choice.accepts(scores)


def test_a_capacity_takes_the_most_probable_rows_and_is_never_exceeded():
    choice = choose_threshold(PlattScaling().fit(SCORE, Y), SCORE, capacity=200)
    assert set(np.flatnonzero(choice.accepts(SCORE))) == set(np.argsort(-SCORE)[:200])
    binned = HistogramBinning().fit(SCORE, Y)
    for capacity in (2, 200):
        tied = choose_threshold(binned, SCORE, capacity=capacity)
        assert tied.accepts(SCORE).sum() == tied.outlook["accepted"][0] < capacity
        assert "The next cases tie" in str(tied)
    doubled = choose_threshold(FITTED, SCORE, capacity=200, sample_weight=np.full(1000, 2))
    assert doubled.accepts(SCORE).sum() == 100


@pytest.mark.slow
def test_the_intervals_hold_what_then_happens_after_a_fit_to_copies():
    covered = []
    for seed in range(400):
        score, y, amount = simulate(2400, seed)
        calibrator = GPCalibration().fit(score[:400].repeat(3), y[:400].repeat(3))
        score, y, costs = score[400:], y[400:], (3, amount[400:])
        choice = choose_threshold(calibrator, score, costs=costs, capacity=500)
        taken = choice.accepts(score, costs=costs)
        facts = {"hits": np.sum(taken & y), "misses": np.sum(~taken & y)}
        facts["cost"] = 3 * np.sum(taken & ~y) + costs[1] @ (~taken & y)
        covered.append(
            [choice.outlook[k][1] <= x <= choice.outlook[k][2] for k, x in facts.items()]
        )
    assert np.mean(covered, axis=0).min() >= 0.82


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": 3}, "must be a pair"),
        ({"costs": (1, -1)}, "not negative"),
        ({"costs": (1, AMOUNT[:5])}, "shape"),
        ({"capacity": 0.1}, "number of cases"),
        ({"capacity": 9, "recall": 0.9}, "one thing"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        choose_threshold(FITTED, SCORE, **options)


def test_the_command_reads_a_cost_from_a_column(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FITTED.save("model.json")
    pd.DataFrame({"score": SCORE, "amount": AMOUNT}).to_csv("rows.csv", index=False)
    words = "threshold model.json rows.csv --scores score --costs 2 amount --capacity 50 --json"
    assert main(words.split()) == 0
    found = json.loads(capsys.readouterr().out)["outlook"]
    expected = choose_threshold(FITTED, SCORE, costs=(2, AMOUNT), capacity=50).outlook
    assert found["accepted"]["estimate"] == 50
    assert list(found["cost"].values()) == pytest.approx(expected["cost"], rel=1e-3)
