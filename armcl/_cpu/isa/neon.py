"""64-bit Arm. Under emulation LLVM lists no feature, so the architecture alone chooses this."""

from collections.abc import Sequence
from functools import reduce

from llvmlite import ir

from armcl._cpu.emit import I32, I64, Emitter, Value, filled, vector
from armcl._cpu.isa.portable import LANE, Portable
from armcl._cpu.isa.target import Target


class Neon(Portable):
    """Its widening multiplications take half a register, so a pair lies in the two halves of one."""

    converts_float16 = True
    loads_channels = True
    unusual_float_modes = 0x1C80000  # FPCR's flush to zero, for float32 and for float16, and rounding mode.

    @staticmethod
    def runs_on(target: Target) -> bool:
        return target.architecture in ("aarch64", "arm64")

    def read_float_control(self, emit: Emitter) -> Value:
        return emit.external("llvm.aarch64.get.fpcr", I64)

    def write_float_control(self, emit: Emitter, value: Value) -> None:
        emit.external("llvm.aarch64.set.fpcr", ir.VoidType(), value)

    def look_up(self, emit: Emitter, windows: Value, picks: Value, found: Value = None) -> Value:
        if found is None:
            return _neon(emit, "tbl1.v16i8", windows.type, windows, picks)
        return _neon(emit, "tbx1.v16i8", windows.type, found, windows, picks)

    def arrange_byte_pairs(self, emit: Emitter, pairs: Value) -> Value:
        return emit.shuffle(pairs, pairs, [*range(0, LANE, 2), *range(1, LANE, 2)])

    def arrange_blend_weights(self, emit: Emitter, low: Value, high: Value) -> tuple[Value, Value]:
        return self.arrange_byte_pairs(emit, low), self.arrange_byte_pairs(emit, high)

    def blend_byte_pairs(self, emit: Emitter, pairs: Value, low: Value, high: Value) -> Value:
        def products(weights: Value) -> list[Value]:
            sides = zip(_halves(emit, pairs), _halves(emit, weights), strict=True)
            return [_neon(emit, "umull.v8i16", vector(8, 2), *side) for side in sides]

        total = emit.ir.add(*products(low))
        return reduce(emit.ir.add, products(high), emit.ir.lshr(total, filled(total, 4)))

    def add_byte_pairs(self, emit: Emitter, pairs: Value) -> Value:
        return _neon(emit, "uaddlp.v8i16.v16i8", vector(8, 2), pairs)

    def blend_to_bytes(
        self, emit: Emitter, upper: Sequence[Value], lower: Sequence[Value], weights: Sequence[Value]
    ) -> Value:
        """`sqdmulh` keeps one bit more. With that bit cleared in one product, the other's cannot carry."""
        build, halves = emit.ir, []
        for both in zip(upper, lower, strict=True):
            a, b = (
                _neon(emit, "sqdmulh.v8i16", vector(8, 2), *one) for one in zip(both, weights, strict=True)
            )
            halves.append(
                _neon(emit, "rshrn.v8i8", vector(8), build.add(build.and_(a, filled(a, -2)), b), I32(3))
            )
        return emit.join(halves)

    def place_in_pairs(self, pair: int, side: int) -> int:
        return 4 * side + pair

    def add_weighted_pairs(self, emit: Emitter, total: Value, pairs: Value, weights: Value) -> Value:
        for side, half in enumerate(_halves(emit, pairs)):
            weight = emit.shuffle(weights, weights, [side] * 4)
            total = emit.ir.add(total, _neon(emit, "smull.v4i32", total.type, half, weight))
        return total

    def saturate_to_bytes(self, emit: Emitter, words: Sequence[Value]) -> Value:
        narrow = [_neon(emit, "sqxtn.v4i16", vector(4, 2), one) for one in words]
        return emit.join(
            [_neon(emit, "sqxtun.v8i8", vector(8), emit.join(narrow[i : i + 2])) for i in (0, 2)]
        )

    def shift_to_bytes(self, emit: Emitter, words: Sequence[Value], shift: int) -> Value:
        """The high half of a sum takes one instruction, `addhn`."""
        highs = [emit.ir.trunc(emit.ir.lshr(one, filled(one, 16)), vector(4, 2)) for one in words]
        rest = I32(shift - 16)
        return emit.join(
            [_neon(emit, "sqshrun.v8i8", vector(8), emit.join(highs[i : i + 2]), rest) for i in (0, 2)]
        )


def _neon(emit: Emitter, name: str, result: ir.Type, *arguments: Value) -> Value:
    return emit.external(f"llvm.aarch64.neon.{name}", result, *arguments)


def _halves(emit: Emitter, register: Value) -> list[Value]:
    half = register.type.count // 2
    return [emit.shuffle(register, register, range(start, start + half)) for start in (0, half)]
