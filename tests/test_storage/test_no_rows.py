"""What leaves the process pairs no calibration row's score with its outcome."""

import json
import pickle
from io import BytesIO

import numpy as np
import pytest

import gpcal

from support import ROOT, simulate

Z, Y = simulate(1500, 2)
LOG_ODDS = Z[:, 1] - Z[:, 0]


def numbers_in_file(data):
    if isinstance(data, dict | list):
        parts = data.values() if isinstance(data, dict) else data
        return [number for part in parts for number in numbers_in_file(part)]
    return [data] if isinstance(data, float) else []


def numbers_in_pickle(calibrator):
    found = []

    class Listener(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                found.extend(value.ravel().tolist())
            return NotImplemented

    Listener(BytesIO()).dump(calibrator)
    return found


def count_scores(numbers):
    """How many rows' margins, or halves of them, are among the numbers, exactly or rounded."""
    sizes = np.abs(numbers)
    forms = np.abs(LOG_ODDS), np.abs(LOG_ODDS) / 2, np.abs(LOG_ODDS).round(4)
    return int(np.any([np.isin(form, sizes) for form in forms], axis=0).sum())


def saved_numbers(calibrator, path):
    calibrator.save(path)
    return numbers_in_file(json.loads(path.read_text())["fit"])


def test_a_fit_stores_no_rows(tmp_path):
    calibrator = gpcal.GPCalibration(logits=True).fit(LOG_ODDS, Y)
    assert count_scores(saved_numbers(calibrator, tmp_path / "model.json")) <= 3  # its range
    assert count_scores(numbers_in_pickle(calibrator)) <= 3


@pytest.mark.parametrize("n_rows", [300, 1500])
def test_a_saved_stream_stores_no_rows_though_its_pickle_does(n_rows, tmp_path):
    stream = gpcal.GPCalibration(logits=True).partial_fit(LOG_ODDS[:n_rows], Y[:n_rows])
    assert count_scores(saved_numbers(stream, tmp_path / "model.json")) <= 3
    assert count_scores(numbers_in_pickle(stream)) >= 300


def test_an_old_file_loses_its_rows_when_it_is_saved_again(tmp_path):
    old = ROOT / "tests" / "saved" / "format-2" / "gp-stream.model.json"
    gpcal.load(old).save(tmp_path / "model.json")
    fit = json.loads((tmp_path / "model.json").read_text())["fit"]
    assert fit["weighting"]["tally"] is None
    assert fit["stream"]["labels"]["items"] == []


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_histograms_do_not_tell_the_outcome_of_an_outlying_score(method, tmp_path):
    def histogram(outlier, neighbour):
        scores = np.append(LOG_ODDS[:300].clip(-3, 3), [-40, -20])
        calibrator = gpcal.GPCalibration(logits=True, increasing=False)
        getattr(calibrator, method)(scores, [*Y[:300], outlier, neighbour])
        calibrator.save(tmp_path / "model.json")
        summary = json.loads((tmp_path / "model.json").read_text())["fit"]["summary"]
        return summary["cells"], summary["counts"]

    assert histogram(0, 1) == histogram(1, 0)
