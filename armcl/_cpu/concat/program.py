"""A `ConcatPlan` as a launch over the tiles of its result."""

from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from armcl._cpu.concat.tiles import ConcatTable, TiledAxis, copy_box, write_tiles
from armcl._cpu.kernels import weave
from armcl._cpu.machine import HOST, LINE, whole_lines
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import NO_CONSTANTS, BoundLaunch, CpuProgram, Launch, threads_for
from armcl._cpu.runtime.store import Store
from armcl._plan.backend import Phases, Rows, Side, Source
from armcl._plan.concat import LEAST_RANK, ConcatPlan
from armcl._plan.extents import ceil_div
from armcl._process.lazy import lazy_attribute

# Measured on 2 Zen 5 cores: the bytes of a tile that goes through the caches, and of a streamed one; the
# nanoseconds for a byte; the least bytes that a thread takes; and those below which a row is short.
TILE_BYTES, STREAMED_TILE_BYTES, BYTE_TIME = 64 << 10, 16 << 10, 0.03
SHARE_BYTES, SHORT_ROW = 64 << 10, 256


class ConcatProgram(CpuProgram[None]):
    """A `fresh` result is streamed only for short rows: the system clears each of its pages just before it is
    written, and so leaves it in the caches.
    """

    def __init__(self, plan: ConcatPlan, skipped: NDArray[np.bool_], fresh: bool) -> None:
        self._plan, self._skipped = plan, skipped
        self._is_whole = _is_dense(plan) and not skipped.any()  # Whether it writes one unbroken stretch.
        has_short_rows = plan.axes[-1].extent * plan.itemsize < SHORT_ROW and len(skipped) == 1
        is_large = 2 * plan.nbytes > min(HOST.shared_cache, HOST.tuning.shared_cache)
        self._streams = self._is_whole and is_large and (has_short_rows or not fresh)
        self._tile = _tile_of(plan, STREAMED_TILE_BYTES if self._streams else TILE_BYTES)
        self._counts = [ceil_div(axis.extent, side) for axis, side in zip(plan.axes, self._tile, strict=True)]
        fill_bytes = len(set(plan.fills)) * self._tile[-1] * plan.itemsize
        self.nbytes = 2 * len(skipped) * plan.input_bytes + fill_bytes

    def run(self, src: Source, dst: Side, bound: None) -> None:
        if len(self._skipped) == 1:
            self._launch.run(src.address, dst.address)
        else:
            addresses = src.addresses
            self._launch.run(addresses.buffer_info()[0], dst.address)

    def load(self, phases: Phases) -> None:
        self.launches(None)

    def launches(self, bound: None) -> list[BoundLaunch]:
        return [BoundLaunch(self._launch, NO_CONSTANTS)]

    def describe(self, phases: Phases, bound: None) -> Rows:
        count = prod(self._counts)
        return [
            ("blocks", f"{count:,} of {' x '.join(map(str, self._tile[-LEAST_RANK:]))} elements"),
            ("kernel", "interleave" if self._interleaved_bytes() else "runs"),
            ("stores", "past the caches, from scratch" if self._streams else "through the caches"),
            ("threads", f"up to {threads.usable(threads_for(count, self._plan.nbytes * BYTE_TIME))}"),
        ]

    def _interleaved_bytes(self) -> int:
        """If the inputs are a few dense planes that become channels, the bytes of each in one pixel."""
        plan, count = self._plan, len(self._skipped)
        if plan.joined != len(plan.axes) - 1 or count not in weave.CHANNELS or not self._is_whole:
            return 0
        channels = plan.axes[-1].extent // count
        nbytes = channels * plan.itemsize
        if nbytes not in weave.SIZES or (plan.extents[:, -1] != channels).any() or plan.is_padded:
            return 0
        has_dense_pixels = channels == 1 or (plan.strides[:, -1] == plan.itemsize).all()
        return nbytes if has_dense_pixels and (plan.strides[:, -2] == nbytes).all() else 0

    @lazy_attribute
    def _launch(self) -> Launch:
        plan, store, interleaved = self._plan, Store(), self._interleaved_bytes()
        axes = [
            TiledAxis(
                extent=axis.extent,
                stride=axis.stride,
                before=axis.before,
                fill=axis.fill,
                tile=side,
                tiles=count,
            )
            for axis, side, count in zip(plan.axes, self._tile, self._counts, strict=True)
        ]
        fill_rows = {}
        for fill in set(plan.fills):
            row = fill * self._tile[-1]
            fill_rows[fill] = store.keep(row + bytes(-len(row) % 8))
        kernel, box_copier = _routines()
        table = ConcatTable(
            rank=len(axes),
            axes=store.records(axes),
            joined=plan.joined,
            itemsize=plan.itemsize,
            mode=plan.mode,
            input_count=len(self._skipped),
            inputs=store.keep(plan.input_table(self._skipped)),
            input_bytes=plan.input_bytes,
            fill_rows=store.keep([fill_rows[fill] for fill in plan.fills]),
            streams=self._streams,
            interleave=weave.interleaver(interleaved) if interleaved else 0,
            copy_box=box_copier,
        )
        count, nbytes = prod(self._counts), plan.nbytes
        scratch = whole_lines(max(STREAMED_TILE_BYTES, plan.itemsize)) + 2 * LINE if self._streams else 0
        least = ceil_div(SHARE_BYTES * count, nbytes)
        return Launch(
            kernel, store.record(table), count, nbytes * BYTE_TIME, 2 * nbytes, least, scratch, owner=store
        )


def _is_dense(plan: ConcatPlan) -> bool:
    run = plan.itemsize
    for axis in reversed(plan.axes):
        if axis.stride != run and axis.extent > 1:
            return False
        run *= axis.extent
    return True


def _tile_of(plan: ConcatPlan, nbytes: int) -> list[int]:
    """Its extent along each axis. It takes whole rows before it takes several, and cuts an axis evenly."""
    tile, room = [1] * len(plan.axes), nbytes // plan.itemsize
    for i in range(-1, -1 - LEAST_RANK, -1):
        extent = plan.axes[i].extent
        tile[i] = ceil_div(extent, ceil_div(extent, max(room, 1)))
        room //= extent
    return tile


@cache
def _routines() -> tuple[int, int]:
    return routine(write_tiles), routine(copy_box)
