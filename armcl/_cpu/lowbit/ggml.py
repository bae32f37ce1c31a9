"""GGUF's blocks, 32 elements at a time. Blocks' own numbers are vectors with a lane for each.

The formats are ggml's, and the bits those of the `gguf` package on x86, where a code that is not finite is 0.
"""

from collections.abc import Callable, Iterator
from functools import cache

from llvmlite import ir
from numba.core import cgutils

from armcl._cpu.codegen.arithmetic import INFINITY, Lanes, bits_of, code_of, rule_of
from armcl._cpu.codegen.memory import address_of
from armcl._cpu.emit import I32, I64, Emitter, Table, Value, operation, vector, word
from armcl._cpu.isa import ISA
from armcl._cpu.lowbit.rows import AHEAD, COUNT, STREAM, each_row, fetch, put
from armcl._cpu.machine import HOST
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import GGUF, GGUF_FLOATS, Code
from armcl._plan.op import Rule, Scalar

BLOCK = 32
# Blocks that are written in step, and those whose scales are all found before any of their codes. One chain
# of steps from elements to codes is too long for Zen 5 to overlap with the next.
IN_STEP, STRETCH = HOST.vector // 16, 32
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

    def blocks(row: tuple[Value, Value], i: Value) -> tuple[Value, Value]:
        return build.add(row[0], build.mul(i, word(step * size))), build.add(
            row[1], build.mul(i, word(code.bytes_of(step)))
        )

    if encodes:
        numbers = build.ptrtoint(cgutils.alloca_once(build, I32, 2 * STRETCH), I64)

        def write(row: tuple[Value, Value], n: int, first: Value, stop: Value) -> None:
            for codes in (False, True):
                with emit.walk(first, stop, n) as i:
                    (here, there), own = (
                        blocks(row, i),
                        build.add(numbers, build.mul(build.sub(i, first), word(8))),
                    )
                    writer, kind = _Writer(emit, code, there, n), vector(n * BLOCK, size)
                    bits = writer.convert(
                        rule, fetch(emit, kind, here, ahead) if codes else emit.load(kind, here)
                    )
                    if codes:
                        writer.write_codes(
                            bits, *[emit.load(writer.one.floats(4), own, 4 * n * k) for k in (0, 1)]
                        )
                    else:
                        for k, number in enumerate(writer.write_numbers(bits)):
                            emit.store(number, own, 4 * n * k)

        body = build.and_(count, word(-IN_STEP))
        with each_row(emit, band, plain, coded) as row:
            with emit.walk(word(0), body, STRETCH) as first:
                stop = build.add(first, word(STRETCH))
                write(row, IN_STEP, first, build.select(build.icmp_signed("<", stop, body), stop, body))
            if IN_STEP > 1:
                write(row, 1, body, count)
        return
    for stream in emit.switch(emit.entry(band, STREAM), (0, 1)):
        with each_row(emit, band, plain, coded) as row, emit.walk(word(0), count, 1) as i:
            here, there = blocks(row, i)
            for j, x in enumerate(_Reader(emit, code, there).read()):
                put(
                    emit,
                    lanes.convert(rule, lanes.as_bits(x)),
                    build.add(here, word(j * BLOCK * size)),
                    stream,
                )


class _Blocks(Lanes):
    """`n` blocks from `address` on."""

    def __init__(self, emit: Emitter, code: Code, address: Value, n: int = 1) -> None:
        super().__init__(emit, n * BLOCK)
        self.name, self.nbytes, self.address, self.n = code.name, code.nbytes, address, n
        self.one, self.half = Lanes(emit, n), Lanes(emit, n * BLOCK // 2)
        self.has_least, self.has_fifth = code.name.endswith("_1"), code.name.startswith("Q5")
        self.fifths = 2 + 2 * self.has_least  # Where those bits lie, and then the low four.
        self.nibbles = 1 if code.name == "MXFP4" else self.fifths + 4 * self.has_fifth


class _Writer(_Blocks):
    def write_numbers(self, bits: Value) -> list[Value]:
        """The result is for `write_codes`: what elements are multiplied by, and one more number for some."""
        sizes, one, build, most = (
            self.apply("and_", bits, 0x7FFFFFFF),
            self.one,
            self.ir,
            31 if self.has_fifth else 15,
        )
        if self.name == "Q8_0":
            return [self._inverse(one.apply("fdiv", one.as_floats(self._folded(sizes)), 127.0))]
        if self.name == "MXFP4":
            return self._exponent(self._folded(sizes))
        if self.has_least:
            ordered = self._ordered(self, bits)
            low, high = (
                one.as_floats(self._ordered(one, self._folded(ordered, how)))
                for how in (Lanes.least, Lanes.greatest)
            )
            low = one.pick(one.is_nan(high), high, low)
            self._store_half(low, 2)
            return [self._inverse(one.apply("fdiv", build.fsub(high, low), float(most))), low]
        high, low = self._folded(bits), self._folded(self.apply("xor", bits, 1 << 31))
        peak = self.emit.variable(
            one.pick(one.compare(">", low, high, signed=True), one.apply("or_", low, 1 << 31), high)
        )
        ties = build.bitcast(one.compare("==", low, high), ir.IntType(self.n))
        with build.if_then(
            build.icmp_unsigned("!=", ties, ties.type(0)), likely=False
        ):  # The first one counts.
            top = one.greatest(high, low)
            peaks = build.bitcast(self.compare("==", sizes, self._spread(top)), one.ints(4))
            negative = build.bitcast(self.compare("<", bits, 0, signed=True), one.ints(4))
            first = build.and_(build.and_(peaks, build.sub(one.all(peaks, 0), peaks)), negative)
            build.store(one.pick(one.compare("!=", first, 0), one.apply("or_", top, 1 << 31), top), peak)
        return [self._inverse(one.apply("fmul", one.as_floats(build.load(peak)), -2 / (most + 1)))]

    def write_codes(self, bits: Value, inverse: Value, other: Value) -> None:
        x, one, build, most = self.as_floats(bits), self.one, self.ir, 31 if self.has_fifth else 15
        y = build.fmul(build.fsub(x, self._spread(other)) if self.has_least else x, self._spread(inverse))
        if self.name == "Q8_0":
            nudge = self.apply(
                "or_", self.apply("and_", bits, 1 << 31), bits_of(0.5) - 1
            )  # Ties go away from 0.
            return self._store(self.resize(self._whole(build.fadd(y, self.as_floats(nudge))), 1), 2)
        if self.name == "MXFP4":
            codes = self._fp4(y, self._spread(one.as_bits(other)))
        else:
            codes = self.least(
                self._whole(self.apply("fadd", y, 0.5 if self.has_least else most / 2 + 1)), most
            )
        if self.has_fifth:
            self._store(build.bitcast(self.compare(">", codes, 15, signed=True), one.ints(4)), self.fifths)
            codes = self.apply("and_", codes, 15)
        low, high = self._halves(codes)
        self._store(self.half.resize(build.or_(low, self.half.apply("shl", high, 4)), 1), self.nibbles)

    def _halves(self, values: Value) -> list[Value]:
        """The first half of each block's values, and the second."""
        count, half = values.type.count, values.type.count // self.n // 2
        return [
            self.emit.shuffle(values, values, [i for i in range(count) if i // half % 2 == side])
            for side in (0, 1)
        ]

    def _folded(self, values: Value, how: Callable[..., Value] = Lanes.greatest) -> Value:
        while values.type.count > self.n:
            values = how(Lanes(self.emit, values.type.count // 2), *self._halves(values))
        return values

    def _spread(self, values: Value) -> Value:
        return self.emit.shuffle(values, values, [i // BLOCK for i in range(self.count)])

    def _store(self, values: Value, offset: int) -> None:
        each = values.type.count // self.n
        for i in range(self.n):
            own = self.emit.shuffle(values, values, range(i * each, (i + 1) * each))
            self.emit.store(own, self.address, i * self.nbytes + offset)

    def _inverse(self, scale: Value) -> Value:
        """Store the scale. Codes come of its inverse, before it is rounded."""
        self._store_half(scale, 0)
        return self.one.pick(
            self.one.compare("==", scale, 0.0), 0.0, self.ir.fdiv(self.one.all(scale, 1.0), scale)
        )

    def _store_half(self, x: Value, offset: int) -> None:
        self._store(self.one.pick(self.one.is_nan(x), 0x7E00, self.one.from_float(x, _HALF)), offset)

    def _whole(self, x: Value) -> Value:
        """Towards zero. What is not finite is at most 0, with 0 in its low byte, as x86 leaves it by
        itself.
        """
        return ISA.truncate_quants(self.emit, x)

    def _ordered(self, lanes: Lanes, bits: Value) -> Value:
        """Between the bits of floats and integers in the same order."""
        return self.ir.xor(bits, lanes.apply("lshr", lanes.apply("ashr", bits, 31), 1))

    def _exponent(self, top: Value) -> list[Value]:
        """The floor of a logarithm in float32, which rounds up from a few steps below a power of two: ln 2,
        or 44 / 64, times the power of two in that logarithm. The second result is the greatest finite code.
        """
        one, build = self.one, self.ir
        log = one.apply("sub", one.apply("lshr", top, 23), 127)
        log = one.as_bits(build.sitofp(build.xor(log, one.apply("ashr", log, 31)), one.floats(4)))
        steps = build.fptosi(
            one.apply("fmul", one.as_floats(one.apply("and_", log, INFINITY)), 44 / 64), one.ints(4)
        )
        finite = one.compare("<", top, INFINITY)
        exponent = one.greatest(one.apply("sub", one.apply("lshr", build.add(top, steps), 23), 2), 0)
        self._store(one.resize(one.pick(finite, exponent, 0), 1), 0)
        inverse = one.pick(finite, one.apply("shl", build.sub(one.all(exponent, 254), exponent), 23), 0)
        return [inverse, one.pick(one.compare(">", exponent, 252), one.all(top, 5), 7)]

    def _fp4(self, x: Value, most: Value) -> Value:
        """Ties go towards zero, and there is no negative zero."""
        y, build = self.magnitude(x), self.ir
        normal = self.apply("lshr", self.apply("sub", self.as_bits(y), bits_of(0.5) - (1 << 21) + 1), 22)
        tiny = self.ir.zext(self.compare(">", y, 0.25), self.ints(4))
        codes = self.pick(self.compare(">", y, 0.75), self.greatest(normal, 2), tiny)
        codes = self.least(codes, most)
        signed = build.or_(codes, self.apply("and_", self.apply("lshr", self.as_bits(x), 28), 8))
        return self.pick(self.compare("==", codes, 0), 0, signed)


class _Reader(_Blocks):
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
