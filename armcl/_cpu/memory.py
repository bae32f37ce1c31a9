"""Operations on raw addresses that Numba lacks: calls, prefetches and whole cache lines."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.types import IntegerLiteral
from numba.extending import intrinsic

from armcl._cpu.emit import I8, I32, I64, Emitter, Value, operation, vector, word
from armcl._cpu.jit import TABLE, WORD
from armcl._cpu.machine import LINE


def _words(typing_context: Any, address: Any) -> Any:
    return TABLE(WORD), lambda context, builder, _, values: builder.inttoptr(values[0], I64.as_pointer())


def _stack(typing_context: Any, count: Any) -> Any:
    if not isinstance(count, IntegerLiteral):
        return None
    return TABLE(count), lambda context, builder, *_: cgutils.alloca_once(builder, I64, count.literal_value)


words = intrinsic(_words)  # words(address)[i] is the i-th 64-bit integer there.
stack = intrinsic(prefer_literal=True)(_stack)  # stack(n) is n words that last until the kernel returns.


@operation()
def call(emit: Emitter, routine: Value, table: Value, *arguments: Value) -> None:
    """Call the compiled routine at an address."""
    kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), *[I64] * len(arguments)])
    emit.ir.call(emit.ir.inttoptr(routine, kind.as_pointer()), [emit.pointer(table, I64), *arguments])


@operation()
def prefetch(emit: Emitter, address: Value) -> None:
    """Start to bring a line into the nearest cache. No address can fault."""
    kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    function = cgutils.get_or_insert_function(emit.ir.module, kind, "llvm.prefetch.p0")
    read, keep, data = I32(0), I32(3), I32(1)
    emit.ir.call(function, [emit.pointer(address, I8), read, keep, data])


def emit_memcpy(emit: Emitter, dst: Value, src: Value, count: Value) -> None:
    cgutils.raw_memcpy(emit.ir, emit.pointer(dst, I8), emit.pointer(src, I8), word(count), 1)


copy_bytes = operation()(emit_memcpy)


@operation()
def copy_line(emit: Emitter, dst: Value, src: Value) -> None:
    emit.store(emit.load(vector(LINE), src), dst)


@operation()
def finish_line(emit: Emitter, dst: Value, src: Value, keep: Value) -> None:
    """Copy a line, but for its first `keep` bytes, which are rewritten as they are."""
    line = vector(LINE)
    limit = emit.ir.insert_element(line(None), emit.ir.trunc(keep, I8), I32(0))
    kept = emit.ir.icmp_signed("<", line(list(range(LINE))), emit.shuffle(limit, limit, [0] * LINE))
    emit.store(emit.ir.select(kept, emit.load(line, dst), emit.load(line, src)), dst)


@operation()
def stream_line(emit: Emitter, dst: Value, src: Value) -> None:
    """Copy a line to an aligned address past the caches, which saves reading its old contents."""
    line = vector(LINE // 8, 8)
    store = emit.ir.store(emit.load(line, src), emit.pointer(dst, line), align=LINE)
    store.set_metadata("nontemporal", emit.ir.module.add_metadata([I32(1)]))


@operation(constants=1)
def fence(emit: Emitter, _: int) -> None:
    """Make streamed lines visible to other threads."""
    emit.ir.fence("seq_cst")
