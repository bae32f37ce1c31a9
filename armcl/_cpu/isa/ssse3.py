"""x86-64 with 16-byte registers that looks bytes up and multiplies them: all since about 2011."""

from collections.abc import Sequence

from armcl._cpu.emit import Emitter, Value, filled, vector
from armcl._cpu.isa.portable import LANE
from armcl._cpu.isa.sse2 import Sse2
from armcl._cpu.isa.target import Target


class Ssse3(Sse2):
    pshufb = "llvm.x86.ssse3.pshuf.b.128"
    pmaddubsw = "llvm.x86.ssse3.pmadd.ub.sw.128"
    pmulhrsw = "llvm.x86.ssse3.pmul.hr.sw.128"

    @staticmethod
    def runs_on(target: Target) -> bool:
        return Sse2.runs_on(target) and "ssse3" in target.features

    def look_up(self, emit: Emitter, windows: Value, picks: Value, found: Value = None) -> Value:
        picked = emit.external(self.pshufb, windows.type, windows, picks)
        return picked if found is None else emit.ir.or_(found, picked)

    def arrange_blend_weights(self, emit: Emitter, low: Value, high: Value) -> tuple[Value, Value]:
        """`pmaddubsw` takes signed weights, which reach -128 but not 128."""
        return low, emit.ir.neg(high)

    def blend_byte_pairs(self, emit: Emitter, pairs: Value, low: Value, high: Value) -> Value:
        lows, negated_highs = self._weigh_bytes(emit, pairs, low), self._weigh_bytes(emit, pairs, high)
        return emit.ir.sub(emit.ir.lshr(lows, filled(lows, 4)), negated_highs)

    def add_byte_pairs(self, emit: Emitter, pairs: Value) -> Value:
        return self._weigh_bytes(emit, pairs, filled(pairs, 1))

    def quarter_to_bytes(self, emit: Emitter, sums: Sequence[Value]) -> Value:
        quarters = [emit.external(self.pmulhrsw, one.type, one, filled(one, 1 << 13)) for one in sums]
        packed = emit.external(self.packuswb, vector(self.register_bytes), *quarters)
        halves, count = (
            emit.ir.bitcast(packed, vector(self.register_bytes // 8, 8)),
            self.register_bytes // LANE * 2,
        )
        in_order = emit.shuffle(halves, halves, [*range(0, count, 2), *range(1, count, 2)])
        return emit.ir.bitcast(in_order, packed.type)

    def _weigh_bytes(self, emit: Emitter, pairs: Value, weights: Value) -> Value:
        return emit.external(self.pmaddubsw, vector(self.register_bytes // 2, 2), pairs, weights)
