"""Export a NumPy view through DLPack, without the exports that harm their consumer."""

import ctypes
from typing import Any

import numpy as np

CPU = (1, 0)  # DLPack's device type and number.
_BFLOAT = 4  # kDLBfloat.

# Where the type code lies in a DLTensor: after the data pointer, the device and the rank.
_CODE = ctypes.sizeof(ctypes.c_void_p) + 12
# A versioned capsule puts a version, two pointers and flags before its DLTensor.
_HEADERS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}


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
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    kind = name(capsule)
    ctypes.c_uint8.from_address(pointer(capsule, kind) + _HEADERS[kind] + _CODE).value = _BFLOAT
    return capsule
