"""Stretches of host memory as plain bytes, each of which keeps its owner alive."""

from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from armcl._arrays import ndarrays
from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import ml_dtype
from armcl._plan.layout import Layout
from armcl._process.imported import is_instance
from armcl._process.loading import importing

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Memory(NamedTuple):
    """`array` is one-dimensional and dense. The other fields are what it says, read once."""

    array: Bytes
    address: int
    nbytes: int
    writable: bool

    @classmethod
    def over(cls, owner: np.ndarray[Any, Any], address: int, nbytes: int) -> "Memory":
        writable = owner.flags.writeable
        face = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": (address, not writable)}
        array = np.asarray(SimpleNamespace(__array_interface__=face, base=owner))
        return cls(array, address, nbytes, writable)


def zeroed(nbytes: int, alignment: int = 64) -> Memory:
    """New memory whose address is a multiple of `alignment`."""
    try:
        block = np.zeros(nbytes + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"cannot allocate {nbytes:,} bytes aligned to {alignment:,}") from None
    address = block.ctypes.data
    return Memory.over(block, address + -address % alignment, nbytes)


@cache
def bfloat16() -> np.dtype[Any]:
    """That of ml_dtypes, or two opaque bytes if it is not installed."""
    try:
        return ml_dtype("bfloat16")
    except ImportError:
        return np.dtype("V2")


def type_name(dtype: np.dtype[Any]) -> str:
    """The dtype's name, which is "bfloat16" for whatever stands for that here."""
    return "bfloat16" if dtype.kind == "V" and dtype.itemsize == 2 and dtype == bfloat16() else dtype.name


def borrow(x: Any, name: str) -> np.ndarray[Any, Any]:
    """A view of an array or a buffer. Anything that NumPy would have to copy is refused."""
    if is_masked(x):  # Even with nothing masked: a tensor may also be written.
        raise TypeError(f"{name} is a masked array, and its mask would be left behind; pass its data")
    if isinstance(x, np.ndarray):
        array = np.asarray(x)
    elif is_instance(x, "torch", "Tensor"):
        array = _from_torch(x, name)
    elif hasattr(x, "__dlpack__"):
        array = ndarrays.source(x).array
    else:
        try:
            array = np.asarray(memoryview(x))
        except TypeError:
            given = "None" if x is None else f"a {type(x).__name__}"
            raise TypeError(
                f"{name} must be an array or a buffer, whose length can be checked, not {given}"
            ) from None
    ndarrays.NumpyOperand(array, name)  # Refuses references, and views that leave their buffer.
    if not array.dtype.isnative:
        raise TypeError(
            f"{name} has dtype {array.dtype.str}, whose bytes are swapped; "
            f"convert it with astype('{array.dtype.newbyteorder().name}')"
        )
    return array


def spanned(array: np.ndarray[Any, Any]) -> tuple[Memory, int]:
    """From the lowest byte of any element to the highest, and where in that the first element lies."""
    start, stop = Layout(array.shape, array.strides, array.itemsize).span()
    return Memory.over(array, array.ctypes.data + start, stop - start), -start


def flat(array: np.ndarray[Any, Any], name: str, nbytes: int) -> Memory:
    """The first `nbytes` of a dense array, where C++ would take a pointer."""
    if not array.flags.c_contiguous:
        raise ValueError(
            f"{name} has shape {array.shape} and strides {array.strides}, so it is not one run of bytes; "
            "pass the buffer that it views, or a dense copy"
        )
    if array.nbytes < nbytes:
        raise ValueError(f"{name} holds {array.nbytes} bytes, but the tensor needs {nbytes}")
    return Memory.over(array, array.ctypes.data, nbytes)


def is_raw(dtype: np.dtype[Any]) -> bool:
    """Whether an array of this dtype is only bytes or records, and so says nothing of a tensor's type."""
    return dtype.char in "BbcS" or (dtype.type is np.void and type_name(dtype) != "bfloat16")


def check_values(array: np.ndarray[Any, Any], name: str, dtype: np.dtype[Any], channels: int = 1) -> None:
    """Raise unless the array holds raw bytes, or what a tensor of `dtype` would read as the same values."""
    want = type_name(dtype)
    also = {"uint8": "bool", "bfloat16": "uint16"}.get(want)
    if channels == 2:
        also = {"float32": "complex64", "float64": "complex128"}.get(want, also)
    if not is_raw(array.dtype) and type_name(array.dtype) not in (want, also):
        raise ValueError(
            f"{name} has dtype {type_name(array.dtype)}, but the tensor holds {want}, and nothing is cast; "
            "convert it, or if its bits are meant, view it as uint8"
        )


def check_axes(array: np.ndarray[Any, Any], name: str, tensor: Layout) -> None:
    """Raise unless the axes of a dense array are the tensor's, or those merged, or those split.

    The outermost may be longer. `tensor` is in NumPy order, and its extents include any padding.
    """
    if sum(extent > 1 for extent in array.shape) < 2 or 0 in tensor.shape:
        return
    have, want = _pitches(Layout(array.shape, array.strides, array.itemsize)), _pitches(tensor)
    if want <= have or {pitch for pitch in have if pitch > tensor.itemsize} <= want:
        return
    extents, wanted = ([extent for extent in shape if extent != 1] for shape in (array.shape, tensor.shape))
    if extents != wanted and sorted(extents) == sorted(wanted):
        fault = f"the same shape {'reversed' if extents == wanted[::-1] else 'in another order'}"
    else:
        fault = f"its byte strides are {array.strides} and the tensor's {tensor.strides}, so rows would shift"
    raise ValueError(
        f"{name} has shape {array.shape}, but in NumPy order the tensor's buffer has {tensor.shape}: "
        f"{fault}. Pass an array of that shape, or if the bytes are in the right order, flatten this one"
    )


def _pitches(layout: Layout) -> set[int]:
    """The bytes between rows, between planes and so on."""
    axes = list(zip(layout.shape, layout.strides, strict=True))
    if axes and axes[-1][1] == layout.itemsize:
        axes.pop()
    return {abs(stride) for extent, stride in axes if extent > 1 and stride}


def _from_torch(x: Any, name: str) -> np.ndarray[Any, Any]:
    with importing:
        import torch

        from armcl._arrays.torches import TorchOperand, plain

    if type(x) is not torch.Tensor:
        x = plain(x, name)
    if not x.is_cpu:
        raise TypeError(f"{name} is on device {x.device}; pass {name}.cpu()")
    if x.is_conj() or x.is_neg():
        raise ValueError(
            f"{name} is a lazily conjugated or negated view, so its memory does not hold its values; "
            f"pass {name}.resolve_conj().resolve_neg()"
        )
    TorchOperand(x, name)  # Refuses gradients, scales and tensors without strides or memory.
    bare = x.detach()
    try:  # `numpy` also stops the storage from being resized under the view.
        array = bare.view(torch.int16).numpy().view(bfloat16()) if x.dtype is torch.bfloat16 else bare.numpy()
    except TypeError:
        raise TypeError(f"{name} is {x.dtype}, which NumPy lacks; pass {name}.view(torch.uint8)") from None
    return np.asarray(array)
