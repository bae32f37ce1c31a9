"""A `ResizePlan` as launches of resize.cl: one for as many of the frames' arrays as fit."""

from array import array
from collections.abc import Sequence
from typing import Annotated, NamedTuple, cast

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.sources import KernelSource
from armcl._images import plan as plans
from armcl._images.colours import GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._images.formats import FORMATS, Model, Sampling
from armcl._images.plan import FrameEntry, Picture, Pictures, ResizePlan, ResultStrides
from armcl._plan.backend import Constant, Located, Phases, Program, Rows, Source
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

# On an H100 these make letterboxes at about half the speed of a plain copy. No others were tried.
LANES, ACROSS, ROWS = 128, 32, 8  # Of a work-group, of a row of it, and the rows that one lane makes.
_OWN_SLOTS = 2  # The result and the table come before the frames' arrays.
_MOST_ARRAYS = 3  # Of one frame.

# What `pixel_at` of resize.cl reads.
READERS = {
    Sampling(Model.GRAY, 8, 0),
    Sampling(Model.RGB, 8, 0),
    *[Sampling(Model.YUV, depth, log2_chroma_w) for depth in (8, 10) for log2_chroma_w in (0, 1)],
}

_DEFINES = (
    *[(f"MODEL_{model.name}", int(model)) for model in Model],
    *[(f"GRAY_{colour}", weight) for colour, weight in zip("RGB", GRAY_WEIGHTS, strict=True)],
    *[(f"FILTER_{name}", getattr(plans, name)) for name in ("COPY", "NEAREST", "LINEAR")],
    ("MATRIX_POINT", MATRIX_POINT),
    ("GRAY_POINT", GRAY_POINT),
    ("ROWS", ROWS),
)


class ResizeArguments(Record):
    first_frame: int
    first_slot: int  # The number, among all the call's arrays, that the launch's array 0 would have.
    height: int
    width: int
    lanes_across: int
    tiles_across: int
    tiles_down: int
    channels: int
    is_bgr: bool
    strides: ResultStrides
    fill: Annotated[Sequence[int], 3]
    mean: Annotated[Sequence[int], 3]  # The bits of each.
    scale: Annotated[Sequence[int], 3]


class _Part(NamedTuple):
    """The frames of one launch, and their arrays."""

    frames: range
    slots: slice


class _Bound(NamedTuple):
    table: Uploaded
    parts: list[_Part]
    arguments: list[bytes]  # For each part.
    lanes: int
    tiles: int  # Of one frame.


class ResizeProgram(Program[DeviceSide, _Bound]):
    def __init__(self, plan: ResizePlan, device: Launcher) -> None:
        for kind in plan.kinds:
            FORMATS[kind.format].check_reader(READERS, device.name)
        self._plan, self._device, self.nbytes = plan, device, 2000
        records = ResizeArguments, FrameEntry, Picture
        self._source = KernelSource(("resize.cl",), ("resize",), records, plan.rule, _DEFINES)

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> _Bound:
        plan, pictures = self._plan, cast(Pictures, located.pictures)
        self._device.build(self._source)  # That may lower the limits.
        lanes = min(LANES, self._device.limits.lanes)
        across = min(ACROSS, lanes)
        down = lanes // across
        arguments = ResizeArguments(
            first_frame=0,
            first_slot=0,
            height=plan.height,
            width=plan.width,
            lanes_across=across,
            tiles_across=ceil_div(plan.width, across),
            tiles_down=ceil_div(plan.height, down * ROWS),
            channels=len(plan.order),
            is_bgr=plan.order[0] != 0,
            strides=plan.strides,
            fill=plan.fill,
            mean=self._bits_of(located.a),
            scale=self._bits_of(located.b),
        )
        parts, packed = self._parts(pictures), []
        for part in parts:
            arguments.first_frame, arguments.first_slot = part.frames.start, part.slots.start - _OWN_SLOTS
            packed.append(arguments.pack())
        table = Uploaded(pictures.table.tobytes(), dst if kept else None)
        return _Bound(table, parts, packed, down * across, arguments.tiles_across * arguments.tiles_down)

    def run(self, src: Source, dst: DeviceSide, bound: _Bound | None) -> None:
        table, parts, arguments, lanes, tiles = cast(_Bound, bound)
        own, arrays = [dst, table.beside(dst)], cast("list[DeviceSide]", src.arrays)
        for part, packed in zip(parts, arguments, strict=True):
            dst.start(
                Call(
                    self._source, "resize", len(part.frames) * tiles, lanes, packed, own + arrays[part.slots]
                )
            )

    def load(self, phases: Phases) -> None:
        """Binding has built its kernel."""

    def describe(self, phases: Phases, bound: _Bound | None) -> Rows:
        table, parts, *_ = cast(_Bound, bound)
        launches = f"{len(parts)} launches, with a table of {len(table.data):,} bytes"
        return [
            ("device", self._device.name),
            ("kernel", f"a column of {ROWS} pixels for each lane; {launches}"),
        ]

    def _bits_of(self, constant: Constant) -> list[int]:
        """One value for each of three channels, or none."""
        code = "I" if self._plan.rule.work.size == 4 else "q"
        return (array(code, bytes(cast(bytes, constant.owner))).tolist() * 3)[:3]

    def _parts(self, pictures: Pictures) -> list[_Part]:
        slots, room = pictures.entries()["slot"], self._device.slots - _OWN_SLOTS
        parts, start = [], 0
        while start < len(slots):
            first = int(slots[start])
            stop = int(slots.searchsorted(first + room - _MOST_ARRAYS, "right"))
            parts.append(
                _Part(range(start, stop), slice(first, int(slots[stop]) if stop < len(slots) else None))
            )
            start = stop
        return parts
