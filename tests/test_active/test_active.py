"""Active learning and active calibration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from gpcal import GPCalibration, TemperatureScaling, active
from gpcal._data.scores import check_scores
from gpcal._numerics.rows import exact_rows
from gpcal.active._information import _information_factors
from gpcal.gp.design import ScoreDesign
from gpcal.gp.likelihood import Likelihood

from support import HARD_LOGITS, mean_loss, real_split, simulate

Z, Y = simulate(1300, 3)
X = np.hstack([Z] * 4)  # repeated features make naive Bayes overconfident
SCHEDULE = active.FixedSchedule(starts=(60, 200), size=45)
SETTINGS = [
    {"mode": mode, "calibrate_on": rows, "calibrate_when": when}
    for mode in ("stream", "pool")
    for rows, when in [
        ("queried", SCHEDULE),
        ("informative", SCHEDULE),
        ("random", active.WhenMiscalibrated(size=45, window=80, significance=0.05)),
    ]
]
every_setting = pytest.mark.parametrize(
    "setting", SETTINGS, ids=lambda s: f"{s['mode']}-{s['calibrate_on']}"
)


def run(classifier=None, y=Y[:1000], test=(X[1000:], Y[1000:]), features=X[:1000], **options):
    usual = {"classes": [0, 1, 2], "n_initial": 60, "batch_size": 100, "calibrate_when": SCHEDULE}
    return active.simulate(classifier or GaussianNB(), features, y, *test, **usual | options)


class Fixed(BaseEstimator):
    """Predicts softmax(sharpness·z) whatever it is taught, and logs what it is shown."""

    log = None

    def __init__(self, sharpness=1):
        self.sharpness = sharpness

    def partial_fit(self, X, y, classes):
        self.classes_ = classes

    def predict_proba(self, X):
        if self.log is not None:
            self.log.extend(X[:, 0])
        return softmax(self.sharpness * X[:, :3], axis=1)


def test_uncertainty():
    p = [[0.7, 0.2, 0.1], [1 / 3] * 3]
    assert active.uncertainty(p) == pytest.approx([entropy(p[0], base=3), 1])
    assert active.uncertainty(p, "least_confidence") == pytest.approx([0.45, 1])
    assert active.uncertainty(p, "margin") == pytest.approx([0.5, 1])


@every_setting
def test_labels_are_read_once_when_queried_and_all_count_against_the_budget(setting):
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return Y[rows]

    result = run(y=oracle, calibrator="temperature", budget=333, **setting)
    assert len(result.calibration_rows) >= 45
    assert sorted(asked) == sorted({*result.training_rows, *result.calibration_rows})
    assert len(asked) == result.history["n_labels"].iloc[-1] == 333
    assert result.classifier.class_count_.sum() == 333 - len(result.calibration_rows)
    poisoned = np.where(np.isin(np.arange(1000), asked), Y[:1000], 99)
    again = run(y=poisoned, calibrator="temperature", budget=333, **setting)
    pd.testing.assert_frame_equal(again.history, result.history)


@every_setting
def test_test_rows_steer_nothing(setting):
    first = run(calibrator="gp", budget=300, **setting)
    second = run(calibrator="gp", budget=300, test=(-X[:9], Y[:9]), test_every=3, **setting)
    np.testing.assert_array_equal(first.training_rows, second.training_rows)
    np.testing.assert_array_equal(first.calibration_rows, second.calibration_rows)
    assert second.history["n_labels"].iloc[-1] == 300


def test_a_stream_offers_each_row_once_and_buys_those_above_the_threshold(monkeypatch):
    monkeypatch.setattr(Fixed, "log", seen := [])
    result = run(Fixed(), threshold=0.6, shuffle=False)
    assert [value for value in seen if value in X[:1000, 0]] == list(X[60:1000, 0])
    unsure = entropy(softmax(Z[:1000], axis=1), base=3, axis=1) > 0.6
    assert list(result.training_rows) == [*range(60), *(60 + np.flatnonzero(unsure[60:]))]


@pytest.mark.parametrize("query", ["entropy", "least_confidence", "margin"])
def test_a_pool_buys_the_most_uncertain(query):
    rows = run(Fixed(), mode="pool", query=query, budget=200, shuffle=False).training_rows
    doubt = active.uncertainty(softmax(Z[60:1000], axis=1), query)
    assert set(rows[60:]) == set(60 + np.argsort(-doubt)[:140])


def test_random_queries_spread_over_the_stream():
    history = run(query="random", budget=530).history
    assert np.diff(history["n_labels"]).tolist() == [50] * 9 + [20]


def test_the_schedule_counts_labels():
    with pytest.warns(UserWarning, match="ran out before calibration"):
        run(calibrator="gp", budget=100, calibrate_when=active.FixedSchedule())
    history = run(calibrator="platt", mode="pool", budget=260, batch_size=20).history
    counts = history.set_index("n_labels")["n_calibration"]
    assert counts[[60, 80, 120, 200, 240, 260]].tolist() == [0, 20, 45, 45, 85, 90]


@pytest.mark.parametrize(
    "classifier", [GaussianNB(), LogisticRegression()], ids=["online", "refit"]
)
def test_the_calibrator_is_fitted_on_the_latest_classifiers_scores(classifier):
    names = np.array(["b", "c", "a"])
    result = run(
        classifier,
        pd.Series(names[Y[:1000]], index=range(1000, 0, -1)),
        (pd.DataFrame(X[1000:]), names[Y[1000:]]),
        pd.DataFrame(X[:1000]),
        classes=names,
        calibrator=TemperatureScaling(),
        budget=400,
    )
    assert result.history["n_calibration"].iloc[-3] == 90  # training went on after that
    rows = result.calibration_rows
    fresh = TemperatureScaling().fit(result.classifier.predict_proba(X[rows]), names[Y[rows]])
    assert result.calibrator.temperature_ == pytest.approx(fresh.temperature_)
    assert result.history["error"].iloc[-1] < 0.4
    assert not hasattr(classifier, "classes_")


def test_switching_calibrates_only_a_miscalibrated_classifier():
    options = {"calibrator": "temperature", "calibrate_when": active.WhenMiscalibrated(size=200)}
    assert run(Fixed(1), threshold=0, **options).calibrator is None
    result = run(Fixed(4), threshold=0, **options)
    assert len(result.calibration_rows) == 200
    assert result.history["ece"].iloc[-1] < result.history["ece"].iloc[0] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 10}, "n_initial is 60"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"query": "doubt"}, "query must be one of"),
        ({"query": "interval"}, "needs a calibrator with intervals"),
        ({"classes": [0, 1]}, "unknown label 2"),
        ({"y": Y}, "one label per row"),
        ({"calibrator": GPCalibration(logits=True)}, "logits=False"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_the_rows_information_adds_up_to_the_hessian():
    posterior = GPCalibration(logits=True).fit(2 * Z, Y).fit_.posterior
    scores = check_scores(2 * Z, logits=True)
    factors = _information_factors(posterior.model, posterior.mode, scores)
    blocks = exact_rows(scores, Y, np.ones(len(Y)))
    likelihood = Likelihood(ScoreDesign(posterior.model, blocks))
    hessian = likelihood.curvature(posterior.mode).dense
    np.testing.assert_allclose(
        np.einsum("nri,nrj->ij", factors, factors), hessian, atol=0.5, rtol=0.02
    )


def test_chosen_rows_narrow_the_posterior_more_than_random_ones():
    widths = {"auto": 0, "random": 0}
    for seed, strategy in product(range(4), widths):
        z, y = simulate(3000, 3, spread=8, seed=seed)
        result = active.calibrate_actively(z, y.take, 120, logits=True, strategy=strategy)
        assert len(set(result.rows)) == 120
        assert result.labels.tolist() == y[result.rows].tolist()
        widths[strategy] += np.mean(np.ptp(result.calibrator.predict_interval(z[:500]), 0) ** 2)
    assert widths["auto"] < 0.8 * widths["random"]


@pytest.mark.slow
def test_chosen_rows_help_an_accurate_network():
    losses = {"auto": [], "random": []}
    for seed in range(3):
        _, (scores, labels), (new, truth) = real_split("ferrer_pathmnist_resnet50", 3000, seed)
        for strategy, found in losses.items():
            result = active.calibrate_actively(scores, labels.take, logits=True, strategy=strategy)
            found.append(mean_loss(result.calibrator.predict_proba(new), truth))
    assert np.mean(losses["auto"]) < 0.95 * np.mean(losses["random"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", HARD_LOGITS)
@pytest.mark.parametrize("n_classes", [2, 30])
def test_hard_scores_can_all_be_chosen(name, n_classes):
    z, y = simulate(30, n_classes)
    z, options = HARD_LOGITS[name](z, y), {"logits": True, "strategy": "informative"}
    first = active.choose_rows(z, 10, **options)
    rest = active.choose_rows(z, 20, labelled=first, labels=y[first], **options)
    assert sorted([*first, *rest]) == list(range(30))
    with pytest.raises(ValueError, match="20 rows are unlabelled"):
        active.choose_rows(z, 21, labelled=first, labels=y[first], **options)


@pytest.mark.parametrize("mode", ["stream", "pool"])
@pytest.mark.parametrize("calibrate_on", ["random", "informative", "queried"])
def test_before_training_every_label_calibrates_with_its_earlier_score(mode, calibrate_on):
    asked, earlier = [], {}

    class Recording(GaussianNB):
        def partial_fit(self, X, y, classes):
            if hasattr(self, "classes_"):
                earlier.update(zip(X[:, 0], self.predict_proba(X), strict=True))
            return super().partial_fit(X, y, classes)

    def oracle(rows):
        asked.extend(rows)
        return Y[rows]

    rule = {"calibrate_when": active.BeforeTraining(150, 0.3), "calibrate_on": calibrate_on}
    result = run(Recording(), oracle, calibrator="temperature", budget=333, mode=mode, **rule)
    assert asked == result.training_rows.tolist()
    assert len(set(asked)) == result.classifier.class_count_.sum() == 333
    assert result.calibration_rows.tolist() == asked[-150:]
    expected = TemperatureScaling().fit([earlier[x] for x in X[asked[-150:], 0]], Y[asked[-150:]])
    assert result.calibrator.temperature_ == pytest.approx(expected.temperature_)


def test_a_share_of_the_labels_goes_to_other_rows():
    doubt = active.uncertainty(softmax(Z[:1000], axis=1))
    for share, low, high in [(0, 0, 0), (0.5, 0.25, 0.55)]:
        options = {"calibrate_when": active.BeforeTraining(share=share), "calibrator": "none"}
        rows = run(Fixed(), mode="pool", budget=260, shuffle=False, **options).training_rows[60:]
        assert low <= np.mean(doubt[rows] < np.sort(doubt[60:])[-200]) <= high


def test_by_default_the_gp_queries_its_widest_intervals():
    options = {"classes": [0, 1, 2], "n_initial": 60, "batch_size": 100, "shuffle": False}
    options |= {"calibrator": "gp", "calibrate_on": "queried", "mode": "pool"}
    first, second = (
        active.simulate(Fixed(3), X[:1000], Y[:1000], X[1000:], Y[1000:], budget=n, **options)
        for n in (160, 200)
    )
    left = np.setdiff1d(np.arange(1000), first.training_rows)
    widths = np.ptp(first.calibrator.predict_interval(softmax(3 * Z[left], axis=1)), 0).max(axis=1)
    assert set(second.training_rows[160:]) == set(left[np.argsort(-widths)[:40]])


def test_further_measures_join_the_history():
    history = run(Fixed(), budget=60, measures={"first": lambda y, p: p[:, 0].mean()}).history
    assert history["first"].item() == pytest.approx(softmax(Z[1000:], axis=1)[:, 0].mean())
