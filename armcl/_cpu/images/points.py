"""Where each pixel of a warp's row lies in its frame, and the samples there.

`Scratch.points` has a row of int32 or float32 for each name below. Every column and row in it lies within the
crop, whatever the matrix holds. `_gpu/warp.cl` takes the same steps.
"""

from functools import cache, reduce

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.memory import words
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, word
from armcl._cpu.images.gathering import chroma_row, row_start
from armcl._cpu.images.state import WIDTH, ComponentRows, State
from armcl._cpu.runtime.jit import routine
from armcl._images.pictures import FARTHEST, WARP_POINT, Warp
from armcl._images.plan import ALPHA

AT_ONCE = WIDTH // 4
# The columns and rows of the taps. If pixels are loaded in pairs, `TOP` and `BOTTOM` are offsets in bytes
# instead.
LEFT, RIGHT, TOP, BOTTOM, WEIGHTS, POINT_ROWS = 0, 1, 2, 3, 4, 8
# What follows from `WEIGHTS` on. For one tap: -1 if it is inside, or else 0. For levels, pairs of int16: the
# top's weights, the bottom's, and the fill's beside one half. For floats: each tap's, negated if it is
# outside.
ONE_TAP, LEVELS, FLOATS = range(3)
PAIR_BYTES = 8  # Of a load that holds two pixels.
_EXACT = 1 << 24  # Up to here, float32 has every integer.


def points_row(emit: Emitter, state: State, row: int) -> Value:
    return emit.ir.add(state.scratch.points, emit.ir.mul(state.scratch.points_pitch, word(row)))


@emitted(constants=2)
def locate(emit: Emitter, blend: int, in_pairs: int, state: State, y: Value, corner: Value) -> Value:
    """Fill in the points of row `y`.

    If they are `in_pairs`, offsets count from `corner`, and it gives whether all those loads stay within the
    array.
    """
    build, lanes, warp = emit.ir, Lanes(emit, AT_ONCE), emit.record(Warp, state.warp)
    ints, floats, points = lanes.ints(4), lanes.floats(4), _Points(emit, blend, state, corner)
    matrix = [lanes.repeated(emit.load(Lanes(emit, 1).floats(4), warp.matrix, 4 * i)) for i in range(9)]
    v = build.sitofp(emit.splat(build.sub(y, build.lshr(state.height, word(1))), ints), floats)
    bases = [build.fadd(build.fmul(matrix[i + 1], v), matrix[i + 2]) for i in (0, 3, 6)]
    first = build.sub(ints(list(range(AT_ONCE))), emit.splat(build.lshr(state.width, word(1)), ints))
    for is_affine in emit.switch(warp.is_affine, (0, 1)):
        with emit.walk(word(0), state.width, AT_ONCE) as x:
            u = build.sitofp(build.add(first, emit.splat(x, ints)), floats)
            *both, z = [build.fadd(build.fmul(matrix[3 * i], u), bases[i]) for i in range(3)]
            both = both if is_affine else [build.fdiv(one, z) for one in both]
            if not in_pairs:
                points.anywhere(x, both, False)
                continue
            with build.if_else(points.are_well_inside(both), likely=True) as (inside, elsewhere):
                with inside:
                    points.well_inside(x, both)
                with elsewhere:
                    points.anywhere(x, both, True)
    any_stray = build.bitcast(lanes.reduced("or", build.load(points.strays)), I32)
    return build.zext(build.icmp_unsigned("==", any_stray, I32(0)), I64)


class _Points:
    """Emits those of `AT_ONCE` pixels from `x` on, given their positions across and down."""

    def __init__(self, emit: Emitter, blend: int, state: State, corner: Value) -> None:
        build, lanes, pixels = emit.ir, Lanes(emit, AT_ONCE), state.components[0]
        warp, ints = emit.record(Warp, state.warp), lanes.ints(4)
        self._emit, self._lanes, self._blend = emit, lanes, blend
        self._origins = [emit.splat(one, ints) for one in (warp.origin_x, warp.origin_y)]
        self._lengths = [emit.splat(one, ints) for one in (state.across.needed, state.down.needed)]
        self._step, self._row_stride = emit.splat(pixels.step, ints), emit.splat(pixels.row_stride, ints)
        is_gray = build.icmp_signed("==", pixels.step, word(1))
        self._reach = emit.splat(build.select(is_gray, word(PAIR_BYTES - 1), word(2)), ints)
        self._lowest = emit.splat(build.sub(pixels.begin, corner), ints)
        self._room = emit.splat(build.sub(build.sub(pixels.end, pixels.begin), word(PAIR_BYTES)), ints)
        self._rows = [points_row(emit, state, row) for row in range(POINT_ROWS)]
        self.strays = emit.variable(ints(None))  # Not 0 once a load would leave the array.

    def are_well_inside(self, both: list[Value]) -> Value:
        """Whether every tap is in the crop, and so are the pixels into which a pair's load reaches."""
        build, lanes, holds = self._emit.ir, self._lanes, []
        for position, origin, length, beyond in zip(
            both, self._origins, self._lengths, (self._reach, 1), strict=True
        ):
            room = origin, lanes.apply("sub", build.sub(length, origin), beyond)
            before, after = (build.sitofp(lanes.least(one, _EXACT), position.type) for one in room)
            holds += [lanes.compare(">=", position, build.fneg(before)), lanes.compare("<", position, after)]
        mask = ir.IntType(AT_ONCE)
        return build.icmp_unsigned("==", build.bitcast(reduce(build.and_, holds), mask), mask(-1))

    def well_inside(self, x: Value, both: list[Value]) -> None:
        """What `anywhere` gives for pairs, in under half the instructions."""
        build, lanes = self._emit.ir, self._lanes
        (column, row), (right, below) = self._parted(both)
        top = build.add(build.mul(row, self._row_stride), build.mul(column, self._step))
        always = [lanes.compare("==", row, row)] * 2
        found = dict(enumerate(_weights(lanes, LEVELS, right, below, always, always), WEIGHTS))
        self._store(x, found | {TOP: top, BOTTOM: build.add(top, self._row_stride)})

    def anywhere(self, x: Value, both: list[Value], in_pairs: bool) -> None:
        build, lanes, (width, height) = self._emit.ir, self._lanes, self._lengths
        is_near = build.and_(*[lanes.compare("<", lanes.magnitude(one), FARTHEST) for one in both])
        firsts, (right, below) = self._parted([lanes.pick(is_near, one, 0.0) for one in both])
        columns, rows = ([first, lanes.apply("add", first, 1)] for first in firsts)
        across = [build.and_(lanes.compare("<", one, width), is_near) for one in columns]
        down = [lanes.compare("<", one, height) for one in rows]
        found = dict(enumerate(_weights(lanes, self._blend, right, below, across, down), WEIGHTS))
        if in_pairs:
            shows = build.and_(build.or_(*across), build.or_(*down))
            left = build.mul(columns[0], self._step)
            for name, row in zip((TOP, BOTTOM), rows, strict=True):
                offset = build.add(build.mul(self._held(row, height), self._row_stride), left)
                found[name] = lanes.pick(shows, offset, 0)
                is_stray = lanes.compare(">", build.sub(found[name], self._lowest), self._room)
                build.store(build.or_(build.load(self.strays), build.sext(is_stray, row.type)), self.strays)
        else:
            found |= {LEFT: self._held(columns[0], width), TOP: self._held(rows[0], height)}
            if self._blend != ONE_TAP:
                found |= {RIGHT: self._held(columns[1], width), BOTTOM: self._held(rows[1], height)}
        self._store(x, found)

    def _parted(self, both: list[Value]) -> tuple[list[Value], list[Value]]:
        """The column and the row of the first tap, and the fractions beyond them."""
        build, lanes, firsts, fractions = self._emit.ir, self._lanes, [], []
        for position, origin in zip(both, self._origins, strict=True):
            if self._blend == ONE_TAP:
                whole = build.fptosi(lanes.round(position), origin.type)
            else:
                whole = _floor(lanes, position)
            firsts.append(build.add(whole, origin))
            fractions.append(build.fsub(position, build.sitofp(whole, position.type)))
        return firsts, fractions

    def _held(self, index: Value, length: Value) -> Value:
        return self._lanes.greatest(self._lanes.least(index, self._lanes.apply("sub", length, 1)), 0)

    def _store(self, x: Value, found: dict[int, Value]) -> None:
        for name, values in found.items():
            self._emit.store(values, self._rows[name], self._emit.ir.mul(x, word(4)))


def _floor(lanes: Lanes, x: Value) -> Value:
    whole = lanes.ir.fptosi(x, lanes.ints(4))
    return lanes.ir.add(
        whole, lanes.ir.sext(lanes.compare("<", x, lanes.ir.sitofp(whole, x.type)), whole.type)
    )


def _weights(
    lanes: Lanes, blend: int, right: Value, below: Value, across: list[Value], down: list[Value]
) -> list[Value]:
    """From the fractions of a position, and from whether each of its two columns and two rows is inside."""
    build, one = lanes.ir, 1 << WARP_POINT
    inside = [build.and_(column, row) for column in across for row in down]
    if blend == ONE_TAP:
        return [build.sext(inside[0], lanes.ints(4))]
    if blend == FLOATS:  # Where all is outside, the fill keeps its bits.
        shows = build.and_(build.or_(*across), build.or_(*down))
        fractions = [lanes.pick(shows, own, 0.0) for own in (right, below)]
        columns, rows = ([build.fsub(lanes.all(own, 1.0), own), own] for own in fractions)
        products = [build.fmul(column, row) for column in columns for row in rows]
        return [
            lanes.pick(is_inside, own, build.fneg(own))
            for is_inside, own in zip(inside, products, strict=True)
        ]
    x, y, both = (
        build.fptosi(lanes.apply("fadd", lanes.apply("fmul", own, float(one)), 0.5), lanes.ints(4))
        for own in (right, below, build.fmul(right, below))
    )
    exact = [
        build.sub(lanes.apply("add", build.sub(both, x), one), y),
        build.sub(y, both),
        build.sub(x, both),
        both,
    ]
    weights = [lanes.pick(is_inside, own, 0) for is_inside, own in zip(inside, exact, strict=True)]
    rest = build.sub(lanes.all(x, one), build.add(build.add(*weights[:2]), build.add(*weights[2:])))
    pairs = [*zip(weights[:2], weights[2:], strict=True), (rest, lanes.all(x, one >> 1))]
    return [build.or_(lanes.apply("and_", low, 0xFFFF), lanes.apply("shl", high, 16)) for low, high in pairs]


@inlined
def list_rows(state: State) -> None:
    """The address of column 0 in each row of the crop, for each component that is read."""
    for c in range(state.reader.component_count):
        component = state.components[c]
        if component.listed != component.start:
            component.listed = component.start
            for i in range(state.down.needed):
                row = state.down.origin + i
                words(component.scratch)[i] = row_start(
                    component, chroma_row(state, row) if 0 < c < ALPHA else row
                )


@cache
def gatherer(size: int, taps: int) -> int:
    """As those of `gathering.py`, from `component.first` bytes into each sample's place.

    Four taps follow each other: the left column's two, and then the right one's.
    """

    def gather_points(state: State, component: ComponentRows, y: int, to: int) -> None:
        gather_taps(size, taps, state, component, to)

    return routine(gather_points, size, taps)


@emitted(constants=2)
def gather_taps(
    emit: Emitter, size: int, taps: int, state: State, component: ComponentRows, to: Value
) -> None:
    build, origin, shift, step, starts = (
        emit.ir,
        state.across.origin,
        component.shift,
        component.step,
        component.scratch,
    )
    columns, rows = (
        [points_row(emit, state, name) for name in two[: 1 + (taps > 1)]]
        for two in ((LEFT, RIGHT), (TOP, BOTTOM))
    )
    first, kind = component.first, ir.IntType(8 * size)
    with emit.walk(word(0), state.width, 1) as x:
        lefts, tops = (
            [build.zext(emit.load(I32, one, build.mul(x, word(4))), I64) for one in own]
            for own in (columns, rows)
        )
        offsets = [
            build.add(build.mul(build.lshr(build.add(left, origin), shift), step), first) for left in lefts
        ]
        both = [emit.nth(starts, top) for top in tops]
        samples = [emit.load(kind, row, offset) for offset in offsets for row in both]
        for i, sample in enumerate(samples):
            emit.store(sample, build.add(to, build.mul(x, word(taps * size))), i * size)
