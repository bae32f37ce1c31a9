"""The two ways into compiled code: on the calling thread, or shared over Numba's pool.

Both take the address of a routine `(table, src, dst, work, first, stop)`, so each is compiled once.
"""

from collections.abc import Callable
from functools import cache

from numba import prange

from armcl._cpu.jit import entry
from armcl._cpu.memory import call


@cache
def serial() -> Callable[..., None]:
    return entry(run_serial)


@cache
def parallel() -> Callable[..., None]:
    """Starts Numba's pool: call it only inside `threads.claim_pool`."""
    return entry(run_parallel, parallel=True)


def run_serial(routine: int, table: int, src: int, dst: int, work: int, blocks: int) -> None:
    call(routine, table, src, dst, work, 0, blocks)


def run_parallel(
    routine: int, table: int, src: int, dst: int, work: int, blocks: int, work_each: int, parts: int
) -> None:
    for part in prange(parts):
        first, stop = blocks * part // parts, blocks * (part + 1) // parts
        call(routine, table, src, dst, work + part * work_each, first, stop)
