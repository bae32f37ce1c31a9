"""Pair the two sides of a reordering, axis by axis."""

from armcl._plan.axes import Axes, permutation
from armcl._plan.conversion import Conversion
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Layout, RawLayout


def layouts(
    src: RawLayout, axes: Axes | None, dst: RawLayout | str, conversion: Conversion | None = None
) -> tuple[Layout, Layout]:
    """Both sides in the result's order of axes, checked. `dst` is a layout, or the order of a new array."""
    have = Layout(*src).transposed(permutation(axes, src[0]))
    if isinstance(dst, str):
        return have, Layout.dense(have.shape, (conversion or have).itemsize, dst)
    want = Layout(*dst)
    if want.shape != have.shape:
        raise ValueError(
            f"out has shape {want.shape}, but x of shape {src[0]} needs an out of shape {have.shape}"
        )
    check_distinct("out", want)
    return have, want
