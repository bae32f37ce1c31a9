"""DLPack: import any producer's array, and export a NumPy view without the exports that harm a consumer.

NumPy and cuda.core each import only the dtypes that NumPy has, so the capsule is read here.
"""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from armcl._arrays.operand import ml_dtype
from armcl._plan.layout import Layout

CPU = (1, 0)  # DLPack's device type and number.
_BFLOAT = 4
_KINDS = {0: "int", 1: "uint", 2: "float", _BFLOAT: "bfloat", 5: "complex"}  # Followed by their bits.
_NAMES = dict(
    enumerate(
        "bool_ float8_e3m4 float8_e4m3 float8_e4m3b11fnuz float8_e4m3fn float8_e4m3fnuz float8_e5m2 "  # noqa: SIM905
        "float8_e5m2fnuz float8_e8m0fnu".split(),
        6,
    )
)
# A versioned capsule puts a version, two pointers and flags before its DLTensor.
_HEADERS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(c_void_p)}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Imported:
    """Where a producer's array lies. The capsule is never consumed, so it frees the array when this goes."""

    def __init__(self, x: Any, **options: Any) -> None:
        try:
            try:
                self._capsule = x.__dlpack__(max_version=(1, 0), **options)
            except TypeError:  # The protocol's own way to meet an older producer.
                self._capsule = x.__dlpack__(**options)
        except (BufferError, NotImplementedError) as error:
            raise TypeError(
                f"x is a {type(x).__name__} that cannot lend its memory ({error}); "
                "make an array of it with its own library"
            ) from None
        tensor = _tensor_in(self._capsule)
        self.address: int = (tensor.data or 0) + tensor.byte_offset
        self.dtype = _dtype(tensor.code, tensor.bits, tensor.lanes)
        shape, size = tuple(tensor.shape[: tensor.ndim]), self.dtype.itemsize
        self.layout = Layout.dense(shape, size)
        if tensor.strides:
            self.layout = Layout(shape, tuple([size * step for step in tensor.strides[: tensor.ndim]]), size)

    def on_host(self) -> np.ndarray[Any, Any]:
        """A view, which keeps the array alive. Only a versioned capsule can promise that it is writable."""
        shape, strides, size = self.layout
        if self.layout.empty:
            return np.empty(shape, self.dtype)
        tensor = ctypes.addressof(_tensor_in(self._capsule))
        read_only = _name(self._capsule) == b"dltensor" or bool(c_uint64.from_address(tensor - 8).value & 1)
        face = {"version": 3, "shape": shape, "strides": strides, "typestr": f"|V{size}"}
        lent = SimpleNamespace(__array_interface__={**face, "data": (self.address, read_only)}, owner=self)
        return np.asarray(lent).view(self.dtype)


def export(array: np.ndarray[Any, Any], bfloat16: bool, options: dict[str, Any]) -> Any:
    """A capsule for `array`. `options` are those that the consumer passed to `__dlpack__`."""
    if not options.get("copy"):
        # PyTorch aborts the process on the first, and writes through the second.
        if any(stride < 0 for stride in array.strides):
            raise BufferError(
                f"strides {array.strides} are negative, which not every DLPack consumer survives; "
                "use numpy.asarray, or export armcl.copy(tensor)"
            )
        if not array.flags.writeable:
            raise BufferError(
                "the tensor is read-only, which not every DLPack consumer respects; "
                "use numpy.asarray, or export armcl.copy(tensor)"
            )
    if not bfloat16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)  # NumPy cannot name the type, so we relabel it.
    _tensor_in(capsule).code = _BFLOAT
    return capsule


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> _Tensor:
    name = _name(capsule)
    return _Tensor.from_address(capsule_pointer(capsule, name) + _HEADERS[name])


def _dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    name = f"{_KINDS[code]}{bits}" if code in _KINDS else _NAMES.get(code)
    try:
        if name and lanes == 1 and bits % 8 == 0:
            return np.dtype(name) if hasattr(np, name) else ml_dtype(name)
    except ImportError:
        raise TypeError(f"x has dtype {name}, which NumPy lacks; install ml_dtypes") from None
    except AttributeError:
        pass
    raise TypeError(
        f"x has DLPack's type {code}, with {lanes} x {bits} bits, which armcl lacks; view it as uint8 first"
    )
