"""Saving and loading, and the files that every later release must open."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.exceptions import NotFittedError

import gpcal
from gpcal._registry import METHODS
from gpcal._storage.file import FORMAT_VERSION

from support import HARD_LOGITS, HARD_PROBABILITIES, ROOT, need_extra, run_python, simulate

SAVED = sorted((ROOT / "tests" / "saved").glob("format-*/*.model.json"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_survives(calibrator, scores, path):
    calibrator.save(path)
    loaded = gpcal.load(path)
    assert type(loaded) is type(calibrator)
    np.testing.assert_array_equal(loaded.predict_proba(scores), calibrator.predict_proba(scores))
    np.testing.assert_array_equal(loaded.predict(scores), calibrator.predict(scores), strict=True)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first
    return loaded


@pytest.mark.parametrize("n_classes", [2, 5, 40])
def test_predictions_are_identical_after_loading(make, n_classes, path):
    z, y = simulate(400, n_classes)
    calibrator = make(logits=True).fit(z.astype("f4"), y)
    assert assert_survives(calibrator, 3 * z, path).get_params() == calibrator.get_params()


def test_zeros_masks_and_single_columns_survive(make, path):
    z, y = simulate()
    for logits, scores, labels in [
        (True, HARD_LOGITS["masked"](z, y), y),
        (False, HARD_PROBABILITIES["two decimals"](z, y), y),
        (False, softmax(z, axis=1)[:, 0], y == 0),
    ]:
        assert_survives(make(logits=logits).fit(scores, labels), scores, path)


def test_names_and_all_that_a_gp_reports_survive(path):
    z, y = simulate()
    frame = pd.DataFrame(z, columns=["élan", "NA", '"', "$x$"])
    calibrator = gpcal.GPCalibration(logits=True, random_state=None).fit(frame, frame.columns[y])
    loaded = assert_survives(calibrator, frame, path)
    assert loaded.summary() == calibrator.summary()
    np.testing.assert_array_equal(
        loaded.predict_interval(frame), calibrator.predict_interval(frame)
    )
    np.testing.assert_array_equal(loaded.latent(z), calibrator.latent(z))
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1000, 2), (1000, 10), (20_000, 10)])
def test_a_default_fit_is_small_and_keeps_its_intervals(n_rows, n_classes, path):
    z, y = simulate(n_rows + 300, n_classes)
    z = 2 * z + np.sin(z) + np.roll(z, 1, axis=1)
    calibrator = gpcal.GPCalibration(logits=True).fit(z[300:], y[300:])
    loaded = assert_survives(calibrator, z[:300], path)
    assert path.stat().st_size < 40_000
    np.testing.assert_allclose(
        *(c.predict_interval(z[:300]) for c in (loaded, calibrator)), atol=3e-4
    )
    updated = (c.partial_fit(z[:300], y[:300]).predict_proba(z) for c in (loaded, calibrator))
    np.testing.assert_allclose(*updated, atol=1e-3)


def test_a_file_of_format_1_is_saved_again_whole_and_smaller(path):
    old = ROOT / "tests" / "saved" / "format-1" / "gp.model.json"
    calibrator, z = gpcal.load(old), simulate(20, 3)[0]
    loaded = assert_survives(calibrator, z, path)
    np.testing.assert_array_equal(loaded.predict_interval(z), calibrator.predict_interval(z))
    assert path.stat().st_size < old.stat().st_size / 10


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_gpflow_fit_loads_without_tensorflow(path):
    need_extra("gpflow")
    import gpflow

    z, y = simulate(60)
    calibrator = gpcal.GPCalibration(logits=True, kernel=gpflow.kernels.Matern52())
    calibrator.set_params(classwise=False, max_iter=20).fit(z, y)
    loaded = assert_survives(calibrator, z, path)
    with pytest.raises(ValueError, match="not its GPflow Matern52"):
        loaded.fit(z, y)
    code = (
        "import sys; sys.modules['tensorflow'] = sys.modules['gpflow'] = None; import gpcal;"
        "print(gpcal.load(sys.argv[1]).predict_proba([[1, 2, 3, 0]]).tolist())"
    )
    printed = run_python("-c", code, path).stdout
    assert json.loads(printed) == calibrator.predict_proba([[1, 2, 3, 0]]).tolist()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated or damaged"),
        (lambda text: "", "truncated or damaged"),
        (lambda text: text.replace('"logits": true', '"logits": false'), "edited or damaged"),
        (lambda text: text.replace('"checksum"', '"sum"'), "edited or damaged"),
        (
            lambda text: text.replace(
                f'"format_version": {FORMAT_VERSION}', '"format_version": 99'
            ),
            "Upgrade",
        ),
        (lambda text: "[1, 2]", "not a saved calibrator"),
        (lambda text: "a,b\n1,2\n", "not a saved calibrator"),
        (lambda text: "[" * 100_000, "not a saved calibrator"),
    ],
)
def test_a_bad_file_gets_a_clear_error(damage, message, path):
    gpcal.GPCalibration(logits=True).fit(*simulate()).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=f"model.json.*{message}"):
        gpcal.load(path)


def test_reformatting_is_no_edit(path):
    z, y = simulate()
    calibrator = gpcal.IsotonicCalibration(logits=True).fit(z, y)
    calibrator.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(gpcal.load(path).predict_proba(z), calibrator.predict_proba(z))


def test_saving_over_a_file_keeps_its_owner_and_mode(path):
    path.touch(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    else:
        os.chown(path, -1, max(os.getgroups()))
    before = path.stat()
    gpcal.PlattScaling(logits=True).fit(*simulate()).save(path)
    assert all(
        getattr(path.stat(), n) == getattr(before, n) for n in ("st_uid", "st_gid", "st_mode")
    )


def test_a_failed_save_keeps_the_old_file(path):
    path.write_text("old")
    with pytest.raises(NotFittedError):
        gpcal.PlattScaling().save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("file", SAVED, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_released_files_still_open(file):
    expected = json.loads(file.with_name(file.name.replace("model", "expected")).read_text())
    calibrator = gpcal.load(file)
    common = {"subgroups": [None] * len(expected["scores"])} if "subgroups" in expected else {}
    probabilities = calibrator.predict_proba(expected["scores"], **common)
    np.testing.assert_allclose(probabilities, expected["probabilities"], rtol=1e-9, atol=1e-13)
    assert calibrator.classes_.tolist() == expected["classes"]
    if "subgroups" in expected:
        found = calibrator.predict_proba(expected["scores"], expected["subgroups"])
        np.testing.assert_allclose(found, expected["by_subgroup"], atol=1e-9)
    if "intervals" in expected:
        intervals = calibrator.predict_interval(expected["scores"], **common)
        np.testing.assert_allclose(intervals, expected["intervals"], rtol=1e-6, atol=1e-13)
    if "updated" in expected:  # learning goes on from what the file holds
        scores, levels = expected["scores"], expected.get("subgroups")
        calibrator.partial_fit(scores, calibrator.predict(scores, levels), subgroups=levels)
        updated = calibrator.predict_proba(scores, levels)
        np.testing.assert_allclose(updated, expected["updated"], atol=0.01)


def test_every_calibrator_has_a_released_file():
    assert {json.loads(file.read_text())["method"] for file in SAVED} == {
        type(gpcal.make_calibrator(name)).__name__ for name in METHODS
    } | {"MultilabelCalibration"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/saved/format-*/deployed.expected.json")))
def test_a_stored_stream_with_features_and_its_monitor_go_on(path):
    expected = json.loads(path.read_text())
    stream, monitor = (
        gpcal.load(path.with_name(f"deployed.{n}.json")) for n in ("stream", "monitor")
    )
    rows = expected["rows"]
    np.testing.assert_allclose(stream.predict_proba(**rows), expected["probabilities"], rtol=1e-9)
    assert stream.partial_fit(**rows, y=[True] * 3).forgetting_ == expected["forgetting"] > 0
    assert monitor.summary() == expected["summary"]
    evidence = monitor.update(**rows, y=[True] * 3).history_["evidence"].iloc[-1]
    assert evidence == pytest.approx(expected["evidence"])
