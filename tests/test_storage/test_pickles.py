"""A pickle holds plain data, and names nothing of gpcal's that a later release may move."""

import copy
import pickle
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import gpcal
from gpcal import GPCalibration

from support import need_extra, run_python, simulate, simulate_images, simulate_labels

Z, Y = simulate(1300, 3)
RISKS = np.linspace(-3, 3, 300), np.arange(300) % 5 < np.arange(300) // 60


class Subclass(GPCalibration):
    pass


def published():
    need_extra("gpflow")
    import gpflow

    return GPCalibration(logits=True, kernel=gpflow.kernels.RBF(), max_iter=3)


def as_module():
    need_extra("torch")
    return GPCalibration(logits=True).fit(Z, Y).to_torch()


STORED = {
    "unfitted": GPCalibration,
    "stream": lambda: GPCalibration(logits=True).partial_fit(Z, Y, subgroups=np.arange(1300) % 2),
    "prior": lambda: GPCalibration(logits=True).fit(Z, Y).with_class_prior([0.1, 0.2, 0.7]),
    "increasing": lambda: GPCalibration(logits=True, increasing=True).fit(*RISKS),
    "dense": lambda: GPCalibration(logits=True, class_axis=1).fit(*simulate_images(20, 3)),
    "multi-label": lambda: gpcal.MultilabelCalibration(logits=True).fit(*simulate_labels(200, 3)),
    "wrapper": lambda: gpcal.CalibratedClassifier(LogisticRegression()).fit(Z, Y),
    "comparison": lambda: gpcal.cross_validate(Z, Y, "temperature", logits=True, n_splits=2),
    "kernel": published,
    "per-label": lambda: gpcal.CalibratedClassifier(KNeighborsClassifier(), "platt").fit(
        *simulate_labels(200, 3)
    ),
    "display": lambda: gpcal.plots.ReliabilityDisplay.from_predictions(Y, softmax(Z, axis=1)),
    "simulation": lambda: gpcal.active.simulate(
        GaussianNB(), Z, Y, Z, Y, classes=range(3), budget=600
    ),
    "torch": as_module,
}


def names_of_ours(item):
    found = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    assert type(Unpickler(BytesIO(pickle.dumps(item))).load()) is type(item)
    return {name for name in found if name.startswith("gpcal")}


def test_a_calibrator_names_no_private_module(make):
    assert names_of_ours(make(logits=True).fit(Z[:300], Y[:300])) == {"gpcal._new"}


@pytest.mark.parametrize("name", STORED)
def test_nor_does_any_other_fit(name):
    assert names_of_ours(STORED[name]()) == {"gpcal._new"}


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, "pickle"])
def test_a_subclass_stays_itself(duplicate):
    fitted = Subclass(logits=True).fit(Z, Y)
    fitted.notes = [{"kind": "mine"}]
    twin = pickle.loads(pickle.dumps(fitted)) if duplicate == "pickle" else duplicate(fitted)
    assert (type(twin), twin.notes) == (Subclass, [{"kind": "mine"}])
    assert_array_equal(twin.predict_proba(Z), fitted.predict_proba(Z))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stream", "multi-label", "wrapper"])
def test_a_new_process_opens_it(name, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(STORED[name]()))
    code = "import pickle; print(len(pickle.load(open('model.pkl', 'rb')).classes_))"
    assert run_python("-c", code, cwd=tmp_path).stdout.strip() == "3"


def test_a_pickle_of_a_later_format_is_refused():
    state = GPCalibration().__getstate__()
    state["gpcal_format_version"] += 1
    with pytest.raises(ValueError, match=r"newer than.*Upgrade gpcal"):
        GPCalibration().__setstate__(state)
