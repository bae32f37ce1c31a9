"""A `ResizePlan` as launches of resize.cl, weighing.cl or warp.cl, each for as many arrays as fit."""

from array import array
from functools import reduce
from operator import or_
from typing import NamedTuple, cast

import numpy as np

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.geometry import (
    NOWHERE,
    GeometryCall,
    form_of,
    geometry_call,
    placed,
    side_of,
)
from armcl._gpu.resize_kernels import (
    BUSY_GROUPS,
    NEAR,
    OWN_SLOTS,
    READERS,
    ROWS,
    Channel,
    Kernel,
    ResizeArguments,
    built,
    may_be_usual,
)
from armcl._images.formats import FORMATS
from armcl._images.pictures import Pictures, Summary
from armcl._images.plan import ALPHA, TRANSPOSED, ResizePlan
from armcl._plan.backend import Constant, Located, Misaligned, Phases, Program, Rows, Source
from armcl._plan.extents import ceil_div
from armcl._plan.records import pack_all

# A table that is kept for the next call's boxes has so many at most. Its key and the guard's have as many.
_KEPT_BYTES = 16_000


class _Launch(NamedTuple):
    arguments: bytes
    groups: int
    slots: slice


class _Launches(NamedTuple):
    """They serve any boxes, matrices and flips on the device that have the same layouts."""

    kernel: Kernel
    table: Uploaded
    geometry: GeometryCall | None
    each: list[_Launch]
    needs_aligned: bool  # Frames.


class _Bound(NamedTuple):
    launches: _Launches
    located: Located


class ResizeProgram(Program[DeviceSide, _Bound]):
    def __init__(self, plan: ResizePlan, device: Launcher) -> None:
        for kind in () if plan.sample else plan.kinds:
            FORMATS[kind.format].check_reader(READERS, device.name)
        self._plan, self._device, self.nbytes = plan, device, 3000 + 16 * len(plan.order) + 4 * _KEPT_BYTES
        self._may_be_usual, self._kernels = may_be_usual(plan), dict[bool, Kernel]()
        self._last: tuple[object, _Launches | None] = None, None  # For data on the device, with their key.
        self._element_size = plan.rule.dst.size
        self._stride_bits = reduce(or_, vars(plan.strides).values())

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> _Bound:
        pictures, key = cast(Pictures, located.pictures), None
        if pictures.unread and pictures.unread.is_on_device and not kept:
            _, _, _, fit, short_side, regions, flips = pictures.unread
            key = pictures.table, located.a, located.b, fit, short_side, form_of(regions), form_of(flips)
        last_key, launches = self._last
        if launches is None or key is None or key != last_key:
            launches = self._launches(located, dst if kept else None, self._is_usual(pictures.summary))
            self._last = (key, launches) if key and len(launches.table.data) <= _KEPT_BYTES else (None, None)
        return _Bound(launches, located)

    def _is_usual(self, summary: Summary) -> bool:
        plan = self._plan
        if not self._may_be_usual or summary.most_bytes >= NEAR:
            return False
        if plan.sample and summary.stride_bits % plan.sample.size:
            return False
        return not summary.turns & TRANSPOSED or plan.warps or self._kernel(True).is_tiled

    def _kernel(self, is_usual: bool) -> Kernel:
        if is_usual not in self._kernels:
            self._kernels[is_usual] = built(self._plan, self._device, is_usual)
        return self._kernels[is_usual]

    def _launches(self, located: Located, kept_beside: DeviceSide | None, is_usual: bool) -> _Launches:
        plan, pictures, kernel = self._plan, cast(Pictures, located.pictures), self._kernel(is_usual)
        table, geometry, flips = bytearray(pictures.table), None, NOWHERE
        if pictures.unread and plan.frame_count:
            flips = placed(pictures.unread.flips, table)
            geometry = geometry_call(plan, pictures, table, self._device) if pictures.is_whole else None
        means, scales = self._bits_of(located.a), self._bits_of(located.b)
        channels = [
            Channel(order=order, fill=fill, mean=mean, scale=scale)
            for order, fill, mean, scale in zip(plan.order, plan.fill, means, scales, strict=True)
        ]
        tiles_across = ceil_div(plan.width, kernel.across)
        tiles_down = ceil_div(plan.height, kernel.lanes // kernel.across * ROWS)
        wanted = ceil_div(
            BUSY_GROUPS * self._device.limits.cores, tiles_across * tiles_down * plan.frame_count or 1
        )
        part_bands = max(len(channels) // wanted, 1) if plan.sample else len(channels)
        arguments = ResizeArguments(
            height=plan.height,
            width=plan.width,
            lanes_across=kernel.across,
            tiles_across=tiles_across,
            tiles_down=tiles_down,
            channels=len(channels),
            band_parts=ceil_div(len(channels), part_bands),
            part_bands=part_bands,
            is_fill_converted=plan.is_fill_converted,
            strides=plan.strides,
            colours=channels[:3],
            channel_table=len(table),
            warps=geometry.warps if geometry else pictures.summary.warps,
            flips=flips.numbers,
        )
        if plan.sample:
            table += pack_all(channels)
        launches, tiles = [], tiles_across * tiles_down * arguments.band_parts
        room = self._device.slots - OWN_SLOTS
        for frames, first, last in self._parts(pictures, room):
            arguments.first_frame, arguments.first_slot, arguments.last_slot = frames.start, first, last
            launches.append(_Launch(arguments.pack(), len(frames) * tiles, slice(first, first + room)))
        uploaded = Uploaded(bytes(table), kept_beside)
        return _Launches(kernel, uploaded, geometry, launches, is_usual and bool(plan.sample))

    def run(self, src: Source, dst: DeviceSide, bound: _Bound | None) -> None:
        (kernel, table, geometry, launches, needs_aligned), located = cast(_Bound, bound)
        if not launches:
            return
        if (dst.address | self._stride_bits) % self._element_size:
            raise Misaligned
        arrays, unread = cast("list[DeviceSide]", src.arrays), cast(Pictures, located.pictures).unread
        if needs_aligned and any(one.address % one.layout[2] for one in arrays):
            kernel, table, geometry, launches, _ = self._launches(located, None, False)
        pictures = flips = uploaded = table.beside(dst)
        if unread:
            flips = side_of(unread.flips, uploaded)
            if geometry:
                pictures = geometry.run(dst, uploaded, side_of(unread.regions, uploaded))
        own = [dst, pictures, flips, uploaded]
        for arguments, groups, slots in launches:
            dst.start(Call(kernel.source, "resize", groups, kernel.lanes, arguments, own + arrays[slots]))

    def load(self, phases: Phases) -> None:
        """Binding has built its kernels."""

    def describe(self, phases: Phases, bound: _Bound | None) -> Rows:
        kernel, table, geometry, launches, _ = cast(_Bound, bound).launches
        count = f"{len(launches) + bool(geometry)} launches, with a table of {len(table.data):,} bytes"
        return [("device", self._device.name), ("kernel", f"{kernel.text}; {count}")]

    def _bits_of(self, constant: Constant) -> list[int]:
        """One value for each channel."""
        code, count = "I" if self._plan.rule.work.size == 4 else "q", len(self._plan.order)
        return ((array(code, bytes(cast(bytes, constant.owner))).tolist() or [0]) * count)[:count]

    def _parts(self, pictures: Pictures, room: int) -> list[tuple[range, int, int]]:
        """The frames of each launch, and the least and the greatest number of their first arrays."""
        every, reach = range(self._plan.frame_count), room - ALPHA - 1
        if not every or pictures.summary.last_slot <= reach:
            return [(every, 0, reach)] * bool(every)
        slots, parts = pictures.entries()["slot"], []
        left = np.unique(slots)
        while len(left):
            first = int(left[0])
            (own,), left = np.nonzero((first <= slots) & (slots <= first + reach)), left[left > first + reach]
            parts.append((every if pictures.is_whole else range(own[0], own[-1] + 1), first, first + reach))
        return parts
