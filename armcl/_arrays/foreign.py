"""Arrays of libraries that have no adapter. Those on a CUDA device can be read; NumPy takes the rest."""

from functools import cached_property
from operator import index
from typing import Any

import numpy as np

from armcl._arrays import ndarrays
from armcl._arrays.devices import CudaOperand, cuda_device
from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout

_DLPACK_CUDA = (2, 13)  # Ordinary and managed memory.
_DEFAULT_STREAM = 1  # In both protocols.


class ForeignOperand(CudaOperand):
    """Neither protocol says how long the allocation is, so the library is trusted on that."""

    allocates = False

    def __init__(self, array: Any, address: int, shape: Any, strides: Any, dtype: Any, stream: Any) -> None:
        if dtype.hasobject:
            raise TypeError(
                f"x has dtype {dtype}, whose elements are references and cannot be moved as bytes"
            )
        self.array, self.address, self.dtype, self._stream = array, index(address), dtype, stream
        self.layout = Layout.dense(tuple(map(index, shape)), dtype.itemsize)
        if strides is not None:
            self.layout = self.layout[0], tuple(map(index, strides)), dtype.itemsize

    @cached_property
    def device(self) -> Any:
        from armcl._gpu import cuda

        return cuda_device(cuda.device_of(self.address))

    def stream(self) -> int:
        return self._stream or _DEFAULT_STREAM


def source(x: Any) -> Operand:
    if isinstance(x, np.ndarray):
        return ndarrays.source(x)
    if ndarrays.dlpack_device(x) in _DLPACK_CUDA:
        from armcl._gpu import cuda

        view = cuda.view_of(x, _DEFAULT_STREAM)
        strides = view.strides and [stride * view.dtype.itemsize for stride in view.strides]
        return ForeignOperand(view, view.ptr, view.shape, strides, view.dtype, _DEFAULT_STREAM)
    face = getattr(x, "__cuda_array_interface__", None)
    if face is None:
        return ndarrays.source(x)
    if face.get("mask") is not None:
        raise TypeError(f"x is a masked array of shape {face['shape']}, and its mask would be left behind")
    dtype = np.dtype(face["typestr"])
    if dtype.kind == "V" and any(field[0] for field in face.get("descr", ())):
        dtype = np.dtype(face["descr"])
    return ForeignOperand(
        x, face["data"][0] or 0, face["shape"], face.get("strides"), dtype, face.get("stream")
    )


destination = ndarrays.destination
