"""NumPy arrays, and whatever NumPy can view."""

from ctypes import c_size_t
from typing import Any

import numpy as np

from armcl._arrays.operand import Operand
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, Span

_DLPACK_HOST = (1, 3, 11)  # Ordinary memory, and that pinned by CUDA or ROCm.
_DATA = object.__basicsize__  # NumPy's C API fixes the data pointer as the first field after the header.
_word_at = c_size_t.from_address  # Five times as fast as `ctypes.data`.


class NumpyOperand(Operand):
    __slots__ = ()

    def __init__(self, array: np.ndarray[Any, Any], name: str) -> None:
        self.array, self.dtype = array, (dtype := array.dtype)
        if dtype.hasobject:
            raise TypeError(
                f"{name} has dtype {dtype}, whose elements are references and cannot be moved as bytes; "
                "convert it to a fixed-size dtype, or use numpy.transpose"
            )
        self.address = _word_at(id(array) + _DATA).value
        self.layout = array.shape, array.strides, dtype.itemsize
        base = array.base
        # NumPy checks the views that it makes itself. `as_strided` leaves another object in the chain.
        if base is not None and (type(base) is not np.ndarray or base.base is not None):
            owned = _owned(base)
            if owned:
                check_bounds(name, Layout(*self.layout).span().shifted(self.address), owned)

    def allocate(self, shape: tuple[int, ...], order: Any, dtype: Any) -> tuple[Any, int]:
        array = np.empty(shape, dtype, order)
        return array, _word_at(id(array) + _DATA).value


def source(x: Any) -> NumpyOperand:
    """View `x` where it lies if it allows that."""
    if isinstance(x, np.ndarray):
        pass
    elif hasattr(x, "__cuda_array_interface__") or dlpack_device(x) not in _DLPACK_HOST:
        raise TypeError(f"x is a {_kind(x)} in a device's memory; copy it to the CPU first")
    elif hasattr(x, "__dask_graph__") and _kind(x).startswith("dask."):
        raise TypeError(f"x is a lazy {_kind(x)}; pass a dask.array.Array, or call compute() first")
    elif isinstance(x, bytes) and not isinstance(x, np.generic):
        x = memoryview(x)
    elif hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):  # DLPack lacks bfloat16 in NumPy.
        x = np.from_dlpack(x)
    array = np.asanyarray(x)
    if array.dtype.hasobject and not array.ndim and array is not x:
        raise TypeError(f"x must be an array, a tensor or a buffer, not a {_kind(x)}")
    _refuse_mask(array, "x")
    return NumpyOperand(np.asarray(array), "x")


def destination(out: Any, src: Operand) -> NumpyOperand:
    if type(out) is not np.ndarray:
        _refuse_mask(out, "out")
        try:
            out = np.asarray(out if isinstance(out, np.ndarray) else memoryview(out))
        except (TypeError, BufferError):
            raise TypeError(
                "out must be a NumPy array, a PyTorch tensor or a writable buffer, or on a GPU a PyTorch, "
                f"CuPy or pyopencl array, not a {_kind(out)}"
            ) from None
    operand = NumpyOperand(out, "out")
    if not out.flags.writeable:
        raise ValueError(
            f"out, of shape {out.shape}, is read-only; pass a writable array, or leave out unset"
        )
    if out.dtype.names and isinstance(out.base, np.ndarray):
        _refuse_some_fields(out.dtype, out.base.dtype)
    return operand


def dlpack_device(x: Any) -> int:
    # An array that is sharded over devices has no one device to name.
    try:
        return int(x.__dlpack_device__()[0]) if hasattr(x, "__dlpack_device__") else _DLPACK_HOST[0]
    except BufferError as error:
        raise TypeError(f"x is a {_kind(x)} that is not in one place ({error}); gather it first") from None


def _kind(x: Any) -> str:
    return f"{type(x).__module__}.{type(x).__name__}".removeprefix("builtins.")


def _refuse_mask(array: Any, name: str) -> None:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array of shape {array.shape}, and its mask would be left behind; "
            f"pass {name}.data and numpy.ma.getmaskarray({name}) in turn"
        )


def _refuse_some_fields(viewed: np.dtype[Any], whole: np.dtype[Any]) -> None:
    """`records[["a", "c"]]` has the elements of `records`, and they are written whole."""
    fields, others = viewed.names or (), whole.names or ()
    if set(fields) < set(others) and viewed.itemsize == whole.itemsize:
        raise ValueError(
            f"out is a view of fields {list(fields)} of {list(others)}, and the others would be overwritten; "
            "copy the fields one at a time"
        )


def _owned(base: Any) -> Span | None:
    """The allocation at the end of a chain of views, unless it is a foreign pointer of unknown length."""
    while True:
        if isinstance(base, memoryview):
            base = base.obj
        elif isinstance(base, np.ndarray) and base.flags.owndata:
            break
        elif getattr(base, "base", None) is not None:
            base = base.base
        elif isinstance(base, np.ndarray):
            return None
        else:
            try:
                base = np.frombuffer(base, np.uint8)
                break
            except (TypeError, ValueError, BufferError):
                return None
    return Layout(base.shape, base.strides, base.itemsize).span().shifted(_word_at(id(base) + _DATA).value)
