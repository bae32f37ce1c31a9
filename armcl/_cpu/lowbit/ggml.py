"""GGUF's blocks, 32 elements at a time. A block's own numbers are vectors of one.

The formats are ggml's, and the bits those of the `gguf` package on x86, where a code that is not finite is 0.
"""

from collections.abc import Iterator
from functools import cache

from armcl._cpu.codegen.arithmetic import INFINITY, NAN, Lanes, bits_of, code_of, rule_of
from armcl._cpu.codegen.emit import I32, Emitter, Table, Value, operation, vector, word
from armcl._cpu.codegen.memory import address_of
from armcl._cpu.lowbit.rows import AHEAD, COUNT, STREAM, each_row, fetch, put
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import GGUF, GGUF_FLOATS, Code
from armcl._plan.op import Rule, Scalar

BLOCK = 32
_CODES, _HALF, _FP4 = list(GGUF.values()), Scalar("float16"), Scalar("float4_e2m1fn")


@cache
def coder(rule: Rule, code: Code, encodes: bool) -> int:
    """A kernel like those of `rows`. `rule` casts between float32 and the plain type."""
    cast, number, way = code_of(rule), _CODES.index(code), int(encodes)

    def gguf_band(band: Table, plain: int, coded: int) -> None:
        gguf_rows(cast, number, way, address_of(band), plain, coded)

    return routine(gguf_band, cast, number, way)


@operation(constants=3)
def gguf_rows(
    emit: Emitter, cast: int, number: int, encodes: int, band: Value, plain: Value, coded: Value
) -> None:
    rule, code, build, lanes = rule_of(cast), _CODES[number], emit.ir, Lanes(emit, BLOCK)
    size, step = (rule.src if encodes else rule.dst).size, max(BLOCK, code.elements)
    count, ahead = build.udiv(emit.entry(band, COUNT), word(step)), emit.entry(band, AHEAD)
    for stream in emit.switch(emit.entry(band, STREAM), (0,) if encodes else (0, 1)):
        with each_row(emit, band, plain, coded) as (elements, codes), emit.walk(word(0), count, 1) as i:
            here = build.add(elements, build.mul(i, word(step * size)))
            block = _Block(emit, code.name, build.add(codes, build.mul(i, word(code.bytes_of(step)))))
            if encodes:
                block.write(lanes.convert(rule, fetch(emit, lanes.ints(size), here, ahead)))
            else:
                for j, x in enumerate(block.read()):
                    put(
                        emit,
                        lanes.convert(rule, lanes.as_bits(x)),
                        build.add(here, word(j * BLOCK * size)),
                        stream,
                    )


class _Block(Lanes):
    def __init__(self, emit: Emitter, name: str, address: Value) -> None:
        super().__init__(emit, BLOCK)
        self.name, self.address, self.one, self.half = name, address, Lanes(emit, 1), Lanes(emit, BLOCK // 2)
        self.has_least, self.has_fifth = name.endswith("_1"), name.startswith("Q5")
        self.fifths = 2 + 2 * self.has_least  # Where those bits lie, and then the low four.
        self.nibbles = 1 if name == "MXFP4" else self.fifths + 4 * self.has_fifth

    def write(self, bits: Value) -> None:
        x, sizes, one, build = self.as_floats(bits), self.apply("and_", bits, 0x7FFFFFFF), self.one, self.ir
        if self.name == "Q8_0":
            y = self._scaled(x, one.apply("fdiv", one.as_floats(self.reduced("smax", sizes)), 127.0))
            nudge = self.apply(
                "or_", self.apply("and_", bits, 1 << 31), bits_of(0.5) - 1
            )  # Ties go away from 0.
            return self.emit.store(
                self.resize(self._whole(build.fadd(y, self.as_floats(nudge))), 1), self.address, 2
            )
        most = 31 if self.has_fifth else 15
        if self.name == "MXFP4":
            codes = self._fp4(bits, sizes)
        elif self.has_least:
            ordered = self._ordered(self, bits)
            low, high = (self._ordered(one, self.reduced(how, ordered)) for how in ("smin", "smax"))
            low = one.pick(one.is_nan(one.as_floats(high)), NAN, low)
            low, high = one.as_floats(low), one.as_floats(high)
            self._store_half(low, 2)
            y = self._scaled(
                build.fsub(x, self.repeated(low)), one.apply("fdiv", build.fsub(high, low), float(most))
            )
            codes = self.least(self._whole(self.apply("fadd", y, 0.5)), most)
        else:
            top = self.reduced("smax", sizes)
            peaks = build.bitcast(self.compare("==", sizes, self.repeated(top)), I32)
            negative = build.bitcast(self.compare("<", bits, 0, signed=True), I32)
            first = build.bitcast(build.and_(build.and_(peaks, build.neg(peaks)), negative), one.ints(4))
            peak = one.as_floats(one.pick(one.compare("!=", first, 0), one.apply("or_", top, 1 << 31), top))
            y = self._scaled(x, one.apply("fmul", peak, -2 / (most + 1)))
            codes = self.least(self._whole(self.apply("fadd", y, most / 2 + 1)), most)
        if self.has_fifth:
            self.emit.store(build.bitcast(self.compare(">", codes, 15), I32), self.address, self.fifths)
            codes = self.apply("and_", codes, 15)
        low, high = (self.emit.shuffle(codes, codes, range(at, at + 16)) for at in (0, 16))
        both = build.or_(low, self.half.apply("shl", high, 4))
        self.emit.store(self.half.resize(both, 1), self.address, self.nibbles)

    def _scaled(self, x: Value, scale: Value) -> Value:
        """Store the scale. Codes come of its inverse, before it is rounded."""
        one = self.one
        self._store_half(scale, 0)
        inverse = one.pick(one.compare("==", scale, 0.0), 0.0, self.ir.fdiv(one.all(scale, 1.0), scale))
        return self.ir.fmul(x, self.repeated(inverse))

    def _store_half(self, x: Value, offset: int) -> None:
        self.emit.store(
            self.one.pick(self.one.is_nan(x), 0x7E00, self.one.from_float(x, _HALF)), self.address, offset
        )

    def _whole(self, x: Value) -> Value:
        return self.pick(self.compare("<", self.magnitude(x), 256.0), self.ir.fptosi(x, self.ints(4)), 0)

    def _ordered(self, lanes: Lanes, bits: Value) -> Value:
        """Between the bits of floats and integers in the same order."""
        return self.ir.xor(bits, lanes.apply("lshr", lanes.apply("ashr", bits, 31), 1))

    def _fp4(self, bits: Value, sizes: Value) -> Value:
        """The exponent is the floor of a logarithm in float32, which rounds up from a few steps below a power
        of two: ln 2, or 44 / 64, times the power of two in that logarithm. Ties go towards zero.
        """
        one, build, top = self.one, self.ir, self.reduced("smax", sizes)
        log = one.apply("sub", one.apply("lshr", top, 23), 127)
        log = one.as_bits(build.sitofp(build.xor(log, one.apply("ashr", log, 31)), one.floats(4)))
        steps = build.fptosi(
            one.apply("fmul", one.as_floats(one.apply("and_", log, INFINITY)), 44 / 64), one.ints(4)
        )
        finite = one.compare("<", top, INFINITY)
        exponent = one.greatest(one.apply("sub", one.apply("lshr", build.add(top, steps), 23), 2), 0)
        self.emit.store(one.resize(one.pick(finite, exponent, 0), 1), self.address)
        inverse = one.pick(finite, one.apply("shl", build.sub(one.all(exponent, 254), exponent), 23), 0)
        y, codes = (
            build.fmul(self.as_floats(sizes), self.repeated(one.as_floats(inverse))),
            self.ints(4)(None),
        )
        for code, tie in enumerate((0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0), 1):
            codes = self.pick(self.compare(">", y, tie), code, codes)
        codes = self.least(
            codes, self.repeated(one.pick(one.compare(">", exponent, 252), one.all(top, 5), 7))
        )
        signed = build.or_(codes, self.apply("and_", self.apply("lshr", bits, 28), 8))
        return self.pick(self.compare("==", codes, 0), 0, signed)

    def read(self) -> Iterator[Value]:
        build, one = self.ir, self.one
        if self.name in GGUF_FLOATS:
            kind = Scalar(GGUF_FLOATS[self.name])
            yield self.to_float(self.emit.load(self.ints(kind.size), self.address), kind, 4)
        elif self.name.endswith("K"):
            yield from self._read_six() if self.name == "Q6_K" else self._read_with_least()
        elif self.name == "Q8_0":
            yield build.fmul(self._floats(self._bytes(2, signed=True)), self.repeated(self._half(0)))
        else:
            both = self._bytes(self.nibbles, 16)
            codes = self.emit.join([self.half.apply("and_", both, 15), self.half.apply("lshr", both, 4)])
            if self.name == "MXFP4":  # 255 is a power like any other, and there is no negative zero.
                power = self._bytes(0, 1)
                tiny = build.shl(one.all(power, 1 << 21), one.apply("and_", power, 1))
                scale = one.pick(
                    one.compare("<", power, 2), tiny, one.apply("shl", one.apply("sub", power, 1), 23)
                )
                x = self.to_float(self.resize(codes, 1), _FP4, 4)
                yield build.fmul(
                    self.apply("fadd", build.fadd(x, x), 0.0), self.repeated(one.as_floats(scale))
                )
                return
            if self.has_fifth:
                fifths = self.apply(
                    "and_",
                    self.repeated(self.emit.load(one.ints(4), self.address, self.fifths)),
                    self.ints(4)([1 << i for i in range(BLOCK)]),
                )
                codes = self.pick(self.compare("!=", fifths, 0), self.apply("or_", codes, 16), codes)
            codes = codes if self.has_least else self.apply("sub", codes, 8 << self.has_fifth)
            x = build.fmul(self._floats(codes), self.repeated(self._half(0)))
            yield build.fadd(x, self.repeated(self._half(2))) if self.has_least else x

    def _read_with_least(self) -> Iterator[Value]:
        """Q4_K and Q5_K. Twelve bytes hold eight scales and eight offsets of 6 bits."""
        build, four = self.ir, Lanes(self.emit, 4)
        rest, factors = self._bytes(12, 4), []
        for side in (0, 1):
            own = self._bytes(4 + 4 * side, 4)
            late = four.apply("and_", four.apply("lshr", rest, 4 * side), 15)
            late = build.or_(late, four.apply("shl", four.apply("lshr", own, 6), 4))
            sixes = self._floats(self.emit.join([four.apply("and_", own, 63), late]))
            factors.append(build.fmul(sixes, Lanes(self.emit, 8).repeated(self._half(2 * side))))
        for j in range(8):
            codes = self._field(16 + 32 * self.has_fifth + 32 * (j // 2), 4 * (j % 2), 15)
            if self.has_fifth:
                codes = build.or_(codes, self.apply("shl", self._field(16, j, 1), 4))
            yield build.fsub(
                build.fmul(self._floats(codes), self.repeated(factors[0], j)), self.repeated(factors[1], j)
            )

    def _read_six(self) -> Iterator[Value]:
        scales = self.ir.fmul(
            self._floats(self._bytes(192, 16, signed=True)), self.half.repeated(self._half(208))
        )
        for j in range(8):
            half, quarter = divmod(j, 4)
            low = self._field(64 * half + 32 * (j % 2), 4 * (quarter // 2), 15)
            codes = self.ir.or_(low, self.apply("shl", self._field(128 + 32 * half, 2 * quarter, 3), 4))
            own = self.emit.shuffle(scales, scales, [2 * j + i // 16 for i in range(BLOCK)])
            yield self.ir.fmul(self._floats(self.apply("sub", codes, 32)), own)

    def _bytes(self, offset: int, count: int = BLOCK, signed: bool = False) -> Value:
        return Lanes(self.emit, count).resize(self.emit.load(vector(count), self.address, offset), 4, signed)

    def _field(self, offset: int, shift: int, mask: int) -> Value:
        return self.apply("and_", self.apply("lshr", self._bytes(offset), shift), mask)

    def _half(self, offset: int) -> Value:
        return self.one.to_float(self.emit.load(vector(1, 2), self.address, offset), _HALF, 4)

    def _floats(self, whole: Value) -> Value:
        return self.ir.sitofp(whole, Lanes(self.emit, whole.type.count).floats(4))
