"""Estimates from a few labels, against the truth of all rows and against textbook intervals."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import beta
from sklearn.metrics import accuracy_score, precision_score, recall_score

from gpcal import GPCalibration, choose_threshold, estimate
from gpcal.active import draw_rows

from support import draw_labels

RNG, N = np.random.default_rng(0), 4000
Z = RNG.normal(1, 1.8, N)
P, Y = expit(2 * Z + 1), 1 * (RNG.logistic(size=N) < Z)
LOGITS = 2 * RNG.normal(size=(N, 3))
CLASSES = draw_labels(LOGITS, RNG)
MANY = softmax(2 * LOGITS, axis=1)


def only(rows, labels=Y):
    known = np.full(len(labels), np.nan)
    known[rows] = labels[rows]
    return known


def chosen(design, seed, n_labels=100):
    rng = np.random.default_rng(seed)
    if design == "drawn":
        return draw_rows(P, n_labels, random_state=seed)
    if design == "label":
        return np.ravel([rng.choice(np.flatnonzero(k == Y), n_labels // 2, False) for k in (0, 1)])
    odds = np.where((P < 0.8) & (design == "doubtful"), 8.0, 1.0)
    return rng.choice(N, n_labels, replace=False, p=odds / odds.sum())


TOP, WEIGHTS = MANY.argmax(axis=1), RNG.uniform(0.2, 3, N)
QUESTIONS = [
    (P, Y, {}, Y.mean()),
    (P, Y, {"pos_label": 0, "classes": [0, 1]}, 1 - Y.mean()),
    (P, Y, {"sample_weight": WEIGHTS}, np.average(Y, weights=WEIGHTS)),
    (P, Y, {"of": "accuracy"}, accuracy_score(Y, P >= 0.5)),
    (P, Y, {"of": "precision", "threshold": 0.9}, precision_score(Y, P >= 0.9)),
    (P, Y, {"of": "recall", "threshold": 0.9}, recall_score(Y, P >= 0.9)),
    (MANY, CLASSES, {"pos_label": 2}, np.mean(CLASSES == 2)),
    (MANY, CLASSES, {"of": "accuracy"}, accuracy_score(CLASSES, TOP)),
    (MANY, CLASSES, {"of": "recall", "pos_label": 1}, recall_score(CLASSES == 1, TOP == 1)),
    (
        MANY,
        CLASSES,
        {"of": "precision", "threshold": 0.9},
        np.mean((TOP == CLASSES)[MANY.max(axis=1) >= 0.9]),
    ),
]


@pytest.mark.parametrize(("scores", "labels", "options", "truth"), QUESTIONS)
def test_each_quantity_is_covered_and_is_exact_once_all_rows_have_labels(
    scores, labels, options, truth
):
    whole = estimate(scores, labels, **options)
    assert [whole.low, whole.estimate, whole.high] == pytest.approx([truth] * 3)
    results = [
        estimate(scores, only(draw_rows(scores, 150, random_state=seed), labels), **options)
        for seed in range(12)
    ]
    assert sum(result.low <= truth <= result.high for result in results) >= 9
    assert max(result.high - result.low for result in results) < 0.3


@pytest.mark.parametrize("design", ["random", "drawn", "doubtful", "label"])
@pytest.mark.slow
def test_intervals_cover_in_every_design(design):
    how, results = {"doubtful": "score", "label": "label"}.get(design), []
    for seed in range(40):
        with suppress(ValueError):  # One in a hundred random samples does not look it.
            results.append(estimate(P, only(chosen(design, seed)), chosen_by=how))
    assert len(results) >= (38 if design == "random" else 40)
    assert sum(result.low <= Y.mean() <= result.high for result in results) >= 33
    assert pd.Series([result.chosen_by for result in results]).mode()[0] == (how or design)


@pytest.mark.slow
def test_drawn_rows_save_a_good_part_of_the_squared_error():
    errors = [estimate(P, only(chosen("drawn", seed))).estimate - Y.mean() for seed in range(300)]
    assert np.mean(np.square(errors)) < 0.8 * Y.var() / 100


@pytest.mark.parametrize("of", ["accuracy", "precision", "recall"])
def test_rows_chosen_by_label_give_the_other_quantities_too(of):
    truth = {"accuracy": accuracy_score, "precision": precision_score, "recall": recall_score}[of]
    results = [estimate(P, only(chosen("label", s)), of=of, chosen_by="label") for s in range(20)]
    assert sum(result.low <= truth(Y, P >= 0.5) <= result.high for result in results) >= 15


@pytest.mark.parametrize("n_events", [0, 2, 30])
def test_without_informative_scores_the_interval_is_near_jeffreys(n_events):
    labels = np.full(100_000, np.nan)
    labels[:100] = np.arange(100) < n_events
    result = estimate(np.full(100_000, max(n_events / 100, 0.001)), labels)
    low, high = beta(n_events + 0.5, 100.5 - n_events).ppf([0.05, 0.95])
    assert [result.low, result.high] == pytest.approx([low, high], abs=0.006)


def test_it_asks_how_an_even_set_was_chosen():
    with pytest.raises(ValueError, match=r"chosen_by='score'.* chosen_by='label'"):
        estimate(P, only(chosen("label", 0, 400)))


def test_a_range_without_labels_widens_the_interval_and_is_named():
    result = estimate(P, only(np.flatnonzero(P < 0.9)[:200]), chosen_by="score")
    assert result.high - result.low > np.mean(P >= 0.9)
    assert result.unlabelled_ranges == [pytest.approx((0.9, 1), abs=0.01)]
    assert "Label some of those" in str(result)


def test_verdicts_and_labels_may_be_words():
    rows, is_pass = chosen("random", 0), P > 0.5
    words = [("fail", "pass")[y] if row in set(rows) else None for row, y in enumerate(Y)]
    result = estimate(np.where(is_pass, "Pass", "FAIL"), words)
    assert result.estimate == estimate(1.0 * is_pass, only(rows)).estimate
    assert "rate of class 'pass'" in str(result)
    assert pickle.loads(pickle.dumps(result)).labels_needed(0.03) == result.labels_needed(0.03)


def test_a_second_judge_narrows_the_interval_and_noise_hardly_does():
    rng, labels = np.random.default_rng(1), only(chosen("random", 0, 300))
    second, noise = 2 * Y + rng.normal(size=N), rng.normal(size=(N, 5))
    plain, richer, noisy = (
        np.ptp([result.low, result.high])
        for result in (estimate(P, labels, features=table) for table in (None, second, noise))
    )
    assert richer < 0.85 * plain
    assert noisy == pytest.approx(plain, rel=0.07)


def test_labelled_groups_count_once():
    who, covered = np.arange(N) // 8, np.zeros(2)
    scores, labels = P[who] * (1 - 1e-3 * RNG.random(N)), Y[who]
    for seed in range(25):
        rows = np.isin(who, np.random.default_rng(seed).choice(N // 8, 40, replace=False))
        for i, groups in enumerate([who, None]):
            result = estimate(scores, only(rows, labels), groups=groups, chosen_by="score")
            covered[i] += result.low <= labels.mean() <= result.high
    assert covered[0] >= 21 > covered[1]


def test_subgroups_get_their_own_estimates_and_a_level_without_labels_is_marked():
    system = np.array(["a", "b", "c"])[np.arange(N) % 3]
    labels = np.where(system == "b", Y * (np.arange(N) % 2), Y)  # The judge flatters b.
    rows = np.flatnonzero(system != "c")[:400]
    result = estimate(P, only(rows, labels), subgroups=system, level=0.99, chosen_by="score")
    table, truths = result.by_subgroup, pd.Series(labels).groupby(system).mean().to_numpy()
    assert table["is_assumed"].tolist() == [False, False, True]
    assert ((table["low"] < truths) & (truths < table["high"]))[:2].all()
    assert table["estimate"].mean() == pytest.approx(result.estimate, abs=0.02)
    middle, low, high = result.difference("a", "B")
    assert 0 < low < truths[0] - truths[1] < high < middle + 0.15
    with pytest.raises(ValueError, match="'d' is no level"):
        result.difference("a", "d")


@pytest.mark.parametrize("n_first", [0, 100])
def test_the_labels_needed_give_about_that_margin(n_first):
    scores = expit(Z)
    labels = only(draw_rows(scores, n_first)) if n_first else np.full(N, np.nan)
    n_more = estimate(scores, labels).labels_needed(0.025) - n_first
    rows = draw_rows(scores, n_more, labels=labels)
    labels[rows] = Y[rows]
    result = estimate(scores, labels)
    assert (result.high - result.low) / 2 == pytest.approx(0.025, rel=0.15)
    assert (result.chosen_by, result.n_labels) == ("drawn", n_first + n_more)


@pytest.mark.parametrize("scores", [P, P.round(1), 1.0 * (P > 0.5), MANY], ids=range(4))
def test_drawn_rows_are_distinct_and_never_get_the_question(scores):
    labels, truth = np.full(N, np.nan), Y if scores.ndim == 1 else CLASSES
    for seed, n_rows in enumerate([30, 1, 70, 400, 3400, 99]):
        rows = draw_rows(scores, n_rows, labels=labels, random_state=seed)
        assert len(set(rows)) == n_rows
        assert np.isnan(labels[rows]).all()
        labels[rows] = truth[rows]
        assert estimate(scores, labels, of="accuracy").chosen_by in ("drawn", "random")
    with pytest.raises(ValueError, match="Only 0 rows lack a label"):
        draw_rows(scores, 1, labels=labels)


@pytest.mark.parametrize(
    ("scores", "labels", "options", "message"),
    [
        (P, Y[:9], {}, "labels"),
        (P, only([1, 2, 3], P), {}, "fractions"),
        (P, Y, {"of": "f1"}, "of must be"),
        (P, Y, {"threshold": 0.5}, "needs no threshold"),
        (P / 2, Y, {"of": "precision", "threshold": 0.9}, "No row reaches"),
        (MANY, CLASSES, {}, "pos_label"),
        (P, only(np.flatnonzero(Y)[:50]), {"chosen_by": "label"}, "both outcomes"),
        (P, Y, {"subgroups": np.arange(N)}, "at most 200 levels"),
    ],
)
def test_bad_input_names_its_cause(scores, labels, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(scores, labels, **options)


def test_a_threshold_that_cannot_be_promised_says_whether_more_labels_might_do():
    rng = np.random.default_rng(3)
    p = rng.uniform(0, 0.97, 30_000)
    y = rng.random(30_000) < p
    few = choose_threshold(GPCalibration().fit(p[:60], y[:60]), p, precision=0.9)
    assert few.threshold is None
    assert f"add about {few.more_labels:,} labels" in str(few)
    enough = slice(60 + 3 * few.more_labels)
    assert choose_threshold(GPCalibration().fit(p[enough], y[enough]), p, precision=0.9).threshold
    hopeless = choose_threshold(GPCalibration().fit(p, y), p, precision=0.995)
    assert hopeless.more_labels is None
    assert "More labels are unlikely" in str(hopeless)
