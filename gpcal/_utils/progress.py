"""Progress bars. Only the outermost of nested ones shows."""

import multiprocessing
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

PATIENCE = 2.0  # seconds before work counts as long
Item = TypeVar("Item")

_state = threading.local()  # whether a bar `is_open`, and when a command `started`


@contextmanager
def progress_bar(
    total: int | None, unit: str, progress: bool | None, **options: Any
) -> Iterator[Any]:
    """If `progress` is None, it shows only on a terminal."""
    from tqdm.auto import tqdm

    hidden, was_open = None if progress is None else not progress, getattr(_state, "is_open", False)
    with tqdm(total=total, unit=unit, disable=hidden, **options) as bar:
        _state.is_open = True
        try:
            yield bar
        finally:
            _state.is_open = was_open


@contextmanager
def as_one_task() -> Iterator[None]:
    """Count the patience from now on for all the steps within, however short each is."""
    _state.started = time.monotonic()
    try:
        yield
    finally:
        del _state.started


def if_slow(
    items: Iterable[Item], title: str, total: int | None = None, size: Any = None
) -> Generator[Item, None, None]:
    """The items, with a passing bar on a terminal once they take long. `size` weighs an item."""
    deadline, done, rest = getattr(_state, "started", time.monotonic()) + PATIENCE, 0, iter(items)
    for item in rest:
        yield item
        done += size(item) if size else 1
        if time.monotonic() > deadline and done != total:
            break
    else:
        return
    is_main = (
        threading.current_thread() is threading.main_thread()
        and not multiprocessing.parent_process()
    )
    if getattr(_state, "is_open", False) or not is_main:
        yield from rest
        return
    with progress_bar(total, "", None, desc=title, initial=done, leave=False) as bar:
        for item in rest:
            yield item
            bar.update(size(item) if size else 1)
