"""Progress bars."""

from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress_bar(total: int, unit: str, progress: bool | None, initial: int = 0) -> Any:
    """If `progress` is None, it shows only on a terminal."""
    hidden = None if progress is None else not progress
    return tqdm(total=total, initial=initial, unit=unit, disable=hidden)


def progress_over(items: Iterable[Any], unit: str, progress: bool | None) -> Any:
    return tqdm(items, unit=unit, disable=None if progress is None else not progress)
