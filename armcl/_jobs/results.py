"""What every function does about its result: make a new one, or check `out` and fill it."""

from typing import Any

from armcl import _arrays
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Values
from armcl._jobs.prepared import move, overlaps, prepared
from armcl._jobs.work import Recipe
from armcl._plan.axes import Axes
from armcl._plan.layout import Layout
from armcl._plan.op import Change

# What a function asks for: the arguments of `deliver`.
Request = tuple[Operand, Axes | Recipe | None, Any, str, Change | None, Values, Values]


def deliver(
    src: Operand,
    axes: Axes | Recipe | None,
    out: Any,
    order: str,
    change: Change | None,
    a: Values,
    b: Values,
) -> Any:
    """`src` as `axes` or a recipe says, with a change made: in `out`, or a new array dense in `order`."""
    if out is None:
        if not src.allocates:
            raise needs_out(src)
        job = prepared(src.layout, axes, order, change, src.device)
        dst = src.like(job.result, order, src.dtype_named(change[2]) if change else src.dtype)
        more = job.run(src, dst, a, b)
        return (dst.array, *more) if more else dst.array
    dst = destination(out, src, change)
    if getattr(dst.dtype, "names", None) and dst.field_runs():
        move_fields(src, axes, dst)
    else:
        prepared(src.layout, axes, dst.layout, change, dst.device).run(src, dst, a, b)
    dst.written()
    return out


def destination(out: Any, src: Operand, change: Change | None) -> Operand:
    """`out`, known to have the result's dtype and device."""
    dst = _arrays.destination(out, src)
    if change:
        if dst.dtype_name() != change[2]:
            raise TypeError(
                f"out has dtype {dst.dtype_name()}, but dtype is {change[2]}; pass the same for both"
                + ", or the bytes that hold a packed or 4-bit result" * (change[2] in ("int8", "uint8"))
            )
    elif src.dtype is not dst.dtype and not _same_dtype(src, dst):
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but x has {src.dtype_name()}; "
            "nothing is cast, so allocate out with x's dtype"
        )
    if not (src.on_host and dst.on_host):
        _check_device(src, dst)
    return dst


def _same_dtype(a: Operand, b: Operand) -> bool:
    return (type(a.dtype) is type(b.dtype) and bool(a.dtype == b.dtype)) or a.dtype_name() == b.dtype_name()


def move_fields(src: Operand, axes: Axes | Recipe | None, dst: Operand) -> None:
    """Copy records a run of fields at a time, since the gaps of `dst` may be other fields."""
    prepared(src.layout, axes, dst.layout, None, dst.device)  # Refuses what any copy would.
    if isinstance(axes, Recipe):
        move(src, axes, staged := dst.scratch(Layout.dense(dst.layout[0], dst.layout[2])))
        src, axes = staged, tuple(range(len(dst.layout[0])))
    elif overlaps(src, dst):
        given, src = src, dst.scratch(Layout.dense(src.layout[0], src.layout[2]))
        move(given, tuple(range(len(src.layout[0]))), src)
    for offset, size in dst.field_runs() or ():
        read, written = (side.part(offset, (*side.layout[:2], size)) for side in (src, dst))
        move(read, axes, written)


def needs_out(src: Operand) -> TypeError:
    return TypeError(
        f"x, of shape {src.layout[0]}, is a CUDA array of a kind that armcl cannot make; "
        "pass a PyTorch tensor or a CuPy array on the same device as out"
    )


def _check_device(src: Operand, dst: Operand) -> None:
    if src.lazy:
        raise TypeError(
            f"x is a Dask array of shape {src.layout[0]}, and its result is lazy; "
            "leave out unset, and call store(out) on the result"
        )
    if src.on_host == dst.on_host:
        if not (src.allocates or src.address):  # An empty foreign array has no address to tell its device by.
            src.device = dst.device
        if src.device is dst.device:
            return
    raise ValueError(
        f"x is on {src.place()}, but out is on {dst.place()}; "
        "data never changes device, so move one of them with its own library first"
    )
