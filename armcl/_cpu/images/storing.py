"""Normalise a row of `Levels`, and store its channels where the result has them."""

from functools import cache

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import call, words
from armcl._cpu.emit import I64, Emitter, Value, emitted, vector, word
from armcl._cpu.images.levels import Pixels, interleaved
from armcl._cpu.images.state import PIXELS, WIDTH, Levels, State
from armcl._cpu.machine import LANE
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.tasks import ConstantTable
from armcl._plan.op import Rule, Step


@cache
def storer() -> int:
    return routine(store_levels)


def store_levels(state: State, to: int, plane_stride: int, count: int) -> None:
    form, routines, levels = state.form, state.routines, local(Levels)
    levels.step, levels.ahead = state.levels.step, state.levels.ahead
    for c in range(3):
        levels.starts[c] = state.levels.starts[words(form.order)[min(c, form.channels - 1)]]
    if state.is_mirrored and levels.step == 1:
        for c in range(form.channels):
            backwards = state.scratch.mirrored + c * state.scratch.filtered_pitch
            reverse_plane(levels.starts[c], state.width, backwards)
            levels.starts[c] = backwards
    elif state.is_mirrored:
        for c in range(3):
            levels.starts[c] += (state.width - 1) * levels.step
        levels.step = -levels.step
    if form.is_packed:
        packed = state.scratch.levels if routines.convert_row else to
        call(routines.pack_row, levels, count, packed)
        levels.starts[0] = packed
    if routines.convert_row:
        call(routines.convert_row, levels, count, form.channels, state.constants, to, plane_stride)


@emitted()
def reverse_plane(emit: Emitter, plane: Value, count: Value, to: Value) -> None:
    last = emit.ir.add(plane, emit.ir.sub(count, word(WIDTH)))
    with emit.walk(word(0), count, WIDTH) as x:
        levels = emit.load(vector(WIDTH), emit.ir.sub(last, x))
        emit.store(emit.shuffle(levels, levels, reversed(range(WIDTH))), to, x)


@cache
def packer() -> int:
    return routine(pack_row)


def pack_row(levels: Levels, count: int, to: int) -> None:
    pack_levels(levels, count, to)


@emitted()
def pack_levels(emit: Emitter, levels: Levels, count: Value, to: Value) -> None:
    """Three bytes to a pixel."""
    build = emit.ir
    for are_planes in emit.switch(build.zext(build.icmp_signed("==", levels.step, word(1)), I64), (0, 1)):
        pixels, planes = Pixels(emit, levels), [emit.nth(levels.starts, c) for c in range(3)]
        picks = pixels.picks([(i // 3, i % 3) if i < 12 else None for i in range(LANE)])
        with emit.aligned_steps(count, WIDTH, word(0)) as x:
            if are_planes:
                packed = interleaved(emit, [emit.load(vector(WIDTH), plane, x) for plane in planes])
            else:
                fours = emit.join([pixels.words(windows, picks) for windows in pixels.load(x, WIDTH)])
                packed = emit.shuffle(fours, fours, [i for i in range(WIDTH) if i % 4 < 3])
            emit.store(packed, to, build.mul(x, word(3)))


def converter_of(rule: Rule, is_packed: bool) -> int:
    """It is 0 if packing does all."""
    keeps_levels = rule.step is Step.CAST and rule.dst.name == "uint8"
    return 0 if keeps_levels and is_packed else _converter(rule, int(is_packed))


@cache
def _converter(rule: Rule, is_packed: int) -> int:
    code = code_of(rule)

    def convert_row(
        levels: Levels, count: int, channels: int, constants: ConstantTable, dst: int, plane_stride: int
    ) -> None:
        convert_levels(code, is_packed, levels, count, channels, constants, dst, plane_stride)

    return routine(convert_row, code, is_packed)


@emitted(constants=2)
def convert_levels(
    emit: Emitter,
    code: int,
    is_packed: int,
    levels: Levels,
    count: Value,
    channels: Value,
    constants: ConstantTable,
    dst: Value,
    plane_stride: Value,
) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, PIXELS)
    size, starts = rule.dst.size, levels.starts

    def mean_and_scale(c: Value) -> list[Value]:
        if not rule.pair_size:
            return []
        one = Lanes(emit, 1).floats(rule.work.size)
        mean = emit.load(one, constants.a, build.mul(constants.a_step, word(c)))
        scale = emit.load(one, constants.b, build.mul(constants.b_step, word(c)))
        return [lanes.repeated(mean), lanes.repeated(scale)]

    def first_aligned(plane: Value) -> Value:
        return build.and_(build.neg(build.udiv(plane, word(size))), word(PIXELS - 1))

    if is_packed:
        every, packed = Lanes(emit, 3 * PIXELS), emit.nth(starts, 0)
        by_channel = [emit.join(list(own)) for own in zip(*map(mean_and_scale, range(3)), strict=True)]
        pair = [emit.shuffle(one, one, [i % 3 * PIXELS for i in range(3 * PIXELS)]) for one in by_channel]
        with emit.aligned_steps(count, PIXELS, word(0)) as x:
            loaded = emit.load(every.ints(1), packed, build.mul(x, word(3)))
            for at in range(0, 3 * PIXELS, PIXELS):
                parts = [emit.shuffle(one, one, range(at, at + PIXELS)) for one in (loaded, *pair)]
                emit.store(
                    lanes.convert(rule, *parts), build.add(dst, word(at * size)), build.mul(x, word(3 * size))
                )
        return
    for are_planes in emit.switch(build.zext(build.icmp_signed("==", levels.step, word(1)), I64), (0, 1)):
        if are_planes:
            with emit.walk(word(0), channels, 1) as c:
                plane, pair = emit.nth(starts, c), mean_and_scale(c)
                to = build.add(dst, build.mul(plane_stride, c))
                with emit.aligned_steps(count, PIXELS, first_aligned(to)) as x:
                    loaded = emit.load(lanes.ints(1), plane, x)
                    emit.store(lanes.convert(rule, loaded, *pair), to, build.mul(x, word(size)))
            continue
        pixels, pairs = Pixels(emit, levels), [mean_and_scale(c) for c in range(3)]
        picks = [pixels.picks_of_words(c) for c in range(3)]
        with emit.aligned_steps(count, PIXELS, first_aligned(dst)) as x:
            windows = pixels.load(x, PIXELS)
            for c in range(3):
                loaded = emit.join([pixels.words(one, picks[c]) for one in windows])
                if rule.step is Step.CAST and not rule.dst.floating:  # Others widen their bytes anyway.
                    loaded = lanes.resize(loaded, 1)
                to = build.add(dst, build.mul(plane_stride, word(c)))
                emit.store(lanes.convert(rule, loaded, *pairs[c]), to, build.mul(x, word(size)))
