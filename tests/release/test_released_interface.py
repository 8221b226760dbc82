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

# Defaults that have changed on purpose. CHANGELOG.md has the upgrade step of each.
NEW_DEFAULTS = {("target", "'top_label'"): "'auto'"}


def recorded(file):
    return [
        pytest.param(name, value, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, value in json.loads((release / file).read_text()).items()
    ]


def broken_calls(old, new):
    """Why a call that suited the parameters `old` may not suit the parameters `new`."""
    positional = [[p for p in both if p[1].startswith("POSITIONAL")] for both in (old, new)]
    names = [[p[0] for p in both] for both in positional]
    if names[1][: len(names[0])] != names[0]:
        yield f"the order {names[0]} became {names[1]}"
    now = {name: (kind, default) for name, kind, default in new}
    for name, kind, default in old:
        if name not in now:
            yield f"{name} is gone"
        elif now[name][0] not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} became {now[name][0]}"
        elif NEW_DEFAULTS.get((name, default), default) not in (None, now[name][1]):
            yield f"the default of {name} changed"
    for name in now.keys() - {p[0] for p in old}:
        if now[name][1] is None and not now[name][0].startswith("VAR"):
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: None, False),
        (lambda a, d=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, b=1: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
    ],
)
def test_the_check_tells_additions_from_breaks(changed, is_broken):
    old = interface.parameters(lambda a, b=1, *, c=2: None)
    assert bool(list(broken_calls(old, interface.parameters(changed)))) == is_broken


@pytest.mark.parametrize(("name", "old"), recorded("names.json"))
def test_public_names_keep_their_arguments(name, old):
    need_extra(*(extra for start, extra in EXTRAS.items() if name.startswith(start)))
    item = resolve_name(name)
    new = interface.describe(item)
    assert set(old.get("values", ())) <= set(new.get("values", ()))
    if "parameters" not in old:
        return
    assert list(broken_calls(old["parameters"], new["parameters"])) == []
    for member, parameters in old["members"].items():
        assert list(broken_calls(parameters or [], new["members"][member] or [])) == [], member
    reference = "c{}\n{}\n.".format(*old["pickled_as"])  # how a pickle names a class or function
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
