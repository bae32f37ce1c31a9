"""The one path from layouts and addresses to a kernel: planned once, and safe when the sides overlap.

This module loads Numba only when it first needs a job.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from armcl._cpu.runtime import forks
from armcl._plan.axes import Axes
from armcl._plan.conversion import Conversion
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, RawLayout, Span
from armcl._plan.plan import plan_copy
from armcl._plan.sides import layouts

if TYPE_CHECKING:
    from armcl._cpu.job import Job

JOBS = 1024  # Kept in each cache. A job's tables take from 1 KB to about 150 KB for a large array.


def transfer(
    src: RawLayout,
    src_address: int,
    axes: Axes | None,
    dst: RawLayout,
    dst_address: int,
    conversion: Conversion | None = None,
    constants: bytes = b"",
) -> None:
    """Copy `src` with its axes reordered into `dst`, as if all of `src` were read first.

    The caller has shown that both layouts lie in memory that it keeps alive.
    """
    job, near = _job_to_out(src, axes, dst, conversion)
    if near.start < dst_address - src_address < near.stop and overlap(
        Layout(*src), src_address, Layout(*dst), dst_address
    ):
        shape, first = job_to_new(src, axes, "C", conversion)
        staged = np.empty(math.prod(shape) * dst[2], np.uint8)
        job, _ = _job_to_out(Layout.dense(shape, dst[2]), tuple(range(len(shape))), dst, None)
        first.run(src_address, staged.ctypes.data, constants)
        src_address, constants = staged.ctypes.data, b""
    job.run(src_address, dst_address, constants)


@lru_cache(maxsize=JOBS)
def job_to_new(
    src: RawLayout, axes: Axes | None, order: str, conversion: Conversion | None = None
) -> tuple[tuple[int, ...], "Job"]:
    """The shape of the result, and the job that fills a new array of it that is dense in `order`."""
    have, want = layouts(src, axes, order, conversion)
    return want.shape, _job(have, want, conversion)


@lru_cache(maxsize=JOBS)
def _job_to_out(
    src: RawLayout, axes: Axes | None, dst: RawLayout, conversion: Conversion | None
) -> tuple["Job", Span]:
    """The job, and the distances from source to destination between which the two may overlap."""
    have, want = layouts(src, axes, dst)
    return _job(have, want, conversion), have.span().meets(want.span())


def _job(have: Layout, want: Layout, conversion: Conversion | None) -> "Job":
    with forks.loading:
        from armcl._cpu.job import Job  # Imports Numba.

    return Job(plan_copy(have, want, conversion))
