"""What kernels ask of an instruction set, and how any processor can do it."""

from collections.abc import Callable

from llvmlite import ir

from armcl._cpu.emit import Emitter, Value, vector
from armcl._cpu.isa.target import Target

LANE = 16  # Bytes within which x86 shuffles are cheap, and the width of SSE2 and NEON registers.


class Portable:
    """Unless an operation says otherwise, each of its values fills one register."""

    register_bytes = LANE
    converts_float16 = False  # Whether the processor converts between float16 and float32 itself.
    permutes_bytes = False  # Whether it has `permute_bytes`.
    # The bits of the floating-point control register that flush subnormal numbers, or that round otherwise
    # than to nearest. With none, `read_float_control` and `write_float_control` are never called.
    unusual_float_modes = 0

    def __init__(self, target: Target) -> None:
        self.target = target

    @staticmethod
    def runs_on(target: Target) -> bool:
        return True

    def read_float_control(self, emit: Emitter) -> Value:
        raise NotImplementedError

    def write_float_control(self, emit: Emitter, value: Value) -> None:
        raise NotImplementedError

    def permute_bytes(self, emit: Emitter, low: Value, high: Value, picks: Value) -> Value:
        """Bytes `picks` of two registers, where the picks are known only when it runs."""
        raise NotImplementedError

    def multiply_add_pairs(self, emit: Emitter, a: Value, b: Value) -> Value:
        """From two registers of int16, the int32 sums `a[2i] * b[2i] + a[2i + 1] * b[2i + 1]`."""
        count = a.type.count
        products = emit.ir.mul(emit.ir.sext(a, vector(count, 4)), emit.ir.sext(b, vector(count, 4)))
        even = emit.shuffle(products, products, range(0, count, 2))
        odd = emit.shuffle(products, products, range(1, count, 2))
        return emit.ir.add(even, odd)

    def saturate_to_int16(self, emit: Emitter, a: Value, b: Value) -> Value:
        """From two registers of int32. Each 16-byte lane of the result has that lane of `a`, then of `b`."""
        return _saturated(emit, a, b, -32768, 32767, 2)

    def saturate_to_uint8(self, emit: Emitter, a: Value, b: Value) -> Value:
        """From two registers of int16, in the same order."""
        return _saturated(emit, a, b, 0, 255, 1)

    def round_to_bfloat16(self, emit: Emitter, x: Value, in_integers: Callable[[Value], Value]) -> Value:
        """The bits of any number of float32 as bfloat16. `in_integers` does that with no such instruction."""
        return in_integers(x)

    def truncate_quants(self, emit: Emitter, x: Value) -> Value:
        """Multiples of 16 float32 to int32, towards zero. Each is below 256 in magnitude, or is not finite:
        then its result is at most 0, with 0 in its low byte.
        """
        build, count = emit.ir, x.type.count
        magnitude = build.and_(build.bitcast(x, vector(count, 4)), vector(count, 4)([0x7FFFFFFF] * count))
        is_small = build.fcmp_ordered("<", build.bitcast(magnitude, x.type), x.type([256.0] * count))
        return build.select(is_small, build.fptosi(x, vector(count, 4)), vector(count, 4)(None))


def _saturated(emit: Emitter, a: Value, b: Value, low: int, high: int, size: int) -> Value:
    """`Portable` has registers of one lane."""
    build, count = emit.ir, 2 * a.type.count
    both = emit.shuffle(a, b, range(count))
    lows, highs = ir.Constant(both.type, [low] * count), ir.Constant(both.type, [high] * count)
    both = build.select(build.icmp_signed(">", both, lows), both, lows)
    both = build.select(build.icmp_signed("<", both, highs), both, highs)
    return build.trunc(both, vector(count, size))
