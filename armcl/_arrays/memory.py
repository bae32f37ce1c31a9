"""Stretches of host memory as plain bytes, each of which keeps its owner alive."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from armcl._arrays import ndarrays
from armcl._plan.layout import Layout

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


def borrow(x: Any, name: str) -> np.ndarray[Any, Any]:
    """A view of an array or a buffer. Anything that NumPy would have to copy is refused."""
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and its mask would be left behind; pass its data")
    if isinstance(x, np.ndarray):
        array = np.asarray(x)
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


def flat(array: np.ndarray[Any, Any], name: str, nbytes: int, shape: tuple[int, ...], size: int) -> Memory:
    """The first `nbytes` of `array`, where C++ would take a pointer to `shape` values of `size` bytes.

    Any dense array will do, unless its own shape or dtype shows that it would be misread.
    """
    if not array.flags.c_contiguous:
        raise ValueError(
            f"{name} has shape {array.shape} and strides {array.strides}, so it is not one run of bytes; "
            "pass the buffer that it views, or a dense copy"
        )
    if array.nbytes < nbytes:
        raise ValueError(f"{name} holds {array.nbytes} bytes, but the tensor needs {nbytes}")
    have, want = ([extent for extent in extents if extent != 1] for extents in (array.shape, shape))
    if have != want and sorted(have) == sorted(want):
        fault = "reversed" if have == want[::-1] else "in another order"
        raise ValueError(
            f"{name} has shape {array.shape}, but in NumPy order the tensor has {shape}: "
            f"the same shape {fault}. If the bytes are in the right order, flatten the array"
        )
    if have == want and array.itemsize > size and array.nbytes > nbytes:
        raise ValueError(
            f"{name} has dtype {array.dtype}, of {array.itemsize} bytes, but the tensor's values have "
            f"{size}; convert it, or view it as uint8"
        )
    return Memory.over(array, array.ctypes.data, nbytes)
