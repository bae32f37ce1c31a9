"""Read a NumPy array's fields in compiled code, from its id. The caller holds the GIL.

NumPy's C interface fixes their order. Python takes a microsecond to ask for them all.
"""

from armcl._cpu.emit import inlined
from armcl._cpu.records import at
from armcl._plan.records import Int32, Record

_WRITEABLE = 0x400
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
