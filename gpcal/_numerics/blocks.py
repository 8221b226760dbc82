"""Cache-sized blocks of rows, the threads that work on them, and control of those of BLAS."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, current_thread, local
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from gpcal._utils.messages import if_slow

BLOCK_ENTRIES = 2**16
MAX_THREADS = 4  # beyond this they mostly wait for the interpreter lock
THREADED_ENTRIES = 2**19
UFUNC_BUFFER = 512  # entries; with more, NumPy copies rows of 1,000 scores before it works on them
THREAD_NAME = "gpcal"
SMALL_BLOCK_ENTRIES = 2**15  # for few classes, which are computed in double precision

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds
_cores = cache(cpu_count)
_lock, _limit, _holders = Lock(), ExitStack(), 0
_own = local()  # Its `depth` is this thread's share of the holders.


def row_blocks(n_rows: int, width: int, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
    """Yield slices that cover the rows in blocks of about `entries` numbers."""
    step = max(1, entries // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def map_blocks(work: Callable[[slice], Result], n_rows: int, width: int) -> Iterator[Result]:
    """Yield the result of `work` on each block of rows in turn: from several threads if there are
    many.

    OMP_NUM_THREADS caps them, as it does scikit-learn's; joblib sets it in its workers.
    """
    entries = BLOCK_ENTRIES if width > 32 else SMALL_BLOCK_ENTRIES
    if n_rows * width >= THREADED_ENTRIES:  # Threads wait less for each other on larger blocks.
        entries *= 4
    return in_threads(work, row_blocks(n_rows, width, entries), n_rows * width)


def for_each_block(work: Callable[[slice], None], n_rows: int, width: int) -> None:
    for _ in map_blocks(work, n_rows, width):
        pass


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_entries: int, are_large: bool = False
) -> Iterator[Result]:
    """Map on threads if all the items hold many numbers, unless this is one of those threads.

    If the results `are_large`, the threads wait for the caller to take them.
    """
    if n_entries < THREADED_ENTRIES or current_thread().name.startswith(THREAD_NAME):
        return map(work, items)
    return _in_pool(work, items, are_large)


def _in_pool(
    work: Callable[[Item], Result], items: Iterable[Item], are_large: bool
) -> Iterator[Result]:
    cap = os.environ.get("OMP_NUM_THREADS", "")
    n_threads = min(MAX_THREADS, int(cap) if cap.isdigit() and int(cap) else _cores())
    with (
        single_blas_thread(),
        ThreadPoolExecutor(n_threads, THREAD_NAME, np.setbufsize, (UFUNC_BUFFER,)) as pool,
    ):
        listed = list(items)
        results = _few_ahead(pool, work, listed, n_threads) if are_large else pool.map(work, listed)
        yield from if_slow(results, "Blocks of rows", len(listed))


def _few_ahead(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: list[Item], n_ahead: int
) -> Iterator[Result]:
    started = deque(pool.submit(work, item) for item in items[:n_ahead])
    for item in items[n_ahead:]:
        started.append(pool.submit(work, item))
        yield started.popleft().result()
    while started:
        yield started.popleft().result()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Run BLAS on one thread until the last concurrent caller leaves.

    NumPy and SciPy each bring a pool whose idle threads spin. Alternating between the two on
    small matrices is several times slower than using neither.
    """
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders, _own.depth = _holders + 1, getattr(_own, "depth", 0) + 1
    try:
        yield
    finally:
        with _lock:
            _holders, _own.depth = _holders - 1, _own.depth - 1
            if _holders == 0:
                _limit.close()


def _forget_other_threads() -> None:
    """Reset the lock in a forked process, where the parent's other threads will
    never release it.
    """
    global _holders
    _holders = getattr(_own, "depth", 0)
    if _holders == 0:
        _limit.close()
    _lock.release()


if hasattr(os, "register_at_fork"):  # A fork waits until no thread is changing the limit.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )
