"""The two ways into compiled code: on the calling thread, or shared over Numba's pool.

Both take the address of a routine `(table, src, dst, work, first, stop)`, so each is compiled once.
"""

from collections.abc import Callable
from functools import cache

from numba import prange

from armcl._cpu.codegen.memory import address_of, call, stack, take
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import entry


def share(
    routine: int,
    table: int,
    src: int,
    dst: int,
    count: int,
    parts: int,
    least: int,
    work: int = 0,
    each: int = 0,
) -> None:
    """Run `routine` over `range(count)` on up to `parts` threads, which take `least` or more at a time.

    Each thread has `each` bytes of `work` to itself.
    """
    if parts > 1 and threads.claim_pool():
        try:
            _parallel()(routine, table, src, dst, work, count, each, parts, min(least, -(-count // parts)))
        finally:
            threads.release_pool()
    else:
        serial()(routine, table, src, dst, work, count)


@cache
def serial() -> Callable[..., None]:
    return entry(run_serial)


@cache
def _parallel() -> Callable[..., None]:
    return entry(run_parallel, parallel=True)


def run_serial(routine: int, table: int, src: int, dst: int, work: int, blocks: int) -> None:
    call(routine, table, src, dst, work, 0, blocks)


def run_parallel(
    routine: int,
    table: int,
    src: int,
    dst: int,
    work: int,
    blocks: int,
    work_each: int,
    parts: int,
    least: int,
) -> None:
    """Cores differ in speed, so after a first share each takes a part of what is left.

    Shares are multiples of `least` blocks. The first is fixed, so a repeated copy finds it in the same cache.
    """
    share = max(blocks // (2 * parts * least), 1) * least
    taken = stack(1)
    taken[0] = parts * share
    counter = address_of(taken)
    for part in prange(parts):
        first, count = part * share, share
        while first < blocks:
            call(routine, table, src, dst, work + part * work_each, first, min(first + count, blocks))
            seen = take(counter, part - part)  # Numba would hoist a call that did not depend on `part`.
            count = max((blocks - seen) // (2 * parts * least), 1) * least
            first = take(counter, count)
