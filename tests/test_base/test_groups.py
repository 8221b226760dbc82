"""Rows that belong together count once, whether `groups` says so or their features show it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import log_loss

import gpcal
from gpcal import GPCalibration, metrics
from gpcal._data.features import check_features
from gpcal._data.groups import find_units


def visits(n_patients, n_visits, seed=0):
    """Calibrated scores, with one outcome for each patient and features that are noise."""
    rng, who = np.random.default_rng(seed), np.arange(n_patients).repeat(n_visits)
    z = 1.5 * rng.normal(size=n_patients)
    labels = 1 * (rng.random(n_patients) < expit(z))[who]
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 90, n_patients).round(1)[who],
            "bmi": rng.normal(26, 4, n_patients).round(2)[who],
            "pulse": rng.normal(70, 9, len(who)),
        }
    )
    return expit(z[who] + 0.05 * rng.normal(size=len(who))), labels, frame, who


P, Y, FRAME, WHO = visits(200, 10)
NEW_P, NEW_Y, NEW_FRAME, _ = visits(5000, 1, seed=1)
ADDRESS = pd.Series([f"{i} Elm Street" for i in WHO], name="address")


def relative_loss(calibrator, columns):
    p = calibrator.predict_proba(NEW_P, features=NEW_FRAME[columns])
    return log_loss(NEW_Y, p) / log_loss(NEW_Y, NEW_P)


def width(calibrator):
    return np.ptp(calibrator.predict_interval([0.5]), axis=0)[0, 1]


@pytest.mark.parametrize(("columns", "groups"), [(["bmi"], WHO), (["age", "bmi", "pulse"], None)])
def test_noise_does_not_memorise_the_patients(columns, groups):
    calibrator = GPCalibration().fit(P, Y, features=FRAME[columns], groups=groups)
    assert relative_loss(calibrator, columns) < 1.02
    assert calibrator.fit_.weighting.discount == pytest.approx(10, rel=0.05)


def test_intervals_are_as_wide_as_with_one_visit_each():
    once = width(GPCalibration().fit(P[::10], Y[::10]))
    assert width(GPCalibration().fit(P, Y, groups=WHO)) == pytest.approx(once, rel=0.1)


def test_groups_whose_rows_are_independent_cost_nothing():
    plain = GPCalibration().fit(NEW_P, NEW_Y)
    grouped = GPCalibration().fit(NEW_P, NEW_Y, groups=np.arange(5000) // 10)
    assert_allclose(grouped.predict_interval(P), plain.predict_interval(P), atol=0.005)


def test_a_stream_knows_the_patients_who_return_in_later_batches():
    stream = GPCalibration(forgetting=0)
    for month in range(10):
        stream.partial_fit(P[month::10], Y[month::10], groups=WHO[month::10].astype(str))
    assert width(stream) == pytest.approx(width(GPCalibration().fit(P, Y, groups=WHO)), rel=0.15)


@pytest.mark.parametrize("n_batches", [1, 10])
@pytest.mark.slow
def test_no_file_names_a_level_of_under_five_groups(n_batches, tmp_path):
    street = pd.Series([f"Street {i // 5}" for i in WHO], name="street")
    columns, calibrator = pd.concat([ADDRESS, street], axis=1), GPCalibration()
    for rows in (slice(start, None, n_batches) for start in range(n_batches)):
        calibrator.partial_fit(P[rows], Y[rows], subgroups=columns[rows], groups=WHO[rows])
    calibrator.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "Street 39" in text
    assert "Elm Street" not in text
    assert "GroupTotals" not in text


def test_each_bin_and_level_of_a_default_fit_rests_on_five_patients():
    fit = GPCalibration().fit(P, Y, features=FRAME.assign(address=ADDRESS.to_numpy())).fit_
    *bins, levels = fit.feature_columns
    assert levels.levels == []
    for column in bins:
        places = np.searchsorted(column.edges, FRAME[column.name])
        assert pd.Series(WHO).groupby(places).nunique().min() >= 5


def test_multi_label_rows_take_groups():
    scores, labels = np.column_stack([P, 1 - P]), np.column_stack([Y, 1 - Y])
    calibrator = gpcal.MultilabelCalibration().fit(scores, labels, groups=WHO)
    assert calibrator.fit_.n_independent_rows == pytest.approx(200, rel=0.05)


def units_of(frame):
    return find_units(check_features(len(frame), frame))


def test_units_are_the_patients_and_a_marker_joins_nobody():
    assert (pd.factorize(units_of(FRAME))[0] == WHO).all()
    marked = FRAME.mask(pd.Series(WHO < 30, FRAME.index), 99.0, axis=0)
    units = pd.factorize(units_of(marked))[0]
    assert len(set(units[WHO < 30])) == 300
    assert len(set(units[WHO >= 30])) == 170


@pytest.mark.parametrize("kind", ["chance", "one quantity twice", "large places"])
def test_rows_that_agree_for_another_reason_are_no_units(kind):
    rng = np.random.default_rng(0)
    first, second = rng.integers(60, size=(2, 12_000))
    others = {"chance": second, "one quantity twice": 2026 - first}
    second = others.get(kind, rng.permutation(60)[first])
    assert units_of(pd.DataFrame({"first": first, "second": second})) is None


def test_houses_at_one_place_are_no_unit_if_their_neighbours_are_like_them():
    rng = np.random.default_rng(0)
    places = pd.DataFrame(rng.random((400, 2)).repeat(4, axis=0), columns=["east", "north"])
    y = rng.logistic(size=1600) < 3 * np.sin(9 * places["east"])
    fit = GPCalibration().fit(rng.uniform(0.4, 0.6, 1600), y, features=places).fit_
    assert fit.weighting.discount == 1


def test_a_bootstrap_interval_is_as_wide_as_with_one_visit_each():
    options = {"metric": metrics.log_loss, "n_resamples": 300}
    grouped = metrics.bootstrap_interval(Y, P, groups=WHO, **options)
    losses = -np.log(np.where(Y, P, 1 - P)).reshape(200, 10).mean(axis=1)
    assert grouped.high - grouped.low == pytest.approx(3.29 * losses.std() / 200**0.5, rel=0.15)


def test_tests_of_calibration_keep_their_level_on_visits():
    alarms = np.zeros(4)
    for seed in range(20):
        p, y, frame, who = visits(100, 10, seed)
        alarms += [
            metrics.calibration_test(y, p, n_resamples=39).p_value <= 0.05,
            metrics.calibration_test(y, p, n_resamples=39, groups=who).p_value <= 0.05,
            metrics.calibration_by_subgroup(y, p, who % 3, groups=who)["miscalibrated"].any(),
            metrics.calibration_by_subgroup(y, p, features=frame)["miscalibrated"].any(),
        ]
    assert alarms[0] >= 15
    assert alarms[1:].max() <= 3


def test_a_comparison_keeps_the_visits_of_a_patient_on_one_side():
    sides = []

    def on_test_rows(labels, p):
        sides.append(np.isin(P, p[:, 1]) | np.isclose(P[:, None], p[:, 1], 0, 1e-12).any(axis=1))
        return 0.0

    class Unchanged(gpcal.NoCalibration):
        def fit(self, X, y, features=None):
            return super().fit(X, y)

        def predict_proba(self, X, features=None):
            return super().predict_proba(X)

    gpcal.cross_validate(P, Y, [Unchanged()], features=FRAME, n_splits=2, measures=[on_test_rows])
    assert [set(side.reshape(200, 10).sum(axis=1)) for side in sides] == [{0, 10}] * 2


def test_the_wrapper_does_not_trust_a_forest_that_knows_the_patients():
    forest = ExtraTreesClassifier(10, random_state=0)
    model = gpcal.CalibratedClassifier(forest, cv=3).fit(FRAME, Y)
    assert log_loss(NEW_Y, model.predict_proba(NEW_FRAME)) < 1.05 * np.log(2)
    assert model.calibrator_.fit_.weighting.discount > 5


def test_a_repeating_identifier_is_the_group_of_a_table():
    examples = gpcal.read_examples(FRAME[["pulse"]].assign(patient_id=WHO, y=Y), "y")
    assert (list(examples.features), examples.identifiers) == (["pulse"], ["patient_id"])
    assert (pd.factorize(examples.groups)[0] == WHO).all()
    assert (pd.factorize(gpcal.read_examples(FRAME.assign(y=Y), "y").groups)[0] == WHO).all()


def test_a_table_whose_groups_are_unclear_gets_a_question():
    table = FRAME[["pulse"]].assign(subject=WHO, y=Y ^ (np.arange(2000) % 97 == 0))
    with pytest.raises(ValueError, match=r"Add --group subject or, .* --by subject"):
        gpcal.read_examples(table, "y")
    assert gpcal.read_examples(table, "y", by=["subject"]).groups is None
    with pytest.raises(ValueError, match="'patient_id', 'ward_id' seem to say"):
        gpcal.read_examples(table.assign(patient_id=WHO, ward_id=WHO // 5), "y")


@pytest.mark.slow
def test_the_commands_take_groups_and_updates_remember_them(tmp_path, capsys):
    from gpcal._cli import main

    table, model = pd.DataFrame({"patient": WHO, "score": P, "label": Y}), tmp_path / "m.json"
    for month in range(5):
        table[month::5].to_csv(tmp_path / f"{month}.csv", index=False)
    main(["fit", str(tmp_path / "0.csv"), "-o", str(model), "--group", "patient"])
    for month in range(1, 5):
        main(["update", str(model), str(tmp_path / f"{month}.csv")])
    whole = GPCalibration().fit(P, Y, groups=WHO)
    assert width(gpcal.load(model)) == pytest.approx(width(whole), rel=0.2)

    table.to_csv(tmp_path / "all.csv", index=False)
    for flags, is_miscalibrated in (([], True), (["--group", "patient"], False)):
        capsys.readouterr()
        main(["evaluate", str(tmp_path / "all.csv"), "--json", *flags])
        assert json.loads(capsys.readouterr().out)["verdict"]["miscalibrated"] == is_miscalibrated


def test_whole_weights_on_tied_scores_are_counts_only_in_a_table():
    rng = np.random.default_rng(0)
    p = rng.choice([0.2, 0.5, 0.8], 300)
    y = 1 * (rng.random(300) < p)
    sample = GPCalibration().fit(p, y, np.full(300, 100))
    assert width(sample) == pytest.approx(width(GPCalibration().fit(p, y)))
    table = pd.DataFrame({"p": p, "y": y}).value_counts().reset_index()
    counted = GPCalibration().fit(table["p"], table["y"], table["count"])
    assert width(counted) == pytest.approx(width(sample), rel=0.05)

    p = rng.choice([0.2, 0.5, 0.8], 3000)
    y, weights = 1 * (rng.random(3000) < p), rng.choice([1, 20], 3000, p=[0.9, 0.1])
    kish = 3000 * np.sum(weights**2) / np.sum(weights) ** 2
    discount = GPCalibration().fit(p, y, weights).fit_.weighting.discount
    assert discount == pytest.approx(kish, rel=0.1)


@pytest.mark.parametrize("n_exceptions", [0, 1, 20])
@pytest.mark.parametrize("kind", ["gap", "threshold", "level"])
def test_a_column_that_nearly_gives_the_label_away_is_refused(kind, n_exceptions):
    rng, p, y = np.random.default_rng(0), NEW_P[:2000], NEW_Y[:2000]
    shown = y * (np.cumsum(y) > n_exceptions)
    column = {
        "gap": np.where(shown, rng.uniform(1, 300, 2000), np.nan),
        "threshold": shown + rng.random(2000),
        "level": np.where(shown, "died", "home"),
    }[kind]
    with pytest.raises(ValueError, match=r"'fate' gives the label of nearly every row away"):
        GPCalibration().fit(p, y, features={"fate": column})


def test_a_strong_column_is_taken_and_a_stronger_one_once_the_scores_know_it():
    rng, p, y = np.random.default_rng(0), NEW_P[:2000], NEW_Y[:2000]
    noise = rng.normal(size=2000)
    assert GPCalibration().fit(p, y, features={"test": 2.5 * y + noise}).feature_effects().size
    test = 4.6 * (y - 0.5) + noise
    with pytest.raises(ValueError, match="use it in place of the scores"):
        GPCalibration().fit(p, y, features={"test": test})
    assert GPCalibration(logits=True).fit(test, y, features={"test": test, "p": p}).n_iter_
