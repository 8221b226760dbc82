"""A small file that declares a huge size is refused before anything is allocated."""

import io
import json
import tracemalloc
import zipfile
from contextlib import contextmanager
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import gpcal
from gpcal._cli import main
from gpcal._storage.file import _checksum

from support import ROOT, simulate

FORMAT_1 = ROOT / "tests" / "saved" / "format-1" / "gp.model.json"


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("version", "place", "value"),
    [
        (4, "parameters n_draws", 10**8),
        (4, "fit form n_columns", 10**8),
        (4, "fit form classes dtype", "<U100000000"),
        (4, "fit posterior model n_classes", 10**8),
        (4, "fit posterior model curve n_inducing", 20_000),
        (4, "fit posterior cholesky size", 4000),
        (4, "fit posterior mean shape", [10**9]),
        (4, "fit posterior mean dtype", "(10000000,)f8"),
        (1, "parameters n_draws", 10**8),
        (1, "learned posterior model n_classes", 10**8),
        (1, "learned posterior model curve basis", [[]] * 20_000),
    ],
    ids=lambda part: f"{part!s:.40}",
)
def test_a_model(version, place, value, tmp_path):
    path = tmp_path / "model.json"
    gpcal.GPCalibration(logits=True).fit(*simulate()).save(path)
    content = json.loads((path if version == 4 else FORMAT_1).read_text())
    *parents, key = place.split()
    assert key in reduce(getitem, parents, content)
    reduce(getitem, parents, content)[key] = value
    content["parameters"]["monte_carlo"] = True
    del content["checksum"]
    path.write_text(json.dumps(content | {"checksum": _checksum(content)}))
    with little_memory(), pytest.raises(ValueError, match="inconsistent calibrator"):
        gpcal.load(path)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
@pytest.mark.parametrize(("shape", "kind"), [((10**8, 3), "<f8"), ((10**13,), "<U0")])
def test_an_array(shape, kind, suffix, tmp_path, capsys):
    path, array = tmp_path / f"scores.{suffix}", io.BytesIO()
    header = {"shape": shape, "descr": kind, "fortran_order": False}
    np.lib.format.write_array_header_1_0(array, header)
    path.write_bytes(array.getvalue())
    if suffix == "npz":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("scores.npy", array.getvalue())
    assert main(["evaluate", str(path)]) == 1  # It also imports what the command needs.
    with little_memory():
        main(["evaluate", str(path)])
    assert f"declares an array of shape {shape}" in capsys.readouterr().err
