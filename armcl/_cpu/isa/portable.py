"""What kernels ask of an instruction set, and how any processor can do it."""

import struct
from collections.abc import Callable, Sequence

from armcl._cpu.emit import I32, Emitter, Value, filled, vector
from armcl._cpu.isa.target import Target

LANE = 16  # Bytes within which x86 shuffles are cheap, and the width of SSE2 and NEON registers.


class Portable:
    """Unless an operation says otherwise, each of its values fills one register."""

    register_bytes = LANE
    converts_float16 = False  # Whether the processor converts between float16 and float32 itself.
    permutes_bytes = False  # Whether it has `permute_bytes`.
    window_bytes = LANE  # Those of a register among which `look_up` finds each byte.
    loads_channels = False  # Whether a load can part the 3 or 4 channels of pixels at little cost.
    # Whether in each lane from `shift_to_bytes`, the first two registers alternate, and then the last two.
    shifts_in_pairs = False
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

    def look_up(self, emit: Emitter, windows: Value, picks: Value, found: Value = None) -> Value:
        """Each window of the result has bytes `picks` of that window. A pick of -1 gives the byte of `found`,
        or 0. Any other must come with a 0 in `found`.
        """
        build, kind = emit.ir, windows.type
        places, picked = build.and_(picks, kind([LANE - 1] * LANE)), kind(None)
        for i in map(I32, range(LANE)):
            byte = build.extract_element(windows, build.extract_element(places, i))
            picked = build.insert_element(picked, byte, i)
        return build.select(build.icmp_signed("<", picks, kind(None)), found or kind(None), picked)

    def look_up_bytes(self, emit: Emitter, table: Sequence[int], picks: Value) -> Value:
        """Entries of a table of 16 bytes, for any multiple of 16 picks."""
        size, count = self.register_bytes, picks.type.count
        windows = vector(size)([*table] * (size // LANE))
        parts = [
            emit.shuffle(picks, picks, [(at + i) % count for i in range(size)])
            for at in range(0, count, size)
        ]
        found = emit.join([self.look_up(emit, windows, part) for part in parts])
        return emit.shuffle(found, found, range(count))

    def look_up_floats(self, emit: Emitter, table: Sequence[float], picks: Value) -> Value:
        """The same for a table of 16 float32, whose bits it gives."""
        packed, count = struct.pack("<16f", *table), picks.type.count
        planes = emit.join([self.look_up_bytes(emit, packed[k::4], picks) for k in range(4)])
        woven = emit.shuffle(planes, planes, [i % 4 * count + i // 4 for i in range(4 * count)])
        return emit.ir.bitcast(woven, vector(count, 4))

    def arrange_byte_pairs(self, emit: Emitter, pairs: Value) -> Value:
        """From pairs that lie side by side to the order in which `blend_byte_pairs` takes them."""
        return pairs

    def arrange_blend_weights(self, emit: Emitter, low: Value, high: Value) -> tuple[Value, Value]:
        """The same for pairs of weights up to 2048, given as their low four bits and the rest."""
        return low, high

    def blend_byte_pairs(self, emit: Emitter, pairs: Value, low: Value, high: Value) -> Value:
        """As int16, `(a * a_weight + b * b_weight) >> 4` of each pair. All three have been arranged."""
        build, (a, b) = emit.ir, _parted(emit, pairs)
        lows, highs = (
            build.add(build.mul(a, of_a), build.mul(b, of_b))
            for of_a, of_b in (_parted(emit, low), _parted(emit, high))
        )
        return build.add(build.lshr(lows, filled(lows, 4)), highs)

    def add_byte_pairs(self, emit: Emitter, pairs: Value) -> Value:
        """As int16, the sum of each two bytes that lie side by side."""
        return emit.ir.add(*_parted(emit, pairs))

    def quarter_to_bytes(self, emit: Emitter, sums: Sequence[Value]) -> Value:
        """`(sum + 2) >> 2` of two registers of int16, which is known to fit a byte, in their order."""
        both = emit.join(list(sums))
        rounded = emit.ir.lshr(emit.ir.add(both, filled(both, 2)), filled(both, 2))
        return emit.ir.trunc(rounded, vector(both.type.count))

    def blend_to_bytes(
        self, emit: Emitter, upper: Sequence[Value], lower: Sequence[Value], weights: Sequence[Value]
    ) -> Value:
        """OpenCV's `((upper * weights[0] >> 16) + (lower * weights[1] >> 16) + 2) >> 2`, of two registers of
        int16 from each row. Nothing is negative.
        """
        sums = [
            emit.ir.add(
                self.multiply_high(emit, above, weights[0]), self.multiply_high(emit, below, weights[1])
            )
            for above, below in zip(upper, lower, strict=True)
        ]
        return self.quarter_to_bytes(emit, sums)

    def multiply_high(self, emit: Emitter, a: Value, b: Value) -> Value:
        """The high halves of the products of uint16."""
        wide = vector(a.type.count, 4)
        products = emit.ir.mul(emit.ir.zext(a, wide), emit.ir.zext(b, wide))
        return emit.ir.trunc(emit.ir.lshr(products, filled(products, 16)), a.type)

    def place_in_pairs(self, pair: int, side: int) -> int:
        """Where `add_weighted_pairs` takes the first or the second of a pair, among a lane's eight int16."""
        return 2 * pair + side

    def add_weighted_pairs(self, emit: Emitter, total: Value, pairs: Value, weights: Value) -> Value:
        """Add to each int32 a pair of int16 times the `weights`, which are a vector of two."""
        as_word = emit.ir.bitcast(weights, vector(1, 4))
        repeated = emit.ir.bitcast(emit.shuffle(as_word, as_word, [0] * total.type.count), pairs.type)
        return emit.ir.add(total, self.multiply_add_pairs(emit, pairs, repeated))

    def saturate_to_bytes(self, emit: Emitter, words: Sequence[Value]) -> Value:
        """Four registers of int32 as one of uint8. Each lane of it has that lane of each, in turn."""
        build, joined = emit.ir, emit.join(list(words))  # `Portable` has registers of one lane.
        joined = build.select(build.icmp_signed(">", joined, joined.type(None)), joined, joined.type(None))
        joined = build.select(
            build.icmp_signed("<", joined, filled(joined, 255)), joined, filled(joined, 255)
        )
        return build.trunc(joined, vector(LANE))

    def shift_to_bytes(self, emit: Emitter, words: Sequence[Value], shift: int) -> Value:
        """`saturate_to_bytes` of `word >> shift`, for a shift from 17 to 24, unless it `shifts_in_pairs`."""
        return self.saturate_to_bytes(emit, [emit.ir.ashr(one, filled(one, shift)) for one in words])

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


def _parted(emit: Emitter, pairs: Value) -> tuple[Value, Value]:
    """The even bytes and the odd ones, as int16."""
    both = emit.ir.bitcast(pairs, vector(pairs.type.count // 2, 2))
    return emit.ir.and_(both, filled(both, 255)), emit.ir.lshr(both, filled(both, 8))
