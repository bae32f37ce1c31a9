"""x86-64 with 32-byte registers."""

from armcl._cpu.isa.sse2 import Sse2
from armcl._cpu.isa.ssse3 import Ssse3
from armcl._cpu.isa.target import Target


class Avx2(Ssse3):
    register_bytes = 32

    pmaddwd = "llvm.x86.avx2.pmadd.wd"
    pmulhuw = "llvm.x86.avx2.pmulhu.w"
    packssdw = "llvm.x86.avx2.packssdw"
    packuswb = "llvm.x86.avx2.packuswb"
    pshufb = "llvm.x86.avx2.pshuf.b"
    pmaddubsw = "llvm.x86.avx2.pmadd.ub.sw"
    pmulhrsw = "llvm.x86.avx2.pmul.hr.sw"

    @staticmethod
    def runs_on(target: Target) -> bool:
        return Sse2.runs_on(target) and "avx2" in target.features
