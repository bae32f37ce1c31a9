"""The copy limit: how fast this machine moves bytes that need no rearranging."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from armcl._cpu.codegen.memory import copy_bytes, fence, stream_bytes
from armcl._cpu.emit import Table
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import Launch

_TURN = 0.004  # Seconds.
_ENDLESS, _SHARE = 1e12, 1 << 20  # A time for which every thread pays; the bytes that one takes at least.


def plain_copies(src: np.ndarray[Any, Any], dst: np.ndarray[Any, Any]) -> list[Callable[[], None]]:
    """`memcpy` and a streaming loop, on one thread and on all. The fastest of them is the limit."""
    if not (src.flags.c_contiguous and dst.flags.carray and src.nbytes == dst.nbytes):
        raise ValueError(f"the copy limit needs dense arrays of one size, not {src.shape} and {dst.shape}")

    def copy(function: Callable[..., None], parts: int) -> Callable[[], None]:
        launch = Launch(
            routine(function), 0, dst.nbytes, _ENDLESS, 2 * dst.nbytes, _SHARE, parts=parts, owner=(src, dst)
        )
        return partial(launch.run, src.ctypes.data, dst.ctypes.data)

    counts = sorted({1, threads.usable(threads.get_num_threads())})
    return [copy(function, parts) for function in (memcpy_range, stream_range) for parts in counts]


def memcpy_range(table: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    copy_bytes(dst + first, src + first, stop - first)


def stream_range(table: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    stream_bytes(dst + first, src + first, stop - first)
    fence(0)


def best_times(
    functions: Sequence[Callable[[], object]], rounds: int = 5, budget: float = 1.0
) -> list[float]:
    """The best time of each function, in seconds. They take turns, so that all meet the same machine.

    A quick one runs several times in a turn, to find the caches as it left them. One that has used
    `budget` seconds stops after three turns.
    """
    times: list[list[float]] = [[] for _ in functions]
    for turn in range(rounds):
        for function, taken in zip(functions, times, strict=True):
            begun = perf_counter()
            while (turn < 3 or sum(taken) < budget) and (start := perf_counter()) - begun < _TURN:
                function()
                taken.append(perf_counter() - start)
    return [min(taken) for taken in times]
