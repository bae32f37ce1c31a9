"""Describe a copy without making it."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from armcl import _arrays
from armcl._cpu.runtime import forks
from armcl._functions.move import check_allocates, check_device, check_dtype, name_call
from armcl._gpu.transfer import overlaps
from armcl._plan.axes import Axes, as_axes, permutation
from armcl._plan.guard import overlap
from armcl._plan.plan import plan_copy
from armcl._plan.sides import layouts


class Explanation:
    """Text, or in a notebook a picture, for people. It follows the planner from release to release."""

    def __init__(self, rows: list[tuple[str, str]], shape: tuple[int, ...], axes: Axes) -> None:
        self._rows, self._shape, self._axes = rows, shape, axes

    def __repr__(self) -> str:
        return "\n".join(f"{label:<8} {text}" for label, text in self._rows)

    def _repr_html_(self) -> str:
        from armcl._pictures.permutation import draw

        return draw(self._rows, self._shape, self._axes)


def explain(x: Any, axes: Iterable[SupportsIndex] | None = None, *, out: Any = None) -> Explanation:
    """How `permute(x, axes, out=out)` would run: its loops, blocks, kernels and threads.

    It refuses what `permute` refuses, moves nothing and compiles nothing.

    >>> import numpy as np
    >>> explain(np.zeros((480, 640, 3), np.uint8), (2, 0, 1))  # doctest: +ELLIPSIS
    source   uint8 (480, 640, 3), strides (1920, 3, 1)
    result   (3, 480, 640), strides (307200, 640, 1)
    loops    3 (+1, +307200) x 307200 (+3, +1): extent (source, destination stride), in bytes
    ...
    kernel   deinterleave ...
    """
    try:
        src: Any = _arrays.source(x)
        if src.lazy:
            raise TypeError(
                f"x is a Dask array of shape {src.layout[0]}, whose chunks are planned one by one; "
                "pass one of them, such as x.blocks[0].compute()"
            )
        dst: Any = None if out is None else _arrays.destination(out, src)
        if dst:
            check_dtype(src, dst)
            check_device(src, dst)
        else:
            check_allocates(src)
        shape = src.layout[0]
        order = permutation(axes if axes is None else as_axes(axes), shape)
        have, want = layouts(src.layout, order, dst.layout if dst else "C")
    except Exception as error:
        name_call("explain", error)
        raise
    plan = plan_copy(have, want)
    loops = " x ".join(f"{n} ({step:+}, {to:+})" for n, step, to in reversed(plan.loops))
    rows = [
        ("source", f"{src.dtype_name()} {shape}, strides {src.layout[1]}"),
        ("result", f"{want.shape}, strides {want.strides}"),
        ("loops", f"{loops}: extent (source, destination stride), in bytes" if loops else "none"),
    ]
    if dst and (overlap(have, src.address, want, dst.address) if src.on_host else overlaps(src, dst)):
        rows.append(
            ("overlap", f"out may share bytes with x, so all goes through {plan.nbytes:,} bytes more")
        )
    if not src.on_host:
        from armcl._gpu.describe import describe as describe_on_gpu

        return Explanation(rows + describe_on_gpu(plan, src, dst), shape, order)
    with forks.loading:
        from armcl._cpu.describe import describe  # Imports Numba.

    return Explanation(rows + describe(plan, dst.address if dst else 0), shape, order)
