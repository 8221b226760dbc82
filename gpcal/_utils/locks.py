"""Objects that threads can share: a change happens all at once, and a reader sees one state."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import RLock
from typing import Any, Self, TypeVar, cast
from weakref import WeakValueDictionary

# A lock lives as long as some thread holds it or waits for it, and so does its object.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_guard = RLock()


def lock_of(owner: object) -> Any:
    with _guard:
        return _locks.setdefault(id(owner), RLock())


def _start_afresh() -> None:
    """In a forked process, where the threads that held locks do not exist."""
    global _locks, _guard
    _locks, _guard = WeakValueDictionary(), RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


Method = TypeVar("Method", bound=Callable[..., Any])


class SnapshotMixin:
    @contextmanager
    def _all_or_nothing(self) -> Iterator[Self]:
        """A shallow copy, whose attributes become ours at once unless the block raises.

        One thread at a time gets it.
        """
        with lock_of(self):
            trial = self._snapshot()
            trial.__dict__ = trial.__dict__.copy()
            yield trial
            self.__dict__ = trial.__dict__

    def _snapshot(self) -> Self:
        """This object in one whole state, whatever other threads go on to fit."""
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot


def reads_one_state(method: Method) -> Method:
    """Run a method on a snapshot, so that a fit in another thread cannot change what it reads."""

    @wraps(method)
    def on_snapshot(self: SnapshotMixin, *arguments: Any, **options: Any) -> Any:
        return method(self._snapshot(), *arguments, **options)

    return cast(Method, on_snapshot)
