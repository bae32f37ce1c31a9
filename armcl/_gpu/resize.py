"""A `ResizePlan` as launches of resize.cl, weighing.cl or warp.cl, each for as many arrays as fit."""

from array import array
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Annotated, NamedTuple, cast

import numpy as np

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.geometry import (
    NOWHERE,
    TURN_DEFINES,
    GeometryCall,
    Numbers,
    form_of,
    geometry_call,
    placed,
    side_of,
)
from armcl._gpu.sources import KernelSource, defines_of
from armcl._images import plan as plans
from armcl._images.colours import FLOAT_GRAY_WEIGHTS, GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._images.formats import FORMATS, Model, Sampling
from armcl._images.pictures import FARTHEST, WARP_POINT, FrameEntry, Picture, Pictures, Summary, Warp
from armcl._images.plan import ALPHA, NEAREST, TRANSPOSED, WEIGHTED, Method, ResizePlan, ResultStrides
from armcl._plan.backend import Constant, Located, Misaligned, Phases, Program, Rows, Source
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record, pack_all

# All these were measured on an H200.
LANES, BUSY_GROUPS = 128, 8  # Of a work-group; and the groups that keep a multiprocessor busy.
ROWS = 8  # That one lane makes.
BANDS_AT_ONCE = 8  # The groups of bilinear bands on a multiprocessor, which limits their registers.
TAKEN_AT_ONCE = 4  # The pixels that a lane reads before it stores any.
WEIGHED_AT_ONCE = 4  # The rows that share the load of a weight.
TILE, TILES_AT_ONCE = 32, 3  # The side of a tile of weighing.cl, which is a warp; those on a multiprocessor.
CHUNK_WORDS, LOADED_AT_ONCE = 80, 3  # Of a row: those that a tile holds, and that a lane loads at once.
BAND_QUADS, KEPT_WORDS = 24, 12  # In local memory: scaled quads, and the words of each pixel's weights.

_NEAR = 1 << 30  # Usual frames and results span fewer bytes.
_OWN_SLOTS = 4  # Those that pixels.cl names come before the frames' arrays.

# What `pixel_at` of pixels.cl reads.
READERS = {
    *[Sampling(model, 8, 0) for model in (Model.RGB, Model.PALETTE)],
    *[Sampling(Model.GRAY, depth, 0) for depth in (8, 10, 12, 14, 16)],
    *[Sampling(Model.YUV, depth, log2_chroma_w) for depth in (8, 10, 12) for log2_chroma_w in (0, 1, 2)],
}

_DEFINES = (
    *[(f"MODEL_{model.name}", int(model)) for model in Model],
    *[(f"GRAY_{colour}", weight) for colour, weight in zip("RGB", GRAY_WEIGHTS, strict=True)],
    *[
        (f"FLOAT_GRAY_{colour}", f"{weight}f")
        for colour, weight in zip("RGB", FLOAT_GRAY_WEIGHTS, strict=True)
    ],
    *[(f"FILTER_{name}", getattr(plans, name)) for name in ("COPY", "NEAREST", "LINEAR", "WEIGHTED")],
    *TURN_DEFINES,
    *{
        "MATRIX_POINT": MATRIX_POINT,
        "GRAY_POINT": GRAY_POINT,
        "WARP_POINT": WARP_POINT,
        "ALPHA": ALPHA,
    }.items(),
    *{"FARTHEST": f"{FARTHEST}f", "OWN_SLOTS": _OWN_SLOTS}.items(),
)


class Channel(Record):
    """One of the result's."""

    order: int  # As in `ResizePlan`.
    fill: int  # The bits of each.
    mean: int
    scale: int


class Part(Record):
    """A launch makes the frames whose first arrays, among all the call's, are in this range."""

    first_frame: int = 0
    first_slot: int = 0
    last_slot: int = 0


class ResizeArguments(Part):
    height: int
    width: int
    lanes_across: int
    tiles_across: int
    tiles_down: int
    channels: int
    band_parts: int  # So many work-groups share the bands of a tile, and each takes so many.
    part_bands: int
    is_fill_converted: bool
    strides: ResultStrides
    colours: Annotated[Sequence[Channel], 3]
    channel_table: int  # For bands: the offset of every channel's, in what is uploaded.
    warps: int  # As in `Summary`.
    flips: Numbers


class _Launch(NamedTuple):
    arguments: bytes
    groups: int
    slots: slice


class _Kernel(NamedTuple):
    source: KernelSource
    lanes: int
    across: int  # Of those, in a row of a tile.
    is_tiled: bool
    text: str


class _Launches(NamedTuple):
    """They serve any boxes, matrices and flips on the device that have the same layouts."""

    kernel: _Kernel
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
        self._plan, self._device, self.nbytes = plan, device, 3000 + 16 * len(plan.order)
        self._may_be_usual, self._kernels = _may_be_usual(plan), dict[bool, _Kernel]()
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
            self._last = (key, launches) if key else (None, None)
        return _Bound(launches, located)

    def _is_usual(self, summary: Summary) -> bool:
        plan = self._plan
        if not self._may_be_usual or summary.most_bytes >= _NEAR:
            return False
        if plan.sample and summary.stride_bits % plan.sample.size:
            return False
        return not summary.turns & TRANSPOSED or plan.warps or self._kernel(True).is_tiled

    def _kernel(self, is_usual: bool) -> _Kernel:
        if is_usual not in self._kernels:
            self._kernels[is_usual] = _built(self._plan, self._device, is_usual)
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
        room = self._device.slots - _OWN_SLOTS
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


def _may_be_usual(plan: ResizePlan) -> bool:
    """Whether it has bands that are not mixed, or else plain 8-bit samples that make three colours."""
    if abs(plan.strides.row) * plan.height + abs(plan.strides.column) * plan.width >= _NEAR:
        return False
    if plan.sample:
        return not plan.mixes
    for kind in plan.kinds:
        format = FORMATS[kind.format]
        is_plain = format.sample_bytes == 1 and format.model is not Model.PALETTE
        if not is_plain or kind.signal.interlaced or (plan.background and format.has_alpha):
            return False
    return len(plan.order) == 3


def _built(plan: ResizePlan, device: Launcher, is_usual: bool) -> _Kernel:
    """Building a program may lower the device's limits, and then tiles may no longer fit."""

    def has_tiles() -> bool:
        fits = device.limits.lanes >= LANES and device.limits.local_bytes >= 4 * _tile_words()
        return fits and bool(plan.method.radius) and not plan.sample

    if has_tiles():
        device.build(source := _source(plan, True, is_usual))
        if has_tiles():
            return _Kernel(
                source, LANES, TILE, True, f"tiles of {TILE} x {TILE}, in two passes through local memory"
            )
    device.build(source := _source(plan, False, is_usual))
    lanes = min(LANES, device.limits.lanes)
    widths = [lanes >> halvings for halvings in range(3) if lanes >> halvings >= min(TILE, lanes)]
    across = min(widths, key=lambda width: round_up(plan.width, width))
    return _Kernel(
        source, lanes // across * across, across, False, f"a column of {ROWS} pixels for each lane"
    )


def _tile_words() -> int:
    """Of local memory."""
    return 12 * (TILE // ROWS) * CHUNK_WORDS + (3 * BAND_QUADS + 4 * KEPT_WORDS + 1) * TILE


def _source(plan: ResizePlan, in_tiles: bool, is_usual: bool) -> KernelSource:
    """Filters share one where that costs little."""
    sample, files = plan.sample, ("warp.cl",) if plan.warps else ("resize.cl", "weighing.cl")[: 1 + in_tiles]
    defines: dict[str, object] = {
        "BANDS": sample,
        "USUAL": is_usual,
        "IN_FLOATS": sample and (plan.has_float_weights or plan.mixes),
        "BLENDS": plan.filter != NEAREST or (plan.rule.src.name == "uint8" and not plan.warps),
        "WEIGHS": is_usual and plan.filter == WEIGHTED and plan.method is not Method.BILINEAR,
        "IN_TILES": in_tiles,
    }
    defines = {name: int(bool(value)) for name, value in defines.items()}
    defines |= {"ROWS": ROWS, "TAKEN_AT_ONCE": TAKEN_AT_ONCE, "WEIGHED_AT_ONCE": WEIGHED_AT_ONCE}
    if in_tiles:
        defines |= {"TILE": TILE, "CHUNK_WORDS": CHUNK_WORDS, "LOADED_AT_ONCE": LOADED_AT_ONCE}
        defines |= {"BAND_QUADS": BAND_QUADS, "KEPT_WORDS": KEPT_WORDS, "SHARED_WORDS": _tile_words()}
        defines["BOUNDS"] = f"__launch_bounds__({LANES}, {TILES_AT_ONCE})"
    if sample:
        defines |= defines_of("SAMPLE", sample)
    if sample and is_usual and plan.method is Method.BILINEAR and not plan.warps:
        defines["BOUNDS"] = f"__launch_bounds__({LANES}, {BANDS_AT_ONCE})"
    records = ResizeArguments, FrameEntry, Picture, Warp
    return KernelSource(("pixels.cl", *files), ("resize",), records, plan.rule, (*_DEFINES, *defines.items()))
