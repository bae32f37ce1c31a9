"""Convert elements in registers.

One sequence of IEEE operations serves vectors and single elements on every instruction set, so all give
the same bits. None of it becomes a call into a C library, which compiled code could not count on finding.
"""

import struct
from typing import Any

from llvmlite import ir

from armcl._cpu.emit import Emitter, Value, vector
from armcl._cpu.isa import ISA
from armcl._plan.op import CODEBOOKS, MINIFLOATS, NARROW, NF4, NF4_BOUNDS, POWER, SCALARS, Rule, Scalar, Step

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
NAN, INFINITY = 0x7FC00000, 0x7F800000  # As float32.
_EXACT = ["contract"]  # A product that is never rounded may fuse with the step after it.
_FRACTION = {4: 23, 8: 52}  # Bits.
_SCALARS = [
    Scalar(name, swapped) for name, own in SCALARS.items() if name == own.name for swapped in (False, True)
]


def code_of(rule: Rule) -> int:
    """A rule as an integer, which a kernel can close over and Numba can cache."""
    return int.from_bytes([_SCALARS.index(rule.src), _SCALARS.index(rule.dst), rule.step], "big")


def rule_of(code: int) -> Rule:
    src, dst, step = code.to_bytes(3, "big")
    return Rule(_SCALARS[src], _SCALARS[dst], Step(step))


def bits_of(x: float) -> int:
    """Of a float32."""
    return int.from_bytes(struct.pack("<f", x), "little")


class Lanes:
    """Operations on vectors of `count` elements. A Python number stands for itself in every lane."""

    def __init__(self, emit: Emitter, count: int) -> None:
        self.emit, self.ir, self.count = emit, emit.ir, count

    def convert(
        self, rule: Rule, bits: Value, a: Value = None, b: Value = None, fractional: bool = False
    ) -> Value:
        """From the bits of source elements to those of their results.

        Only if it is `fractional` may the zero point of a narrow integer lie between whole numbers.
        """
        src, dst, step = rule
        bits = self.swap(bits) if src.swapped else bits
        if src.name == "bool":
            bits = self.ir.zext(self.compare("!=", bits, 0), bits.type)
        elif src.bits < 8:
            sign = src.signed << src.bits - 1
            bits = self.apply(
                "sub", self.apply("xor", self.apply("and_", bits, (1 << src.bits) - 1), sign), sign
            )
        if step is Step.CAST and src.name == dst.name:
            pass
        elif step is Step.WRAP:
            bits = self.resize(bits, dst.size, src.signed)
        elif step is Step.CAST and not (src.floating or dst.floating):
            bits = self.saturate(bits, src, dst)
        elif step is Step.CAST and dst.name in ("bfloat16", POWER) and not src.floating and src.size > 2:
            bits = self.from_float(self.to_float(self.sticky(bits), src, 8), dst)  # Or it would round twice.
        else:
            x = self.to_float(bits, src, rule.work.size)
            x = (
                self.ir.fmul(self.ir.fsub(x, a, flags=_EXACT * (src.name in MINIFLOATS)), b)
                if step is Step.AFFINE
                else x
            )
            x = self.ir.fadd(self.ir.fmul(x, b), a) if step is Step.MULTIPLY_ADD else x
            x = self.ir.fdiv(x, a) if step is Step.QUANTIZE else x
            if dst.floating:  # Taking the zero point's negative away keeps the sign of a zero.
                x = self.ir.fsub(x, self.ir.fsub(self.all(b, 0.0), b)) if step is Step.QUANTIZE else x
                bits = self.from_float(x, dst, step)
            elif dst.name == "bool":
                bits = self.ir.zext(self.ir.fcmp_unordered("!=", x, self.all(x, 0.0)), self.ints(1))
            elif dst.size <= 2 and step is not Step.TRUNCATE:
                bits = self.to_narrow_integer(x, dst, b if step is Step.QUANTIZE else None, fractional)
            elif step is Step.QUANTIZE:
                bits = self.to_offset_integer(x, dst, self.as_bits(b))
            else:
                bits = self.to_integer(x if step is Step.TRUNCATE else self.round(x), dst)
        if dst.signed and dst.name in NARROW:
            bits = self.apply("and_", bits, (1 << dst.bits) - 1)
        return self.swap(bits) if dst.swapped else bits

    def to_float(self, bits: Value, src: Scalar, size: int) -> Value:
        if not src.floating:
            if src.size < 4:  # Every instruction set converts signed 32-bit integers.
                return self.ir.sitofp(self.resize(bits, 4, src.signed), self.floats(size))
            return (self.ir.sitofp if src.signed else self.ir.uitofp)(bits, self.floats(size))
        if src.name in MINIFLOATS:
            bits = self.widen_minifloat(bits, src)
        elif src.name in CODEBOOKS:
            bits = ISA.look_up_floats(self.emit, CODEBOOKS[src.name], bits)
        elif src.name == POWER:
            wide = self.greatest(self.apply("shl", self.resize(bits, 4), 23), 1 << 22)
            bits = self.pick(self.compare("==", bits, 255), NAN, wide)
        elif src.name == "bfloat16":
            bits = self.apply("shl", self.resize(bits, 4), 16)
        elif src.name == "float16" and not ISA.converts_float16:
            bits = self.widen_half(self.resize(bits, 4))
        x = self.as_floats(bits)
        return x if _size(x) == size else self.ir.fpext(x, self.floats(size))

    def from_float(self, x: Value, dst: Scalar, step: Step = Step.CAST) -> Value:
        if dst.size > 2:
            return self.as_bits(x if _size(x) == dst.size else self.ir.fptrunc(x, self.floats(dst.size)))
        if dst.name == NF4:
            return self.nearest_nf4(x)
        x = self.round_to_odd(x) if _size(x) == 8 else x
        if dst.size == 1:
            return self.resize(
                self.nearest_power(x) if dst.name == POWER else self.narrow_minifloat(x, dst, step), 1
            )
        if dst.name == "float16" and ISA.converts_float16:
            return self.as_bits(self.ir.fptrunc(x, self.floats(2)))
        if dst.name == "float16":
            return self.resize(self.narrow_half(self.as_bits(x)), 2)
        return ISA.round_to_bfloat16(self.emit, x, self.narrow_bfloat)

    def narrow_bfloat(self, x: Value) -> Value:
        return self.resize(self.pick(self.is_nan(x), 0x7FC0, self.shift_to_even(self.as_bits(x), 16)), 2)

    def round_to_odd(self, x: Value) -> Value:
        """The float32 that rounds to any narrower type as the float64 `x` does."""
        near = self.ir.fptrunc(x, self.floats(4))
        back, x = self.magnitude(self.ir.fpext(near, x.type)), self.magnitude(x)
        above, inexact = (self.ir.zext(self.compare(op, back, x), self.ints(4)) for op in (">", "!="))
        return self.as_floats(self.ir.or_(self.ir.sub(self.as_bits(near), above), inexact))

    def sticky(self, bits: Value) -> Value:
        """An integer that float64 holds exactly, and that rounds to bfloat16 as this one does."""
        if _size(bits) < 8:
            return bits
        rest = self.apply("add", self.apply("and_", bits, 0x7FF), 0x7FF)
        coarse = self.apply("and_", self.ir.or_(bits, rest), -0x800)
        exact = self.compare("<", self.apply("add", bits, 1 << 53), 1 << 54)
        return self.pick(exact, bits, coarse)

    def widen_half(self, bits: Value) -> Value:
        moved = self.apply("shl", self.apply("and_", bits, 0x7FFF), 13)
        normal = self.apply("add", moved, 112 << 23)
        tiny = self.apply("fsub", self.as_floats(self.apply("add", normal, 1 << 23)), 2.0**-14)
        wide = self.pick(self.compare("<", moved, 1 << 23), self.as_bits(tiny), normal)
        wide = self.pick(self.compare(">=", moved, 31 << 23), self.apply("or_", moved, 255 << 23), wide)
        return self.ir.or_(wide, self.apply("shl", self.apply("and_", bits, 0x8000), 16))

    def narrow_half(self, bits: Value) -> Value:
        size = self.apply("and_", bits, 0x7FFFFFFF)
        normal = self.shift_to_even(self.apply("sub", size, 112 << 23), 13)
        # Beside 0.5, the last bit of a float32 is worth what that of a subnormal float16 is.
        tiny = self.apply("and_", self.as_bits(self.apply("fadd", self.as_floats(size), 0.5)), 0x7FF)
        half = self.pick(self.compare("<", size, 113 << 23), tiny, normal)
        half = self.pick(self.compare(">=", size, 143 << 23), 0x7C00, half)
        half = self.pick(self.compare(">", size, 255 << 23), 0x7E00, half)
        return self.ir.or_(half, self.apply("and_", self.apply("lshr", bits, 16), 0x8000))

    def widen_minifloat(self, bits: Value, src: Scalar) -> Value:
        """To the bits of a float32. Where it can, the code moves into a float16, which the processor
        widens.
        """
        (fraction, bias, top, nan), sign = MINIFLOATS[src.name], 1 << src.bits - 1
        size, is_nan = self.apply("and_", bits, sign - 1), None
        if src.bits == 8 and nan == top + 1:
            is_nan = self.compare("==", bits if nan == sign else size, nan)
        if ISA.converts_float16 and top >> fraction < 31:
            half = self.apply("shl", self.resize(bits, 2), 16 - src.bits)
            if spare := 6 + fraction - src.bits:
                half = self.apply("and_", self.apply("ashr", half, spare), 0x8000 | 0x7FFF >> spare)
            half = half if is_nan is None else self.pick(is_nan, self.apply("or_", half, 0x7E00), half)
            x = self.to_float(half, Scalar("float16"), 4)
            return self.as_bits(self.ir.fmul(x, self.all(x, 2.0 ** (15 - bias)), flags=_EXACT))
        code = self.resize(size, 4)
        normal = self.apply("add", self.apply("shl", code, 23 - fraction), 127 - bias << 23)
        tiny = self.apply("fmul", self.ir.sitofp(code, self.floats(4)), 2.0 ** (1 - bias - fraction))
        wide = self.pick(self.compare("<", code, 1 << fraction), self.as_bits(tiny), normal)
        if top + 1 < nan < sign:
            wide = self.pick(self.compare(">", code, top), self.apply("or_", wide, INFINITY), wide)
        signs = self.apply("shl", self.resize(self.apply("and_", bits, sign), 4), 32 - src.bits)
        return (
            self.ir.or_(wide, signs) if is_nan is None else self.pick(is_nan, NAN, self.ir.or_(wide, signs))
        )

    def narrow_minifloat(self, x: Value, dst: Scalar, step: Step) -> Value:
        """Only a plain cast keeps the sign of a NaN, since processors differ in that of one they compute."""
        kind, sign, bits = MINIFLOATS[dst.name], 1 << dst.bits - 1, self.as_bits(x)
        overflows = kind.top + 1 < kind.nan and step is not Step.QUANTIZE
        limit = bits_of(kind.largest) + (overflows << 23 - kind.fraction)
        size, lowest = self.least(self.apply("and_", bits, 0x7FFFFFFF), limit), 128 - kind.bias << 23
        power = self.greatest(self.apply("and_", size, INFINITY), lowest)
        # Beside `large`, the last bit of a float32 is worth what that of the result is.
        large = self.as_floats(self.apply("add", power, 23 - kind.fraction << 23))
        steps = self.as_bits(self.ir.fadd(self.as_floats(size), large))
        code = self.ir.add(steps, self.apply("lshr", self.apply("sub", power, lowest), 23 - kind.fraction))
        signs = self.apply("and_", self.apply("lshr", bits, 32 - dst.bits), sign)
        if kind.nan == 0x80:
            signs = self.pick(self.compare("==", self.apply("and_", code, 0x7F), 0), 0, signs)
        nan = self.apply("or_", signs, kind.nan) if step is Step.CAST else kind.nan
        return self.pick(self.is_nan(x), nan, self.ir.or_(code, signs))

    def nearest_nf4(self, x: Value) -> Value:
        """Ties go down, and NaN is 0."""
        x, code = self.pick(self.is_nan(x), 0.0, x), self.ints(_size(x))(None)
        for bound in NF4_BOUNDS:
            code = self.ir.sub(code, self.ir.sext(self.compare(">", x, bound), code.type))
        return self.resize(code, 1)

    def nearest_power(self, x: Value) -> Value:
        """Ties go up, both ends saturate, and what is negative becomes NaN."""
        size = self.as_bits(self.magnitude(x))
        code = self.least(self.apply("lshr", self.apply("add", self.least(size, INFINITY), 1 << 22), 23), 254)
        return self.pick(
            self.compare(">=", x, 0.0), self.pick(self.compare("<", size, 3 << 21), 0, code), 255
        )

    def shift_to_even(self, bits: Value, by: int) -> Value:
        odd = self.apply("and_", self.apply("lshr", bits, by), 1)
        return self.apply("lshr", self.ir.add(self.apply("add", bits, (1 << by - 1) - 1), odd), by)

    def to_narrow_integer(self, x: Value, dst: Scalar, zero_point: Value, fractional: bool) -> Value:
        """Beside `large`, floats are whole numbers: adding it rounds, with the result in the low bits."""
        large, (low, high) = 1.5 * 2.0 ** _FRACTION[_size(x)], dst.limits
        x = self.pick(self.is_nan(x), 0.0, x)
        if fractional:  # A whole zero point is added after rounding, and any other before it.
            is_whole = self.compare("==", zero_point, self.round(zero_point))
            x = self.ir.fadd(x, self.pick(is_whole, 0.0, zero_point))
            zero_point = self.pick(is_whole, zero_point, 0.0)
        x = self.apply("fadd", x, large)
        x = x if zero_point is None else self.ir.fadd(x, zero_point)
        x = self.pick(self.compare(">", x, large + low), x, large + low)
        x = self.pick(self.compare("<", x, large + high), x, large + high)
        return self.resize(self.as_bits(x), dst.size)

    def to_offset_integer(self, x: Value, dst: Scalar, zero_point: Value) -> Value:
        """The sum is taken in float64, which holds every one that does not saturate."""
        x = self.round(self.pick(self.is_nan(x), 0.0, x))
        x = x if _size(x) == 8 else self.ir.fpext(x, self.floats(8))
        return self.to_integer(self.ir.fadd(x, self.ir.sitofp(zero_point, x.type)), dst)

    def round(self, x: Value) -> Value:
        large, size = 2.0 ** _FRACTION[_size(x)], self.magnitude(x)
        whole = self.apply("fsub", self.apply("fadd", size, large), large)
        whole = self.pick(self.compare("<", x, 0.0), self.ir.fneg(whole), whole)
        return self.pick(self.compare("<", size, large), whole, x)

    def to_integer(self, x: Value, dst: Scalar) -> Value:
        """Towards zero. What does not fit converts to poison, which is never picked."""
        low, high = dst.limits
        bits = (self.ir.fptosi if dst.signed else self.ir.fptoui)(x, self.ints(dst.size))
        bits = self.pick(self.compare(">", x, float(low)), bits, low)
        bits = self.pick(self.compare("<", x, float(high + 1)), bits, high)
        return self.pick(self.is_nan(x), 0, bits)

    def saturate(self, bits: Value, src: Scalar, dst: Scalar) -> Value:
        if dst.name == "bool":
            return self.ir.zext(self.compare("!=", bits, 0), self.ints(1))
        (least, most), (low, high) = src.limits, dst.limits
        if least < low:
            bits = self.pick(self.compare(">", bits, low, signed=True), bits, low)
        if most > high:
            bits = self.pick(self.compare("<", bits, high, signed=src.signed), bits, high)
        return self.resize(bits, dst.size, src.signed)

    def greatest(self, bits: Value, other: Any) -> Value:
        """Of signed integers."""
        return self.pick(self.compare(">", bits, other, signed=True), bits, other)

    def least(self, bits: Value, other: Any) -> Value:
        return self.pick(self.compare("<", bits, other, signed=True), bits, other)

    def reduced(self, operation: str, bits: Value) -> Value:
        """A vector of one integer, by one of LLVM's reductions."""
        name = f"llvm.vector.reduce.{operation}.v{self.count}i{8 * _size(bits)}"
        return self.ir.bitcast(self.emit.external(name, bits.type.element, bits), vector(1, _size(bits)))

    def repeated(self, values: Value, index: int = 0) -> Value:
        """One element of a vector of any length, in every lane."""
        return self.emit.shuffle(values, values, [index] * self.count)

    def swap(self, bits: Value) -> Value:
        return self.emit.external(f"llvm.bswap.v{self.count}i{8 * _size(bits)}", bits.type, bits)

    def magnitude(self, x: Value) -> Value:
        return self.as_floats(self.apply("and_", self.as_bits(x), (1 << 8 * _size(x) - 1) - 1))

    def is_nan(self, x: Value) -> Value:
        return self.ir.fcmp_unordered("uno", x, x)

    def resize(self, bits: Value, size: int, signed: bool = False) -> Value:
        grow = self.ir.sext if signed else self.ir.zext
        return (self.ir.trunc if size < _size(bits) else grow)(bits, self.ints(size))

    def as_floats(self, bits: Value) -> Value:
        return self.ir.bitcast(bits, self.floats(_size(bits)))

    def as_bits(self, x: Value) -> Value:
        return self.ir.bitcast(x, self.ints(_size(x)))

    def apply(self, name: str, left: Value, right: float) -> Value:
        return getattr(self.ir, name)(left, self.all(left, right))

    def compare(self, op: str, left: Value, right: Any, signed: bool = False) -> Value:
        """False where either side is NaN."""
        if not isinstance(left.type.element, ir.IntType):
            return self.ir.fcmp_ordered(op, left, self.all(left, right))
        return (self.ir.icmp_signed if signed else self.ir.icmp_unsigned)(op, left, self.all(left, right))

    def pick(self, condition: Value, yes: Any, no: Any) -> Value:
        like = yes if isinstance(yes, ir.Value) else no
        return self.ir.select(condition, self.all(like, yes), self.all(like, no))

    def all(self, like: Value, value: Any) -> Value:
        return value if isinstance(value, ir.Value) else like.type([value] * self.count)

    def ints(self, size: int) -> ir.VectorType:
        return vector(self.count, size)

    def floats(self, size: int) -> ir.VectorType:
        return ir.VectorType(_FLOATS[size], self.count)


def _size(value: Value) -> int:
    element = value.type.element
    if isinstance(element, ir.IntType):
        return int(element.width) // 8
    return next(size for size, kind in _FLOATS.items() if kind == element)
