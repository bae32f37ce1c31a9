"""A `ConcatPlan` as a launch over the tiles of its result."""

from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._cpu.concat.tiles import ConcatTable, TiledAxis, write_tiles
from armcl._cpu.kernels import weave
from armcl._cpu.kernels.boxes import Copier, box_copier
from armcl._cpu.kernels.transpose import transposer
from armcl._cpu.machine import HOST, LANE, LINE, whole_lines
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import NO_CONSTANTS, BoundLaunch, CpuProgram, Launch, threads_for
from armcl._cpu.runtime.store import Store
from armcl._cpu.runtime.trials import Made, Ready, Trials
from armcl._plan.backend import Phases, Rows, Side, Source
from armcl._plan.concat import LEAST_RANK, ConcatPlan
from armcl._plan.extents import ceil_div

# Measured on 2 Zen 5 cores: the bytes of a tile that goes through the caches, and of a streamed one; the
# nanoseconds for a byte; the least bytes that a thread takes; and those below which a row is short.
TILE_BYTES, STREAMED_TILE_BYTES, BYTE_TIME = 64 << 10, 16 << 10, 0.03
SHARE_BYTES, SHORT_ROW = 64 << 10, 256
# The bytes worth taking of each input at a time, on Zen 5 and on Emerald Rapids; and those of the result.
PIECES, LEAST_RUN = (65536, 4096), 512
LONG_TABLE = 256 << 10  # Bytes. With a longer one for each challenger, a plan would be too large to cache.


class Tiling(NamedTuple):
    """A choice of how to go through the result."""

    streams: bool  # Whether tiles are made in scratch, and streamed past the caches.
    piece: int  # The bytes that a tile takes of each input, even if it then has only parts of rows; or 0.
    streams_rows: bool = False  # Whether long rows are streamed straight from the inputs.


class ConcatProgram(CpuProgram[None]):
    """At first, a `fresh` result is streamed only for short rows: the system clears each page just before
    it is written, and so leaves it in the caches.
    """

    def __init__(self, plan: ConcatPlan, skipped: NDArray[np.bool_], fresh: bool) -> None:
        self._plan, self._skipped = plan, skipped
        is_whole = _is_dense(plan) and not skipped.any()  # Whether it writes one unbroken stretch.
        has_short_rows = plan.axes[-1].extent * plan.itemsize < SHORT_ROW and len(skipped) == 1
        streams = is_whole and not HOST.holds(plan.nbytes) and (has_short_rows or not fresh)
        in_pieces = Tiling(False, PIECES[0])
        first = (
            in_pieces if _tile_of(plan, in_pieces) != _tile_of(plan, Tiling(False, 0)) else Tiling(streams, 0)
        )
        choices = [Tiling(False, piece) for piece in (0, *PIECES)]
        if plan.nbytes > HOST.private_cache:
            choices = [
                first._replace(streams=False, streams_rows=True),
                *[Tiling(True, 0)] * is_whole,
                *choices,
            ]
        fill_bytes = len(set(plan.fills)) * min(plan.axes[-1].extent * plan.itemsize, TILE_BYTES)
        table_bytes = len(skipped) * plan.input_bytes + fill_bytes
        if table_bytes > LONG_TABLE:
            choices = [first]
        self._trials = Trials(first, [lambda best: choices], plan.nbytes * BYTE_TIME)
        self._ready = Ready(partial(_made, plan, skipped, is_whole), first, lambda nbytes: None)
        self.nbytes = (1 + len(choices)) * table_bytes
        self._only: Launch | None = None  # Of a job that is too short to gain from trials.

    def run(self, src: Source, dst: Side, bound: None) -> None:
        addresses = src.addresses if len(self._skipped) > 1 else None
        start = addresses.buffer_info()[0] if addresses else src.address
        if self._only:
            self._only.run(start, dst.address)
            return
        self._trials.run(self._ready, start, dst.address, NO_CONSTANTS)
        if self._plan.nbytes <= TILE_BYTES:
            self._only = self.launches(None)[0].launch

    def load(self, phases: Phases) -> None:
        """All choices have the same kernels."""
        self.launches(None)

    def launches(self, bound: None) -> list[BoundLaunch]:
        return [BoundLaunch(launch, NO_CONSTANTS) for launch in self._ready.launches(self._trials.best, 0)]

    def describe(self, phases: Phases, bound: None) -> Rows:
        plan, best = self._plan, self._trials.best
        tile = _tile_of(plan, best)
        count = prod([ceil_div(axis.extent, side) for axis, side in zip(plan.axes, tile, strict=True)])
        interleaves = _is_dense(plan) and not self._skipped.any() and _channel_bytes(plan)
        stores = "past the caches, for long rows" if best.streams_rows else "through the caches"
        stores = "past the caches, from scratch" if best.streams else stores
        return [
            ("blocks", f"{count:,} of {' x '.join(map(str, tile[-LEAST_RANK:]))} elements"),
            ("kernel", "interleave" if interleaves else "runs"),
            ("stores", stores),
            ("threads", f"up to {threads.usable(threads_for(count, plan.nbytes * BYTE_TIME))}"),
        ]


def _made(plan: ConcatPlan, skipped: NDArray[np.bool_], is_whole: bool, tiling: Tiling, phase: int) -> Made:
    store, tile, channel_bytes = Store(), _tile_of(plan, tiling), _channel_bytes(plan) * is_whole
    axes = [
        TiledAxis(
            extent=axis.extent,
            stride=axis.stride,
            before=axis.before,
            fill=axis.fill,
            tile=side,
            tiles=ceil_div(axis.extent, side),
        )
        for axis, side in zip(plan.axes, tile, strict=True)
    ]
    fill_rows = {}
    for fill in set(plan.fills):
        row = fill * tile[-1]
        fill_rows[fill] = store.keep(row + bytes(-len(row) % 8))
    if channel_bytes and tile[-1] * plan.itemsize % channel_bytes:
        channel_bytes = 0  # A tile would end within an input's channels.
    is_woven = channel_bytes and len(skipped) in weave.CHANNELS and tile[-1] == plan.axes[-1].extent
    table = ConcatTable(
        rank=len(axes),
        axes=store.records(axes),
        joined=plan.joined,
        itemsize=plan.itemsize,
        mode=plan.mode,
        input_count=len(skipped),
        inputs=store.keep(plan.input_table(skipped)),
        input_bytes=plan.input_bytes,
        fill_rows=store.keep([fill_rows[fill] for fill in plan.fills]),
        streams=tiling.streams,
        channel_bytes=channel_bytes,
        interleave=weave.interleaver(channel_bytes) if is_woven else 0,
        transposer=transposer(channel_bytes) if channel_bytes and not is_woven else 0,
        copy_box=box_copier(),
        copier=Copier(
            size=plan.itemsize,
            transposer=transposer(plan.itemsize) if _has_transposed(plan, skipped) else 0,
            is_prefetched=tiling.streams,
            streams_rows=tiling.streams_rows,
        ),
    )
    count, nbytes = prod([axis.tiles for axis in axes]), plan.nbytes
    scratch = whole_lines(max(STREAMED_TILE_BYTES, plan.itemsize)) + 2 * LINE if tiling.streams else 0
    least = ceil_div(SHARE_BYTES * count, nbytes)
    launch = Launch(
        _kernel(), store.record(table), count, nbytes * BYTE_TIME, 2 * nbytes, least, scratch, owner=store
    )
    return Made((launch,), (tiling.streams, tiling.streams_rows, *tile), store.nbytes)


def _channel_bytes(plan: ConcatPlan) -> int:
    """If the inputs are dense planes that become channels, the bytes of each in one pixel."""
    count = len(plan.extents)
    if plan.joined != len(plan.axes) - 1 or count < 2:
        return 0
    channels = plan.axes[-1].extent // count
    nbytes = channels * plan.itemsize
    if nbytes not in weave.SIZES or (plan.extents[:, -1] != channels).any() or plan.is_padded:
        return 0
    has_dense_pixels = channels == 1 or (plan.strides[:, -1] == plan.itemsize).all()
    return nbytes if has_dense_pixels and (plan.strides[:, -2] == nbytes).all() else 0


def _has_transposed(plan: ConcatPlan, skipped: NDArray[np.bool_]) -> bool:
    """Whether a job of several tiles copies an input that is dense along their rows or planes."""
    if plan.itemsize not in weave.SIZES or plan.nbytes <= TILE_BYTES:
        return False
    is_long, is_dense = (
        plan.extents[:, -LEAST_RANK:] * plan.itemsize >= LANE,
        plan.strides[:, -LEAST_RANK:] == plan.itemsize,
    )
    return bool((is_long[:, -1] & ~is_dense[:, -1] & (is_long & is_dense).any(1) & ~skipped).any())


def _is_dense(plan: ConcatPlan) -> bool:
    run = plan.itemsize
    for axis in reversed(plan.axes):
        if axis.stride != run and axis.extent > 1:
            return False
        run *= axis.extent
    return True


def _tile_of(plan: ConcatPlan, tiling: Tiling) -> list[int]:
    """Its extent along each axis. It takes whole rows before it takes several, and cuts an axis evenly.

    Where that would take only a short piece of each of many inputs, it takes fewer of them.
    """
    tile, room = (
        [1] * len(plan.axes),
        (STREAMED_TILE_BYTES if tiling.streams else TILE_BYTES) // plan.itemsize,
    )
    for i in range(-1, -1 - LEAST_RANK, -1):
        extent = most = plan.axes[i].extent
        if tiling.piece and i == plan.joined - len(plan.axes) and len(plan.extents) > 1:
            step = prod(tile) * plan.itemsize  # The bytes of one index along this axis.
            outer = prod([axis.extent for axis in plan.axes[-LEAST_RANK:i]])
            rows = min(ceil_div(tiling.piece * len(plan.extents), extent * step), outer)
            if rows > max(room // extent, 1):
                most = max(ceil_div(LEAST_RUN, step), 2 * room // rows)
                room = max(2 * room, most)
        tile[i] = ceil_div(extent, ceil_div(extent, max(min(most, room), 1)))
        room //= extent if most == extent else tile[i]
    return tile


@cache
def _kernel() -> int:
    return routine(write_tiles)
