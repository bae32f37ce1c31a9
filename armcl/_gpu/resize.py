"""A `ResizePlan` as launches of resize.cl, weighing.cl or warp.cl, each for as many arrays as fit."""

from array import array
from collections.abc import Sequence
from typing import Annotated, NamedTuple, cast

import numpy as np

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.geometry import NOWHERE, TURN_DEFINES, GeometryCall, Numbers, geometry_call, placed
from armcl._gpu.sources import KernelSource, defines_of
from armcl._images import plan as plans
from armcl._images.colours import FLOAT_GRAY_WEIGHTS, GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._images.formats import FORMATS, Model, Sampling
from armcl._images.pictures import FARTHEST, WARP_POINT, FrameEntry, Picture, Pictures, Warp
from armcl._images.plan import ALPHA, NEAREST, ResizePlan, ResultStrides
from armcl._plan.backend import Constant, Located, Phases, Program, Rows, Source
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record, pack_all

# Measured on an H100: the lanes of a work-group, the rows that one lane makes, and of those, how many it
# reads before it stores any.
LANES, ROWS, TAKEN_AT_ONCE, BLENDED_AT_ONCE = 128, 8, 4, 2
TILE, CHUNK_WORDS = (
    32,
    80,
)  # The side of a tile of weighing.cl, and the words of a row that it holds at a time.
_TILE_WORDS = 3 * (TILE // ROWS) * (4 * CHUNK_WORDS + TILE)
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


class _Bound(NamedTuple):
    table: Uploaded
    geometry: GeometryCall | None
    flips: DeviceSide | None
    launches: list[_Launch]


class _Kernel(NamedTuple):
    source: KernelSource
    lanes: int
    across: int  # Of those, in a row of a tile.
    text: str


class ResizeProgram(Program[DeviceSide, _Bound]):
    def __init__(self, plan: ResizePlan, device: Launcher) -> None:
        for kind in () if plan.sample else plan.kinds:
            FORMATS[kind.format].check_reader(READERS, device.name)
        self._plan, self._device, self.nbytes = plan, device, 3000 + 16 * len(plan.order)
        self._built: _Kernel | None = None

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> _Bound:
        plan, pictures = self._plan, cast(Pictures, located.pictures)
        kernel = self._built = self._built or _built(plan, self._device)
        table, geometry, flips = bytearray(pictures.table), None, NOWHERE
        if pictures.unread and plan.frame_count:
            flips = placed(pictures.unread.flips, table)
            geometry = geometry_call(plan, pictures, table, self._device) if pictures.is_whole else None
        means, scales = self._bits_of(located.a), self._bits_of(located.b)
        channels = [
            Channel(order=order, fill=fill, mean=mean, scale=scale)
            for order, fill, mean, scale in zip(plan.order, plan.fill, means, scales, strict=True)
        ]
        arguments = ResizeArguments(
            height=plan.height,
            width=plan.width,
            lanes_across=kernel.across,
            tiles_across=ceil_div(plan.width, kernel.across),
            tiles_down=ceil_div(plan.height, kernel.lanes // kernel.across * ROWS),
            channels=len(channels),
            is_fill_converted=plan.is_fill_converted,
            strides=plan.strides,
            colours=channels[:3],
            channel_table=len(table),
            warps=geometry.warps if geometry else pictures.summary.warps,
            flips=flips.numbers,
        )
        if plan.sample:
            table += pack_all(channels)
        launches, tiles, room = (
            [],
            arguments.tiles_across * arguments.tiles_down,
            self._device.slots - _OWN_SLOTS,
        )
        for frames, first, last in self._parts(pictures, room):
            arguments.first_frame, arguments.first_slot, arguments.last_slot = frames.start, first, last
            launches.append(_Launch(arguments.pack(), len(frames) * tiles, slice(first, first + room)))
        return _Bound(Uploaded(bytes(table), dst if kept else None), geometry, flips.side, launches)

    def run(self, src: Source, dst: DeviceSide, bound: _Bound | None) -> None:
        (table, geometry, flips, launches), kernel = cast(_Bound, bound), cast(_Kernel, self._built)
        if not launches:
            return
        uploaded, arrays = table.beside(dst), cast("list[DeviceSide]", src.arrays)
        own = [dst, geometry.run(uploaded) if geometry else uploaded, flips or uploaded, uploaded]
        for arguments, groups, slots in launches:
            dst.start(Call(kernel.source, "resize", groups, kernel.lanes, arguments, own + arrays[slots]))

    def load(self, phases: Phases) -> None:
        """Binding has built its kernels."""

    def describe(self, phases: Phases, bound: _Bound | None) -> Rows:
        table, geometry, _, launches = cast(_Bound, bound)
        count = f"{len(launches) + bool(geometry)} launches, with a table of {len(table.data):,} bytes"
        return [("device", self._device.name), ("kernel", f"{cast(_Kernel, self._built).text}; {count}")]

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


def _built(plan: ResizePlan, device: Launcher) -> _Kernel:
    """Building a program may lower the device's limits, and then tiles may no longer fit."""

    def has_tiles() -> bool:
        fits = device.limits.lanes >= LANES and device.limits.local_bytes >= 4 * _TILE_WORDS
        return fits and bool(plan.method.radius) and not plan.sample

    if has_tiles():
        device.build(source := _source(plan, True))
        if has_tiles():
            return _Kernel(
                source, LANES, TILE, f"tiles of {TILE} x {TILE}, in two passes through local memory"
            )
    device.build(source := _source(plan, False))
    lanes = min(LANES, device.limits.lanes)
    widths = [lanes >> halvings for halvings in range(3) if lanes >> halvings >= min(TILE, lanes)]
    across = min(widths, key=lambda width: round_up(plan.width, width))
    return _Kernel(source, lanes // across * across, across, f"a column of {ROWS} pixels for each lane")


def _source(plan: ResizePlan, in_tiles: bool) -> KernelSource:
    """All filters of 8-bit levels share one, but for tiles."""
    sample, files = plan.sample, ("warp.cl",) if plan.warps else ("resize.cl", "weighing.cl")[: 1 + in_tiles]
    mixes = len(plan.order) == 1 and any(FORMATS[kind.format].model is Model.RGB for kind in plan.kinds)
    in_floats = sample is not None and (plan.has_float_weights or mixes)
    blends = plan.filter != NEAREST or (plan.rule.src.name == "uint8" and not plan.warps)
    defines: dict[str, object] = {
        "BANDS": bool(sample),
        "IN_FLOATS": in_floats,
        "BLENDS": blends,
        "IN_TILES": in_tiles,
    }
    defines = {name: int(bool(value)) for name, value in defines.items()}
    defines |= {"ROWS": ROWS, "TAKEN_AT_ONCE": TAKEN_AT_ONCE, "BLENDED_AT_ONCE": BLENDED_AT_ONCE}
    if in_tiles:
        defines |= {"TILE": TILE, "CHUNK_WORDS": CHUNK_WORDS, "SHARED_WORDS": _TILE_WORDS}
    if sample:
        defines |= defines_of("SAMPLE", sample)
    records = ResizeArguments, FrameEntry, Picture, Warp
    return KernelSource(("pixels.cl", *files), ("resize",), records, plan.rule, (*_DEFINES, *defines.items()))
