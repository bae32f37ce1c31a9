"""What kernels need of the processor and the process: atomic words, locks, memory and IEEE arithmetic.

Locks and memory are those of Python's C interface, which need no GIL and are the same on every system.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from armcl._cpu.emit import I8, I32, I64, Emitter, Value, emitted
from armcl._cpu.isa import ISA

_VOID = ir.VoidType()


@emitted()
def take(emit: Emitter, address: Value, count: Value) -> Value:
    """Add to a word that threads share, and give its old value."""
    return emit.ir.atomic_rmw("add", emit.pointer(address, I64), count, "seq_cst")


@emitted()
def peek(emit: Emitter, address: Value) -> Value:
    return emit.ir.load_atomic(emit.pointer(address, I64), "seq_cst", 8)


@emitted()
def swap(emit: Emitter, address: Value, new: Value) -> Value:
    return emit.ir.atomic_rmw("xchg", emit.pointer(address, I64), new, "seq_cst")


@emitted()
def replace(emit: Emitter, address: Value, old: Value, new: Value) -> Value:
    """Write `new` if the word is `old`. Was it?"""
    result = emit.ir.cmpxchg(emit.pointer(address, I64), old, new, "seq_cst")
    return emit.ir.zext(emit.ir.extract_value(result, 1), I64)


@emitted()
def acquire(emit: Emitter, lock: Value) -> None:
    emit.external("PyThread_acquire_lock", I32, emit.pointer(lock, I8), I32(1))


@emitted()
def release(emit: Emitter, lock: Value) -> None:
    emit.external("PyThread_release_lock", _VOID, emit.pointer(lock, I8))


@emitted()
def allocate(emit: Emitter, nbytes: Value) -> Value:
    return emit.ir.ptrtoint(emit.external("PyMem_RawMalloc", I8.as_pointer(), nbytes), I64)


@emitted()
def free(emit: Emitter, address: Value) -> None:
    emit.external("PyMem_RawFree", _VOID, emit.pointer(address, I8))


@contextmanager
def ieee_arithmetic(emit: Emitter) -> Iterator[None]:
    """Undo, for the calls made within, what `torch.set_flush_denormal` and its like do to one thread."""
    if not ISA.unusual_float_modes:
        yield
        return
    build, before = emit.ir, ISA.read_float_control(emit)
    modes = before.type(ISA.unusual_float_modes)
    unusual = build.icmp_unsigned("!=", build.and_(before, modes), modes.type(0))
    with build.if_then(unusual, likely=False):
        ISA.write_float_control(emit, build.and_(before, build.not_(modes)))
    yield
    with build.if_then(unusual, likely=False):
        ISA.write_float_control(emit, before)
