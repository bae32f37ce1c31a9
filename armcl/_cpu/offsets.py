"""Kernels that compute many byte offsets at once, from rows of coordinates or from a grid."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Annotated

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from armcl._cpu.codegen.memory import emit_prefetch, stack, words
from armcl._cpu.emit import I32, Emitter, Value, emitted, vector, word
from armcl._cpu.machine import HOST, LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import Launch
from armcl._plan.records import Record

Words = np.ndarray[tuple[int, ...], np.dtype[np.int64]]

# Nanoseconds for one offset, and the fewest that a thread takes. On 2 Zen 3 cores, with rows of rank 4.
OFFSET_TIME, THREAD_OFFSETS = 0.8, 1 << 13
# Bytes to read ahead. On 2 Zen 3 cores this saves a fifth of the time, and 2 to 8 KB are alike.
PREFETCH = 4096
_GRID_RANK = 6

# Rows that lie in C order or in dense columns are summed in vectors, if no factor reaches _NARROW:
# SSE2, AVX2 and NEON multiply only 32 bits in one step.
_PACKED, _COLUMNS, _GENERAL = range(3)
_NARROW = 1 << 32


class Column(Record):
    """One coordinate, which may be from `low` to `low + most`."""

    stride: int
    low: int
    most: int


class RowsTable(Record):
    outside: int  # The kernel sets this if a coordinate is.
    corner: int  # The offset at which every coordinate is `low`.
    down: int  # The strides of the array of coordinates.
    across: int
    columns: Annotated[Sequence[Column], _GRID_RANK]


class GridLoop(Record):
    count: int
    jump: int


class GridTable(Record):
    first: int
    loops: Annotated[Sequence[GridLoop], _GRID_RANK]


def of_rows(rows: Words, first: int, strides: Sequence[int], limits: Sequence[range]) -> Words | None:
    """`first + rows @ strides`, or None if an entry is not in its column's `limits`."""
    (count, rank), (down, across) = rows.shape, rows.strides
    order = _PACKED if rows.flags.c_contiguous else _COLUMNS if down == 8 else _GENERAL
    if not all(0 <= value < _NARROW for value in (*strides, *map(len, limits))):
        order = _GENERAL
    columns = [
        Column(stride=stride, low=limit.start, most=len(limit) - 1)
        for stride, limit in zip(strides, limits, strict=True)
    ]
    corner = first + sum([column.low * column.stride for column in columns])
    packed = RowsTable(outside=0, corner=corner, down=down, across=across, columns=columns).pack()
    table = np.frombuffer(bytearray(packed), RowsTable.dtype)
    # Past the last cache, streaming the result saves about a tenth on 2 Zen 3 cores.
    stream = int(order != _GENERAL and rows.nbytes + 8 * count > HOST.shared_cache)
    found = _run(_row_kernel(rank, order, stream), table, rows.ctypes.data, count)
    return None if table["outside"].item() else found


def of_grid(first: int, counts: Sequence[int], jumps: Sequence[int]) -> Words:
    """`first + sum(k[d] * jumps[d])` for every `k` below the six `counts`, with `k[0]` fastest."""
    loops = [GridLoop(count=count, jump=jump) for count, jump in zip(counts, jumps, strict=True) if count > 1]
    loops += [GridLoop(count=1, jump=0)] * (_GRID_RANK - len(loops))
    table = np.frombuffer(bytearray(GridTable(first=first, loops=loops).pack()), GridTable.dtype)
    return _run(_grid_kernel(), table, 0, math.prod(counts))


def _run(kernel: int, table: np.ndarray[tuple[int], np.dtype[np.void]], src: int, count: int) -> Words:
    found = np.empty(count, np.int64)
    launch = Launch(kernel, table.ctypes.data, count, count * OFFSET_TIME, 8 * count, THREAD_OFFSETS)
    launch.run(src, found.ctypes.data)
    return found


@emitted(constants=4)
def sum_rows(
    emit: Emitter,
    rank: int,
    order: int,
    lanes: int,
    stream: int,
    table: RowsTable,
    src: Value,
    dst: Value,
    groups: Value,
) -> None:
    """The offsets of `groups` times `lanes` rows, one row in each lane, as the table of `of_rows` says."""
    build, kind = emit.ir, vector(lanes, 8)
    down, across, corner = table.down, table.across, emit.splat(table.corner, kind)
    limits = [
        (emit.splat(own.stride, kind), emit.splat(own.low, kind), emit.splat(own.most, kind))
        for own in table.columns[:rank]
    ]
    outside = cgutils.alloca_once_value(build, kind(None))
    with emit.loop(groups) as group:
        row = build.mul(group, word(lanes))
        here = build.add(src, build.mul(row, down))
        if order == _PACKED:
            rows = emit.join([emit.load(kind, here, 8 * lanes * j) for j in range(rank)])
            columns = [emit.shuffle(rows, rows, range(j, rank * lanes, rank)) for j in range(rank)]
            ahead = [build.add(here, word(PREFETCH + line)) for line in range(0, 8 * lanes * rank, LINE)]
        else:
            tops = [build.add(here, build.mul(across, word(j))) for j in range(rank)]
            columns = [emit.load(kind, top) for top in tops]
            ahead = [build.add(top, word(PREFETCH // rank)) for top in tops]
        for address in ahead:
            emit_prefetch(emit, address)
        offsets, flags = corner, build.load(outside)
        for j, column in enumerate(columns):
            stride, low, most = limits[j]
            steps = build.sub(column, low)
            flags = build.or_(flags, build.or_(steps, build.sub(most, steps)))  # Negative if outside.
            if order != _GENERAL:
                # Read afresh: LLVM forgets that a value is narrow once it has been lifted out of the loop.
                stride = build.bitcast(emit.splat(table.columns[j].stride, vector(2 * lanes, 4)), kind)
                steps, stride = (build.and_(value, kind([_NARROW - 1] * lanes)) for value in (steps, stride))
            offsets = build.add(offsets, build.mul(steps, stride))
        build.store(flags, outside)
        store = build.store(offsets, emit.pointer(dst, kind, build.mul(row, word(8))), align=8 * lanes)
        if stream:
            store.set_metadata("nontemporal", build.module.add_metadata([I32(1)]))
    if stream:
        build.fence("seq_cst")
    signs = build.bitcast(build.icmp_signed("<", build.load(outside), kind(None)), ir.IntType(lanes))
    with build.if_then(build.icmp_unsigned("!=", signs, signs.type(0))):
        table.outside = word(1)


@cache
def _row_kernel(rank: int, order: int, stream: int) -> int:
    lanes = 1 if order == _GENERAL else HOST.vector // 8

    def offsets_of_rows(
        table: RowsTable, src: int, dst: int, constants: int, work: int, start: int, stop: int
    ) -> None:
        down = table.down
        body = min(start + -(dst // 8 + start) % lanes, stop)  # Where stores become aligned.
        groups = (stop - body) // lanes
        sum_rows(rank, order, lanes, stream, table, src + body * down, dst + 8 * body, groups)
        for first, last in ((start, body), (body + groups * lanes, stop)):
            sum_rows(rank, _GENERAL, 1, 0, table, src + first * down, dst + 8 * first, last - first)

    return routine(offsets_of_rows, rank, order, lanes, stream)


@cache
def _grid_kernel() -> int:
    def offsets_of_grid(
        table: GridTable, src: int, dst: int, constants: int, work: int, start: int, stop: int
    ) -> None:
        found, index, offset, rest = words(dst), stack(_GRID_RANK), table.first, start
        for d in range(_GRID_RANK):
            rest, index[d] = divmod(rest, table.loops[d].count)
            offset += index[d] * table.loops[d].jump
        width, jump = table.loops[0].count, table.loops[0].jump
        while start < stop:
            run = min(width - index[0], stop - start)
            for k in range(run):
                found[start + k] = offset + k * jump
            start += run
            offset -= index[0] * jump
            index[0] = 0
            for d in range(1, _GRID_RANK):
                index[d] += 1
                offset += table.loops[d].jump
                if index[d] < table.loops[d].count:
                    break
                offset -= index[d] * table.loops[d].jump
                index[d] = 0

    return routine(offsets_of_grid)
