"""Read a NumPy array's fields in compiled code, from its id. The caller holds the GIL.

NumPy's C interface fixes their order. Python takes a microsecond to ask for them all.
"""

from armcl._cpu.codegen.memory import words
from armcl._cpu.emit import inlined

TYPE, DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(-1, 7)  # In words, from the end of the header.
_HEADER, _WRITEABLE = object.__basicsize__, 0x400


@inlined
def field(array: int, index: int) -> int:
    value: int = words(array + _HEADER)[index]
    return value


@inlined
def is_plain(array: int, kind: int, dtype: int, rank: int) -> bool:
    """Whether it has exactly this class, dtype and rank, and NumPy has checked its bounds."""
    if field(array, TYPE) != kind or field(array, DTYPE) != dtype or field(array, RANK) & 0xFFFFFFFF != rank:
        return False
    base = field(array, BASE)
    return not base or (field(base, TYPE) == kind and not field(base, BASE))


@inlined
def is_writable(array: int) -> bool:
    return field(array, FLAGS) & _WRITEABLE != 0
