"""A quick form of the simulation that crosses awkward rows with every promise."""

import pandas as pd
import pytest
from scipy.stats import binom

from experiments._real_rows import KINDS, trial

N_SEEDS = 6
RATES = {"rejected": 0.05, "alarm": 0.05, "precision": 0.1, "recall": 0.1}


@pytest.mark.slow
def test_every_promise_holds_on_every_kind_of_row():
    trials = pd.DataFrame([trial(kind, seed) for kind in KINDS for seed in range(N_SEEDS)])
    by_kind = trials.groupby("kind")
    assert by_kind["harm"].mean().max() < 1.03
    assert by_kind["coverage"].mean().min() > 0.75
    for failure, rate in RATES.items():
        assert by_kind[failure].sum().max() <= binom.ppf(0.99, N_SEEDS, rate), failure
        assert trials[failure].sum() <= binom.ppf(0.99, len(trials), rate), failure
