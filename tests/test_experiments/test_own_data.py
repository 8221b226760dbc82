"""The cross-validation and active learning on a user's table, classifiers and calibrators."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import experiments
import gpcal
from classifiers import AdaBoost
from experiments.__main__ import main
from experiments._comparison import TOP_LABEL_ERRORS, noise_floor
from experiments._components import METHODS, build_classifier
from experiments._problems import encode, load_problem
from experiments._run import Run
from experiments._tables import average_ranks

from support import data_folder, need_extra, run_python

BAYES = "sklearn.naive_bayes:GaussianNB"


def customers(n=600):
    """A number with gaps, a category and a word in a text each say something of the label."""
    rng = np.random.default_rng(0)
    age, plan, is_angry = (
        rng.normal(40, 9, n),
        rng.choice(["free", "paid", None], n),
        rng.random(n) < 0.4,
    )
    log_odds = (age - 40) / 9 + 2 * (plan == "free") + 4 * is_angry - 2.3
    table = {
        "age": np.where(rng.random(n) < 0.1, np.nan, age),
        "plan": plan,
        "note": [f"call {i} was {'awful' if bad else 'fine'}" for i, bad in enumerate(is_angry)],
        "since": pd.Timestamp(2025, 1, 1) + pd.to_timedelta(rng.integers(300, size=n), "D"),
        "empty": np.nan,
        "left": np.where(rng.random(n) < expit(log_odds), "yes", "no"),
    }
    return (
        pd.DataFrame(table).sort_values("left", ignore_index=True).rename_axis("row").reset_index()
    )


def command(name, folder, options):
    if not (folder / "rows.csv").exists():
        customers().to_csv(folder / "rows.csv", index=False)
    usual = f"--data {folder / 'rows.csv'} --label left --out {folder / 'out'} --n-jobs 1"
    return main([name, *usual.split(), *options.split()])


def problem(table, **options):
    return load_problem(Run.of(Path(), Path(), data=table, label="left", **options))


@pytest.mark.parametrize(
    "name",
    [
        "adaboost",
        "random-forest",
        "mlp",
        "xgboost",
        pytest.param("mondrian-forest", marks=pytest.mark.slow),
    ],
)
def test_every_classifier_learns_from_text_gaps_and_categories(name):
    need_extra(*{"xgboost": ["xgboost"], "mondrian-forest": ["mondrian"]}.get(name, []))
    splits = experiments.cross_validation(
        customers(), "left", classifiers=name, methods="none", n_splits=1
    )
    assert 0.62 < splits["accuracy"].item() < 0.92  # Guessing gives 0.5, and the row's number 1.


@pytest.mark.slow
def test_the_command_writes_what_the_function_returns_and_resumes(tmp_path, monkeypatch):
    options = "--classifiers adaboost --methods none gpcal:TemperatureScaling --n-splits 3 --seed 4"
    assert command("cross-validation", tmp_path, f"{options} --calibration-size 80") == 0
    first = (tmp_path / "out" / "splits.csv").read_text()
    written = pd.read_csv(tmp_path / "out" / "splits.csv")
    settings = {
        "methods": ["none", gpcal.TemperatureScaling()],
        "n_splits": 3,
        "calibration_size": 80,
    }
    returned, other = (
        experiments.cross_validation(
            customers(), "left", classifiers="adaboost", seed=seed, **settings
        )
        for seed in (4, 5)
    )
    np.testing.assert_allclose(written["log_loss"], returned["log_loss"])
    assert not np.allclose(other["log_loss"], returned["log_loss"])

    tables = (tmp_path / "out" / "tables.md").read_text(encoding="utf-8")
    ece = written[written["method"] == "none"][["ece", "ece_floor"]]
    assert (
        "| adaboost | {:.4f} ± {:.4f}, floor {:.4f} |".format(
            ece["ece"].mean(), ece["ece"].std(), ece["ece_floor"].mean()
        )
        in tables
    )
    assert tables.count("| average rank | 2.00 | 1.00 |") == tables.count("average rank") == 2
    assert "Left out as identifiers: 'row'" in tables
    assert "published" not in tables
    record = json.loads((tmp_path / "out" / "settings.json").read_text())
    assert record["settings"]["adaboost"]["random_state"] == record["options"]["seed"] == 4
    assert {"tables.tex", "ece.png", "reliability-adaboost.png"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }

    monkeypatch.delattr(AdaBoost, "fit")
    assert command("cross-validation", tmp_path, f"{options} --calibration-size 80") == 0
    assert (tmp_path / "out" / "splits.csv").read_text() == first  # times too, so nothing ran


def test_all_methods_are_gpcals():
    from gpcal._registry import METHODS as REGISTERED

    assert set(METHODS) == set(REGISTERED)
    methods = Run.of(Path(), Path(), methods=["all"], without_gpflow=True).settings.calibrators(3)
    assert set(REGISTERED) - set(methods) == {"gp-published"}


def test_a_fit_that_did_not_converge_is_shown(tmp_path):
    methods = {"hasty": gpcal.GPCalibration(max_iter=1), "gp": "gp"}
    classifiers = {"brief": LogisticRegression(max_iter=1)}
    experiments.cross_validation(
        customers(), "left", classifiers=classifiers, methods=methods, n_splits=2, out=tmp_path
    )
    tables = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert ["†" in cell for cell in tables.splitlines()[4].split("|")[1:4]] == [False, True, False]
    assert "Did not converge: hasty on brief, in 2 of 2 splits" in tables
    assert "Did not converge: the training of brief" in tables


@pytest.mark.slow
def test_published_figures_stand_only_beside_the_papers_protocol(tmp_path):
    def tables(*options):
        usual = [
            "--classifiers",
            "xgboost",
            "--methods",
            "none",
            "--n-splits",
            "1",
            "--n-jobs",
            "1",
        ]
        assert (
            main(
                [
                    "kitti",
                    *usual,
                    "--data-dir",
                    str(data_folder()),
                    "--out",
                    str(tmp_path),
                    *options,
                ]
            )
            == 0
        )
        return (tmp_path / "tables.md").read_text(encoding="utf-8")

    need_extra("xgboost")
    assert "(0.0430)" in tables()
    assert "(0.0430)" not in tables("--calibration-size", "200")
    assert "(0.0430)" not in (quick := tables("--quick"))
    assert quick.count("### Smoke test") == quick.count("### ")


def test_the_floor_is_the_error_of_a_calibrated_model():
    # In one bin, |accuracy - 0.8| is half-normal with the binomial's deviation.
    p = np.tile([0.1, 0.8, 0.1], (2500, 1))
    floor = noise_floor(TOP_LABEL_ERRORS["ece"], np.zeros(2500, int), p)
    assert floor == pytest.approx(np.sqrt(2 / np.pi * 0.8 * 0.2 / 2500), rel=0.5)


def test_a_method_that_is_nearly_always_wrong_has_a_floor_too(monkeypatch):
    monkeypatch.setattr("experiments._comparison.FLOOR_DRAWS", 100)
    p = np.full((2000, 200), 0.99 / 199)
    p[np.arange(2000), np.arange(2000) % 100 + 1] = 0.01
    floor = noise_floor(TOP_LABEL_ERRORS["ece"], np.zeros(2000, int), p)
    assert floor == pytest.approx(np.sqrt(2 / np.pi * 0.01 * 0.99 / 2000), rel=0.25)


def test_a_method_that_never_ran_has_no_rank_and_its_remedy_can_be_copied(tmp_path, capsys):
    losses = pd.DataFrame({"a": [1, 2], "b": [0, np.nan], "c": np.nan})
    assert average_ranks(losses).fillna(0).tolist() == [1.5, 1.5, 0]
    run = Run.of(tmp_path, tmp_path)
    run.output.not_run["c"] = 'Run: pip install ".[gpflow]"'
    run.output.write_results(losses, [])
    assert 'pip install ".[gpflow]"' in "".join(capsys.readouterr())


def test_copies_and_groups_stay_on_one_side_and_every_class_trains():
    table = customers(200).drop(columns="row")
    table.loc[0, "left"] = "rare"
    found = problem(pd.concat([table] * 3))
    assert not {row.tobytes() for row in found.train.X} & {
        row.tobytes() for row in found.held_out.X
    }
    assert set(found.train.y) == {0, 1, 2}
    assert len(found.held_out.y) == pytest.approx(300, abs=6)
    grouped = problem(table.assign(ward=np.arange(200) % 20), group="ward")
    assert set(np.unique(grouped.groups, return_counts=True)[1]) == {10}


def test_rows_of_a_few_categories_are_not_taken_for_copies():
    found = problem(customers()[["plan", "left"]])
    assert len(np.unique(found.train.X, axis=0)) == len(np.unique(found.held_out.X, axis=0)) == 3


def test_held_out_rows_do_not_shape_the_encoding():
    features = gpcal.read_examples(customers(), "left").features
    is_training = np.arange(600) % 2 == 0
    changed = features.assign(age=features["age"].where(is_training, 1e6))
    changed.loc[~is_training, "note"] = "quite other words"
    before, after = (encode(table, is_training)[is_training] for table in (features, changed))
    np.testing.assert_array_equal(before, after)


def test_n_jobs_bounds_the_forests():
    assert build_classifier("random-forest", 0, 1).n_jobs == 1
    need_extra("mondrian")
    assert build_classifier("mondrian-forest", 0, 1).n_jobs == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label gone", "no columns named 'gone'"),
        ("--label age", "it has no label"),
        ("--classifiers tree", "There is no classifier 'tree'"),
        ("--classifiers nowhere:Tree", "nowhere:Tree cannot be created"),
        ("--classifiers sklearn.svm:LinearSVC", "has no predict_proba"),
        ("--methods best", "There is no method 'best'"),
        ("--calibration-size 300", "rows are held out"),
    ],
)
def test_mistakes_are_named(options, message, tmp_path, capsys):
    assert command("cross-validation", tmp_path, options) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_active_learning_spends_equal_budgets_on_paired_streams(tmp_path):
    options = (
        f"--classifiers {BAYES} --budget 48 --n-splits 2 --methods temperature --strategies all"
    )
    assert command("active-learning", tmp_path, options) == 0
    history = pd.read_csv(tmp_path / "out" / "splits.csv")
    runs = history.groupby(["strategy", "repetition"])
    assert runs.ngroups == 18
    assert set(runs["n_labels"].last()) == {48}
    assert runs["log_loss"].first().nunique() == 2  # Each seed starts every strategy alike.
    errors = runs["error"].last()
    difference = (errors["temperature, default"] - errors["random"]).mean()
    against_random = (tmp_path / "out" / "tables.md").read_text("utf-8").split("that of random")[1]
    assert f"| temperature, default | {difference:.4f} ± " in against_random


@pytest.mark.slow
def test_a_threshold_is_compared_at_the_labels_that_all_runs_reach(tmp_path):
    settings = {
        "classifiers": LogisticRegression(),
        "strategies": ["entropy", "random"],
        "n_splits": 2,
    }
    history = experiments.active_learning(
        customers(), "left", threshold=0.5, out=tmp_path, **settings
    )
    spent = history.groupby(["strategy", "repetition"])["n_labels"].max()
    assert spent.nunique() > 1
    assert f"at {spent.min()} labels" in (tmp_path / "tables.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results():
    need_extra("dask")
    from distributed import LocalCluster

    settings = {"classifiers": GaussianNB(), "methods": "temperature", "n_splits": 2}
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        for experiment in (experiments.cross_validation, experiments.active_learning):
            before = cluster.scheduler.n_tasks
            there = experiment(customers(), "left", scheduler=cluster.scheduler_address, **settings)
            np.testing.assert_allclose(
                there["log_loss"], experiment(customers(), "left", **settings)["log_loss"]
            )
            assert cluster.scheduler.n_tasks > before


EDITS = [
    ("mine.py", "1e-9", "0.01"),
    (
        "gpcal/_numerics/temperature.py",
        "def fit_log_beta(",
        "fit_log_beta = lambda *_, **__: 0.5\ndef unused(",
    ),
    ("experiments/_comparison.py", "return float(np.mean(", "return 2 * float(np.mean("),
]
SCRIPT = """
import experiments
for run in (experiments.cross_validation, experiments.active_learning):
    choices = {"classifiers": "mine:Bayes", "methods": "temperature", "n_splits": 1}
    choices |= {"strategies": "default"} if run is experiments.active_learning else {}
    rows = run("rows.csv", "left", out="out", **choices)
    print(rows["ece_floor"].iloc[-1])
"""


@pytest.mark.slow
def test_a_rerun_notices_a_change_in_any_code(tmp_path):
    for package in ("classifiers", "experiments", "gpcal"):
        shutil.copytree(Path(gpcal.__file__).parents[1] / package, tmp_path / package)
    customers().to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\n"
        "class Bayes(GaussianNB):\n"
        "    var_smoothing = 1e-9\n"
        "    priors = None\n"
        "    def __init__(self): pass\n"
    )
    before = run_python("-B", "-c", SCRIPT, cwd=tmp_path).stdout.split()
    for name, old, new in EDITS:
        (path := tmp_path / name).write_text(path.read_text("utf-8").replace(old, new), "utf-8")
        after = run_python("-B", "-c", SCRIPT, cwd=tmp_path).stdout.split()
        assert [a != b for a, b in zip(before, after, strict=True)] == [True, True], name
        before = after
