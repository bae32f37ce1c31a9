"""Every x86-64 processor. LLVM finds these instructions in plain code only sometimes."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from armcl._cpu.emit import I8, I32, Emitter, Value, filled, vector
from armcl._cpu.isa.portable import Portable
from armcl._cpu.isa.target import Target


class Sse2(Portable):
    unusual_float_modes = 0xE040  # MXCSR's flush to zero, rounding control, and denormals are zero.

    shifts_in_pairs = True

    # LLVM's intrinsics, which wider instruction sets rename.
    pmaddwd = "llvm.x86.sse2.pmadd.wd"
    pmulhuw = "llvm.x86.sse2.pmulhu.w"
    packssdw = "llvm.x86.sse2.packssdw.128"
    packuswb = "llvm.x86.sse2.packuswb.128"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.converts_float16 = "f16c" in target.features

    @staticmethod
    def runs_on(target: Target) -> bool:
        return target.architecture == "x86_64"

    def read_float_control(self, emit: Emitter) -> Value:
        slot = cgutils.alloca_once(emit.ir, I32)
        emit.external("llvm.x86.sse.stmxcsr", ir.VoidType(), emit.ir.bitcast(slot, I8.as_pointer()))
        return emit.ir.load(slot)

    def write_float_control(self, emit: Emitter, value: Value) -> None:
        slot = emit.variable(value)
        emit.external("llvm.x86.sse.ldmxcsr", ir.VoidType(), emit.ir.bitcast(slot, I8.as_pointer()))

    def multiply_add_pairs(self, emit: Emitter, a: Value, b: Value) -> Value:
        return emit.external(self.pmaddwd, vector(self.register_bytes // 4, 4), a, b)

    def multiply_high(self, emit: Emitter, a: Value, b: Value) -> Value:
        return emit.external(self.pmulhuw, a.type, a, b)

    def saturate_to_bytes(self, emit: Emitter, words: Sequence[Value]) -> Value:
        halves = vector(self.register_bytes // 2, 2)
        low, high = (
            emit.external(self.packssdw, halves, *words[:2]),
            emit.external(self.packssdw, halves, *words[2:]),
        )
        return emit.external(self.packuswb, vector(self.register_bytes), low, high)

    def shift_to_bytes(self, emit: Emitter, words: Sequence[Value], shift: int) -> Value:
        """Blends gather the high halves, since shifts and packs would wait for the same two ports."""
        count, both = self.register_bytes // 2, []
        for first, second in (words[:2], words[2:]):
            halves = [
                emit.ir.bitcast(one, vector(count, 2))
                for one in (emit.ir.lshr(first, filled(first, 16)), second)
            ]
            highs = emit.shuffle(halves[0], halves[1], [i + i % 2 * count for i in range(count)])
            both.append(emit.ir.ashr(highs, filled(highs, shift - 16)))
        return emit.external(self.packuswb, vector(self.register_bytes), *both)
