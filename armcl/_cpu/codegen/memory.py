"""Operations on raw addresses that Numba lacks: calls, prefetches and whole cache lines."""

from collections.abc import Callable
from typing import cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from armcl._cpu.emit import I8, I32, I64, TABLE, WORD, Emitter, Table, Value, emitted, inlined, vector, word
from armcl._cpu.machine import LINE


def _pointer_to(kind: types.Number) -> Callable[[int], Table]:
    """`pointer(address)[i]` is the i-th number of that kind there."""
    pointer = types.CPointer(kind)

    def define(typing_context: object, address: types.Type) -> object:
        return pointer(WORD), lambda context, builder, _, values: builder.inttoptr(
            values[0], context.get_value_type(pointer)
        )

    return cast(Callable[[int], Table], intrinsic(define))


def _stack(typing_context: object, count: types.Type) -> object:
    if not isinstance(count, types.IntegerLiteral):
        return None
    return TABLE(count), lambda context, builder, *_: cgutils.alloca_once(builder, I64, count.literal_value)


words, int32s = _pointer_to(types.int64), _pointer_to(types.int32)
int16s, uint16s = _pointer_to(types.int16), _pointer_to(types.uint16)
uint8s = _pointer_to(types.uint8)
float32s = cast("Callable[[int], list[float]]", _pointer_to(types.float32))
float64s = cast("Callable[[int], list[float]]", _pointer_to(types.float64))
stack: Callable[[int], Table] = intrinsic(prefer_literal=True)(_stack)  # So many words, until it returns.


@emitted()
def address_of(emit: Emitter, record_or_words: Value) -> Value:
    return word(record_or_words)


def emit_call(emit: Emitter, routine: Value, *arguments: Value) -> None:
    """Call the compiled routine at an address."""
    kind = ir.FunctionType(ir.VoidType(), [I64] * len(arguments))
    emit.ir.call(emit.ir.inttoptr(routine, kind.as_pointer()), [word(one) for one in arguments])


def emit_prefetch(emit: Emitter, address: Value) -> None:
    """Start to bring a line into the second cache level. No address can fault.

    The first has too few miss buffers to cover the latency of memory: `ttc57` is a quarter slower through
    it on 2 Zen 4 cores.
    """
    read, keep, data = I32(0), I32(2), I32(1)
    emit.external("llvm.prefetch.p0", ir.VoidType(), emit.pointer(address, I8), read, keep, data)


def emit_memcpy(emit: Emitter, dst: Value, src: Value, count: Value) -> None:
    cgutils.raw_memcpy(emit.ir, emit.pointer(word(dst), I8), emit.pointer(word(src), I8), word(count), 1)


def emit_stream(emit: Emitter, value: Value, dst: Value) -> None:
    """Store a line at an aligned address past the caches, which saves reading its old contents."""
    line = vector(LINE // 8, 8)
    store = emit.ir.store(emit.ir.bitcast(value, line), emit.pointer(dst, line), align=LINE)
    store.set_metadata("nontemporal", emit.ir.module.add_metadata([I32(1)]))


call = emitted()(emit_call)
prefetch = emitted()(emit_prefetch)
copy_bytes = emitted()(emit_memcpy)


@emitted()
def set_bytes(emit: Emitter, dst: Value, byte: Value, count: Value) -> None:
    cgutils.memset(emit.ir, emit.pointer(dst, I8), count, emit.ir.trunc(byte, I8))


@emitted()
def store_low_bytes(emit: Emitter, dst: Value, value: Value, count: Value) -> None:
    """1, 2, 4 or 8 of a word's."""
    for size in emit.switch(count, (1, 2, 4, 8)):
        emit.store(emit.ir.trunc(value, ir.IntType(8 * size)), dst)


@emitted()
def stream_line(emit: Emitter, dst: Value, src: Value) -> None:
    emit_stream(emit, emit.load(vector(LINE), src), dst)


@inlined
def stream_bytes(dst: int, src: int, count: int) -> None:
    """`copy_bytes`, with the whole lines of `dst` streamed."""
    at = min(-dst % LINE, count)
    copy_bytes(dst, src, at)
    while at + LINE <= count:
        stream_line(dst + at, src + at)
        at += LINE
    copy_bytes(dst + at, src + at, count - at)


@emitted(constants=1)
def fence(emit: Emitter, _: int) -> None:
    """Make streamed lines visible to other threads."""
    emit.ir.fence("seq_cst")
