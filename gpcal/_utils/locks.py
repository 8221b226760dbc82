"""A lock for any object, kept outside it so that the object can be copied and pickled."""

import os
from threading import RLock
from typing import Any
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
