"""Records: the tables through which Python and kernels meet, each declared once.

    class Taps(Record):
        first: int        # 64 bits
        count: Int32 = 0  # 32 bits, and the host may leave it out

From that come a NumPy dtype, the host's packing (`Taps(first=8).pack()`) and the GPU's C (`typedefs`).
`_cpu/records.py` gives Numba and emitted IR the same fields by name.
"""

import struct
import typing
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from typing_extensions import Buffer, Self, dataclass_transform
else:

    def dataclass_transform(**_: bool) -> Callable[[type], type]:
        return lambda kind: kind


Int32 = Annotated[int, np.int32]
UInt32 = Annotated[int, np.uint32]
UInt8 = Annotated[int, np.uint8]
Int8 = Annotated[int, np.int8]
Half = Annotated[int, np.uint16]  # The bits of a float16.
# An array of a fixed length is `Annotated[Sequence[element], length]`.

_C_TYPES = {
    "q": "i64",
    "i": "int",
    "I": "u32",
    "H": "u16",
    "B": "u8",
    "b": "signed char",
}  # By struct's codes.
_STRUCT_CODES: dict[np.dtype[np.generic], str] = {np.dtype(code): code for code in _C_TYPES}


class Field(NamedTuple):
    offset: int
    element: "type[Record] | np.dtype[np.integer]"
    length: int | None  # If it is an array.


@dataclass_transform(kw_only_default=True)
class Record:
    """A C structure. Its fields are integers, other records, or arrays of either.

    A subclass of a record begins with that record's fields. The host may give an array fewer elements than
    it has room for, and the rest are zeros.
    """

    dtype: ClassVar[np.dtype[np.void]]
    fields: ClassVar[dict[str, Field]]
    nbytes: ClassVar[int]
    _defaults: ClassVar[dict[str, object]]  # For each field in order. None cannot be packed.
    _struct: ClassVar[struct.Struct]
    _by_name: ClassVar[Callable[[dict[str, int]], tuple[int, ...]]]
    _compound: ClassVar[dict[int, Field]]  # The arrays and records, by their places among the fields.

    def __init_subclass__(cls) -> None:
        declared: dict[str, tuple[type[Record] | np.dtype[np.integer], int | None]] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Record)]):
            declared |= {name: _declared(hint) for name, hint in base.__annotations__.items()}
        cls.dtype = np.dtype(
            [(name, _dtype_of(element), length or ()) for name, (element, length) in declared.items()],
            align=True,
        )
        offsets = {name: offset for name, (_, offset, *_) in (cls.dtype.fields or {}).items()}
        cls.fields = {name: Field(offsets[name], *declared[name]) for name in declared}
        cls.nbytes = cls.dtype.itemsize

        codes, end = "=", 0
        for offset, element, length in cls.fields.values():
            size = _dtype_of(element).itemsize * (length or 1)
            code = _STRUCT_CODES[element] if isinstance(element, np.dtype) and not length else f"{size}s"
            codes += f"{offset - end}x{code}"
            end = offset + size
        cls._struct = struct.Struct(f"{codes}{cls.nbytes - end}x")
        cls._defaults = {name: getattr(cls, name, None) for name in declared}
        cls._by_name = itemgetter(*declared)
        cls._compound = {
            i: field
            for i, field in enumerate(cls.fields.values())
            if field.length or isinstance(field.element, type)
        }

    def __init__(self, **values: object) -> None:
        self.__dict__ = own = self._defaults | values
        if len(own) > len(self.fields):
            raise TypeError(f"{type(self).__name__} has no field {min(own.keys() - self.fields.keys())}")

    def pack(self) -> bytes:
        values = [*self.__dict__.values()]
        for i, field in self._compound.items():
            values[i] = _packed_array(values[i], field) if field.length else values[i].pack()
        return self._struct.pack(*values)

    @classmethod
    def packed(cls, **values: int) -> bytes:
        """`cls(**values).pack()` in half the time, for a record of integers alone. All must be given."""
        return cls._struct.pack(*cls._by_name(values))

    @classmethod
    def packer(cls, *names: str) -> Callable[..., bytes]:
        """`packed` in a third of the time, from values in the order of these names, which is checked here."""
        if names != tuple(cls.fields):
            raise TypeError(f"{cls.__name__} has the fields {', '.join(cls.fields)}, in that order")
        return cls._struct.pack

    @classmethod
    def unpack(cls, data: "Buffer", offset: int = 0) -> "Self":
        """A record of integers alone, as a kernel has left it."""
        record = object.__new__(cls)
        record.__dict__ = dict(zip(cls.fields, cls._struct.unpack_from(data, offset), strict=False))
        return record

    @classmethod
    def offset_of(cls, name: str) -> int:
        return cls.fields[name].offset

    @classmethod
    def zeros(cls, count: int) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        """A table that NumPy fills a column at a time, or that is read after a kernel has written to it."""
        return np.zeros(count, cls.dtype)


def _declared(hint: object) -> tuple["type[Record] | np.dtype[np.integer]", int | None]:
    """The element and the length that an annotation stands for."""
    if hint is int or hint is bool:
        return np.dtype(np.int64), None
    if isinstance(hint, type) and issubclass(hint, Record):
        return hint, None
    kind, detail = typing.get_args(hint)
    if isinstance(detail, int):
        (element,) = typing.get_args(kind)
        return _declared(element)[0], detail
    return np.dtype(detail), None


def _dtype_of(element: "type[Record] | np.dtype[np.integer]") -> np.dtype[np.generic]:
    return element if isinstance(element, np.dtype) else element.dtype


def _packed_array(items: Sequence[Record], field: Field) -> bytes:
    if len(items) > (field.length or 0):
        raise ValueError(f"{len(items)} elements do not fit an array of {field.length}")
    if isinstance(field.element, np.dtype):
        return struct.pack(f"={len(items)}{_STRUCT_CODES[field.element]}", *items)
    return pack_all(items)


def pack_all(records: Sequence[Record]) -> bytes:
    """A table: records of one kind, end to end."""
    return b"".join([record.pack() for record in records])


def typedefs(*kinds: type[Record]) -> str:
    """The C of these records, after that of those within them. Its type names are dialects.cl's."""
    written: dict[type[Record], str] = {}

    def write(kind: type[Record]) -> str:
        members = []
        for name, (_, element, length) in kind.fields.items():
            c_type = _C_TYPES[_STRUCT_CODES[element]] if isinstance(element, np.dtype) else write(element)
            members.append(f"    {c_type} {name}[{length}];" if length else f"    {c_type} {name};")
        written[kind] = "\n".join(["typedef struct {", *members, f"}} {kind.__name__};"])
        return kind.__name__

    for kind in kinds:
        write(kind)
    return "\n".join(written.values())
