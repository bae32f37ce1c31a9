"""The writer of the GGUF types that search. It takes 256 values at a time, with a sub-block in each lane."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import cast

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.emit import Emitter, Value, emitted, vector, word
from armcl._cpu.lowbit.rows import Band, each_row, load_values
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.ggml import QK_K, GgmlType, type_numbered
from armcl._lowbit.packings import Packing, Piece, packing_of
from armcl._lowbit.reals import Handles, Operation, Real
from armcl._lowbit.search import inverse_of, quant_of, search, tame
from armcl._plan.op import Rule, Scalar

_HALF = Scalar("float16")
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_UNROLLED = 4  # Values of a sub-block. An estimate: no other number was timed.
_PACKED = 32  # Bytes of a block that are put together at once.
_CODES = {"quant": 0, "multiple": QK_K, "min": QK_K + 16, "d": QK_K + 32, "dmin": QK_K + 64}  # In scratch.


class Vectors(Lanes):
    """The `Backend` of the search. Row `i` of `values`, and of any `weights`, has each sub-block's `i`th."""

    def __init__(
        self, emit: Emitter, count: int, team: int = 1, values: Value = None, weights: Value = None
    ) -> None:
        super().__init__(emit, count)
        self._team, self._values, self._weights = team, values, weights

    def operate(self, operation: Operation, operands: Handles) -> Value:
        first, *others = map(self.vector_of, operands)
        if operation == "pick":
            return self.ir.select(first, *others)
        if operation == "<":
            return self.compare("<", first, *others)
        if operation == "half":
            return self.to_float(self.from_float(first, _HALF), _HALF, 4)
        if operation != "team_greatest":
            return getattr(self.ir, _ARITHMETIC[operation])(first, *others)
        bits = self.as_bits(first)
        for level in range(self._team.bit_length() - 1):
            bits = self.greatest(
                bits, self.emit.shuffle(bits, bits, [i ^ 1 << level for i in range(self.count)])
            )
        return self.as_floats(bits)

    def repeat(self, stop: int, start: Handles, step: Callable[[object, Handles], Handles]) -> Handles:
        def counted(i: Value, state: Handles) -> Handles:
            return step(self.ir.sitofp(self.emit.splat(i, self.ints(4)), self.floats(4)), state)

        return self._loop(stop, 1, start, counted)

    def each_value(self, start: Handles, step: Callable[[object, object, Handles], Handles]) -> Handles:
        row_bytes, kind = 4 * self.count, self.floats(4)

        def some_rows(first: Value, state: Handles) -> Handles:
            for k in range(_UNROLLED):
                offset = self.ir.add(first, word(k * row_bytes))
                weight = 1.0 if self._weights is None else self.emit.load(kind, self._weights, offset)
                state = step(self.emit.load(kind, self._values, offset), weight, state)
            return state

        return self._loop(4 * QK_K, _UNROLLED * row_bytes, start, some_rows)

    def vector_of(self, handle: object) -> Value:
        handle = handle.handle if isinstance(handle, Real) else handle
        return (
            handle
            if isinstance(handle, ir.Value)
            else self.floats(4)([float(cast(float, handle))] * self.count)
        )

    def bytes_of(self, whole: Real | float) -> Value:
        return self.resize(self.ir.fptosi(self.vector_of(whole), self.ints(4)), 1)

    def _loop(
        self, stop: int, stride: int, start: Handles, step: Callable[[Value, Handles], Handles]
    ) -> Handles:
        variables = [self.emit.variable(self.vector_of(one)) for one in start]
        with self.emit.walk(word(0), word(stop), stride) as i:
            for variable, new in zip(variables, step(i, [*map(self.ir.load, variables)]), strict=True):
                self.ir.store(self.vector_of(new), variable)
        return [*map(self.ir.load, variables)]


def band_kernel(rule: Rule, kind: GgmlType, has_importance: bool) -> int:
    """A kernel like those of `rows`. `rule` casts the values to float32, and `a` has any weights."""
    code, number, flag = code_of(rule), kind.number, int(has_importance)

    def search_band(band: Band, values: int, quants: int) -> None:
        search_rows(code, number, flag, band, values, quants)

    return routine(search_band, code, number, flag)


@emitted(constants=3)
def search_rows(
    emit: Emitter, code: int, number: int, has_importance: int, band: Band, values: Value, quants: Value
) -> None:
    rule, kind, build = rule_of(code), cast(GgmlType, type_numbered(number)), emit.ir
    packing = cast(Packing, packing_of(kind, bool(has_importance)))
    how, blocks = packing.search, QK_K // kind.values
    count, team = QK_K // how.size, kind.values // how.size
    tamed, by_lane, weights = (emit.array(QK_K // 2, aligned=True) for _ in range(3))
    codes, scales = emit.array(2 * QK_K // 8), emit.array(2 * 4 * count // 8)
    lanes = Vectors(emit, count, team, by_lane, weights if has_importance else None)
    one, importance, ahead = Vectors(emit, how.size), band.a, band.ahead

    with (
        each_row(emit, band, values, quants) as (value_row, quant_row),
        emit.walk(word(0), band.count, QK_K) as column,
    ):
        with emit.walk(word(0), word(QK_K), how.size) as i:
            at = build.add(value_row, build.mul(build.add(column, i), word(rule.src.size)))
            x = one.as_floats(one.convert(rule, load_values(emit, one.ints(rule.src.size), at, ahead)))
            emit.store(tame(Real(one, x)).handle, tamed, build.mul(i, word(4)))
        _transpose(lanes, tamed, 4, by_lane)
        if has_importance:
            _transpose(
                lanes, build.add(importance, build.mul(column, word(rule.work.size))), rule.work.size, weights
            )

        found = search(lanes, how)
        emit.store(lanes.vector_of(inverse_of(found.d * found.multiple)), scales)
        emit.store(build.fmul(*map(lanes.vector_of, (found.dmin, found.min_multiple))), scales, 4 * count)
        with emit.walk(word(0), word(count), 1) as lane:
            own, first = build.add(scales, build.mul(lane, word(4))), build.mul(lane, word(how.size))
            inverse, least = (
                Real(one, one.repeated(emit.load(Lanes(emit, 1).floats(4), own, offset)))
                for offset in (0, 4 * count)
            )
            x = Real(one, emit.load(one.floats(4), tamed, build.mul(first, word(4))))
            emit.store(one.bytes_of(quant_of(how, x, inverse, least if how.has_min else 0)), codes, first)
        emit.store(
            lanes.apply("add", lanes.bytes_of(found.multiple), packing.bias), codes, _CODES["multiple"]
        )
        emit.store(lanes.bytes_of(found.min_multiple), codes, _CODES["min"])
        for name, half in ("d", found.d), ("dmin", found.dmin):
            emit.store(lanes.from_float(lanes.vector_of(half), _HALF), codes, _CODES[name])

        start = build.add(
            quant_row, build.mul(build.udiv(column, word(QK_K)), word(blocks * kind.block.nbytes))
        )
        pieces = [*packing.bytes_of(kind)]
        for block in range(blocks):
            firsts = {"quant": block * kind.values, "d": 2 * block, "dmin": 2 * block}
            for name, field in kind.block.fields.items():
                stop = field.offset + kind.block.dtype[name].itemsize
                for at in range(field.offset, stop, _PACKED):
                    packed = _packed(emit, pieces[at : min(at + _PACKED, stop)], codes, firsts)
                    emit.store(packed, start, block * kind.block.nbytes + at)


def _transpose(lanes: Vectors, source: Value, size: int, target: Value) -> None:
    """From sub-blocks of floats of `size` bytes in turn, to rows of float32 with a lane for each."""
    emit, n = lanes.emit, lanes.count
    length, zips = QK_K // n, [[half + i // 2 + i % 2 * n for i in range(n)] for half in (0, n // 2)]
    for first in range(0, length, n):
        rows = [emit.load(lanes.floats(size), source, (lane * length + first) * size) for lane in range(n)]
        rows = [row if size == 4 else emit.ir.fptrunc(row, lanes.floats(4)) for row in rows]
        for _ in range(n.bit_length() - 1):
            rows = [emit.shuffle(rows[i], rows[i + n // 2], picks) for i in range(n // 2) for picks in zips]
        for i, row in enumerate(rows):
            emit.store(row, target, 4 * n * (first + i))


def _packed(emit: Emitter, pieces: Sequence[list[Piece]], codes: Value, firsts: dict[str, int]) -> Value:
    """Some bytes of a block. `firsts` has the number of its first code, for sources where that is not 0."""
    build, kind = emit.ir, vector(len(pieces))
    packed, starts = kind(None), [[0, *accumulate(piece.width for piece in own)] for own in pieces]
    for rank in range(max(map(len, pieces))):
        each = [own[rank] if rank < len(own) else own[0]._replace(width=0) for own in pieces]
        places = [_CODES[piece.source] + firsts.get(piece.source, 0) + piece.number for piece in each]
        window = emit.load(vector(max(places) - min(places) + 1), codes, min(places))
        bits = emit.shuffle(window, window, [place - min(places) for place in places])
        bits = build.lshr(bits, kind([piece.shift for piece in each]))
        bits = build.and_(bits, kind([(1 << piece.width) - 1 for piece in each]))
        packed = build.or_(
            packed, build.shl(bits, kind([own[rank] % 8 if rank < len(own) else 0 for own in starts]))
        )
    return packed
