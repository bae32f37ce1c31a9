"""How many threads a copy may use."""

import operator
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from armcl._process import forks
from armcl._process.loading import on_first_use

_ENVIRONMENT = "ARMCL_NUM_THREADS"

_count: int | None = None
_alone = ContextVar("alone", default=False)


def set_num_threads(n: int) -> None:
    """Let each copy use at most `n` threads, from whichever thread it is called.

    With 1, armcl starts no thread, its own or Numba's. No copy uses more threads than Numba's pool has
    (`NUMBA_NUM_THREADS`, by default one for each core that the process may use).

    >>> before = get_num_threads()
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(before)
    """
    global _count
    try:
        count = operator.index(n)
    except TypeError:
        raise TypeError(f"set_num_threads: n must be an integer, not {n!r}") from None
    if count < 1:
        raise ValueError(f"set_num_threads: n must be at least 1, not {count}")
    _count = count


def get_num_threads() -> int:
    """The most threads that a copy may use: as last set, else `ARMCL_NUM_THREADS`, else Numba's count.

    In a child of `multiprocessing`, such as a DataLoader's worker, that last default is 1.
    """
    if count := _count or _from_environment():
        return count
    processes = sys.modules.get("multiprocessing.process")
    return 1 if processes and processes.parent_process() else most()


@cache
def _from_environment() -> int:
    text = os.environ.get(_ENVIRONMENT, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{_ENVIRONMENT} is {text!r}; set it to a whole number from 1 up, or unset it")
    return int(text or 0)


@on_first_use
def most() -> int:
    """The size of Numba's pool. Unlike `numba.get_num_threads`, this starts nothing."""
    from numba import config

    return int(config.NUMBA_NUM_THREADS)


def usable(wanted: int) -> int:
    """How many of `wanted` threads this caller may use."""
    return 1 if forks.forked or _alone.get() else min(wanted, _count or get_num_threads(), most())


@contextmanager
def alone() -> Iterator[None]:
    """Keep this thread's copies to itself, where something else shares out the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)
