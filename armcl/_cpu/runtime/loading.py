"""Import Numba and load kernels on first use, where neither a fork nor Ctrl-C can leave them half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from armcl._cpu.runtime import forks


@contextmanager
def loading() -> Iterator[None]:
    """Ctrl-C takes effect afterwards: Numba imports as it compiles, and survives no interrupted import."""
    handler = signal.getsignal(signal.SIGINT)
    defers = callable(handler) and threading.current_thread() is threading.main_thread()
    pressed: list[Any] = []
    try:
        if defers:
            signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
        with forks.lock:
            yield
    finally:
        if defers:
            signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])  # type: ignore[misc, operator]


@cache
def load(module: str) -> Any:
    """A module that needs Numba."""
    with loading():
        try:
            import_module("numba")
        except (AttributeError, ImportError) as error:
            raise ImportError(
                f"Numba could not be imported ({error!r}); if an earlier import of it was interrupted, "
                "restart Python or the notebook's kernel"
            ) from error
        return import_module(module)
