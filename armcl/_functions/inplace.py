"""Reorder an array within its own memory."""

from typing import TYPE_CHECKING, Any

import numpy as np

from armcl._arrays import adapters
from armcl._arrays.gaps import is_padded
from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import Operand, on_host
from armcl._arrays.tracing import eagerly, loaded
from armcl._functions.arguments import AnyAxes
from armcl._jobs.definitions import name_call
from armcl._jobs.work import move, unchanged
from armcl._plan.axes import as_axes, permutation
from armcl._plan.layout import Layout, RawLayout
from armcl._plan.plan import plan_copy
from armcl._process.loading import on_first_use
from armcl._process.torch_private import DYNAMO, is_compiling

if TYPE_CHECKING:
    from armcl._cpu.inplace.reordering import Reordering


def permute_inplace(x: object, axes: AnyAxes | None) -> Any:
    """`permute` without a second copy: reorder the memory of `x`, and return a C-contiguous view of it.

    `x` is a writable array or tensor on the CPU, contiguous in C or Fortran order, and may be a mapped file.
    It keeps its old shape and strides, so use only the result afterwards. Extra memory is at most 5% of
    the array or 16 MB, whichever is more. Ctrl-C takes effect before any byte has moved or after all have.

    >>> volume = np.arange(24).reshape(2, 3, 4)
    >>> result = permute_inplace(volume, (2, 0, 1))
    >>> result.shape, result[1, 0].tolist(), np.shares_memory(result, volume)
    ((4, 2, 3), [1, 5, 9], True)
    """
    if DYNAMO in loaded and is_compiling():
        return eagerly(permute_inplace)(x, axes)
    try:
        operand = _writable(x)
        layout = Layout.of(*operand.layout)
        order = _order(layout)
        have = layout.transposed(permutation(axes if axes is None else as_axes(axes), layout.shape))
        want = Layout.dense(have.shape, have.itemsize)
        result = _view(x, operand, order, want.shape)
        plan = plan_copy(have, want)
        if len(plan.loops) < 2:  # Every byte is where it belongs.
            return result
        reordering = _reordering()(plan, operand.address, _copy)
    except Exception as error:
        name_call("permute_inplace", error)
        raise
    try:
        operand.written()
        reordering.run()
        return result
    except BaseException as error:  # A signal's handler runs only before or after the compiled call.
        if reordering.done:
            raise _finished(error, want.shape, order) from None
        raise


@on_first_use
def _reordering() -> "type[Reordering]":
    from armcl._cpu.inplace.reordering import Reordering

    return Reordering


def _copy(src: RawLayout, src_address: int, dst: RawLayout, dst_address: int) -> None:
    move(on_host(src, src_address), unchanged(src[0]), on_host(dst, dst_address))


def _writable(x: object) -> Operand:
    src = adapters.source(x)
    if isinstance(x, np.generic):
        raise TypeError(f"x is the scalar {x!r}, which cannot be written to; pass an array")
    if is_masked(x):
        raise TypeError(f"x is a masked array of shape {src.shape}, and its mask would not move; pass x.data")
    if not src.on_host:
        raise TypeError(f"x is on {src.place()}, and only the CPU permutes in place; use permute")
    if isinstance(src.array, np.ndarray) and not src.array.flags.writeable:
        raise ValueError(
            f"x, of shape {src.shape}, is read-only; use permute, or if it is a file, map it as 'r+'"
        )
    try:
        operand = adapters.destination(x, src)
    except TypeError:
        raise TypeError(
            f"x, of type {type(x).__name__}, lends no memory to write to; pass an array, or use permute, "
            "with a Dask array if x is a store that does not fit in memory"
        ) from None
    except ValueError as error:
        raise ValueError(str(error).replace("out", "x", 1)) from None
    if operand.field_runs() and not is_padded(operand.dtype):
        raise ValueError(
            f"x has dtype {operand.dtype}, whose gaps may hold other fields, which would move too; "
            f"use permute, or if they should move, pass x.view('V{operand.itemsize}')"
        )
    return operand


def _order(layout: Layout) -> str:
    """The order in which the elements fill their memory."""
    for order in "CF":
        dense = Layout.dense(layout.shape, layout.itemsize, order)
        steps = zip(layout.shape, layout.strides, dense.strides, strict=True)
        if layout.empty or all(extent == 1 or stride == wanted for extent, stride, wanted in steps):
            return order
    raise ValueError(
        f"x, of shape {layout.shape} with strides {layout.strides}, is contiguous in neither C nor Fortran "
        "order; pass the whole of its memory, transposed so that the strides descend, or use permute"
    )


def _view(x: object, operand: Operand, order: str, shape: tuple[int, ...]) -> object:
    """The same memory, C-contiguous. A subclass of NumPy's stays one, so a mapped file can be flushed."""
    array = x if isinstance(x, np.ndarray) else operand.array
    if isinstance(array, np.ndarray):
        return np.ndarray.reshape(array if order == "C" else np.ndarray.transpose(array), shape)
    return array.detach().as_strided(shape, Layout.dense(shape, 1).strides)


def _finished(error: BaseException, shape: tuple[int, ...], order: str) -> BaseException:
    """Tell a caller who will get no result that the data has moved, and how to see it."""
    note = f"permute_inplace had finished: the result is x{'.T' * (order == 'F')}.reshape({shape})"
    if isinstance(error, KeyboardInterrupt):
        error.args = (note,)
    else:  # Its arguments may mean something, as an exit status does.
        error.__notes__ = [*getattr(error, "__notes__", ()), note]
    return error
