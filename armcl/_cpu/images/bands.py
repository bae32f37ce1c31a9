"""Rows of **bands**: frames of other types than uint8, or with other channels than colours.

A filter leaves a row in `Scratch.filtered`, in the type that is resampled, and arranged as the result is:
with channels side by side, or in planes of `plane_length` elements.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import call, copy_bytes, int32s, words
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.gathering import row_start
from armcl._cpu.images.state import PIXELS, WIDTH, State
from armcl._cpu.kernels.boxes import Box, set_segment
from armcl._cpu.records import at, local
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.tasks import ConstantTable
from armcl._images.colours import FLOAT_GRAY_WEIGHTS
from armcl._images.formats import Model
from armcl._images.pictures import Picture
from armcl._plan.extents import round_up
from armcl._plan.op import Rule

_RGB = int(Model.RGB)


@inlined
def plane_length(width: int) -> int:
    return round_up(width, WIDTH)


@cache
def beginner() -> int:
    return routine(begin_bands)


def begin_bands(state: State, picture: Picture) -> None:
    form, order = state.form, words(state.form.order)
    apart = picture.components[1].offset - picture.components[0].offset
    state.mixes = state.routines.mix != 0 and picture.decoding.model == _RGB
    second = order[min(1, form.passes * form.channels - 1)]
    state.channel_step = apart if state.mixes else apart * (second - order[0])
    state.components[0].first = picture.across.origin * picture.components[0].step + order[0] * apart


@inlined
def first_sample(state: State, y: int) -> int:
    """The address of this pass's, in row `y` of those that are needed."""
    rows = state.components[0]
    return row_start(rows, state.down.origin + y) + rows.first + state.channel * state.channel_step


@inlined
def channels_read(state: State) -> int:
    return 3 if state.mixes else state.form.channels


@inlined
def copy_samples(state: State, src: int, count: int, to: int, step: int, apart: int) -> None:
    """So many columns, to where they lie `step` bytes apart and their channels `apart`."""
    box, size, own_step, channels = (
        local(Box),
        state.decoding.sample_bytes,
        state.components[0].step,
        channels_read(state),
    )
    set_segment(box.planes, 1, 0, 0)
    set_segment(box.columns if apart == size else box.rows, channels, state.channel_step, apart)
    set_segment(box.rows if apart == size else box.columns, count, own_step, step)
    if own_step == step == channels * size and state.channel_step == apart == size:
        set_segment(box.rows, 1, 0, 0)
        box.columns.count *= count
    call(state.routines.copy_box, state.form.of_samples, box, src, to, 0)


@inlined
def widen(state: State, samples: int, length: int, to: int) -> None:
    """To float32, and to gray if need be. Each channel has `length` samples, a multiple of `PIXELS`."""
    wide = state.scratch.buffers if state.mixes else to
    call(state.routines.widen, samples, wide, length * channels_read(state), 0, 0, 0)
    if state.mixes:
        call(state.routines.mix, wide, length, to)


@cache
def mixer() -> int:
    return routine(mix_to_gray)


def mix_to_gray(planes: int, length: int, to: int) -> None:
    mix_planes(planes, length, to)


@emitted()
def mix_planes(emit: Emitter, planes: Value, length: Value, to: Value) -> None:
    build, lanes, nbytes = emit.ir, Lanes(emit, PIXELS), emit.ir.mul(length, word(4))
    with emit.walk(word(0), nbytes, 4 * PIXELS) as x:
        red, green, blue = (
            lanes.apply(
                "fmul", emit.load(lanes.floats(4), build.add(planes, x), build.mul(nbytes, word(c))), weight
            )
            for c, weight in enumerate(FLOAT_GRAY_WEIGHTS)
        )
        emit.store(build.fadd(build.fadd(red, green), blue), to, x)


@cache
def copy_filter() -> int:
    return routine(copy_bands)


def copy_bands(state: State, y: int) -> None:
    """The filter of a picture that is not resized, or that takes the nearest samples."""
    row = int32s(state.down.first)[y] if state.down.first else y
    if row == state.held[0]:
        return
    state.held[0], size, length, src = (
        row,
        state.decoding.sample_bytes,
        plane_length(state.width),
        first_sample(state, row),
    )
    step, apart = (state.form.channels * size, size) if state.form.is_packed else (size, length * size)
    to = state.scratch.staging if state.routines.widen else state.scratch.filtered
    if state.is_mirrored:
        to, step = to + (state.width - 1) * step, -step
    if state.across.first:
        for c in range(channels_read(state)):
            pick(state, src + c * state.channel_step, to + c * apart, step)
    else:
        copy_samples(state, src, state.width, to, step, apart)
    if state.routines.widen:
        widen(state, state.scratch.staging, length, state.scratch.filtered)


@emitted()
def pick(emit: Emitter, state: State, row: Value, to: Value, step: Value) -> None:
    """Each pixel's own sample, of one channel."""
    build, firsts, count, own_step = emit.ir, state.across.first, state.width, state.components[0].step
    for size in emit.switch(state.decoding.sample_bytes, (1, 2, 4, 8)):
        with emit.loop(count) as x:
            column = build.sext(emit.load(I32, firsts, build.mul(x, word(4))), I64)
            emit.store(
                emit.load(vector(1, size).element, row, build.mul(column, own_step)), to, build.mul(x, step)
            )


@cache
def storer(constant_size: int) -> int:
    """For means and scales of so many bytes, or 0."""

    def store_bands(state: State, to: int, plane_stride: int, count: int) -> None:
        form, scratch, convert = state.form, state.scratch, state.routines.convert_row
        if constant_size and not state.has_constants:
            _spread_constants(state, constant_size)
        means, scales = scratch.constants, scratch.constants + scratch.constants_bytes
        if form.is_packed:
            call(convert, scratch.filtered, to, count * form.channels, means, scales, -1)
            return
        for c in range(form.channels):
            plane, own = (
                scratch.filtered + c * plane_length(count) * form.work_size,
                (state.channel + c) * PIXELS * constant_size,
            )
            call(convert, plane, to + c * plane_stride, count, means + own, scales + own, 0)

    return routine(store_bands, constant_size)


@inlined
def _spread_constants(state: State, size: int) -> None:
    """For each element of a packed row; or else a run of `PIXELS` for each channel."""
    form, table, to = state.form, at(ConstantTable, state.constants), state.scratch.constants
    channels, apart = form.passes * form.channels, state.scratch.constants_bytes
    for c in range(channels):
        for i in range(apart // size // channels):
            own = to + size * (i * channels + c if form.is_packed else c * PIXELS + i)
            copy_bytes(own, table.a + c * table.a_step, size)
            copy_bytes(own + apart, table.b + c * table.b_step, size)
    state.has_constants = True


@cache
def converter(rule: Rule) -> int:
    """For at least `PIXELS` elements. Element `i` takes mean and scale `i & mask`."""
    code = code_of(rule)

    def convert_bands(src: int, dst: int, count: int, means: int, scales: int, mask: int) -> None:
        convert_run(code, src, dst, count, means, scales, mask)

    return routine(convert_bands, code)


@emitted(constants=1)
def convert_run(
    emit: Emitter, code: int, src: Value, dst: Value, count: Value, means: Value, scales: Value, mask: Value
) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, PIXELS)
    first_aligned = build.and_(build.neg(build.udiv(dst, word(rule.dst.size))), word(PIXELS - 1))
    with emit.aligned_steps(count, PIXELS, first_aligned) as x:
        own = build.mul(build.and_(x, mask), word(rule.work.size))
        pair = [
            emit.load(lanes.floats(rule.work.size), one, own) for one in (means, scales) if rule.pair_size
        ]
        loaded = emit.load(lanes.ints(rule.src.size), src, build.mul(x, word(rule.src.size)))
        emit.store(lanes.convert(rule, loaded, *pair), dst, build.mul(x, word(rule.dst.size)))
