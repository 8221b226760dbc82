"""Labels reach the right columns, or the user hears of it. A stray warning fails a test."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

from gpcal import NoCalibration, cross_validate, metrics

from support import mean_loss, simulate

Z, Y = simulate(600, 3)
P = softmax(Z, axis=1)
LEVELS = np.array(["low", "mid", "high"])
Z2, Y2 = simulate(600, 2)
P2, GRADES = softmax(Z2, axis=1), np.array(["poor", "good"])


def assert_matched(scores, labels, p=P, y=Y):
    """In a calibrator, a metric and a comparison alike."""
    assert metrics.log_loss(labels, scores) == pytest.approx(mean_loss(p, y))
    table = cross_validate(scores, labels, "none", split=np.arange(len(y)) < 1).table
    assert table["log_loss"].item() == pytest.approx(mean_loss(p[1:], y[1:]))
    if np.ndim(labels) == 1:
        predicted = NoCalibration().fit(scores, labels).predict(scores)
        assert ((predicted == np.asarray(labels)) == (p.argmax(axis=1) == y)).all()


@pytest.mark.parametrize(
    "labels", [[-100, 0, 1], [0, 1, 255], [0, 2, 255], [-1, 0, 2], [1, 2, 999], [-100, 0, 255]]
)
@pytest.mark.parametrize("kind", [int, float])
def test_a_padding_marker_takes_no_column(labels, kind):
    for call in (NoCalibration().fit, lambda p, y: metrics.log_loss(y, p)):
        with pytest.raises(ValueError, match=r"padding.*classes="):
            call(P, np.array(labels, kind)[Y])
    assert NoCalibration(classes=labels).fit(P, np.array(labels)[Y]).classes_.tolist() == labels


@pytest.mark.parametrize(
    "labels",
    [[-1, 1], [0, 255], [1, 2], [-1, 0, 1], [1, 2, 3], [10, 20, 30], [1, 2, 5], [-2, 0, 2]],
)
def test_usual_numberings_keep_working(labels):
    p, y = (P, Y) if len(labels) == 3 else (P2, Y2)
    assert_matched(p, np.array(labels)[y], p, y)


@pytest.mark.parametrize("columns", [LEVELS, np.sort(LEVELS)], ids=["own order", "sorted"])
@pytest.mark.parametrize(
    "categorical",
    [
        lambda y: pd.Categorical(y, LEVELS, ordered=True),
        lambda y: pd.Series(pd.Categorical(y, LEVELS)),
        lambda y: pl.Series(y, dtype=pl.Enum(LEVELS.tolist())),
    ],
)
def test_categories_are_taken_in_the_order_that_the_scores_bear_out(columns, categorical):
    assert_matched(P, categorical(columns[Y]))


def test_a_category_may_be_absent():
    labels = pd.Categorical(LEVELS[Y[Y != 1]], LEVELS, ordered=True)
    assert metrics.log_loss(labels, P[Y != 1]) == pytest.approx(mean_loss(P[Y != 1], Y[Y != 1]))


def test_categories_whose_order_the_scores_do_not_show_are_warned_of():
    with pytest.warns(UserWarning, match=r"order of the categories.*classes="):
        metrics.log_loss(pd.Categorical(LEVELS[Y], LEVELS, ordered=True), P * 0 + 1 / 3)


@pytest.mark.parametrize("pattern", [".pred_{}", "P({})", "{}_score", "Prob {}", "prediction.{}"])
@pytest.mark.parametrize(
    "labels", [GRADES, ["cat", "car"], [1, 0], [True, False], [5, -1]], ids=str
)
def test_columns_are_matched_through_a_prefix_or_suffix(pattern, labels):
    frame = pd.DataFrame(P2, columns=[pattern.format(label).title() for label in labels])
    assert_matched(frame, np.array(labels)[Y2], P2, Y2)


def test_one_hot_columns_are_matched_through_their_prefixes():
    frame = pd.DataFrame(P, columns=[f"p_{level}" for level in LEVELS])
    assert_matched(frame, pd.get_dummies(LEVELS[Y], prefix="y"))


def test_columns_that_merely_count_from_one_leave_indices_alone():
    rows, frame = Y > 0, pd.DataFrame(P, columns=["x1", "x2", "x3"])
    expected = pytest.approx(mean_loss(P[rows], Y[rows]))
    assert metrics.log_loss(Y[rows], frame[rows]) == expected
    assert metrics.log_loss(Y[Y < 2] + 1, frame[Y < 2]) == pytest.approx(
        mean_loss(P[Y < 2], Y[Y < 2])
    )


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        *(("good", GRADES), (".pred_good", GRADES), ("p_poor", GRADES[::-1])),
        *(("p_0", [1, 0]), ("fold_0", [0, 1]), (0, [0, 1]), ("not_churn", ["churn", "stay"])),
    ],
)
@pytest.mark.parametrize("container", [lambda s: s, pd.Series.to_frame])
def test_one_column_is_for_the_class_that_it_names(name, labels, container):
    assert_matched(container(pd.Series(P2[:, 1], name=name)), np.array(labels)[Y2], P2, Y2)


@pytest.mark.parametrize(
    ("scores", "labels", "order"),
    [
        (P, LEVELS[Y], "'low', 'mid', 'high'"),
        (P2[:, 1], GRADES[Y2], "'poor', 'good'"),
        (P, np.where(Y == 2, -1, Y), "0, 1, -1"),
    ],
)
def test_a_sorted_order_that_the_scores_contradict_is_warned_of(scores, labels, order):
    with pytest.warns(UserWarning, match=rf"suit the order \[{order}\].*classes="):
        NoCalibration().fit(scores, labels)


@pytest.mark.parametrize("n_classes", [2, 5, 30])
def test_useless_scores_raise_no_alarm(n_classes):
    for seed in range(30):
        p, y = softmax(simulate(600, n_classes, seed=seed)[0], axis=1), np.arange(600) % n_classes
        assert metrics.log_loss(y + 10, p) == metrics.log_loss(y, p)
