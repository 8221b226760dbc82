"""Votes and a teacher's probabilities as labels, for calibrators, metrics and plots."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import gpcal
from gpcal import GPCalibration, metrics, plots

from support import data_folder


def voted(n_rows, n_classes, n_votes=10, seed=0):
    """Logits that are twice too sharp, the votes, and the true probabilities."""
    rng = np.random.default_rng(seed)
    truth = softmax(z := 1.5 * rng.normal(size=(n_rows, n_classes)), axis=1)
    return 2 * z, rng.multinomial(n_votes, truth), truth


def one_row_per_vote(scores, votes):
    rows, labels = np.nonzero(votes)
    return scores[rows].repeat(votes[rows, labels], axis=0), labels.repeat(votes[rows, labels])


Z, VOTES, TRUTH = voted(300, 3)


def test_every_calibrator_takes_counts_or_shares_and_unanimity_is_a_hard_label(make):
    def fit(y):
        return make(logits=True).fit(Z, y).predict_proba(Z)

    assert_allclose(fit(VOTES), fit(VOTES / 10), atol=1e-9)
    assert_array_equal(fit(7 * np.eye(3)[VOTES.argmax(axis=1)]), fit(VOTES.argmax(axis=1)))
    if not isinstance(make(), gpcal.NoCalibration):
        assert np.abs(fit(VOTES) - TRUTH).mean() < np.abs(fit(VOTES.argmax(axis=1)) - TRUTH).mean()


def test_a_teachers_probabilities_give_its_temperature():
    fitted = gpcal.TemperatureScaling(logits=True).fit(Z, TRUTH)
    assert fitted.temperature_ == pytest.approx(2, rel=1e-4)
    assert fitted.score(Z, TRUTH) == pytest.approx(TRUTH.max(axis=1).mean())


def test_very_many_shares_are_sampled_without_bias(monkeypatch):
    monkeypatch.setattr("gpcal._data.targets.MOST_SCORES", 2**18)
    z, _, truth = voted(1000, 60)
    assert gpcal.TemperatureScaling(logits=True).fit(z, truth).temperature_ == pytest.approx(
        2, rel=0.02
    )


@pytest.mark.parametrize("form", ["more votes", "weights", "copies", "stream"])
def test_an_item_counts_as_about_one_row(form):
    def width(calibrator):
        return np.mean(np.subtract(*calibrator.predict_interval(Z)[::-1]))

    once, other = GPCalibration(logits=True).fit(Z, VOTES), GPCalibration(logits=True)
    assert "on 300 rows" in once.summary()
    if form == "stream":
        other.partial_fit(Z[:100], VOTES[:100]).partial_fit(Z[100:], VOTES[100:])
    elif form == "copies":
        other.fit(Z.repeat(5, axis=0), VOTES.repeat(5, axis=0))
    else:
        other.fit(Z, 100 * VOTES, np.full(300, 100) if form == "weights" else None)
    assert width(other) == pytest.approx(width(once), rel=0.02)


def test_columns_match_by_name():
    names = ["no", "maybe", "yes"]
    scores, votes = pd.DataFrame(Z, columns=names), pd.DataFrame(VOTES, columns=names)
    fitted = GPCalibration(logits=True).fit(scores, votes[["yes", "no", "maybe"]])
    assert fitted.classes_.tolist() == names
    assert_array_equal(
        fitted.predict_proba(scores), GPCalibration(logits=True).fit(Z, VOTES).predict_proba(Z)
    )


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame.convert_dtypes,
        lambda votes: votes.convert_dtypes(dtype_backend="pyarrow"),
        lambda votes: pa.Table.from_pandas(
            votes.add_prefix("votes")[["votes2", "votes0", "votes1"]]
        ),
        lambda votes: (votes / 10).astype("Float64"),
    ],
)
def test_votes_may_be_nullable_or_arrow(form):
    assert metrics.log_loss(form(pd.DataFrame(VOTES)), TRUTH) == pytest.approx(
        metrics.log_loss(VOTES, TRUTH)
    )


@pytest.mark.parametrize(
    ("names", "score_name", "classes"),
    [
        (["yes", "no"], None, None),
        (["n_True", "n_False"], None, [0, 1]),
        (["Fraud", "OK"], "p_fraud", None),
        (["votes_fraud", "votes_ok"], None, ["ok", "fraud"]),
    ],
)
@pytest.mark.parametrize("n_votes", [1, 10])
def test_two_columns_match_by_what_their_names_say(names, score_name, classes, n_votes):
    _, votes, truth = voted(300, 2, n_votes)
    frame, p = pd.DataFrame(votes[:, ::-1], columns=names), pd.Series(truth[:, 1], name=score_name)
    expected = metrics.log_loss(votes, truth)
    assert metrics.log_loss(frame, p, classes=classes) == pytest.approx(expected)


def test_names_that_tell_nothing_get_a_question_whose_answer_works():
    frame = pd.DataFrame(VOTES, columns=["cat", "dog", "bird"])[["dog", "bird", "cat"]]
    with pytest.raises(ValueError, match=r"\['dog', 'bird', 'cat'\], which name neither.*classes="):
        GPCalibration().fit(TRUTH, frame)
    found = metrics.log_loss(frame, TRUTH, classes=["cat", "dog", "bird"])
    assert found == pytest.approx(metrics.log_loss(VOTES, TRUTH))


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x).add_prefix("a")])
def test_tables_that_only_look_like_votes_are_refused(form):
    rng = np.random.default_rng(0)
    answers = np.array([rng.choice(3, 3, p=p) for p in TRUTH])
    for first in (0, 1):
        with pytest.raises(ValueError, match="one annotator in each column"):
            GPCalibration().fit(TRUTH, form(first + answers))
    follow_up = np.column_stack([rng.integers(8, 2600, 300), answers[:, 0] == 0])
    with pytest.raises(ValueError, match="a time and whether an event ended it"):
        GPCalibration().fit(TRUTH[:, 0], form(follow_up))


@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_few_or_unequal_numbers_of_votes_are_votes(n_classes):
    _, _, truth = voted(300, n_classes)
    rng = np.random.default_rng(0)
    for totals in (rng.integers(1, 4, 300), rng.integers(2, 4, 300), 1 + rng.poisson(30, 300)):
        votes = rng.multinomial(totals, truth)
        assert metrics.log_loss(votes, truth) == metrics.log_loss(votes / totals[:, None], truth)


def test_two_classes_take_a_share_per_row_unless_it_is_ambiguous():
    z, votes, _ = voted(300, 2)
    p, shares = expit(z[:, 1] - z[:, 0]), votes[:, 1] / 10
    assert_allclose(
        *(GPCalibration().fit(p, y).predict_proba(p) for y in (shares, votes)), atol=1e-9
    )
    smoothed = np.where(shares > 0.5, 0.9, 0.1)
    with pytest.raises(ValueError, match=r"shares or the names.*classes=\[0, 1\]"):
        GPCalibration().fit(p, smoothed)
    assert GPCalibration(classes=[0, 1]).fit(p, smoothed).predict_proba(p).max() < 0.99
    assert GPCalibration(classes=[0.1, 0.9]).fit(p, smoothed).classes_.tolist() == [0.1, 0.9]
    with pytest.raises(ValueError, match="may be swapped"):
        metrics.log_loss(p, shares > 0.5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_metric_is_that_of_one_row_per_vote(n_classes):
    z, votes, _ = voted(200, n_classes)
    p = softmax(z, axis=1)
    rows, labels = one_row_per_vote(p, votes)
    of_two = [
        "calibration_slope",
        "calibration_intercept",
        "observed_over_expected",
        "miscalibration",
    ]
    functions = [
        m.function for m in metrics.METRICS.values() if n_classes == 2 or m.name != "roc_auc"
    ]
    compared = 0
    for function in [*functions, *(getattr(metrics, name) for name in of_two if n_classes == 2)]:
        try:
            expected = function(labels, rows)
        except ValueError:  # It needs two classes.
            continue
        assert function(votes, p) == pytest.approx(expected, rel=1e-5), function
        compared += 1
    assert compared >= 8
    interval = metrics.bootstrap_interval(votes, p, metric=metrics.log_loss, n_resamples=50)
    assert interval.low < metrics.log_loss(labels, rows) < interval.high


def test_what_has_no_meaning_for_soft_labels_says_so():
    with pytest.raises(ValueError, match="calibration_test has no meaning for soft labels"):
        metrics.calibration_test(VOTES, TRUTH)
    with pytest.raises(ValueError, match="'debiased' has no meaning for soft labels"):
        metrics.expected_calibration_error(VOTES, TRUTH, form="debiased", p=2)


@pytest.mark.parametrize("name", ["CalibrationCurve", "Confidence", "Reliability"])
def test_displays_draw_them(name):
    _, votes, truth = voted(2000, 2, n_votes=1000)
    display = getattr(plots, f"{name}Display").from_predictions(votes, truth)
    assert display.plot(Figure().subplots()).has_data()
    if name == "Confidence":
        assert display.overconfidence == pytest.approx(
            metrics.overconfidence(truth, truth), abs=0.003
        )


def test_a_comparison_scores_the_votes_with_any_classifier():
    methods, is_fit = {"gp": "gp", "other": LogisticRegression()}, np.arange(300) < 150
    table = gpcal.cross_validate(Z, VOTES, methods, logits=True, split=is_fit).table
    p = GPCalibration(logits=True).fit(Z[:150], VOTES[:150]).predict_proba(Z[150:])
    assert table["log_loss"][0] == pytest.approx(
        -np.mean(np.sum(VOTES[150:] / 10 * np.log(p), axis=1))
    )
    assert table["log_loss"][1] == pytest.approx(table["log_loss"][0], rel=0.02)


@pytest.mark.parametrize(("name", "most"), [("snli", 0.745), ("mnli", 0.960)])
def test_real_votes(name, most):
    with np.load(data_folder() / "votes" / f"chaos_{name}_roberta.npz") as data:
        scores, votes = data["scores"], data["votes"]
    losses = []
    for seed in range(10):
        fit, test = np.split(np.random.default_rng(seed).permutation(len(votes)), [500])
        fits = (
            GPCalibration().fit(scores[fit], y) for y in (votes[fit], votes[fit].argmax(axis=1))
        )
        losses.append([metrics.log_loss(votes[test], c.predict_proba(scores[test])) for c in fits])
    print(name, "on the votes, and on the majority:", np.mean(losses, axis=0).round(4))
    assert np.mean(losses, axis=0)[0] <= most
