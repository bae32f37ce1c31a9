"""NumPy arrays, and whatever NumPy can view."""

import sys
from collections.abc import Iterator
from ctypes import c_size_t
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from armcl._arrays import dlpack
from armcl._arrays.gaps import Runs
from armcl._arrays.operand import Operand
from armcl._cpu.backend import survey
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, Span, Surveyed, reaches
from armcl._process.imported import is_instance

_DLPACK_HOST = (1, 3, 11)  # Ordinary memory, and that pinned by CUDA or ROCm.
_DATA = object.__basicsize__  # NumPy's C API fixes the data pointer as the first field after the header.
_ANYWHERE = Span(0, 1 << 62)
_new = object.__new__
_word_at = c_size_t.from_address  # Five times as fast as `ctypes.data`.


class NumpyOperand(Operand):
    __slots__ = ()

    def __init__(self, array: np.ndarray[Any, Any], name: str) -> None:
        self.array = array
        self.dtype = dtype = array.dtype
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

    def survey(self, arrays: tuple[object, ...]) -> Surveyed | None:
        if type(arrays[0]) is not np.ndarray and type(arrays[0]) is not np.memmap:
            return None
        given = cast("tuple[NDArray[np.generic], ...]", arrays)
        # A tensor's memory is of unknown length to `_owned` too.
        surveyed, owners = survey()(given, getattr(sys.modules.get("torch"), "Tensor", bytes)) or (None, None)
        if surveyed and owners:
            ids, firsts, numbers = np.unique(owners, return_index=True, return_inverse=True)
            owned = [
                (one and _owned(given[i].base)) or _ANYWHERE
                for one, i in zip(ids.tolist(), firsts, strict=True)
            ]
            (starts, stops), (lows, highs) = (
                np.array(owned)[numbers].T,
                reaches(*surveyed.tables(), self.itemsize),
            )
            if (lows + surveyed.addresses < starts).any() or (highs + surveyed.addresses > stops).any():
                return None
        return surveyed

    def like(self, layout: Layout, order: Any, dtype: Any) -> Operand:
        new = _new(type(self))
        new.array = array = np.empty(layout[0], dtype, order)
        new.address, new.dtype, new.layout = _word_at(id(array) + _DATA).value, dtype, layout
        return new

    def field_runs(self) -> Runs | None:
        """The gaps of an array's own allocation hold nothing else, and are quicker to write than to skip."""
        runs, (*_, root) = super().field_runs(), _views(self.array)
        return None if _owns_data(root) and root.dtype == self.dtype else runs


def address_of(array: np.ndarray[Any, Any]) -> int:
    return _word_at(id(array) + _DATA).value


def source(x: Any) -> NumpyOperand:
    """View `x` where it lies if it allows that."""
    if isinstance(x, np.ndarray):
        pass
    elif isinstance(x, (list, tuple)):
        refuse_masks_within(x, "x")
    elif hasattr(x, "__cuda_array_interface__") or dlpack_device(x) not in _DLPACK_HOST:
        raise TypeError(f"x is a {_kind(x)} in a device's memory; copy it to the CPU first")
    elif hasattr(x, "__dask_graph__") and _kind(x).startswith("dask."):
        raise TypeError(f"x is a lazy {_kind(x)}; pass a dask.array.Array, or call compute() first")
    elif isinstance(x, bytes) and not isinstance(x, np.generic):
        x = memoryview(x)
    elif hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        x = dlpack.Imported(x).on_host()
    try:
        array = np.asanyarray(x)
    except ValueError as error:
        raise ValueError(
            f"x is a {_kind(x)} of which NumPy can make no array ({error}); "
            "for arrays of several shapes, use armcl.stack with a fill"
        ) from None
    if array.dtype.hasobject and array is not x:
        if not array.ndim:
            raise TypeError(f"x must be an array, a tensor or a buffer, not a {_kind(x)}")
        if hasattr(x, "to_numpy"):
            raise TypeError(
                f"x is a {_kind(x)} whose values NumPy can hold only as objects, as when columns differ in "
                "type; pass x.to_numpy(dtype), with a dtype such as 'float32'"
            )
    if type(array) is not np.ndarray and _hides(array):
        raise _masked(array, "x is")
    return NumpyOperand(np.asarray(array), "x")


def destination(out: Any, src: Operand) -> NumpyOperand:
    if type(out) is not np.ndarray:
        if is_masked(out):
            raise _masked(out, "out is")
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
    if out.dtype.names:
        for whole in _views(out):
            _refuse_some_fields(out.dtype, whole.dtype)
    return operand


def dlpack_device(x: Any) -> int:
    # An array that is sharded over devices has no one device to name.
    try:
        return int(x.__dlpack_device__()[0]) if hasattr(x, "__dlpack_device__") else _DLPACK_HOST[0]
    except BufferError as error:
        raise TypeError(f"x is a {_kind(x)} that is not in one place ({error}); gather it first") from None


def _kind(x: Any) -> str:
    return f"{type(x).__module__}.{type(x).__name__}".removeprefix("builtins.")


def refuse_masks_within(items: Any, name: str) -> None:
    """NumPy takes the hidden values of a masked array for data, at any depth of a list."""
    kinds = set(map(type, items)) - {np.ndarray}
    if any(issubclass(kind, (list, tuple, np.ndarray)) for kind in kinds):
        for item in items:
            if isinstance(item, (list, tuple)):
                refuse_masks_within(item, name)
            elif _hides(item):
                raise _masked(item, f"{name} holds")


def is_masked(array: object) -> bool:
    return is_instance(array, "numpy.ma", "MaskedArray")


def _hides(array: Any) -> bool:
    """The mask of records has a field for each of theirs, so its bytes are asked."""
    return is_masked(array) and np.ascontiguousarray(array.mask).view(bool).any().item()


def _masked(array: Any, subject: str) -> TypeError:
    return TypeError(
        f"{subject} a masked array of shape {array.shape}, and its mask would be left behind; "
        "pass its filled(), or its data and its numpy.ma.getmaskarray in turn"
    )


def _views(array: object) -> Iterator[np.ndarray[Any, Any]]:
    """An array, and each that it is a view of."""
    while array is not None:
        if isinstance(array, np.ndarray):
            yield array
        array = _base_of(array)


def _base_of(view: object) -> object:
    if isinstance(view, np.ndarray):
        return np.ndarray.base.__get__(view)  # A subclass may say anything.
    return view.obj if isinstance(view, memoryview) else getattr(view, "base", None)


def _refuse_some_fields(viewed: np.dtype[Any], whole: np.dtype[Any]) -> None:
    fields, others = viewed.names or (), whole.names or ()
    if set(fields) < set(others) and viewed.itemsize == whole.itemsize:
        raise ValueError(
            f"out is a view of fields {list(fields)} of {list(others)}, whose elements hold the others too; "
            "copy the fields one at a time"
        )


def _owned(base: object) -> Span | None:
    """The allocation at the end of a chain of views, unless it is a foreign pointer of unknown length."""
    while not _owns_data(base) and (following := _base_of(base)) is not None:
        base = following
    if isinstance(base, np.ndarray):
        if not _owns_data(base):
            return None
        whole = np.asarray(base)
    else:
        try:
            whole = np.frombuffer(base, np.uint8)  # type: ignore[call-overload]
        except (TypeError, ValueError, BufferError):
            return None
    return Layout(whole.shape, whole.strides, whole.itemsize).span().shifted(address_of(whole))


def _owns_data(base: object) -> bool:
    return isinstance(base, np.ndarray) and np.ndarray.flags.__get__(base).owndata
