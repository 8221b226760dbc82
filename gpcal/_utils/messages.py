"""What users see beside results: warnings at their own line, missing extras and progress bars."""

import multiprocessing
import sys
import threading
import time
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which cannot be imported ({error}). In your clone of gpcal, "
            f'run: pip install ".[{extra}]"'
        ) from error


PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]  # with the trailing separator


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning attributed to the nearest caller outside gpcal."""
    if getattr(_state, "is_muted", False):
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def muted(is_muted: bool) -> Iterator[None]:
    """Drop our own warnings in this thread alone, which `warnings.catch_warnings` cannot."""
    was_muted, _state.is_muted = getattr(_state, "is_muted", False), is_muted
    try:
        yield
    finally:
        _state.is_muted = was_muted


PATIENCE = 2.0  # seconds before work counts as long
Item = TypeVar("Item")

_state = threading.local()  # whether it `is_muted` or a bar `is_open`, and when a command `started`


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
    """Yield the items, with a bar on a terminal once they take long. `size` weighs an item."""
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
