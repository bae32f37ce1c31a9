"""Keep a forked child from inheriting work that it cannot finish, or a pool that it cannot use."""

import logging  # noqa: F401  (Its fork hook must run after ours, or it holds a lock that loading needs.)
import os
import sys
import threading
from pathlib import Path
from typing import Any

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags of /proc/self/stat.

# Held while Numba is imported or a kernel is loaded. A fork waits for it, because the child would
# inherit import and compiler locks that belong to a thread which it does not have.
lock = threading.RLock()
_held: list[Any] = []


def _born_of_fork() -> bool:
    """Whether this process was forked before it imported armcl."""
    stat = Path("/proc/self/stat")
    return stat.exists() and bool(
        int(stat.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC
    )


# GNU OpenMP kills or hangs a forked child that uses it, if anything in the parent did.
forked = _born_of_fork()


def _before() -> None:
    lock.acquire()
    _held.append(lock)
    # The user's own functions may be compiling too.
    compiler = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    if compiler:
        compiler.acquire()
        _held.append(compiler)


def _in_parent() -> None:
    for _ in range(len(_held)):
        _held.pop().release()


def _in_child() -> None:
    global forked
    forked = True
    _in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
