"""64-bit Arm. Under emulation LLVM lists no feature, so the architecture alone chooses this."""

from llvmlite import ir

from armcl._cpu.emit import I64, Emitter, Value
from armcl._cpu.isa.portable import Portable
from armcl._cpu.isa.target import Target


class Neon(Portable):
    converts_float16 = True
    unusual_float_modes = 0x1C80000  # FPCR's flush to zero, for float32 and for float16, and rounding mode.

    @staticmethod
    def runs_on(target: Target) -> bool:
        return target.architecture in ("aarch64", "arm64")

    def read_float_control(self, emit: Emitter) -> Value:
        return emit.external("llvm.aarch64.get.fpcr", I64)

    def write_float_control(self, emit: Emitter, value: Value) -> None:
        emit.external("llvm.aarch64.set.fpcr", ir.VoidType(), value)
