"""Calibration on features: what it learns, what it takes, and what it refuses."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtri, rel_entr, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpcal
from gpcal import CalibratedClassifier, GPCalibration, MultilabelCalibration

from support import data_folder, draw_labels, mean_loss, polars, simulate_features, simulate_labels

Z, Y, FRAME, TRUTH = simulate_features(1000)


@pytest.fixture(scope="module")
def fitted():
    return GPCalibration(logits=True).fit(Z, Y, features=FRAME)


def divergence(truth, p):
    return rel_entr(truth, p).sum(axis=1).mean()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_it_comes_close_to_the_true_probabilities(n_classes):
    z, y, frame, _ = simulate_features(6000, n_classes)
    new = simulate_features(2000, n_classes, seed=1)
    calibrator = GPCalibration(logits=True).fit(z, y, features=frame)
    p = calibrator.predict_proba(new[0], features=new[2])
    plain = GPCalibration(logits=True).fit(z, y).predict_proba(new[0])
    assert divergence(new[3], p) < 0.1 * divergence(new[3], plain)
    effects = calibrator.feature_effects().set_index("feature")
    assert set(effects.index[:2]) == {"age", "site"}
    assert effects.loc[["day", "smoker"], "effect"].max() < 0.1
    assert effects.loc["site", "sharpness"] > 3 * effects.loc["age", "sharpness"]
    lower, upper = calibrator.predict_interval(new[0], features=new[2])
    assert 0.85 < np.mean((lower < new[3]) & (new[3] < upper)) < 0.99


def test_a_strong_line_matches_a_logistic_regression():
    rng = np.random.default_rng(0)
    u, x = rng.normal(size=(2, 20_000))
    y = rng.random(20_000) < expit(u + 1.5 * x)
    p = (
        GPCalibration(logits=True)
        .fit(u, y, features=np.exp(x))
        .predict_proba(u, features=np.exp(x))
    )
    both = np.column_stack([u, x])
    assert np.abs(p - LogisticRegression().fit(both, y).predict_proba(both)).mean() < 0.01


@pytest.mark.parametrize("kinds", ["numbers", "categories", "mixed"])
def test_two_columns_act_together(kinds):
    rng = np.random.default_rng(0)
    u, a, b, idle = rng.normal(size=(4, 4000))
    truth = expit(u + 1.5 * np.sign(a) * np.sign(b))
    frame = pd.DataFrame({"a": a if kinds == "numbers" else a > 0, "idle": idle})
    frame["b"] = b > 0 if kinds == "categories" else b
    y = rng.random(4000) < truth
    calibrator = GPCalibration(logits=True).fit(u[:2000], y[:2000], features=frame[:2000])
    p = calibrator.predict_proba(u[2000:], features=frame[2000:])[:, 1]
    assert np.abs(p - truth[2000:]).mean() < 0.3 * np.abs(expit(u) - truth).mean()
    assert calibrator.feature_effects().set_index("feature").loc["a", "acts_with"] == ("b",)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(100, 2), (100, 4), (1000, 2)])
@pytest.mark.slow
def test_twenty_columns_of_noise_cost_little(n_rows, n_classes):
    losses = np.zeros(2)
    for rng in map(np.random.default_rng, range(2 if n_rows > 100 else 6)):
        z, noise = (
            1.5 * rng.normal(size=(n_rows + 3000, n_classes)),
            rng.normal(size=(n_rows + 3000, 20)),
        )
        y = draw_labels(z, rng)[:n_rows]
        plain = GPCalibration(logits=True).fit(2 * z[:n_rows], y).predict_proba(2 * z[n_rows:])
        calibrator = GPCalibration(logits=True).fit(2 * z[:n_rows], y, features=noise[:n_rows])
        p = calibrator.predict_proba(2 * z[n_rows:], features=noise[n_rows:])
        losses -= [np.sum(softmax(z[n_rows:], axis=1) * np.log(q)) for q in (p, plain)]
    assert losses[0] < 1.005 * losses[1]


def test_every_kind_of_table_gives_the_same_fit(fitted):
    expected = fitted.predict_proba(Z, features=FRAME)
    nullable = FRAME.convert_dtypes().assign(site=FRAME["site"].astype("category"))
    forms = [
        pa.Table.from_pandas(FRAME),
        polars().from_pandas(FRAME),
        {name: column.tolist() for name, column in FRAME.items()},
        nullable,
        FRAME.assign(age=np.log(FRAME["age"]), day=FRAME["day"].dt.date),
        FRAME.assign(day=FRAME["day"].dt.tz_localize("Asia/Tokyo")),
        FRAME.to_numpy(),
    ]
    for form in forms:
        calibrator = GPCalibration(logits=True).fit(Z, Y, features=form)
        assert_allclose(calibrator.predict_proba(Z, features=form), expected, atol=1e-9)
    as_text = FRAME.astype(str).where(FRAME.notna(), "")
    for form in (FRAME.iloc[:, ::-1].assign(extra=1), as_text, *forms[:4]):
        assert_array_equal(fitted.predict_proba(Z, features=form), expected)


def test_subgroups_are_categorical_features_and_may_stand_beside_others():
    codes = FRAME["site"].factorize(sort=True)[0]
    forms = [
        {"features": FRAME[["age", "site"]]},
        {"features": FRAME["age"], "subgroups": pd.Series(codes, name="site")},
    ]
    first, second = (GPCalibration(logits=True).fit(Z, Y, **f).predict_proba(Z, **f) for f in forms)
    assert_allclose(first, second, atol=1e-12)


def test_strange_values_give_no_wild_probability(fitted):
    odd = pd.DataFrame({"age": [-np.inf, 1e300, np.nan, 0], "site": ["mars", None, "south", ""]})
    odd = odd.assign(day=pd.to_datetime(["1900-01-01", "2200-01-01", None, None]), smoker=None)
    usual = fitted.predict_proba(np.zeros((1000, 2)), features=FRAME)[:, 1]
    p = fitted.predict_proba(np.zeros((4, 2)), features=odd)[:, 1]
    assert ((usual.min() - 0.05 < p) & (p < usual.max() + 0.05)).all()


def test_at_fixed_features_the_map_rises_and_monotone_keeps_the_class(fitted):
    grid = np.column_stack([np.zeros(200), np.linspace(-12, 12, 200)])
    for row in range(20):
        assert (
            np.diff(fitted.predict_proba(grid, features=FRAME.iloc[[row] * 200])[:, 1]) > 0
        ).all()
    z, y, frame, _ = simulate_features(1000, 4)
    p = (
        GPCalibration(logits=True, monotone=True)
        .fit(z, y, features=frame)
        .predict_proba(z, features=frame)
    )
    assert_array_equal(p.argsort(axis=1), z.argsort(axis=1))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(1000), "as an identifier"),
        ([f"p{i}" for i in range(1000)], "as an identifier"),
        (Y, "gives the label"),
        (np.array(["alive", "dead"])[Y], "gives the label"),
        (Y + np.linspace(0, 0.5, 1000), "gives the label"),
        (np.where(Y, np.nan, Z[:, 0]), "gives the label"),
    ],
)
def test_identifiers_and_leaks_are_refused_by_name(column, message):
    frame = FRAME.assign(extra=column)
    with pytest.raises(ValueError, match=f"'extra'.*{message}"):
        GPCalibration(logits=True).fit(Z, Y, features=frame)
    with pytest.raises(ValueError, match=f"'extra'.*{message}"):
        gpcal.cross_validate(Z, Y, "gp", logits=True, features=frame)
    with pytest.raises(ValueError, match=f"'extra'.*{message}"):
        MultilabelCalibration(logits=True).fit(Z, np.column_stack([1 - Y, Y]), features=frame)


def test_quantities_and_strong_signals_are_neither():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"income": rng.choice(10**7, 1000, replace=False), "day": np.arange(1000.0)}
    )
    frame["second model"] = 3 * Y + rng.normal(size=1000)
    calibrator = GPCalibration(logits=True).fit(Z, Y, features=frame)
    assert "second model matters most" in calibrator.summary()
    with pytest.raises(ValueError, match="'patient_id'"):
        calibrator.fit(Z, Y, features=frame.rename(columns={"income": "patient_id"}))


def test_mistakes_are_explained(fitted):
    for features, message in [
        (None, "Pass features= with each row's age, site, day, smoker"),
        (FRAME.drop(columns="day"), "features lacks 'day'"),
        (FRAME[:5], "features has 5"),
        (FRAME.to_numpy()[:, :2], "has 2 columns, but the fit had 4"),
        (FRAME.assign(age="old"), "'age' held numbers.*'old'"),
        (FRAME.assign(day=3.5), "'day' held dates"),
        (FRAME[["age", "age"]], "Two columns are named 'age'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.predict_proba(Z, features=features)
    with pytest.raises(ValueError, match="had no features"):
        GPCalibration(logits=True).fit(Z, Y).feature_effects()
    with pytest.raises(ValueError, match="limit is 1,000"):
        GPCalibration(logits=True).fit(Z[:9], Y[:9], features=np.ones((9, 1001)))


@pytest.mark.parametrize("second", [expit(Z[:, 0]), -np.abs(Z[:, 0])])
def test_several_signals_as_scores_are_pointed_to_features(second):
    with pytest.raises(ValueError, match=r"several signals.*features=") as caught:
        GPCalibration().fit(np.column_stack([expit(Z[:, 1]), second]), Y)
    assert second.min() < 0 or "logits=True" not in str(caught.value)


def numbers_in(data):
    if isinstance(data, dict | list):
        items = data.values() if isinstance(data, dict) else data
        return {number for item in items for number in numbers_in(item)}
    return {data} if isinstance(data, float) else set()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_saved_fit_holds_no_row(method, tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 6))
    calibrator = getattr(GPCalibration(logits=True), method)(Z[:40], Y[:40], features=values)
    calibrator.save(tmp_path / "model.json")
    assert not numbers_in(json.loads((tmp_path / "model.json").read_text())) & set(values.ravel())
    assert (values[0, 0].tobytes() in pickle.dumps(calibrator)) == (method == "partial_fit")
    hessian = gpcal.load(tmp_path / "model.json").fit_.effects.evidence.loss.dense
    assert not np.triu(hessian, 1).any()  # A whole one would span just these forty rows.


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.slow
def test_a_stream_is_nearly_as_good_as_one_fit_also_through_a_file(n_classes, tmp_path):
    z, y, frame, truth = simulate_features(4000, n_classes)
    stream = GPCalibration(logits=True)
    for rows in np.split(np.arange(4000), [3, 20, *range(400, 4000, 400)]):
        stream.partial_fit(z[rows], y[rows], features=frame.iloc[rows])
        if rows[0] == 2000:
            stream.save(tmp_path / "model.json")
            stream = gpcal.load(tmp_path / "model.json")
    whole = GPCalibration(logits=True).fit(z, y, features=frame)
    losses = [divergence(truth, c.predict_proba(z, features=frame)) for c in (stream, whole)]
    assert losses[0] < losses[1] + 0.002


def test_batches_bring_their_features(fitted):
    parts, expected = np.split(np.arange(1000), 4), fitted.predict_proba(Z, features=FRAME)
    triples = [(Z[rows], Y[rows], FRAME.iloc[rows]) for rows in parts]
    dicts = [{"logits": z, "labels": y, **frame} for z, y, frame in triples]
    for batches, keys in [(triples, None), (dicts, list(FRAME))]:
        calibrator = GPCalibration(logits=True).fit_batches(batches, features=keys)
        assert_allclose(calibrator.predict_proba(Z, features=FRAME), expected, atol=1e-9)
    with pytest.raises(ValueError, match="inside the batches"):
        GPCalibration(logits=True).fit_batches([(Z, Y)], features=FRAME)
    with pytest.raises(ValueError, match="takes no features"):
        gpcal.TemperatureScaling(logits=True).fit_batches(triples)


def test_several_labels_share_a_feature():
    (log_odds, _), rng = simulate_labels(3000, 4), np.random.default_rng(1)
    x = rng.normal(size=(3000, 1))
    truth = expit(log_odds + x)
    labels = rng.random(truth.shape) < truth
    calibrator = MultilabelCalibration(logits=True).fit(log_odds, labels, features=x)
    assert np.abs(calibrator.predict_proba(log_odds, features=x) - truth).mean() < 0.015
    assert calibrator.feature_effects()["feature"].tolist() == ["feature_0", "(label)"]
    with pytest.raises(ValueError, match=r"each row's feature_0\.$"):
        calibrator.predict_proba(log_odds)


@pytest.mark.parametrize("features", ["all", ["x"], [1]])
def test_the_wrapper_reads_columns_of_x_in_a_pipeline_and_a_search(features):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["u", "x"])
    y = rng.random(1500) < expit(X["u"] + 2 * np.abs(X["x"]) - 1.6)
    scaler = StandardScaler().set_output(transform="default" if features == [1] else "pandas")
    pipeline = make_pipeline(scaler, CalibratedClassifier(LogisticRegression(), cv=2))
    grid = {"calibratedclassifier__features": [None, features]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(X, y)
    without, with_them = -search.cv_results_["mean_test_score"]
    assert with_them < 0.9 * without
    with pytest.raises(ValueError, match="X has no column 'age'"):
        CalibratedClassifier(LogisticRegression(), features=["age"]).fit(X, y)


def test_a_comparison_scores_the_fit_with_features():
    is_fit = np.arange(1000) < 500
    table = gpcal.cross_validate(Z, Y, "gp", logits=True, split=is_fit, features=FRAME).table
    calibrator = GPCalibration(logits=True).fit(Z[:500], Y[:500], features=FRAME[:500])
    p = calibrator.predict_proba(Z[500:], features=FRAME[500:])
    assert table["log_loss"].item() == pytest.approx(mean_loss(p, Y[500:]))


def test_the_display_shows_the_true_shape_with_bands(fitted):
    from matplotlib.figure import Figure

    display = gpcal.plots.FeatureEffectDisplay.from_estimator(fitted)
    age, site = (display.curves[display.curves["feature"] == name] for name in ("age", "site"))
    true = 0.1 + np.append(1.5 * np.tanh(ndtri(np.arange(0.5, 64) / 64)), -1)  # less its mean
    assert np.mean((age["lower"] < true) & (true < age["upper"])) > 0.8
    assert (age["class"] == 1).all()
    assert site["quantity"].iloc[0] == "sharpness"
    assert site.set_index("value")["effect"].idxmin() == "south"
    figure = Figure()
    panels = display.plot(figure.subplots(1, 4))
    assert panels[0].get_title() == "age"
    assert panels[0].get_xticklabels()[-1].get_text() == "(missing)"


def test_users_text_stays_text_in_the_display():
    from matplotlib.figure import Figure

    named = {"$\\bad{$": np.where(FRAME["smoker"], "$\\no{$", "b")}
    calibrator = GPCalibration(logits=True).fit(Z, Y, features=named)
    figure = Figure()
    (panel,) = gpcal.plots.FeatureEffectDisplay.from_estimator(calibrator).plot(figure.subplots())
    figure.draw_without_rendering()
    assert "$\\no{$" in [label.get_text() for label in panel.get_xticklabels()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "most"),
    [
        ("llm_gemma2_27b", 100, 0.9),
        ("housing_california", 1000, 0.6),
    ],
)
def test_real_features(name, size, most):
    table = pd.read_parquet(data_folder() / "features" / f"{name}.parquet").sample(
        frac=1, random_state=0
    )
    p, y = table.pop("score").to_numpy(), table.pop("label").to_numpy()
    plain = GPCalibration().fit(p[:size], y[:size]).predict_proba(p[size:])
    calibrator = GPCalibration().fit(p[:size], y[:size], features=table[:size])
    ours = calibrator.predict_proba(p[size:], features=table[size:])
    assert mean_loss(ours, y[size:]) < most * mean_loss(plain, y[size:])


def test_json_records_give_what_their_table_gives():
    table = pd.DataFrame({"age": Z[:, 0] + Y, "site": np.where(Y, "a", "b")[::-1]})
    table.loc[:9, "age"] = np.nan
    calibrator = GPCalibration(logits=True).fit(Z, Y, features=table)
    expected = calibrator.predict_proba(Z[:20], features=table[:20])
    records = json.loads(table[:20].to_json(orient="records", double_precision=15))
    del records[1]["age"]
    assert_allclose(calibrator.predict_proba(Z[:20], features=records), expected)
    for row in (0, 15):
        assert_allclose(calibrator.predict_proba(Z[[row]], features=records[row]), expected[[row]])
    with pytest.raises(ValueError, match="lacks 'age'"):
        calibrator.predict_proba(Z[[1]], features=records[1])


def many_classes(n_rows, moves_classes):
    """The site sharpens the scores, and may also favour a tenth of the classes."""
    rng = np.random.default_rng(n_rows)
    logits, site = 2 * rng.normal(size=(n_rows, 80)), rng.integers(2, size=n_rows)
    truth = logits * (0.7 + 0.6 * site[:, None])
    truth[:, :8] += 1.5 * moves_classes * (2 * site[:, None] - 1)
    return logits, draw_labels(truth, rng), site, softmax(truth, axis=1)


@pytest.mark.parametrize("moves_classes", [False, True])
def test_among_many_classes_features_move_single_ones_only_for_a_reason(moves_classes):
    logits, labels, site, _ = many_classes(3000, moves_classes)
    fitted = GPCalibration(logits=True).fit(logits, labels, subgroups=site)
    assert fitted.fit_.effects.model.has_offsets == moves_classes
    logits, _, site, truth = many_classes(1000, moves_classes)
    divergence = np.sum(truth * np.log(truth / fitted.predict_proba(logits, site)), axis=1).mean()
    assert divergence < (0.06 if moves_classes else 0.01)


def test_later_rows_may_bring_that_reason():
    logits, labels, site, _ = many_classes(1000, False)
    fitted = GPCalibration(logits=True, forgetting=0).fit(logits, labels, subgroups=site)
    logits, labels, site, _ = many_classes(3000, True)
    p = fitted.partial_fit(logits, labels, subgroups=site).predict_proba(logits, site)
    assert p[site == 1, :8].mean() > 2 * p[site == 0, :8].mean()
