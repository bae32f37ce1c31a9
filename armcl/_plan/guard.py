"""The checks that stand between a plan and a kernel that takes raw addresses."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from armcl._plan.layout import Layout

# Candidates that NumPy may try before we assume overlap: 0.2 ms on a Zen 4, and enough for sliced views.
_MAX_WORK = 1000


def check_bounds(what: str, touched: tuple[int, int], owned: tuple[int, int]) -> None:
    """Raise unless every byte `touched` is `owned`. Arrays, schedules and scratch all pass through here."""
    (low, high), (start, stop) = touched, owned
    if low < high and (low < start or high > stop):
        raise ValueError(
            f"{what} reaches bytes {low - start} to {high - start} of a "
            f"buffer that holds {stop - start}; its shape, strides and offset must fit the buffer"
        )


def check_distinct(what: str, layout: Layout) -> None:
    """Raise if two elements of a destination may share a byte."""
    if not layout.empty and not _nested(layout) and _collides(layout):
        raise ValueError(
            f"{what} overlaps itself: shape {layout.shape} with strides {layout.strides} puts several "
            f"{layout.itemsize}-byte elements on the same bytes; write to an array that is not broadcast"
        )


def overlap(a: Layout, a_address: int, b: Layout, b_address: int) -> bool:
    """Whether two arrays may share a byte. It reads no memory, so device addresses will do."""
    try:
        return bool(np.shares_memory(_outline(a, a_address), _outline(b, b_address), max_work=_MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _nested(layout: Layout) -> bool:
    """Whether each stride clears everything that the smaller ones cover, as in any sliced array."""
    covered = layout.itemsize
    for stride, extent in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if extent > 1 and stride < covered:
            return False
        covered += (extent - 1) * stride
    return True


def _collides(layout: Layout) -> bool:
    """Two colliding elements first differ at some axis; slide them until one has index 0 there."""
    shape, strides, itemsize = layout
    base = 1 << 62
    for axis, extent in enumerate(shape):
        first = Layout(shape[axis + 1 :], strides[axis + 1 :], itemsize)
        rest = Layout((extent - 1, *first.shape), strides[axis:], itemsize)
        if extent > 1 and overlap(first, base, rest, base + strides[axis]):
            return True
    return False


def _outline(layout: Layout, address: int) -> np.ndarray[Any, Any]:
    """An array that is only ever asked where its elements are."""
    kept = [axis for axis, extent in enumerate(layout.shape) if extent != 1]
    shape, strides, itemsize = layout.transposed(kept)
    face = {"version": 3, "shape": shape, "strides": strides, "typestr": f"|V{itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__={**face, "data": (address, True)}))
