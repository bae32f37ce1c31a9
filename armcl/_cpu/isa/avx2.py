"""x86-64 with 32-byte registers."""

import struct
from collections.abc import Sequence

from armcl._cpu.emit import Emitter, Value, filled, vector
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

    def look_up_floats(self, emit: Emitter, table: Sequence[float], picks: Value) -> Value:
        """`vpermd` picks among eight, by the low three bits."""
        build, kind, bits, found = (
            emit.ir,
            vector(8, 4),
            struct.unpack("<16I", struct.pack("<16f", *table)),
            [],
        )
        for at in range(0, picks.type.count, 8):
            own = build.zext(emit.shuffle(picks, picks, range(at, at + 8)), kind)
            low, high = (
                emit.external("llvm.x86.avx2.permd", kind, kind(bits[i : i + 8]), own) for i in (0, 8)
            )
            found.append(build.select(build.icmp_signed(">", own, filled(own, 7)), high, low))
        return emit.join(found)
