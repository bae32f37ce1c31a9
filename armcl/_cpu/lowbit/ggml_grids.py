"""The readers of the IQ types whose indices name the points of a grid."""

from collections.abc import Iterator, Sequence
from typing import cast

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.emit import Value, vector, word
from armcl._cpu.lowbit.ggml_block import Block, reads
from armcl._lowbit.ggml import QK, QK_K
from armcl._lowbit.grids import grid_of
from armcl._plan.op import Scalar

_RUNS = range(QK_K // QK)
# As float32, for each byte of signs: 1.0 or -1.0 for each of its bits. Then the same for seven bits.
_ONES = (b"\0\0\x80\x3f", b"\0\0\x80\xbf")
_SIGNS = [b"".join(_ONES[bits >> i & 1] for i in range(8)) for bits in range(256)]
_EVEN_SIGNS = [_SIGNS[bits | bits.bit_count() % 2 << 7] for bits in range(128)]


class Tables:
    """A grid and a table of signs, as part of the kernel. An index is cut to the bits that count its rows."""

    def __init__(self, block: Block, signs: Sequence[bytes] = ()) -> None:
        self._block, self._sign_count = block, len(signs)
        self._grid = block.emit.constant_bytes(grid_of(block.kind))
        self._signs = block.emit.constant_bytes(b"".join(signs)) if signs else None

    def points(self, indices: list[Value]) -> Value:
        block, (count, size) = self._block, cast("tuple[int, int]", self._block.kind.grid)
        rows = [self._row(self._grid, index, count, vector(size)) for index in indices]
        return block.real(block.resize(block.emit.join(rows), 4, signed=True))

    def signed(self, indices: list[Value], scales: Value, signs: list[Value]) -> Value:
        block, kind = self._block, vector(8, 4)
        ones = block.as_floats(
            block.emit.join([self._row(self._signs, one, self._sign_count, kind) for one in signs])
        )
        return block.ir.fmul(block.ir.fmul(scales, self.points(indices)), ones)

    def _row(self, table: Value, index: Value, count: int, kind: Value) -> Value:
        build, nbytes = self._block.ir, kind.count * kind.element.width // 8
        return self._block.emit.load(kind, table, build.mul(build.and_(index, word(count - 1)), word(nbytes)))


def _from_bit(block: Block, number: Value, shift: int) -> Value:
    return block.ir.lshr(number, word(shift))


def _indices(block: Block, start: int, count: int, high: Value = None, step: int = 0) -> list[Value]:
    """Bytes of `qs`. Each is under the bits of `high` from its own multiple of `step`."""
    lows = [block.number("qs", start + i) for i in range(count)]
    if high is None:
        return lows
    build = block.ir
    return [
        build.or_(low, build.shl(_from_bit(block, high, step * i), word(8))) for i, low in enumerate(lows)
    ]


def _scales(block: Block, whole: Value, factor: float, d: Value = None) -> Value:
    """`d * (2 * whole + 1) * factor`, which is exact."""
    lanes = Lanes(block.emit, whole.type.count)
    odd = lanes.apply("fmul", block.real(lanes.apply("or_", lanes.apply("shl", whole, 1), 1)), factor)
    return block.ir.fmul(block.half("d", lanes.count) if d is None else d, odd)


def _sixteen_scales(block: Block) -> Value:
    return _scales(
        block, block.emit.join([block.fields("scales", start, 4, 4, 8) for start in (0, 4)]), 1 / 8
    )


def _with_word(block: Block, tables: Tables, indices: list[Value], both: Value, factor: float) -> Value:
    """`both` has four times seven signs, under a scale."""
    scale = _scales(block, block.emit.splat(_from_bit(block, both, 28), vector(1, 4)), factor)
    return tables.signed(indices, block.repeated(scale), [_from_bit(block, both, 7 * i) for i in range(4)])


@reads("IQ2_XXS")
def _iq2_xxs(block: Block) -> Iterator[Value]:
    tables = Tables(block, _EVEN_SIGNS)
    for j in _RUNS:
        yield _with_word(block, tables, _indices(block, 8 * j, 4), block.number("qs", 8 * j + 4, 4), 1 / 8)


@reads("IQ3_XXS")
def _iq3_xxs(block: Block) -> Iterator[Value]:
    tables = Tables(block, _EVEN_SIGNS)
    for j in _RUNS:
        yield _with_word(block, tables, _indices(block, 8 * j, 8), block.number("scales", 4 * j, 4), 1 / 4)


@reads("IQ2_XS")
def _iq2_xs(block: Block) -> Iterator[Value]:
    tables, scales = Tables(block, _EVEN_SIGNS), _sixteen_scales(block)
    for j in _RUNS:
        both = [block.number("qs", 8 * j + 2 * i, 2) for i in range(4)]
        yield tables.signed(both, block.spread(scales, j), [_from_bit(block, one, 9) for one in both])


@reads("IQ2_S", "IQ3_S")
def _iq2_s_and_iq3_s(block: Block) -> Iterator[Value]:
    tables, count = Tables(block, _SIGNS), 4 if block.kind.name == "IQ2_S" else 8
    scales = _sixteen_scales(block) if count == 4 else _scales(block, block.fields("scales", 0, 4, 4, 8), 1)
    for j in _RUNS:
        indices = _indices(block, count * j, count, block.number("qh", j), 8 // count)
        yield tables.signed(
            indices, block.spread(scales, j), [block.number("signs", 4 * j + i) for i in range(4)]
        )


def _with_eighths(block: Block, points: Value, are_negative: Value, scales: Value) -> Value:
    """`are_negative` has a lane of 0 or 1 for each eight values."""
    four = Lanes(block.emit, 4)
    eighths = four.pick(four.compare("==", are_negative, 0), four.floats(4)([0.125] * 4), -0.125)
    each = block.emit.shuffle(eighths, eighths, [i // 8 for i in range(QK)])
    return block.ir.fmul(scales, block.ir.fadd(points, each))


@reads("IQ1_S")
def _iq1_s(block: Block) -> Iterator[Value]:
    tables, four = Tables(block), Lanes(block.emit, 4)
    for j in _RUNS:
        high = block.number("qh", 2 * j, 2)
        top = block.emit.splat(_from_bit(block, high, 12), four.ints(4))
        scale = block.repeated(_scales(block, four.apply("and_", top, 7), 1))
        points = tables.points(_indices(block, 4 * j, 4, high, 3))
        yield _with_eighths(block, points, four.apply("lshr", top, 3), scale)


@reads("IQ1_M")
def _iq1_m(block: Block) -> Iterator[Value]:
    tables, build, bits = Tables(block), block.ir, word(0)
    for i in range(4):
        bits = build.or_(bits, build.shl(_from_bit(block, block.number("scales", 2 * i + 1), 4), word(4 * i)))
    d = Lanes(block.emit, 1).to_float(block.emit.splat(bits, vector(1, 2)), Scalar("float16"), 4)
    whole = block.emit.join([block.fields("scales", 2 * i, 2, 3, 4) for i in range(4)])
    scales = _scales(block, whole, 1, Lanes(block.emit, 16).repeated(d))
    for j in _RUNS:
        points = tables.points(_indices(block, 4 * j, 4, block.number("qh", 2 * j, 2), 4))
        are_negative = Lanes(block.emit, 4).apply("lshr", block.fields("qh", 2 * j, 2, 4, 4), 3)
        yield _with_eighths(block, points, are_negative, block.spread(scales, j))
