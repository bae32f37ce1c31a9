"""Put off Ctrl-C, and leave the process's handling of it as it was."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGACTION_BYTES = 256  # More than `struct sigaction` has on any system. Its fields are never looked at.

Handler = Callable[[int, FrameType | None], object]


@contextmanager
def deferred() -> Iterator[None]:
    """Python's handler of SIGINT runs after the body. One that was set from C runs when it always would."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[FrameType | None] = []
    try:
        _set_python_handler(lambda _, frame: pressed.append(frame))
        yield
    finally:
        _set_python_handler(handler)
        if pressed:
            handler(signal.SIGINT, pressed[0])


def _set_python_handler(handler: Handler) -> None:
    """`signal.signal` also replaces the system's handler and its flags, so those are put back."""
    if sys.platform == "win32":
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        put = ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
        before = get(signal.SIGINT)
        try:
            signal.signal(signal.SIGINT, handler)
        finally:
            put(signal.SIGINT, before)
    else:
        libc, before = ctypes.CDLL(None), ctypes.create_string_buffer(_SIGACTION_BYTES)
        libc.sigaction(signal.SIGINT, None, before)
        try:
            signal.signal(signal.SIGINT, handler)
        finally:
            libc.sigaction(signal.SIGINT, before, None)
