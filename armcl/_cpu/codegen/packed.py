"""Arithmetic on 8- and 16-bit pixels, within each 16-byte lane of a register.

x86 has an instruction for each, which LLVM finds in plain code only sometimes. Elsewhere it is plain code.
"""

import platform
from collections.abc import Sequence

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.emit import Emitter, Value, vector
from armcl._cpu.machine import HOST, LANE, target

WIDTH = HOST.vector
_X86 = {
    16: ("sse2.pmadd.wd", "sse2.packssdw.128", "sse2.packuswb.128"),
    32: ("avx2.pmadd.wd", "avx2.packssdw", "avx2.packuswb"),
    64: ("avx512.pmaddw.d.512", "avx512.packssdw.512", "avx512.packuswb.512"),
}
_NATIVE = platform.machine().lower() in ("x86_64", "amd64") and (WIDTH == LANE or "+avx2" in target()[1])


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
        if _NATIVE:
            return self._x86(0, 4, self.cast(a, 2), self.cast(b, 2))
        count = 2 * self.count
        products = self.ir.mul(*[self.ir.sext(self.cast(side, 2), vector(count, 4)) for side in (a, b)])
        return self.ir.add(*[self.emit.shuffle(products, products, range(k, count, 2)) for k in (0, 1)])

    def multiply_high(self, a: Value, b: Value) -> Value:
        """The high halves of the products of unsigned 16-bit values."""
        halves = Lanes(self.emit, 2 * self.count)
        products = self.ir.mul(halves.resize(a, 4), halves.resize(b, 4))
        return halves.resize(halves.apply("lshr", products, 16), 2)

    def narrow(self, size: int, a: Value, b: Value) -> Value:
        """A lane of `a`, then that of `b`, saturated: to int16 if `size` is 2, or from that to uint8."""
        a, b = self.cast(a, 2 * size), self.cast(b, 2 * size)
        if _NATIVE:
            return self._x86(3 - size, size, a, b)
        count, n, (low, high) = WIDTH // size, LANE // size // 2, (0, 255) if size == 1 else (-32768, 32767)
        both, lanes = self.emit.shuffle(a, b, range(count)), Lanes(self.emit, count)
        both = lanes.pick(lanes.compare(">", both, low, signed=True), both, low)
        both = lanes.resize(lanes.pick(lanes.compare("<", both, high, signed=True), both, high), size)
        return self.emit.shuffle(
            both, both, [i // (2 * n) * n + i // n % 2 * (count // 2) + i % n for i in range(count)]
        )

    def levels(self, words: Sequence[Value]) -> Value:
        """Four registers of signed words as one of bytes, lane by lane."""
        return self.narrow(1, self.narrow(2, *words[:2]), self.narrow(2, *words[2:]))

    def word(self, value: Value) -> Value:
        """The low half of a 64-bit value, in every word."""
        return self.emit.splat(value, self.ints(4))

    def _x86(self, which: int, size: int, a: Value, b: Value) -> Value:
        return self.emit.external(f"llvm.x86.{_X86[WIDTH][which]}", vector(WIDTH // size, size), a, b)
