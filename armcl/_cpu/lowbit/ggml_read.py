"""ggml's `dequantize_row_*`: one reader for each type, which yields a block's values 32 at a time.

The bits are those of the `gguf` package.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.emit import Emitter, Value, emitted, vector, word
from armcl._cpu.lowbit.rows import Band, each_row, store_values
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import Storage
from armcl._lowbit.ggml import QK, QK_K, GgmlType, type_numbered
from armcl._plan.op import Rule, Scalar

_HALF, _E2M1 = Scalar("float16"), Scalar("float4_e2m1fn")


class Block(Lanes):
    """One block at `address`, in registers of 32 lanes of 32 bits. It loads nothing outside a named field."""

    def __init__(self, emit: Emitter, kind: GgmlType, address: Value) -> None:
        super().__init__(emit, QK)
        self.kind, self.address = kind, address

    def bytes(self, field: str, start: int = 0, count: int = QK, signed: bool = False) -> Value:
        """So many bytes of a field, each widened."""
        return Lanes(self.emit, count).resize(self._load(field, start, count, 1), 4, signed)

    def bits(self, field: str, start: int, shift: int, width: int) -> Value:
        """`width` bits from `shift` up, of each of 32 bytes."""
        return self.apply("and_", self.apply("lshr", self.bytes(field, start), shift), (1 << width) - 1)

    def half(self, field: str, count: int = QK) -> Value:
        """A float16, widened, in so many lanes."""
        return Lanes(self.emit, count).repeated(
            Lanes(self.emit, 1).to_float(self._load(field, 0, 1, 2), _HALF, 4)
        )

    def nibbles(self) -> Value:
        """The low halves of the 16 bytes of `qs`, and then the high halves."""
        qs, sixteen = self.bytes("qs", 0, QK // 2), Lanes(self.emit, QK // 2)
        return self.emit.join([sixteen.apply("and_", qs, 15), sixteen.apply("lshr", qs, 4)])

    def five_bits(self) -> Value:
        """`nibbles`, each under its bit of `qh`."""
        qh = self.repeated(self._load("qh", 0, 1, 4))
        own_bit, low = self.ir.and_(qh, self.ints(4)([1 << i for i in range(QK)])), self.nibbles()
        return self.pick(self.compare("!=", own_bit, 0), self.apply("or_", low, 16), low)

    def real(self, whole: Value) -> Value:
        return self.ir.sitofp(whole, Lanes(self.emit, whole.type.count).floats(4))

    def _load(self, field: str, start: int, count: int, size: int) -> Value:
        block = self.kind.block
        if not 0 <= start <= block.dtype[field].itemsize - count * size:
            raise IndexError(f"the reader of {self.kind.name} leaves {field}, from its byte {start} on")
        return self.emit.load(vector(count, size), self.address, block.offset_of(field) + start)


Reader = Callable[[Block], Iterator[Value]]
READERS: dict[str, Reader] = {}


def reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


@reads("F32", "F16", "BF16")
def _floats(block: Block) -> Iterator[Value]:
    """A block is one value, so this takes 32 of them."""
    kind = Scalar(str(block.kind.dtype))
    yield block.to_float(block.emit.load(block.ints(kind.size), block.address), kind, 4)


@reads("Q8_0")
def _q8_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.bytes("qs", signed=True)), block.half("d"))


@reads("Q4_0")
def _q4_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.apply("sub", block.nibbles(), 8)), block.half("d"))


@reads("Q5_0")
def _q5_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.apply("sub", block.five_bits(), 16)), block.half("d"))


@reads("Q4_1")
def _q4_1(block: Block) -> Iterator[Value]:
    yield block.ir.fadd(block.ir.fmul(block.real(block.nibbles()), block.half("d")), block.half("m"))


@reads("Q5_1")
def _q5_1(block: Block) -> Iterator[Value]:
    yield block.ir.fadd(block.ir.fmul(block.real(block.five_bits()), block.half("d")), block.half("m"))


@reads("MXFP4")
def _mxfp4(block: Block) -> Iterator[Value]:
    """ggml doubles each quant and halves the scale. So 255 is a power like any other, and -0 reads as 0."""
    build, one, e = block.ir, Lanes(block.emit, 1), block.bytes("e", 0, 1)
    subnormal = build.shl(one.all(e, 1 << 21), one.apply("and_", e, 1))
    half_scale = one.pick(one.compare("<", e, 2), subnormal, one.apply("shl", one.apply("sub", e, 1), 23))
    quants = block.to_float(block.resize(block.nibbles(), 1), _E2M1, 4)
    doubled = block.apply("fadd", build.fadd(quants, quants), 0.0)
    yield build.fmul(doubled, block.repeated(one.as_floats(half_scale)))


def _scales_and_mins(block: Block) -> tuple[Value, Value]:
    """ggml's `get_scale_min_k4` for all eight sub-blocks, times `d` and times `dmin`."""
    build, four, found = block.ir, Lanes(block.emit, 4), []
    low_bits_of_last_four = block.bytes("scales", 8, 4)
    for start, shift, factor in ((0, 0, "d"), (4, 4, "dmin")):
        own = block.bytes("scales", start, 4)
        low = four.apply("and_", four.apply("lshr", low_bits_of_last_four, shift), 15)
        last_four = build.or_(low, four.apply("shl", four.apply("lshr", own, 6), 4))
        all_eight = block.emit.join([four.apply("and_", own, 63), last_four])
        found.append(build.fmul(block.real(all_eight), block.half(factor, 8)))
    scales, mins = found
    return scales, mins


@reads("Q4_K", "Q5_K")
def _q4_k_and_q5_k(block: Block) -> Iterator[Value]:
    build, (scales, mins) = block.ir, _scales_and_mins(block)
    for j in range(QK_K // QK):
        quants = block.bits("qs", QK * (j // 2), 4 * (j % 2), 4)
        if "qh" in block.kind.block.fields:
            quants = build.or_(quants, block.apply("shl", block.bits("qh", 0, j, 1), 4))
        yield build.fsub(build.fmul(block.real(quants), block.repeated(scales, j)), block.repeated(mins, j))


@reads("Q6_K")
def _q6_k(block: Block) -> Iterator[Value]:
    build = block.ir
    scales = build.fmul(block.real(block.bytes("scales", 0, 16, signed=True)), block.half("d", 16))
    for j in range(QK_K // QK):
        half, quarter = divmod(j, 4)
        low = block.bits("ql", 2 * QK * half + QK * (quarter % 2), 4 * (quarter // 2), 4)
        high = block.bits("qh", QK * half, 2 * quarter, 2)
        quants = block.apply("sub", build.or_(low, block.apply("shl", high, 4)), 32)
        own_scales = block.emit.shuffle(scales, scales, [2 * j + i // 16 for i in range(QK)])
        yield build.fmul(block.real(quants), own_scales)


@cache
def band_kernel(rule: Rule, kind: GgmlType) -> int:
    """A kernel like those of `rows`. `rule` casts from float32 to the values' type."""
    code, number = code_of(rule), kind.number

    def dequantize_band(band: Band, values: int, quants: int) -> None:
        dequantize_rows(code, number, band, values, quants)

    return routine(dequantize_band, code, number)


@emitted(constants=2)
def dequantize_rows(emit: Emitter, code: int, number: int, band: Band, values: Value, quants: Value) -> None:
    rule, kind, build = rule_of(code), cast(GgmlType, type_numbered(number)), emit.ir
    step, size, lanes = max(QK, kind.values), rule.dst.size, Lanes(emit, QK)
    count = build.udiv(band.count, word(step))
    for streams in emit.switch(band.streams, (0, 1)):
        with (
            each_row(emit, band, values, quants) as (value_row, quant_row),
            emit.walk(word(0), count, 1) as i,
        ):
            block = Block(
                emit, kind, build.add(quant_row, build.mul(i, word(Storage.of_ggml(kind).bytes_of(step))))
            )
            start = build.add(value_row, build.mul(i, word(step * size)))
            for j, floats in zip(range(step // QK), READERS[kind.name](block), strict=True):
                bits = lanes.convert(rule, lanes.as_bits(floats))
                store_values(emit, bits, build.add(start, word(j * QK * size)), bool(streams))
