"""Decide when Numba's thread pool may be used, and start it without side effects."""

import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from armcl._cpu.runtime import forks

_ENVIRONMENT = "ARMCL_NUM_THREADS"

_count: int | None = None
_layer: str | None = None
_busy = threading.Lock()
_alone = ContextVar("alone", default=False)


def set_num_threads(n: int) -> None:
    """Let each copy use at most `n` threads, from whichever thread it is called.

    With 1, armcl never starts Numba's thread pool. No copy uses more threads than that pool has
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
    """The most threads that a copy may use: as last set, else `ARMCL_NUM_THREADS`, else Numba's count."""
    global _count
    if _count is None:
        text = os.environ.get(_ENVIRONMENT, "").strip()
        if text and not (text.isdecimal() and int(text) > 0):
            raise ValueError(f"{_ENVIRONMENT} is {text!r}; set it to a whole number from 1 up, or unset it")
        _count = int(text) if text else _pool_size()
    return _count


@cache
def _pool_size() -> int:
    with forks.loading:
        from numba import config  # Unlike numba.get_num_threads, this starts nothing.

    return int(config.NUMBA_NUM_THREADS)


def usable(wanted: int) -> int:
    """How many of `wanted` threads this process may use."""
    return 1 if forks.forked else min(wanted, get_num_threads(), _pool_size())


@contextmanager
def alone() -> Iterator[None]:
    """Keep this thread's copies off the pool, where something else shares out the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def claim_pool() -> bool:
    """Take the pool for one call, if it is free and safe from this thread. Then call `release_pool`."""
    global _layer
    if _alone.get() or not _busy.acquire(blocking=False):
        return False
    safe = False
    try:
        if _layer is None:
            with forks.loading:
                _layer = _start_pool()
        # Two threads in the workqueue abort the process, and the main one may be running a user's kernel.
        safe = _layer != "workqueue" or threading.current_thread() is threading.main_thread()
    finally:
        if not safe:
            _busy.release()
    return safe


release_pool = _busy.release


def _start_pool() -> str:
    """Start it, and undo what that does to multiprocessing's start method and PyTorch's thread count."""
    import multiprocessing

    import numba

    method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    numba.get_num_threads()
    if method is None:
        multiprocessing.set_start_method(None, force=True)
    if torch and torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)
    return str(numba.threading_layer())
