"""The one path from a public call to a kernel."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from armcl import _arrays
from armcl._arrays.operand import Operand, RawLayout
from armcl._cpu import forks
from armcl._plan.axes import Axes, permutation
from armcl._plan.guard import check_distinct, overlap
from armcl._plan.layout import Layout, Span
from armcl._plan.plan import plan_copy

if TYPE_CHECKING:
    from armcl._cpu.job import Job

_JOBS = 1024  # Kept in each cache. A job's tables take 1 to 30 KB.


def move(src: Operand, axes: Axes | None, out: Any, order: str = "C") -> Any:
    """Copy `src` with its axes reordered into `out`, or else into a new array that is dense in `order`."""
    if out is None:
        shape, job = _job_to_new(src.layout, axes, order)
        out, address = src.allocate(shape, order)
        job.run(src.address, address)
        return out

    dst = _arrays.destination(out)
    check_dtype(src, dst)
    job, near = _job_to_out(src.layout, axes, dst.layout)
    if near.start < dst.address - src.address < near.stop and overlaps(src, dst):
        src = _arrays.source(move(src, axes, None))
        job, _ = _job_to_out(src.layout, tuple(range(len(dst.layout[0]))), dst.layout)
    job.run(src.address, dst.address)
    dst.written()
    return out


def layouts(src: RawLayout, axes: Axes | None, dst: RawLayout | str) -> tuple[Layout, Layout]:
    """Both sides in the result's order of axes, checked. `dst` is a layout, or the order of a new array."""
    have = Layout(*src).transposed(permutation(axes, src[0]))
    if isinstance(dst, str):
        return have, Layout.dense(have.shape, have.itemsize, dst)
    want = Layout(*dst)
    if want.shape != have.shape:
        raise ValueError(
            f"out has shape {want.shape}, but x of shape {src[0]} needs an out of shape {have.shape}"
        )
    check_distinct("out", want)
    return have, want


def check_dtype(src: Operand, dst: Operand) -> None:
    if src.dtype is not dst.dtype and (
        src.dtype != dst.dtype if type(src) is type(dst) else src.dtype_name() != dst.dtype_name()
    ):
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but x has {src.dtype_name()}; "
            "nothing is cast, so allocate out with x's dtype"
        )


def overlaps(src: Operand, dst: Operand) -> bool:
    return overlap(Layout(*src.layout), src.address, Layout(*dst.layout), dst.address)


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    if type(error) in (TypeError, ValueError):
        error.args = (f"{call}: {error}",)


@lru_cache(maxsize=_JOBS)
def _job_to_new(src: RawLayout, axes: Axes | None, order: str) -> tuple[tuple[int, ...], "Job"]:
    have, want = layouts(src, axes, order)
    return want.shape, _job(have, want)


@lru_cache(maxsize=_JOBS)
def _job_to_out(src: RawLayout, axes: Axes | None, dst: RawLayout) -> tuple["Job", Span]:
    """The job, and the distances from source to destination between which the two may overlap."""
    have, want = layouts(src, axes, dst)
    read, written = have.span(), want.span()
    return _job(have, want), Span(read.start - written.stop, read.stop - written.start)


def _job(have: Layout, want: Layout) -> "Job":
    with forks.loading:
        from armcl._cpu.job import Job  # Imports Numba.

    return Job(plan_copy(have, want))
