"""What users stored with a release opens, predicts as it did, and goes on learning."""

import json
import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version
from sklearn import __version__ as sklearn_version

import gpcal

from release_objects import observe, train, visits
from support import need_extra, run_python

PICKLES = sorted(Path(__file__).parent.glob("*/pickles/*.pkl.xz"))
FILES = sorted(Path(__file__).parent.glob("*/files/*.json.xz"))
CHECKPOINTS = sorted(Path(__file__).parent.glob("*/checkpoint.pt"))
EXTRAS = {"gpflow": "gpflow", "xgboost": "xgboost", "mondrian": "mondrian", "cnn": "vision"}
NEW_TREES = Version("1.10")

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:(?s).*loading a serialized model:UserWarning",  # XGBoost's note on its own versions
    "ignore:CUDA initialization:UserWarning",  # PyTorch's, if TensorFlow looked for a GPU first
)


def read_rows(release):
    with np.load(release / "rows.npz") as rows:
        return dict(rows)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_pickle_behaves_as_it_did(path):
    release, name = path.parents[1], path.name.removesuffix(".pkl.xz")
    need_extra(*(extra for start, extra in EXTRAS.items() if name.startswith(start)))
    if name == "adaboost" and Version(sklearn_version) >= NEW_TREES:
        pytest.skip("scikit-learn 1.10 cannot read its own earlier decision trees")
    item = pickle.loads(lzma.decompress(path.read_bytes()))
    stored_again = pickle.loads(pickle.dumps(item))
    if name == "gp-pooled":  # It goes on with copies of its rows, which a new pickle cannot tell.
        scores = read_rows(release)["wide_scores"]
        assert (stored_again.predict_proba(scores) == item.predict_proba(scores)).all()
    else:
        item = stored_again
    assert_as_recorded(release, name, observe(name, item, read_rows(release)))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_saved_file_behaves_as_it_did(path, tmp_path):
    release, name = path.parents[1], path.name.removesuffix(".json.xz")
    (tmp_path / "model.json").write_bytes(lzma.decompress(path.read_bytes()))
    seen = observe(name, gpcal.load(tmp_path / "model.json"), read_rows(release))
    assert_as_recorded(release, f"{name}.json", seen)


def assert_as_recorded(release, name, seen):
    for key, expected in json.loads((release / "observed.json").read_text())[name].items():
        tolerance = 0.01 if key.startswith("continued") else 1e-4 if key == "logits" else 1e-6
        if key.startswith("continued") and (release.name, name) == ("0.1.0", "gp-monte-carlo"):
            continue  # An updated fit averages over a narrower spread, as CHANGELOG.md says.
        got = np.asarray(seen[key], float)
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("name", ["calibrated-classifier", "comparison", "gpflow-kernel"])
@pytest.mark.slow
def test_a_pickle_opens_before_gpcal_is_imported_and_without_tensorflow(name):
    code = (
        "import lzma, pickle, sys; sys.modules['tensorflow'] = None;"
        "print(type(pickle.load(lzma.open(sys.argv[1]))).__module__)"
    )
    path = next(path for path in PICKLES if path.name.startswith(name))
    assert run_python("-c", code, path).stdout.startswith("gpcal.")


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: path.parent.name)
def test_a_training_run_goes_on_from_its_checkpoint(path, tmp_path):
    need_extra("vision")
    # It holds the first of three epochs, so a run that started anew would be interrupted.
    network = train(shutil.copy(path, tmp_path), read_rows(path.parent), n_epochs=2)
    uninterrupted = json.loads((path.parent / "history.json").read_text()).values()
    assert network.history_ == [pytest.approx(epoch, rel=1e-3) for epoch in uninterrupted]


def test_a_fit_from_gpflow_goes_on_learning_like_the_fit_that_it_came_from():
    release = Path(__file__).parent / "0.3.0"
    log_odds, outcomes, frame = visits(read_rows(release))
    updated = [
        pickle.loads(lzma.decompress((release / "pickles" / f"{name}.pkl.xz").read_bytes()))
        .partial_fit(log_odds[:300] + 1, outcomes[:300], features=frame[:300])
        .predict_proba(log_odds, features=frame)
        for name in ("gp-features", "gp-features-from-gpflow")
    ]
    assert np.abs(updated[0] - updated[1]).mean() < 0.005
