"""Operations on raw addresses that Numba lacks: calls, prefetches and whole cache lines."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.types import IntegerLiteral
from numba.extending import intrinsic

from armcl._cpu.emit import I8, I32, I64, TABLE, WORD, Emitter, Value, operation, vector, word
from armcl._cpu.machine import LINE


def _words(typing_context: Any, address: Any) -> Any:
    return TABLE(WORD), lambda context, builder, _, values: builder.inttoptr(values[0], I64.as_pointer())


def _address_of(typing_context: Any, table: Any) -> Any:
    return WORD(TABLE), lambda context, builder, _, values: builder.ptrtoint(values[0], I64)


def _stack(typing_context: Any, count: Any) -> Any:
    if not isinstance(count, IntegerLiteral):
        return None
    return TABLE(count), lambda context, builder, *_: cgutils.alloca_once(builder, I64, count.literal_value)


words = intrinsic(_words)  # words(address)[i] is the i-th 64-bit integer there.
address_of = intrinsic(_address_of)  # The reverse.
stack = intrinsic(prefer_literal=True)(_stack)  # stack(n) is n words that last until the kernel returns.


def emit_call(emit: Emitter, routine: Value, table: Value, *arguments: Value) -> None:
    """Call the compiled routine at an address."""
    kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), *[I64] * len(arguments)])
    emit.ir.call(emit.ir.inttoptr(routine, kind.as_pointer()), [emit.pointer(table, I64), *arguments])


def emit_prefetch(emit: Emitter, address: Value) -> None:
    """Start to bring a line into the second cache level. No address can fault.

    The first has too few miss buffers to cover the latency of memory: `ttc57` is a quarter slower through
    it on 2 Zen 4 cores.
    """
    read, keep, data = I32(0), I32(2), I32(1)
    emit.external("llvm.prefetch.p0", ir.VoidType(), emit.pointer(address, I8), read, keep, data)


def emit_memcpy(emit: Emitter, dst: Value, src: Value, count: Value) -> None:
    cgutils.raw_memcpy(emit.ir, emit.pointer(dst, I8), emit.pointer(src, I8), word(count), 1)


def emit_stream(emit: Emitter, value: Value, dst: Value) -> None:
    """Store a line at an aligned address past the caches, which saves reading its old contents."""
    line = vector(LINE // 8, 8)
    store = emit.ir.store(emit.ir.bitcast(value, line), emit.pointer(dst, line), align=LINE)
    store.set_metadata("nontemporal", emit.ir.module.add_metadata([I32(1)]))


call = operation()(emit_call)
prefetch = operation()(emit_prefetch)
copy_bytes = operation()(emit_memcpy)


@operation()
def stream_line(emit: Emitter, dst: Value, src: Value) -> None:
    emit_stream(emit, emit.load(vector(LINE), src), dst)


@operation(constants=1)
def fence(emit: Emitter, _: int) -> None:
    """Make streamed lines visible to other threads."""
    emit.ir.fence("seq_cst")
