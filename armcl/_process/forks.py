"""Keep a forked child from inheriting a lock that is held, or a pool that it cannot use.

A fork waits for two locks. Whoever takes both must take them in this order:

1. Numba's compiler lock, which is held while a kernel is compiled or loaded.
2. `importing`, which is held while armcl imports a module on first use.

Every other lock that armcl waits for is a `Lock`, which the child makes anew.
"""

import logging  # noqa: F401  (Its fork hook must run after ours, or it holds a lock that loading needs.)
import os
import sys
import threading
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags of /proc/self/stat.

# Python has a lock for each module that is being imported, and a child would wait for that one for ever.
importing = threading.RLock()


class Reentrant(Protocol):
    def acquire(self) -> object: ...

    def release(self) -> None: ...


class Lock:
    """A lock that is free in a forked child, whichever thread of the parent held it."""

    def __init__(self) -> None:
        self.renew()
        _locks.add(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_locks = WeakSet[Lock]()
_held_across_fork: list[Reentrant] = []


def _born_of_fork() -> bool:
    """Whether this process was forked before it imported armcl."""
    stat = Path("/proc/self/stat")
    if sys.platform != "linux" or not stat.exists():
        return False
    fields_after_name = stat.read_bytes().rpartition(b")")[2].split()
    flags = int(fields_after_name[6])
    return bool(flags & _FORKED_WITHOUT_EXEC)


# GNU OpenMP kills or hangs a forked child that uses it, if anything in the parent did.
forked = _born_of_fork()


def compiler_lock() -> Reentrant | None:
    """Numba's, or None until Numba is imported."""
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)


def _before() -> None:
    importing.acquire()
    compiler = compiler_lock()
    if compiler is not None:  # It comes first in the order.
        importing.release()
        compiler.acquire()
        importing.acquire()
        _held_across_fork.append(compiler)
    _held_across_fork.append(importing)


def _in_parent() -> None:
    held = _held_across_fork[::-1]
    _held_across_fork.clear()  # Another thread may fork as soon as a lock is free.
    for lock in held:
        lock.release()


def _in_child() -> None:
    global forked
    forked = True
    for lock in _locks:
        lock.renew()
    _in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
