"""What happens before TensorFlow runs."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gpcal._utils import tensorflow

from support import need_extra, run_python


@pytest.mark.slow
def test_without_the_extra_the_error_gives_the_install_command():
    script = """
import sys
sys.modules["gpflow"] = None
from gpcal import GPCalibration
try:
    GPCalibration.published().fit([0.2, 0.7], [0, 1])
except ImportError as error:
    print(error)
"""
    assert 'pip install ".[gpflow]"' in run_python("-c", script).stdout


def test_a_pair_that_would_segfault_is_refused_before_import(tmp_path, monkeypatch):
    (tmp_path / "tensorflow-2.22.0.dist-info").mkdir()
    (tmp_path / "tensorflow-2.22.0.dist-info" / "METADATA").write_text("Version: 2.22.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(np, "__version__", "1.26.4")
    with pytest.raises(ImportError, match=r"2.22.0 crashes on NumPy 1.26.4.*pip install"):
        tensorflow.start_tensorflow()


def test_chatter_is_dropped_and_errors_are_kept(capfd, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    error = "E0000 00:00:1.2 7 cuda_driver.cc:9] out of memory\n"
    with tensorflow._without_chatter():
        os.write(2, b"I0000 00:00:1.1 7 cudart_stub.cc:31] Could not find cuda drivers\n")
        os.write(2, error.encode())
    assert capfd.readouterr().err == error


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA's wheels are for Linux")
def test_cusolver_is_loaded_from_its_wheel(tmp_path, monkeypatch):
    maps = Path("/proc/self/maps")
    (folder := tmp_path / "nvidia" / "cusolver" / "lib").mkdir(parents=True)
    shutil.copy(np.random._common.__file__, folder / "libcusolver.so.11")  # any shared library
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    tensorflow._load_cusolver()
    assert str(folder / "libcusolver.so.11") in maps.read_text()


@pytest.mark.slow
def test_a_gpu_that_goes_unused_is_reported_with_the_cause(monkeypatch):
    need_extra("gpflow")
    from gpcal.gpflow import gpu_obstacles

    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda *_: [])
    monkeypatch.setattr(tensorflow, "CUDA_LIBRARIES", ["libabsent.so.1"])
    monkeypatch.setattr(tensorflow, "_n_nvidia_gpus", lambda: 0)
    assert "No NVIDIA driver" in gpu_obstacles()[0]
    monkeypatch.setattr(tensorflow, "_n_nvidia_gpus", lambda: 1)
    with pytest.warns(UserWarning, match=r"GPU\. It cannot find libabsent.so.1. Run: .*and-cuda"):
        tensorflow.start_tensorflow()
