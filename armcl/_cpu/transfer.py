"""The one path from layouts and addresses to a kernel: planned once, and safe when the sides overlap.

This module loads Numba only when it first needs a job.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from armcl._cpu import forks
from armcl._plan.axes import Axes
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, RawLayout, Span
from armcl._plan.plan import plan_copy
from armcl._plan.sides import layouts

if TYPE_CHECKING:
    from armcl._cpu.job import Job

JOBS = 1024  # Kept in each cache. A job's tables take from 1 KB to about 150 KB for a large array.


def transfer(src: RawLayout, src_address: int, axes: Axes | None, dst: RawLayout, dst_address: int) -> None:
    """Copy `src` with its axes reordered into `dst`, as if all of `src` were read first.

    The caller has shown that both layouts lie in memory that it keeps alive.
    """
    job, near = _job_to_out(src, axes, dst)
    if near.start < dst_address - src_address < near.stop and overlap(
        Layout(*src), src_address, Layout(*dst), dst_address
    ):
        shape, first = job_to_new(src, axes, "C")
        staged = np.empty(math.prod(shape) * src[2], np.uint8)
        job, _ = _job_to_out(Layout.dense(shape, src[2]), tuple(range(len(shape))), dst)
        first.run(src_address, staged.ctypes.data)
        src_address = staged.ctypes.data
    job.run(src_address, dst_address)


@lru_cache(maxsize=JOBS)
def job_to_new(src: RawLayout, axes: Axes | None, order: str) -> tuple[tuple[int, ...], "Job"]:
    """The shape of the result, and the job that fills a new array of it that is dense in `order`."""
    have, want = layouts(src, axes, order)
    return want.shape, _job(have, want)


@lru_cache(maxsize=JOBS)
def _job_to_out(src: RawLayout, axes: Axes | None, dst: RawLayout) -> tuple["Job", Span]:
    """The job, and the distances from source to destination between which the two may overlap."""
    have, want = layouts(src, axes, dst)
    return _job(have, want), have.span().meets(want.span())


def _job(have: Layout, want: Layout) -> "Job":
    with forks.loading:
        from armcl._cpu.job import Job  # Imports Numba.

    return Job(plan_copy(have, want))
