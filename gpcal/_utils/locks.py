"""A lock for each object that threads may update, which is no part of the object's state."""

import os
from contextlib import AbstractContextManager
from threading import RLock
from weakref import WeakValueDictionary

# A lock lives as long as some thread holds it or waits for it, and so does its object.
_locks: WeakValueDictionary[int, AbstractContextManager[bool]] = WeakValueDictionary()
_guard = RLock()


def lock_of(owner: object) -> AbstractContextManager[bool]:
    with _guard:
        return _locks.setdefault(id(owner), RLock())


def _start_afresh() -> None:
    """Drop all locks in a forked process, where the threads that held them do not exist."""
    global _locks, _guard
    _locks, _guard = WeakValueDictionary(), RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
