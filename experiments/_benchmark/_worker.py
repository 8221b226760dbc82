"""Measure one method in a process of its own, where it can be stopped and its memory be seen."""

import ctypes
import io
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil
from scipy.special import softmax

from experiments._benchmark._contenders import contender
from experiments._comparison import ECE_WITH_FLOOR
from experiments._datasets import Part
from gpcal import metrics

REPEAT_FOR, MOST_REPEATS = 0.1, 7  # seconds; a short time is the best of several


class Worker:
    """If it `is_timing`, it repeats a short fit, and should have the machine to itself."""

    def __init__(self, method: str, time_limit: float, is_timing: bool) -> None:
        self.method, self.time_limit, self.is_timing = method, time_limit, is_timing
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.terminate()
            self._pool.join()
        self._pool = None

    def measure(self, fit: Part, test: Part, logits: bool) -> dict[str, Any]:
        """The figures, or the `reason` why there are none."""
        if self._pool is None:
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._process = psutil.Process(self._pool.apply(_warm_up, (self.method,)))
        job = self._pool.apply_async(_measure, (self.method, fit, test, logits, self.is_timing))
        deadline, reason = time.monotonic() + self.time_limit, ""
        while not (job.ready() or reason):
            job.wait(0.2)
            try:
                if self._process.memory_info().rss > psutil.virtual_memory().total / 2:
                    reason = "over half of the machine's memory"
                elif time.monotonic() > deadline:
                    reason = f"over {self.time_limit:g} s"
            except psutil.NoSuchProcess:
                reason = "crashed"
        if job.ready():
            return job.get()
        self.__exit__()
        return {"reason": reason}


def _warm_up(method: str) -> int:
    """Let it import and compile, and return the process id."""
    rng = np.random.default_rng(0)
    for n_classes, logits in ((2, False), (3, True)):
        scores = rng.normal(size=(60, n_classes)).astype(np.float32)
        part = Part(scores if logits else softmax(scores, axis=1), np.arange(60) % n_classes)
        _measure(method, part, part, logits, False)
    return psutil.Process().pid


def _measure(method: str, fit: Part, test: Part, logits: bool, repeats: bool) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            learn, before = contender(method), _reset_peak_memory()
            fit_time, predict = _timed(lambda: learn(*fit, logits), repeats)
            memory = _memory("VmHWM") - before
            predict_time, p = _timed(lambda: predict(test.X), repeats)
        return {
            "log_loss": metrics.log_loss(test.y, p),
            "brier": metrics.brier_score(test.y, p),
            **{name: error(test.y, p) for name, error in ECE_WITH_FLOOR.items()},
            "fit_time": fit_time,
            "predict_time": predict_time,
            "memory": memory,
            "reason": "",
        }
    except Exception as error:
        return {"reason": " ".join(f"{type(error).__name__}: {error}".split())[:150]}


def _timed(work: Callable[[], Any], repeats: bool) -> tuple[float, Any]:
    times: list[float] = []
    while sum(times) < REPEAT_FOR and len(times) < (MOST_REPEATS if repeats else 1):
        result, start = None, time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def _reset_peak_memory() -> float:
    """The resident megabytes now. Only Linux lets a peak be reset; elsewhere memory is NaN."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")
        return _memory("VmRSS")
    return np.nan


def _memory(field: str) -> float:
    with suppress(OSError):
        found = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[0]) / 1000 if found else np.nan
    return np.nan
