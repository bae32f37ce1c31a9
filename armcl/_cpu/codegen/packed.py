"""Arithmetic on 8- and 16-bit pixels, within each 16-byte lane of a register."""

from collections.abc import Sequence

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.emit import Emitter, Value, vector
from armcl._cpu.isa import ISA
from armcl._cpu.machine import HOST, LANE

WIDTH = HOST.vector


class Packed(Lanes):
    """Every value fills a register. `Lanes` sees it as 32-bit words."""

    def __init__(self, emit: Emitter) -> None:
        super().__init__(emit, WIDTH // 4)

    def cast(self, value: Value, size: int) -> Value:
        return self.ir.bitcast(value, vector(WIDTH // size, size))

    def each_lane(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        """The same bytes of every lane: `a`'s from 0, and `b`'s from 16. With `b` None, those are zero."""
        a = self.cast(a, 1)
        b = a.type(None) if b is None else self.cast(b, 1)
        lanes = range(0, WIDTH, LANE)
        return self.emit.shuffle(a, b, [at + i % LANE + i // LANE * WIDTH for at in lanes for i in picks])

    def multiply_pairs(self, a: Value, b: Value) -> Value:
        """In each word, the sum of the products of its two signed halves."""
        return ISA.multiply_add_pairs(self.emit, self.cast(a, 2), self.cast(b, 2))

    def multiply_high(self, a: Value, b: Value) -> Value:
        """The high halves of the products of unsigned 16-bit values."""
        halves = Lanes(self.emit, 2 * self.count)
        products = self.ir.mul(halves.resize(a, 4), halves.resize(b, 4))
        return halves.resize(halves.apply("lshr", products, 16), 2)

    def to_int16(self, a: Value, b: Value) -> Value:
        """A lane of the signed words of `a`, then that of `b`, saturated."""
        return ISA.saturate_to_int16(self.emit, self.cast(a, 4), self.cast(b, 4))

    def levels(self, words: Sequence[Value]) -> Value:
        """Four registers of signed words as one of bytes, lane by lane, saturated."""
        return ISA.saturate_to_uint8(self.emit, self.to_int16(*words[:2]), self.to_int16(*words[2:]))

    def word(self, value: Value) -> Value:
        """The low half of a 64-bit value, in every word."""
        return self.emit.splat(value, self.ints(4))
