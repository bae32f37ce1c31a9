"""What every function does about its result: make a new one, or check `out` and fill it."""

from typing import Any, cast

from armcl._arrays import adapters
from armcl._arrays.foreign import needs_out
from armcl._arrays.lists import ArrayList
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Constants, checked_on_host
from armcl._jobs.overlap import overlaps
from armcl._jobs.request import Request
from armcl._jobs.work import Outline, Recipe, Work, move, outline_copy, prepared, unchanged
from armcl._plan.layout import Layout
from armcl._plan.op import Change


def deliver(request: Request) -> Any:
    """Carry a request out. The result is an array of the caller's library, or a tuple of them."""
    src, out, change = request.src, request.out, request.change
    if out is None:
        if not src.allocates:
            raise needs_out(src)
        order = request.order
        work = prepared(src.key, request.how, order, change, src.device)
        dst = src.like(work.result, order, src.dtype_named(change.dst) if change else src.dtype)
        further = work.write(src, dst, request.constants)
        return (dst.array, *further) if further else dst.array
    dst = destination(out, src, change)
    fill(prepared(src.key, request.how, dst.layout, change, dst.device), src, dst, request.constants)
    return out


def outline_of(request: Request) -> Outline:
    """All the checks of `deliver` that need no element of an array, with nothing planned."""
    src, how, change, constants = request.src, request.how, request.change, request.constants
    dst = None if request.out is None else destination(request.out, src, change)
    outline = (
        how.outline(src.key, change) if isinstance(how, Recipe) else outline_copy(src.layout, how, change)
    )
    outline.check_target(None if dst is None else dst.shape)
    if constants and change and outline.rule:
        for side, values in enumerate((constants.a, constants.b)):
            if Constants.is_on_host(values):
                checked_on_host(change.step, outline.rule, side, values)
    return cast(Outline, outline)


def destination(out: object, src: Operand, change: Change | None) -> Operand:
    """`out`, known to have the result's dtype and device."""
    dst = adapters.destination(out, src)
    if change:
        if dst.dtype_name() != change.dst:
            advice = "pass the same for both"
            if change.dst in ("int8", "uint8"):
                advice += ", or the bytes that hold a packed or 4-bit result"
            raise TypeError(f"out has dtype {dst.dtype_name()}, but dtype is {change.dst}; {advice}")
    elif src.dtype is not dst.dtype and not _same_dtype(src, dst):
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but x has {src.dtype_name()}; "
            "nothing is cast, so allocate out with x's dtype"
        )
    if not (src.on_host and dst.on_host):
        _check_device(src, dst)
    return dst


def fill(work: Work, src: Operand, dst: Operand, constants: Constants | None) -> tuple[object, ...]:
    """Run work into the caller's array. It gives any further results."""
    if dst.quantization is not None and isinstance(src, ArrayList):
        src.check_quantization("out", dst)
    further: tuple[object, ...] = ()
    if getattr(dst.dtype, "names", None) and dst.field_runs():
        _fill_fields(work, src, dst)
    else:
        further = work.run(src, dst, constants)
    dst.written()
    return further


def _fill_fields(work: Work, src: Operand, dst: Operand) -> None:
    """Copy records a run of fields at a time, since the gaps of `dst` may be other fields."""
    how = work.setting.how
    if isinstance(how, Recipe) or overlaps(src, dst):
        staged = dst.scratch(Layout.dense(work.result.shape, work.result.itemsize))
        move(src, how, staged)
        src, how = staged, unchanged(work.result.shape)
    for offset, size in dst.field_runs() or ():
        read, written = (
            side.part(offset, Layout(*side.layout)._replace(itemsize=size)) for side in (src, dst)
        )
        move(read, how, written)


def _same_dtype(a: Operand, b: Operand) -> bool:
    return (type(a.dtype) is type(b.dtype) and bool(a.dtype == b.dtype)) or a.dtype_name() == b.dtype_name()


def _check_device(src: Operand, dst: Operand) -> None:
    if src.lazy:
        raise TypeError(
            f"x is a Dask array of shape {src.shape}, and its result is lazy; "
            "leave out unset, and call store(out) on the result"
        )
    if src.on_host == dst.on_host:
        if not (src.allocates or src.address):  # An empty foreign array has no address to tell its device by.
            src.device = dst.device  # type: ignore[misc]
        if src.device is dst.device:
            return
    raise ValueError(
        f"x is on {src.place()}, but out is on {dst.place()}; "
        "data never changes device, so move one of them with its own library first"
    )
