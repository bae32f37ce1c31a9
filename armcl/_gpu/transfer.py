"""The one path from two arrays on a device to a kernel: planned once, and safe when the sides overlap."""

from functools import lru_cache
from math import gcd
from typing import TYPE_CHECKING, Any, Protocol

from armcl._plan.axes import Axes
from armcl._plan.conversion import Conversion, Rule
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, RawLayout, Span
from armcl._plan.plan import Plan, plan_copy
from armcl._plan.sides import layouts

if TYPE_CHECKING:
    from armcl._gpu.job import Job
    from armcl._gpu.schedule import Limits

_JOBS = 1024  # Kept in each cache. A job takes 2 KB, and 4 KB with constants.


class Device(Protocol):
    """What a launcher offers."""

    name: str
    limits: "Limits"

    def build(self, rule: Rule | None = None) -> None:
        """Compile a rule's kernels, or those that copy, if need be. That may lower `limits`."""

    def prepare(self, job: "Job") -> Any:
        """The job in the form that this device launches."""


class Side(Protocol):
    """An array on a device, already shown to lie in memory that it keeps alive."""

    device: Any  # A `Device`.
    layout: RawLayout
    address: int
    space: int  # Addresses in different spaces have nothing to do with each other.
    grain: int  # `address` is the device's own, modulo this.

    def like(self, layout: Layout, order: str, dtype: Any) -> Any:
        """The side of a new dense array with this one's library and device."""

    def scratch(self, layout: Layout) -> Any:
        """The same for elements of any size, which no caller will see."""

    def receive(self, prepared: Any, src: Any) -> None:
        """Queue a job that reads `src` and writes this side, in order with other work on both."""


def transfer_to_new(src: Side, axes: Axes | None, order: str, dtype: Any) -> Any:
    """Copy `src` with its axes reordered into a new array that is dense in `order`, and return its side."""
    dst = src.like(_result(src.layout, axes, order), order, dtype)
    grain = min(src.grain, dst.grain)
    prepared, _ = _job(
        src.device, src.layout, axes, order, src.address % grain, dst.address % grain, grain, 0
    )
    if prepared:
        dst.receive(prepared, src)
    return dst


def transfer(src: Side, axes: Axes | None, dst: Side, lanes: int = 0) -> None:
    """Copy `src` with its axes reordered into `dst`, as if all of `src` were read first.

    Both are on one device. `lanes` is a size of work-group that the device allows, or 0.
    """
    grain = min(src.grain, dst.grain)
    prepared, near = _job(
        dst.device, src.layout, axes, dst.layout, src.address % grain, dst.address % grain, grain, lanes
    )
    if near.start < dst.address - src.address < near.stop and overlaps(src, dst):
        staged = dst.scratch(_result(src.layout, axes, "C"))
        transfer(src, axes, staged, lanes)
        transfer(staged, tuple(range(len(dst.layout[0]))), dst, lanes)
    elif prepared:
        dst.receive(prepared, src)


def convert_to_new(src: Side, axes: Axes, dtype: Any, conversion: Conversion, constants: bytes) -> Any:
    """As `transfer_to_new`, for elements that change on the way."""
    dst = src.like(_result(src.layout, axes, "C", conversion), "C", dtype)
    convert(src, axes, dst, conversion, constants)
    return dst


def convert(src: Side, axes: Axes, dst: Side, conversion: Conversion, constants: bytes) -> None:
    """As `transfer`, for elements that change on the way. Kernels convert only aligned elements."""
    if conversion.rule and not _aligned(src.layout, gcd(src.address, src.grain)):
        layouts(src.layout, axes, dst.layout)  # Refuse a wrong `dst` before any work is queued.
        unchanged = tuple(range(len(axes)))
        given, src = src, dst.scratch(_result(src.layout, unchanged, "C"))
        transfer(given, unchanged, src)
    grain = min(src.grain, dst.grain)
    sides = dst.device, src.layout, axes, dst.layout, src.address % grain, dst.address % grain, grain
    launches, near = _launches(sides, conversion, constants)
    if (conversion.rule and not _aligned(dst.layout, gcd(dst.address, dst.grain))) or (
        near.start < dst.address - src.address < near.stop and overlaps(src, dst)
    ):
        staged = dst.scratch(_result(src.layout, axes, "C", conversion))
        convert(src, axes, staged, conversion, constants)
        transfer(staged, tuple(range(len(axes))), dst)
        return
    for prepared in launches:
        dst.receive(prepared, src)


def overlaps(a: Side, b: Side) -> bool:
    base = 1 << 60  # An offset may be 0, which NumPy takes for no address at all.
    return a.space == b.space and overlap(
        Layout(*a.layout), base + a.address, Layout(*b.layout), base + b.address
    )


@lru_cache(maxsize=_JOBS)
def _result(src: RawLayout, axes: Axes | None, order: str, conversion: Conversion | None = None) -> Layout:
    return layouts(src, axes, order, conversion)[1]


@lru_cache(maxsize=_JOBS)
def _aligned(layout: RawLayout, alignment: int) -> bool:
    shape, strides, itemsize = layout
    steps = [stride for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    return 0 in shape or gcd(alignment, *steps) % itemsize == 0


@lru_cache(maxsize=_JOBS)
def _job(
    device: Device,
    src: RawLayout,
    axes: Axes | None,
    dst: RawLayout | str,
    src_phase: int,
    dst_phase: int,
    grain: int,
    lanes: int,
) -> tuple[Any, Span]:
    """The job, if there is anything to move, and the distances between which the sides may overlap."""
    from armcl._gpu.job import make_job  # Not at the top: `import armcl` would take a tenth longer.

    have, want = layouts(src, axes, dst)
    if have.empty:
        return None, Span(0, 0)
    device.build()
    limits = device.limits._replace(lanes=lanes or device.limits.lanes, grain=grain)
    job = make_job(plan_copy(have, want), limits, src_phase, dst_phase)
    return device.prepare(job), have.span().meets(want.span())


@lru_cache(maxsize=_JOBS)
def _launches(sides: tuple[Any, ...], conversion: Conversion, constants: bytes) -> tuple[list[Any], Span]:
    """As `_job`, for a conversion. New constants need no new plan."""
    from armcl._gpu.job import with_constants

    plan, jobs, near = _converting_jobs(conversion, *sides)
    return [sides[0].prepare(job) for job in with_constants(jobs, plan, constants)], near


@lru_cache(maxsize=_JOBS)
def _converting_jobs(
    conversion: Conversion,
    device: Device,
    src: RawLayout,
    axes: Axes,
    dst: RawLayout,
    src_phase: int,
    dst_phase: int,
    grain: int,
) -> tuple[Plan, list["Job"], Span]:
    from armcl._gpu.job import make_converting_jobs

    have, want = layouts(src, axes, dst)
    plan = plan_copy(have, want, conversion)
    if have.empty:
        return plan, [], Span(0, 0)
    device.build(plan.rule)
    jobs = make_converting_jobs(plan, device.limits._replace(grain=grain), src_phase, dst_phase)
    return plan, jobs, have.span().meets(want.span())
