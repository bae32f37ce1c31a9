"""Convert elements in registers.

One sequence of IEEE operations serves vectors and single elements on every instruction set, so all give
the same bits. None of it becomes a call into a C library, which compiled code could not count on finding.
"""

from typing import Any

from llvmlite import ir

from armcl._cpu.codegen.emit import Emitter, Value, vector
from armcl._cpu.machine import has_half_floats
from armcl._plan.op import SIZES, Rule, Scalar, Step

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_FRACTION = {4: 23, 8: 52}  # Bits.
_SCALARS = [Scalar(name, swapped) for name in SIZES for swapped in (False, True)]


def code_of(rule: Rule) -> int:
    """A rule as an integer, which a kernel can close over and Numba can cache."""
    return int.from_bytes([_SCALARS.index(rule.src), _SCALARS.index(rule.dst), rule.step], "big")


def rule_of(code: int) -> Rule:
    src, dst, step = code.to_bytes(3, "big")
    return Rule(_SCALARS[src], _SCALARS[dst], Step(step))


class Lanes:
    """Operations on vectors of `count` elements. A Python number stands for itself in every lane."""

    def __init__(self, emit: Emitter, count: int) -> None:
        self.emit, self.ir, self.count = emit, emit.ir, count

    def convert(self, rule: Rule, bits: Value, a: Value = None, b: Value = None) -> Value:
        """From the bits of source elements to those of their results."""
        src, dst, step = rule
        bits = self.swap(bits) if src.swapped else bits
        if src.name == "bool":
            bits = self.ir.zext(self.compare("!=", bits, 0), bits.type)
        if step is Step.CAST and src.name == dst.name:
            pass
        elif step is Step.WRAP:
            bits = self.resize(bits, dst.size, src.signed)
        elif step is Step.CAST and not (src.floating or dst.floating):
            bits = self.saturate(bits, src, dst)
        elif step is Step.CAST and dst.name == "bfloat16" and not src.floating and src.size > 2:
            bits = self.from_float(self.to_float(self.sticky(bits), src, 8), dst)  # Or it would round twice.
        else:
            x = self.to_float(bits, src, rule.work.size)
            x = self.ir.fmul(self.ir.fsub(x, a), b) if step is Step.AFFINE else x
            x = self.ir.fdiv(x, a) if step is Step.QUANTIZE else x
            if dst.floating:
                bits = self.from_float(x, dst)
            elif dst.name == "bool":
                bits = self.ir.zext(self.ir.fcmp_unordered("!=", x, self.all(x, 0.0)), self.ints(1))
            elif dst.size <= 2 and step is not Step.TRUNCATE:
                bits = self.to_narrow_integer(x, dst, b if step is Step.QUANTIZE else None)
            elif step is Step.QUANTIZE:
                bits = self.to_offset_integer(x, dst, self.as_bits(b))
            else:
                bits = self.to_integer(x if step is Step.TRUNCATE else self.round(x), dst)
        return self.swap(bits) if dst.swapped else bits

    def to_float(self, bits: Value, src: Scalar, size: int) -> Value:
        if not src.floating:
            if src.size < 4:  # Every instruction set converts signed 32-bit integers.
                return self.ir.sitofp(self.resize(bits, 4, src.signed), self.floats(size))
            return (self.ir.sitofp if src.signed else self.ir.uitofp)(bits, self.floats(size))
        if src.name == "bfloat16":
            bits = self.apply("shl", self.resize(bits, 4), 16)
        elif src.name == "float16" and not has_half_floats():
            bits = self.widen_half(self.resize(bits, 4))
        x = self.as_floats(bits)
        return x if _size(x) == size else self.ir.fpext(x, self.floats(size))

    def from_float(self, x: Value, dst: Scalar) -> Value:
        if dst.size > 2:
            return self.as_bits(x if _size(x) == dst.size else self.ir.fptrunc(x, self.floats(dst.size)))
        x = self.round_to_odd(x) if _size(x) == 8 else x
        if dst.name == "float16" and has_half_floats():
            return self.as_bits(self.ir.fptrunc(x, self.floats(2)))
        if dst.name == "float16":
            return self.resize(self.narrow_half(self.as_bits(x)), 2)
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

    def shift_to_even(self, bits: Value, by: int) -> Value:
        odd = self.apply("and_", self.apply("lshr", bits, by), 1)
        return self.apply("lshr", self.ir.add(self.apply("add", bits, (1 << by - 1) - 1), odd), by)

    def to_narrow_integer(self, x: Value, dst: Scalar, zero_point: Value) -> Value:
        """Beside `large`, floats are whole numbers: adding it rounds, with the result in the low bits."""
        large, (low, high) = 1.5 * 2.0 ** _FRACTION[_size(x)], dst.limits
        x = self.apply("fadd", self.pick(self.is_nan(x), 0.0, x), large)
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
