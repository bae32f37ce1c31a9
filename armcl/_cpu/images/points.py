"""Where each pixel of a warp's row lies in its frame, and the samples there.

`Scratch.points` has a row of int32 or float32 for each name below. Every column and row in it lies within the
crop, whatever the matrix holds. `_gpu/warp.cl` takes the same steps.
"""

from functools import cache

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


def points_row(emit: Emitter, state: State, row: int) -> Value:
    return emit.ir.add(state.scratch.points, emit.ir.mul(state.scratch.points_pitch, word(row)))


@emitted(constants=2)
def locate(emit: Emitter, blend: int, in_pairs: int, state: State, y: Value, corner: Value) -> Value:
    """Fill in the points of row `y`.

    If they are `in_pairs`, offsets count from `corner`, and it gives whether all those loads stay within the
    array.
    """
    build, lanes, warp, pixels = (
        emit.ir,
        Lanes(emit, AT_ONCE),
        emit.record(Warp, state.warp),
        state.components[0],
    )
    ints, floats = lanes.ints(4), lanes.floats(4)
    matrix = [lanes.repeated(emit.load(Lanes(emit, 1).floats(4), warp.matrix, 4 * i)) for i in range(9)]
    v = build.sitofp(emit.splat(build.sub(y, build.lshr(state.height, word(1))), ints), floats)
    bases = [build.fadd(build.fmul(matrix[i + 1], v), matrix[i + 2]) for i in (0, 3, 6)]
    first = build.sub(ints(list(range(AT_ONCE))), emit.splat(build.lshr(state.width, word(1)), ints))
    origins = [emit.splat(one, ints) for one in (warp.origin_x, warp.origin_y)]
    lengths = [emit.splat(one, ints) for one in (state.across.needed, state.down.needed)]
    step, row_stride = emit.splat(pixels.step, ints), emit.splat(pixels.row_stride, ints)
    lowest = emit.splat(build.sub(pixels.begin, corner), ints)
    room = emit.splat(build.sub(build.sub(pixels.end, pixels.begin), word(PAIR_BYTES)), ints)
    places, strays = [points_row(emit, state, row) for row in range(POINT_ROWS)], emit.variable(ints(None))

    def held(index: Value, axis: int, least: int = 0) -> Value:
        return lanes.greatest(lanes.least(index, lanes.apply("sub", lengths[axis], 1)), least)

    for is_affine in emit.switch(warp.is_affine, (0, 1)):
        with emit.walk(word(0), state.width, AT_ONCE) as x:
            u = build.sitofp(build.add(first, emit.splat(x, ints)), floats)
            *both, z = [build.fadd(build.fmul(matrix[3 * i], u), bases[i]) for i in range(3)]
            both = both if is_affine else [build.fdiv(one, z) for one in both]
            is_near = build.and_(*[lanes.compare("<", lanes.magnitude(one), FARTHEST) for one in both])
            both = [lanes.pick(is_near, one, 0.0) for one in both]
            wholes = [
                build.fptosi(lanes.round(one), ints) if blend == ONE_TAP else _floor(lanes, one)
                for one in both
            ]
            right, below = (
                build.fsub(one, build.sitofp(whole, floats)) for one, whole in zip(both, wholes, strict=True)
            )
            columns, rows = (
                [lanes.apply("add", build.add(whole, origin), k) for k in (0, 1)]
                for whole, origin in zip(wholes, origins, strict=True)
            )
            across = [build.and_(lanes.compare("<", one, lengths[0]), is_near) for one in columns]
            down = [lanes.compare("<", one, lengths[1]) for one in rows]
            found = dict(enumerate(_weights(lanes, blend, right, below, across, down), WEIGHTS))
            if in_pairs:
                left = build.mul(lanes.pick(build.or_(*across), columns[0], 0), step)
                for name, row in zip((TOP, BOTTOM), rows, strict=True):
                    found[name] = build.add(build.mul(held(row, 1), row_stride), left)
                    found[name] = lanes.pick(build.and_(build.or_(*across), build.or_(*down)), found[name], 0)
                    is_stray = lanes.compare(">", build.sub(found[name], lowest), room)
                    build.store(build.or_(build.load(strays), build.sext(is_stray, ints)), strays)
            else:
                found |= {LEFT: held(columns[0], 0), TOP: held(rows[0], 1)}
                found |= {} if blend == ONE_TAP else {RIGHT: held(columns[1], 0), BOTTOM: held(rows[1], 1)}
            for name, values in found.items():
                emit.store(values, places[name], build.mul(x, word(4)))
    any_stray = build.bitcast(lanes.reduced("or", build.load(strays)), I32)
    return build.zext(build.icmp_unsigned("==", any_stray, I32(0)), I64)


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
