"""A program written against a release keeps working."""

import json
import pickle
from pathlib import Path
from pkgutil import resolve_name

import pytest

import release_interface as interface
from support import need_extra

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
EXTRAS = {
    "gpcal.gpflow:": "gpflow",
    "classifiers:MondrianForest": "mondrian",
    "classifiers:XGBoost": "xgboost",
    "classifiers:PretrainedCNN": "vision",
    "classifiers:TrainedCNN": "vision",
    "classifiers:imagenet_folder": "vision",
}


def recorded(file):
    return [
        pytest.param(name, value, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, value in json.loads((release / file).read_text()).items()
    ]


@pytest.mark.parametrize(("name", "pickled_as"), recorded("names.json"))
def test_public_names_stay_and_their_pickles_find_them(name, pickled_as):
    need_extra(*(extra for start, extra in EXTRAS.items() if name.startswith(start)))
    item = resolve_name(name)
    if pickled_as is not None:
        reference = "c{}\n{}\n.".format(*pickled_as)  # how a pickle names a class or function
        assert pickle.loads(reference.encode()) is item


@pytest.mark.parametrize(("command", "old"), recorded("commands.json"))
def test_commands_keep_their_flags(command, old):
    new = interface.commands()[command]
    for flag, was in old.items():
        assert set(was["choices"]) <= set(new[flag]["choices"]), flag
        assert (new[flag]["nargs"], new[flag]["default"]) == (was["nargs"], was["default"]), flag
    for flag, now in new.items():
        assert not now["required"] or old[flag]["required"], flag


@pytest.mark.parametrize(("command", "old"), recorded("json-keys.json"))
@pytest.mark.slow
def test_json_output_keeps_its_keys(command, old, tmp_path):
    assert set(old) <= set(interface.json_keys(command, tmp_path))
