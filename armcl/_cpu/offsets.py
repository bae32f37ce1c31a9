"""Kernels that compute many byte offsets at once, from rows of coordinates or from a grid."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from armcl._cpu import launch, threads
from armcl._cpu.jit import routine
from armcl._cpu.memory import stack, words
from armcl._plan.layout import Layout

Words = np.ndarray[Any, np.dtype[np.int64]]
Table = list[int]

# Offsets for which another thread pays: about 15 microseconds of work, measured on 2 Zen 4 cores.
THREAD_OFFSETS = 1 << 15
_GRID_RANK = 6


def of_rows(rows: Words, first: int, strides: Sequence[int], limits: Sequence[range]) -> Words | None:
    """`first + rows @ strides`, or None if an entry is not in its column's `limits`."""
    if not rows.flags.aligned:
        rows = rows.copy()
    count, rank = rows.shape
    packed = rows.strides == Layout.dense(rows.shape, 8).strides
    columns = [
        word
        for stride, limit in zip(strides, limits, strict=True)
        for word in (stride, limit.start, len(limit))
    ]
    table = np.array([0, first, rows.strides[0] // 8, rows.strides[1] // 8, *columns], np.int64)
    found = _run(_row_kernel(rank, packed), table, rows.ctypes.data, count)
    return None if table[0] else found


def of_grid(first: int, counts: Sequence[int], jumps: Sequence[int]) -> Words:
    """`first + sum(k[d] * jumps[d])` for every `k` below the six `counts`, with `k[0]` fastest."""
    loops = [(count, jump) for count, jump in zip(counts, jumps, strict=True) if count > 1]
    loops += [(1, 0)] * (_GRID_RANK - len(loops))
    table = np.array([first, *[word for loop in loops for word in loop]], np.int64)
    return _run(_grid_kernel(), table, 0, math.prod(counts))


def _run(kernel: int, table: Words, src: int, count: int) -> Words:
    found = np.empty(count, np.int64)
    arguments = (kernel, table.ctypes.data, src, found.ctypes.data, 0, count)
    parts = threads.usable(max(count // THREAD_OFFSETS, 1))
    if parts > 1 and threads.claim_pool():
        try:
            launch.parallel()(*arguments, 0, parts)
        finally:
            threads.release_pool()
    elif count:
        launch.serial()(*arguments)
    return found


@cache
def _row_kernel(rank: int, packed: bool) -> int:
    """With the rank fixed, the sum unrolls; with the rows packed too, the loop over them vectorises."""

    def offsets_of_rows(table: Table, src: int, dst: int, work: int, start: int, stop: int) -> None:
        rows, found, first = words(src), words(dst), table[1]
        down, across = (rank, 1) if packed else (table[2], table[3])
        columns = stack(18)  # A private copy, which no store to `found` can be thought to change.
        for i in range(3 * rank):
            columns[i] = table[4 + i]
        outside = False
        for i in range(start, stop):
            offset = first
            for j in range(rank):
                position = rows[i * down + j * across]
                offset += position * columns[3 * j]
                outside |= bool(np.uint64(position - columns[3 * j + 1]) >= np.uint64(columns[3 * j + 2]))
            found[i] = offset
        if outside:
            table[0] = 1

    return routine(offsets_of_rows, rank, packed)


@cache
def _grid_kernel() -> int:
    def offsets_of_grid(table: Table, src: int, dst: int, work: int, start: int, stop: int) -> None:
        found, index, offset, rest = words(dst), stack(_GRID_RANK), table[0], start
        for d in range(_GRID_RANK):
            rest, index[d] = divmod(rest, table[1 + 2 * d])
            offset += index[d] * table[2 + 2 * d]
        width, jump = table[1], table[2]
        while start < stop:
            run = min(width - index[0], stop - start)
            for k in range(run):
                found[start + k] = offset + k * jump
            start += run
            offset -= index[0] * jump
            index[0] = 0
            for d in range(1, _GRID_RANK):
                index[d] += 1
                offset += table[2 + 2 * d]
                if index[d] < table[1 + 2 * d]:
                    break
                offset -= index[d] * table[2 + 2 * d]
                index[d] = 0

    return routine(offsets_of_grid)
