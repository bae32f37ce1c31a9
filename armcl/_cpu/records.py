"""Records in compiled code. A kernel holds a reference to one, and reads and writes its fields by name.

A parameter that is annotated with a record's class is such a reference. `at`, `nth` and `local` make others.
Whatever a field's width in memory, its value is a 64-bit integer.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, Signature, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable, typeof_impl

from armcl._plan.extents import ceil_div
from armcl._plan.records import Field, Record

_Record = TypeVar("_Record", bound=Record)
_I64, _POINTER = ir.IntType(64), ir.IntType(8).as_pointer()
_Generate = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]


class Reference(types.Type):  # type: ignore[misc]
    """Numba's type for the address of a record."""

    def __init__(self, kind: type[Record]) -> None:
        self.kind = kind
        super().__init__(f"{type(self).__name__}({kind.__module__}.{kind.__name__})")


class Records(Reference):
    """The same for an array of records within another."""


class _Class(types.Dummy):  # type: ignore[misc]
    """Numba's type for a record's class, where a kernel names one."""

    def __init__(self, kind: type[Record]) -> None:
        self.kind = kind
        super().__init__(f"Class({kind.__module__}.{kind.__name__})")


for _type in (Reference, Records, _Class):
    register_model(_type)(models.OpaqueModel)
_typeof_any_class = typeof_impl.dispatch(type)


@typeof_impl.register(type)  # type: ignore[untyped-decorator]
def _typeof_class(value: type, context: object) -> types.Type | None:
    return _Class(value) if issubclass(value, Record) else _typeof_any_class(value, context)


def _type_of(field: Field) -> types.Type:
    if isinstance(field.element, np.dtype):
        return types.CPointer(getattr(types, field.element.name)) if field.length else types.int64
    return Records(field.element) if field.length else Reference(field.element)


def _pointer_to(builder: ir.IRBuilder, record: ir.Value, field: Field) -> ir.Value:
    pointer = builder.gep(record, [_I64(field.offset)])
    if isinstance(field.element, np.dtype):
        return builder.bitcast(pointer, ir.IntType(8 * field.element.itemsize).as_pointer())
    return pointer


def _read(builder: ir.IRBuilder, record: ir.Value, field: Field) -> ir.Value:
    """An integer's value, or else the field's address."""
    pointer = _pointer_to(builder, record, field)
    if field.length or not isinstance(field.element, np.dtype):
        return pointer
    widen = builder.sext if field.element.kind == "i" else builder.zext
    return widen(builder.load(pointer), _I64)


def _write(builder: ir.IRBuilder, record: ir.Value, field: Field, value: ir.Value) -> None:
    pointer = _pointer_to(builder, record, field)
    if isinstance(field.element, np.dtype):
        builder.store(builder.trunc(value, ir.IntType(8 * field.element.itemsize)), pointer)
    else:
        cgutils.raw_memcpy(builder, pointer, value, _I64(field.element.nbytes), 1)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, record: Reference, name: str) -> types.Type | None:
        return _type_of(record.kind.fields[name]) if name in record.kind.fields else None


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _get(
    context: BaseContext, builder: ir.IRBuilder, record: Reference, value: ir.Value, name: str
) -> ir.Value:
    return _read(builder, value, record.kind.fields[name])


@lower_setattr_generic(Reference)  # type: ignore[untyped-decorator]
def _set(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value], name: str
) -> None:
    (record, given), (address, value) = signature.args, values
    field = record.kind.fields[name]
    _write(builder, address, field, context.cast(builder, value, given, _type_of(field)))


class Emitted:
    """A record while IR is being written: getting a field emits a load, and setting one a store."""

    _builder: ir.IRBuilder
    _kind: type[Record]
    _pointer: ir.Value

    def __init__(self, builder: ir.IRBuilder, kind: type[Record], pointer: ir.Value) -> None:
        vars(self).update(_builder=builder, _kind=kind, _pointer=pointer)

    def __getattr__(self, name: str) -> "ir.Value | Emitted | list[Emitted]":
        builder, field = self._builder, self._kind.fields[name]
        value = _read(builder, self._pointer, field)
        if isinstance(field.element, np.dtype):
            return builder.ptrtoint(value, _I64) if field.length else value
        if not field.length:
            return Emitted(builder, field.element, value)
        starts = range(0, field.length * field.element.nbytes, field.element.nbytes)
        return [Emitted(builder, field.element, builder.gep(value, [_I64(start)])) for start in starts]

    def __setattr__(self, name: str, value: ir.Value) -> None:
        _write(self._builder, self._pointer, self._kind.fields[name], value)


def emitted_at(builder: ir.IRBuilder, kind: type[_Record], address: ir.Value) -> _Record:
    """`at`, while IR is being written."""
    return cast(_Record, Emitted(builder, kind, builder.inttoptr(address, _POINTER)))


def emitted_address(record: object) -> ir.Value:
    """`address_of`, while IR is being written."""
    emitted = cast(Emitted, record)
    return emitted._builder.ptrtoint(emitted._pointer, _I64)


def _at(typing_context: object, kind: _Class, address: types.Type) -> tuple[Signature, _Generate]:
    return Reference(kind.kind)(kind, types.int64), lambda _, build, __, args: build.inttoptr(
        args[1], _POINTER
    )


def _nth(
    typing_context: object, kind: _Class, table: types.Type, index: types.Type
) -> tuple[Signature, _Generate]:
    def generate(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Sequence[ir.Value]) -> ir.Value:
        _, start, number = args
        return builder.gep(builder.inttoptr(start, _POINTER), [builder.mul(number, _I64(kind.kind.nbytes))])

    return Reference(kind.kind)(kind, types.int64, types.int64), generate


# Not an inlined overload: after one, Numba takes stores to a record's arrays for dead code, and drops them.
@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_item(typing_context: object) -> Callable[[types.Type, types.Type], types.Type | None]:
    return lambda records, index: Reference(records.kind) if isinstance(records, Records) else None


@lower_builtin(operator.getitem, Records, types.Integer)  # type: ignore[untyped-decorator]
def _item(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    (records, index), (start, number) = signature.args, values
    number = context.cast(builder, number, index, types.int64)
    return builder.gep(start, [builder.mul(number, _I64(records.kind.nbytes))])


def _local(typing_context: object, kind: _Class) -> tuple[Signature, _Generate]:
    def generate(_: BaseContext, builder: ir.IRBuilder, *__: object) -> ir.Value:
        return builder.bitcast(cgutils.alloca_once(builder, _I64, ceil_div(kind.kind.nbytes, 8)), _POINTER)

    return Reference(kind.kind)(kind), generate


def _size_of(typing_context: object, kind: _Class) -> tuple[Signature, _Generate]:
    return types.int64(kind), lambda *_: _I64(kind.kind.nbytes)


class _At(Protocol):
    def __call__(self, kind: type[_Record], address: int, /) -> _Record: ...


class _Nth(Protocol):
    def __call__(self, kind: type[_Record], table: int, index: int, /) -> _Record: ...


class _Local(Protocol):
    def __call__(self, kind: type[_Record], /) -> _Record: ...


at: _At = intrinsic(_at)  # The record at an address.
nth: _Nth = intrinsic(_nth)  # One record of the table at an address.
local: _Local = intrinsic(_local)  # A record that lasts until the kernel returns. Its fields are not set.
size_of: Callable[[type[Record]], int] = intrinsic(_size_of)
