"""Arrays of libraries that have no adapter. Those on a CUDA device can be read; NumPy takes the rest."""

from operator import index
from typing import Any

import numpy as np

from armcl._arrays import dlpack, ndarrays
from armcl._arrays.devices import CudaOperand, cuda_device
from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout
from armcl._process.lazy import lazy_attribute

_DLPACK_CUDA = (2, 13)  # Ordinary and managed memory.
_DEFAULT_STREAM = 1  # In both protocols.


class ForeignOperand(CudaOperand):
    allocates = False

    def __init__(self, array: Any, address: int, layout: Layout, dtype: Any, stream: int | None) -> None:
        if dtype.hasobject:
            raise TypeError(
                f"x has dtype {dtype}, whose elements are references and cannot be moved as bytes"
            )
        self.array, self.address, self.layout, self.dtype = array, index(address), layout, dtype
        self._stream = stream or _DEFAULT_STREAM

    @lazy_attribute
    def device(self) -> Any:
        """Neither protocol says how long the allocation is, so the driver is asked, and names the device."""
        return cuda_device(self.check_allocation("x"))

    def stream(self) -> int:
        return self._stream


def needs_out(src: Operand) -> TypeError:
    return TypeError(
        f"x, of shape {src.shape}, is a CUDA array of a kind that armcl cannot make; "
        "pass a PyTorch tensor or a CuPy array on the same device as out"
    )


def source(x: Any) -> Operand:
    if isinstance(x, np.ndarray):
        return ndarrays.source(x)
    if type(x).__module__.startswith("torch.fx."):  # It would answer for any attribute.
        raise TypeError("x is a proxy of torch.fx, with no memory of its own; call armcl outside the trace")
    if ndarrays.dlpack_device(x) in _DLPACK_CUDA:
        stream = _stream_named_by(x)
        lent = dlpack.Imported(x, stream=stream)
        return ForeignOperand(lent, lent.address, lent.layout, lent.dtype, stream)
    face = getattr(x, "__cuda_array_interface__", None)
    if face is None:
        return ndarrays.source(x)
    if face.get("mask") is not None:
        raise TypeError(f"x is a masked array of shape {face['shape']}, and its mask would be left behind")
    dtype = np.dtype(face["typestr"])
    if dtype.kind == "V" and any(field[0] for field in face.get("descr", ())):
        dtype = np.dtype(face["descr"])
    shape, strides = tuple(map(index, face["shape"])), face.get("strides")
    strides = Layout.dense(shape, dtype.itemsize).strides if strides is None else strides
    layout = Layout.of(shape, strides, dtype.itemsize)
    return ForeignOperand(x, face["data"][0] or 0, layout, dtype, face.get("stream"))


def _stream_named_by(x: Any) -> int | None:
    """DLPack names none, so only this one can be made to wait. None is DLPack's default stream."""
    try:
        return x.__cuda_array_interface__.get("stream") or None
    except (AttributeError, KeyError, RuntimeError, TypeError):  # Libraries refuse in all these ways.
        return None


destination = ndarrays.destination
