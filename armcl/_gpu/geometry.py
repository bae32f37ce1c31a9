"""The launch of geometry.cl, for boxes and matrices that lie on a device, or that would need a long table."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, NamedTuple, Protocol, cast

from armcl._gpu.calls import Call, DeviceSide, Launcher
from armcl._gpu.sources import KernelSource
from armcl._images import placement
from armcl._images.pictures import SINGULAR, FrameEntry, Picture, Pictures, Warp
from armcl._images.plan import (
    COPY,
    MIRRORED,
    TRANSPOSED,
    UPSIDE_DOWN,
    Data,
    FrameTable,
    Method,
    Place,
    ResizePlan,
)
from armcl._plan.extents import round_up
from armcl._plan.layout import Layout
from armcl._plan.op import SCALARS, Rule, Scalar, Step
from armcl._plan.records import Record

LANES = 256  # So that the sides of most results take one round.
TURN_DEFINES = ("MIRRORED", MIRRORED), ("UPSIDE_DOWN", UPSIDE_DOWN), ("TRANSPOSED", TRANSPOSED)
_FLOAT64 = Scalar("float64")


class Numbers(Record):
    """Where a call's `Data` lies. A stride is 0 if one row serves all frames."""

    offset: int = 0
    strides: Annotated[Sequence[int], 3] = ()  # From frame to frame, and between a matrix's rows and columns.
    size: int = 0  # Of a number, or 0 if there are none.
    is_float: bool = False


class GeometryArguments(Record):
    height: int
    width: int
    source_count: int
    fit: int
    short_side: int
    method: int
    radius: int
    filter: int
    in_floats: bool
    region_length: int
    pictures: int  # The offsets of these in the table that it makes. That of warps is 0 if there are none.
    warps: int
    taps: int
    axis_bytes: int  # Of one axis's taps, and of the first samples among them.
    first_bytes: int
    regions: Numbers


class _Typed(DeviceSide, Protocol):
    def dtype_name(self) -> str: ...


class Placed(NamedTuple):
    """`Data` as a kernel finds it: in an array of its own, or else in the table that is uploaded."""

    numbers: Numbers
    scalar: Scalar


NOWHERE = Placed(Numbers(), _FLOAT64)


def placed(data: Data, table: bytearray) -> Placed:
    """Numbers from the host are appended to the `table`."""
    if not data.rows:
        return NOWHERE
    if isinstance(data.values, bytes):
        strides = 8 * data.columns * (data.rows > 1), 24, 8
        numbers = Numbers(offset=len(table), strides=strides, size=8, is_float=True)
        table += data.values
        return Placed(numbers, _FLOAT64)
    side = cast(_Typed, data.values)
    scalar, (_, given, size) = SCALARS[side.dtype_name()], side.layout
    within = given[-2:] if data.columns > 5 else (0, *given[-1:])
    numbers = Numbers(
        strides=(given[0] if data.rows > 1 else 0, *within), size=size, is_float=scalar.floating
    )
    return Placed(numbers, scalar)


def form_of(data: Data) -> object:
    """Equal for data that are placed alike."""
    side = cast(_Typed, data.values)
    return (side.layout, side.dtype_name()) if data.is_on_device else data


def side_of(data: Data, table: DeviceSide) -> DeviceSide:
    return cast(DeviceSide, data.values) if data.is_on_device else table


class GeometryCall(NamedTuple):
    source: KernelSource
    arguments: bytes
    layout: Layout  # Of the table that it makes.
    warps: int
    groups: int
    lanes: int

    def run(self, beside: DeviceSide, whole: DeviceSide, regions: DeviceSide) -> DeviceSide:
        made = beside.scratch(self.layout)
        sides = made, whole, regions
        made.start(Call(self.source, "make_pictures", self.groups, self.lanes, self.arguments, sides))
        return made


def geometry_call(plan: ResizePlan, pictures: Pictures, table: bytearray, device: Launcher) -> GeometryCall:
    """Its table has room for any box: a pixel has at most 5 more weights than its kernel spans samples."""
    frames, count, summary = cast(FrameTable, pictures.unread), plan.frame_count, pictures.summary
    if not device.has_float64:
        raise TypeError(
            f"{device.name} has no float64, so it cannot read {'matrices' if plan.warps else 'boxes'} "
            "that lie on it; pass them as a NumPy array"
        )
    regions, pixels = placed(frames.regions, table), max(plan.height, plan.width)
    weights = 2 * plan.method.radius * max(summary.most_rows, summary.most_columns, pixels) + 5 * pixels
    first_bytes = round_up(4 * pixels, 8)
    axis_bytes = first_bytes + round_up(weights * (4 if plan.has_float_weights else 2), 8)
    after = count * (FrameEntry.nbytes + Picture.nbytes)
    arguments = GeometryArguments(
        height=plan.height,
        width=plan.width,
        source_count=plan.source_count,
        fit=frames.fit,
        short_side=frames.short_side,
        method=plan.method,
        radius=plan.method.radius,
        filter=plan.filter,
        in_floats=plan.has_float_weights,
        region_length=frames.regions.columns,
        pictures=count * FrameEntry.nbytes,
        warps=after * plan.warps,
        taps=after,
        axis_bytes=axis_bytes,
        first_bytes=first_bytes,
        regions=regions.numbers,
    )
    source = _source(regions.scalar)
    device.build(source)
    layout = Layout.dense((after + count * (Warp.nbytes if plan.warps else 2 * axis_bytes),), 1)
    lanes = 1 if plan.warps else min(LANES, device.limits.lanes)
    return GeometryCall(source, arguments.pack(), layout, arguments.warps, count, lanes)


@cache
def _source(scalar: Scalar) -> KernelSource:
    defines = (
        *[(method.name, int(method)) for method in Method],
        *[(name.upper(), number) for number, name in enumerate(placement.FITS)],
        *TURN_DEFINES,
        ("FILTER_COPY", COPY),
        ("SINGULAR", SINGULAR.hex()),
        ("SHARED_WORDS", LANES),
    )
    records = GeometryArguments, FrameEntry, Picture, Warp, Place
    return KernelSource(
        ("taps.cl", "geometry.cl"), ("make_pictures",), records, Rule(scalar, _FLOAT64, Step.CAST), defines
    )
