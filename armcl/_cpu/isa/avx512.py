"""x86-64 with 64-byte registers, and those of its extensions that the processor has."""

from collections.abc import Callable
from functools import reduce

from llvmlite import ir

from armcl._cpu.emit import I32, Emitter, Value, vector
from armcl._cpu.isa.avx2 import Avx2
from armcl._cpu.isa.target import Target

_FLOATS = 16  # In a register.
_MASK = ir.IntType(_FLOATS)
_SUBNORMAL = 0x20  # That class of floats, to `vfpclassps`.
_CURRENT_ROUNDING = 4


class Avx512(Avx2):
    register_bytes = 64

    pmaddwd = "llvm.x86.avx512.pmaddw.d.512"
    pmulhuw = "llvm.x86.avx512.pmulhu.w.512"
    packssdw = "llvm.x86.avx512.packssdw.512"
    packuswb = "llvm.x86.avx512.packuswb.512"
    pshufb = "llvm.x86.avx512.pshuf.b.512"
    pmaddubsw = "llvm.x86.avx512.pmaddubs.w.512"
    pmulhrsw = "llvm.x86.avx512.pmul.hr.sw.512"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.permutes_bytes = "avx512vbmi" in target.features
        if self.permutes_bytes:
            self.window_bytes = self.register_bytes

    @staticmethod
    def runs_on(target: Target) -> bool:
        return target.architecture == "x86_64" and "avx512bw" in target.features

    def permute_bytes(self, emit: Emitter, low: Value, high: Value, picks: Value) -> Value:
        return emit.external("llvm.x86.avx512.vpermi2var.qi.512", low.type, low, picks, high)

    def look_up(self, emit: Emitter, windows: Value, picks: Value, found: Value = None) -> Value:
        if not self.permutes_bytes:
            return super().look_up(emit, windows, picks, found)
        zeros = windows.type(None)
        picked = emit.external("llvm.x86.avx512.permvar.qi.512", windows.type, windows, picks)
        return emit.ir.select(emit.ir.icmp_signed("<", picks, zeros), found or zeros, picked)

    def round_to_bfloat16(self, emit: Emitter, x: Value, in_integers: Callable[[Value], Value]) -> Value:
        """`vcvtne2ps2bf16` takes a quarter of the steps, but flushes subnormal numbers."""
        if x.type.count % (2 * _FLOATS) or "avx512bf16" not in self.target.features:
            return in_integers(x)
        build, registers = emit.ir, _registers(emit, x)
        rounded = [
            emit.external("llvm.x86.avx512bf16.cvtne2ps2bf16.512", vector(2 * _FLOATS, 2), high, low)
            for low, high in zip(registers[::2], registers[1::2], strict=True)
        ]
        result = emit.variable(emit.join(rounded))
        flags = ir.VectorType(ir.IntType(1), _FLOATS)
        subnormal = [
            emit.external("llvm.x86.avx512.fpclass.ps.512", flags, one, I32(_SUBNORMAL)) for one in registers
        ]
        any_subnormal = build.icmp_unsigned(
            "!=", build.bitcast(reduce(build.or_, subnormal), _MASK), _MASK(0)
        )
        with build.if_then(any_subnormal, likely=False):
            build.store(in_integers(x), result)
        return build.load(result)

    def truncate_quants(self, emit: Emitter, x: Value) -> Value:
        """`vcvttps2dq` gives -2**31 for what is not finite."""
        name, ints = "llvm.x86.avx512.mask.cvttps2dq.512", vector(_FLOATS, 4)
        unmasked = ints(None), _MASK(-1), I32(_CURRENT_ROUNDING)
        return emit.join([emit.external(name, ints, one, *unmasked) for one in _registers(emit, x)])


def _registers(emit: Emitter, x: Value) -> list[Value]:
    return [emit.shuffle(x, x, range(at, at + _FLOATS)) for at in range(0, x.type.count, _FLOATS)]
