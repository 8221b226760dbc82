"""`cross_validate` on weights, groups and copies of rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gpcal import NoCalibration, cross_validate

from support import simulate

Z, Y = simulate(600)


def sides(scores, labels, **options):
    """The first column of the calibration and of the test scores, for each fit."""
    seen = []

    class Spy(NoCalibration):
        def fit(self, X, y, sample_weight=None):
            self.seen = X[:, 0]
            return super().fit(X, y)

        def predict_proba(self, X):
            seen.append((self.seen, X[:, 0]))
            return super().predict_proba(X)

    assert not cross_validate(scores, labels, Spy(), logits=True, **options).table["failed"].any()
    return seen


@pytest.mark.parametrize("counts", [5, 1 + np.arange(600) % 7, 1 + (np.arange(600) < 40)])
def test_copies_stay_on_one_side(counts):
    rows = np.random.default_rng(0).permutation(np.arange(600).repeat(counts))
    for fit, test in sides(Z[rows], Y[rows]):
        assert not set(fit) & set(test)
        assert len(fit) + len(test) == len(rows)
        assert abs(len(fit) - len(test)) <= 8


def test_copies_do_not_flatter_a_flexible_method():
    rows = np.arange(200).repeat(5)
    once, copied = (
        cross_validate(Z[used], Y[used], "isotonic", logits=True).table["brier"].mean()
        for used in (slice(200), rows)
    )
    assert copied == pytest.approx(once, rel=0.05)


def test_honest_ties_and_counts_are_split_like_any_rows():
    z, y = simulate(3000, 2)
    z = np.diff(z).round().clip(-3, 3)
    pairs, counts = np.unique(z[:, 0] + 1j * y, return_counts=True)
    table = pairs.real, pairs.imag.astype(int)
    for fit, test in sides(z, y) + sides(*table, sample_weight=counts):
        assert (len(fit), len(test)) == (1500, 1500)
        assert set(fit) == set(test)
    with pytest.raises(ValueError, match="Thin them"):
        sides(*table, sample_weight=counts * 10**6 + 1)


def test_groups_stay_whole_at_every_size():
    groups = np.array([f"patient {i**2 // 9000}" for i in range(600)])
    of_score = dict(zip(Z[:, 0], groups, strict=True))
    for fit, test in sides(Z, Y, groups=groups, calibration_size=[1, 100, 400]):
        assert len(fit) * len(test) > 0
        assert not set(map(of_score.get, fit)) & set(map(of_score.get, test))


def test_weights_reach_the_fit_and_the_metrics():
    mask, w = np.arange(600) % 3 == 0, np.linspace(0, 3, 600)
    options = {"split": mask, "sample_weight": w, "measures": {"own": log_loss}, "logits": True}
    row = cross_validate(Z, Y, LogisticRegression(), **options).table.iloc[0]
    p = LogisticRegression().fit(Z[mask], Y[mask], w[mask]).predict_proba(Z[~mask])
    expected = log_loss(Y[~mask], p, sample_weight=w[~mask])
    assert row[["log_loss", "own"]].tolist() == pytest.approx([expected] * 2)


def test_rows_without_weight_are_left_out():
    for fit, test in sides(Z, Y, sample_weight=np.arange(600) < 100):
        assert {*fit, *test} == set(Z[:100, 0])


def test_a_fixed_split_across_copies_is_warned_of():
    with pytest.warns(UserWarning, match="600 test rows are copies"):
        sides(np.tile(Z, (2, 1)), np.tile(Y, 2), split=np.arange(1200) < 600)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.zeros(600)}, "All rows are in one group"),
        ({"groups": [None, *range(599)]}, "Row 0 of groups is missing"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"groups": np.arange(600) % 9, "split": np.arange(600) < 300}, "group of row 300"),
        ({"sample_weight": 1 + Y, "measures": {"m": lambda y, p: 0}}, "'m' takes no sample_weight"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(Z, Y, "none", logits=True, **options)
