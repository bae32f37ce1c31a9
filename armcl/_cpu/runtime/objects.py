"""Read a NumPy array's fields in compiled code, from its id. The caller holds the GIL.

NumPy's C interface fixes their order. Python takes a microsecond to ask for them all.
"""

from llvmlite import ir

from armcl._cpu.emit import I8, I32, I64, Emitter, Value, emitted, inlined
from armcl._cpu.records import at
from armcl._plan.records import Int32, Record

_WRITEABLE, _PY_EQ = 0x400, 2
_TYPE_OFFSET = object.__basicsize__ - 8  # The class is the last field of every object's header.


class ArrayObject(Record):
    """`PyArrayObject`, from the end of Python's header."""

    type: int
    data: int
    ndim: Int32
    shape: int
    strides: int
    base: int
    dtype_object: int
    flags: Int32


@inlined
def array_at(identity: int) -> ArrayObject:
    """Only its `type` may be read until that is known to be NumPy's."""
    return at(ArrayObject, identity + _TYPE_OFFSET)


@inlined
def is_plain(array: ArrayObject, kind: int, dtype: int, rank: int) -> bool:
    """Whether it has exactly this class, dtype and rank, and NumPy has checked its bounds."""
    if array.type != kind or array.dtype_object != dtype or array.ndim != rank:
        return False
    return not array.base or (array_at(array.base).type == kind and not array_at(array.base).base)


@inlined
def is_writable(array: ArrayObject) -> bool:
    return array.flags & _WRITEABLE != 0


@inlined
def are_equal(a: int, b: int) -> bool:
    """Two dtypes. An array that was unpickled has one of its own."""
    return a == b or _compare(a, b) == 1


@emitted()
def _compare(emit: Emitter, a: Value, b: Value) -> Value:
    objects = emit.pointer(a, I8), emit.pointer(b, I8)
    return emit.ir.sext(emit.external("PyObject_RichCompareBool", I32, *objects, I32(_PY_EQ)), I64)


@emitted()
def attribute(emit: Emitter, owner: Value, name: Value) -> Value:
    """The id of one that its owner keeps alive, or 0 if asking raises."""
    found = emit.external(
        "PyObject_GetAttr", I8.as_pointer(), emit.pointer(owner, I8), emit.pointer(name, I8)
    )
    emit.external("Py_DecRef", ir.VoidType(), found)
    emit.external("PyErr_Clear", ir.VoidType())
    return emit.ir.ptrtoint(found, I64)
