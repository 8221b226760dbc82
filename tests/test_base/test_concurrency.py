"""Threads that share a calibrator, and processes that are forked meanwhile."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpcal import Calibrator, GPCalibration

from support import run_python, simulate

Z, Y = simulate(960)


def test_updates_from_several_threads_are_all_kept():
    calibrator = GPCalibration(logits=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(calibrator.partial_fit, np.split(2 * Z, 16), np.split(Y, 16)))
    assert "960 rows" in calibrator.summary()
    whole = GPCalibration(logits=True).fit(2 * Z, Y)
    assert_allclose(calibrator.predict_interval(Z[:20]), whole.predict_interval(Z[:20]), atol=1e-6)


def test_a_prediction_reads_one_state_while_another_thread_fits():
    begun, refitted = threading.Event(), threading.Event()

    class Paused(Calibrator):
        def _fit_map(self, log_probabilities, labels, weights):
            self.shares_ = np.bincount(labels) / len(labels)

        def _apply_map(self, log_probabilities):
            begun.set()
            assert refitted.wait(60)
            return np.tile(self.shares_, (len(log_probabilities), 1))

    calibrator = Paused().fit([0.5] * 4, ["a", "a", "a", "b"])
    with ThreadPoolExecutor(1) as pool:
        prediction = pool.submit(calibrator.predict, [0.5])
        assert begun.wait(60)
        calibrator.fit([0.5] * 4, ["c", "d", "d", "d"])
        refitted.set()
    assert_array_equal(prediction.result(), ["a"])
    assert_array_equal(calibrator.predict([0.5]), ["d"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_process_forked_during_a_fit_can_fit_and_gets_its_threads_back():
    """The thread holds the calibrator's lock, and then that of BLAS, as the process forks."""
    run_python(
        "-c",
        """
import os, signal, threading, time
from threadpoolctl import threadpool_info
from gpcal import GPCalibration
from gpcal._numerics import blocks
from gpcal._utils.locks import lock_of

rows, holding = ([0.2, 0.9, 0.6], [0, 1, 0]), threading.Event()
calibrator = GPCalibration().fit(*rows)
before = threadpool_info()

def hold():
    with lock_of(calibrator), blocks.single_blas_thread():
        with blocks._lock:
            holding.set()
            time.sleep(0.3)
        threading.Event().wait()

threading.Thread(target=hold, daemon=True).start()
holding.wait()
if os.fork() == 0:
    signal.alarm(60)
    calibrator.partial_fit(*rows)
    os._exit(threadpool_info() != before)
assert os.wait()[1] == 0
""",
        env=os.environ | {"OMP_NUM_THREADS": "2"},
    )
