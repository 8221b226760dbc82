"""Labels reach the right columns, or the user hears of it. A stray warning fails a test."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from gpcal import NoCalibration, cross_validate, metrics

from support import mean_loss, polars, simulate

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


def assert_refused(scores, labels, classes, p=P, y=Y):
    """In a calibrator, a metric and a comparison alike, with a remedy that works."""
    for call in (NoCalibration().fit, cross_validate, lambda p, y: metrics.log_loss(y, p)):
        with pytest.raises(ValueError, match=r"suit the order.*classes="):
            call(scores, labels)
    assert metrics.log_loss(labels, scores, classes=classes) == pytest.approx(mean_loss(p, y))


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


@pytest.mark.parametrize(
    ("categorical", "order", "other"),
    [
        (lambda y: pd.Categorical(y, LEVELS, ordered=True), LEVELS, np.sort(LEVELS)),
        (lambda y: pd.Series(pd.Categorical(y, LEVELS)), np.sort(LEVELS), LEVELS),
        (lambda y: polars().Series(y, dtype=polars().Enum([*LEVELS])), LEVELS, np.sort(LEVELS)),
    ],
)
def test_only_ordered_categories_keep_their_order(categorical, order, other):
    assert_matched(P, categorical(order[Y]))
    assert NoCalibration().fit(P * 0 + 1 / 3, categorical(order[Y])).classes_.tolist() == list(
        order
    )
    assert_refused(P, categorical(other[Y]), other)


def test_a_category_may_be_absent():
    labels = pd.Categorical(LEVELS[Y[Y != 1]], LEVELS, ordered=True)
    assert metrics.log_loss(labels, P[Y != 1]) == pytest.approx(mean_loss(P[Y != 1], Y[Y != 1]))


def test_the_scores_never_choose_between_no_and_yes():
    labels = np.array(["nein", "ja"])[Y2]
    assert NoCalibration().fit(P2[:, 1], labels).classes_.tolist() == ["nein", "ja"]
    assert_refused(P2[:, ::-1], labels, ["ja", "nein"], P2, Y2)


@pytest.mark.parametrize("n_classes", [3, 10, 2000])
def test_labels_from_one_that_lack_the_last_class_are_not_read_as_indices(n_classes):
    z, y = simulate(300, n_classes)
    p, y = softmax(z, axis=1)[y < n_classes - 1], y[y < n_classes - 1]
    assert_refused(p, y + 1, 1 + np.arange(n_classes), p, y)
    assert metrics.log_loss(y[y > 0], p[y > 0]) == pytest.approx(mean_loss(p[y > 0], y[y > 0]))


def test_rows_without_weight_contradict_nothing():
    labels, weights = np.append(Y2, np.tile(1 - Y2, 3)), np.repeat([1, 1e-3, 0, 0], 600)
    loss = metrics.log_loss(labels + 5, np.tile(P2, (4, 1)), sample_weight=weights)
    assert loss == pytest.approx(mean_loss(P2, Y2), abs=0.01)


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


def test_columns_that_count_from_one_name_the_labels_or_get_an_error():
    rows, frame = Y > 0, pd.DataFrame(P, columns=["x1", "x2", "x3"])
    assert_refused(frame[rows], Y[rows], range(3), P[rows], Y[rows])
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
def test_a_sorted_order_that_the_scores_contradict_is_refused(scores, labels, order):
    with pytest.raises(ValueError, match=rf"suit the order \[{order}\].*classes="):
        NoCalibration().fit(scores, labels)


@pytest.mark.parametrize("n_classes", [2, 5, 30])
def test_useless_scores_raise_no_alarm(n_classes):
    for seed in range(30):
        p, y = softmax(simulate(600, n_classes, seed=seed)[0], axis=1), np.arange(600) % n_classes
        assert metrics.log_loss(y + 10, p) == metrics.log_loss(y, p)
