"""Normalise a row of 4-byte pixels, and store its channels where the result has them."""

from functools import cache

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import copy_bytes
from armcl._cpu.emit import Emitter, Value, emitted, vector, word
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.tasks import ConstantTable
from armcl._images.plan import ResizePlan, ResultStrides
from armcl._plan.op import Rule
from armcl._plan.records import Record

PIXELS = 16  # At a time.
# How a row of the result lies. One that is strided or short is made as planes in scratch, and then copied.
ONE_PLANE, PLANAR, PACKED, STRIDED = range(4)


class ResultForm(Record):
    layout: int
    width: int
    channels: int
    strides: ResultStrides


def form_of(plan: ResizePlan) -> ResultForm:
    channels, strides, size = len(plan.order), plan.strides, plan.rule.dst.size
    if plan.width < PIXELS:
        layout = STRIDED
    elif strides.column == size:
        layout = PLANAR if channels > 1 else ONE_PLANE
    elif channels == 3 and strides.channel == size and strides.column == 3 * size:
        layout = PACKED
    else:
        layout = STRIDED
    return ResultForm(layout=layout, width=plan.width, channels=channels, strides=strides)


@cache
def row_storer(rule: Rule) -> int:
    code, size = code_of(rule), rule.dst.size

    def store_row(
        form: ResultForm, pixels: int, shifts: int, dst: int, constants: ConstantTable, scratch: int
    ) -> None:
        layout, width, plane_stride, to = form.layout, form.width, form.strides.channel, dst
        if form.layout == STRIDED:
            layout, width = PLANAR if form.channels > 1 else ONE_PLANE, max(width, PIXELS)
            to, plane_stride = scratch, width * size
        store_pixels(code, layout, width, pixels, shifts, constants, to, plane_stride)
        if form.layout == STRIDED:
            for c in range(form.channels):
                dense, strided, stride = (
                    to + c * plane_stride,
                    dst + c * form.strides.channel,
                    form.strides.column,
                )
                for x in range(form.width):
                    copy_bytes(strided + x * stride, dense + x * size, size)

    return routine(store_row, code)


@emitted(constants=1)
def store_pixels(
    emit: Emitter,
    code: int,
    layout: Value,
    width: Value,
    pixels: Value,
    shifts: Value,
    constants: ConstantTable,
    dst: Value,
    plane_stride: Value,
) -> None:
    """Byte `c` of `shifts` is the first bit of channel `c` in a pixel."""
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, PIXELS)
    size = rule.dst.size

    def mean_and_scale(c: int) -> list[Value]:
        if not rule.pair_size:
            return []
        one = Lanes(emit, 1).floats(rule.work.size)
        mean = emit.load(one, constants.a, build.mul(constants.a_step, word(c)))
        scale = emit.load(one, constants.b, build.mul(constants.b_step, word(c)))
        return [lanes.repeated(mean), lanes.repeated(scale)]

    def shift_of(c: int) -> Value:
        return emit.splat(build.and_(build.lshr(shifts, word(8 * c)), word(255)), lanes.ints(4))

    for case in emit.switch(layout, (ONE_PLANE, PLANAR, PACKED)):
        channels = [(shift_of(c), mean_and_scale(c)) for c in range(1 if case == ONE_PLANE else 3)]
        # Steps are moved back, so that all stores to a plane but the first and the last are aligned.
        back = word(0) if case == PACKED else build.and_(build.udiv(dst, word(size)), word(PIXELS - 1))
        last = build.sub(width, word(PIXELS))
        with emit.walk(build.neg(back), width, PIXELS) as step:
            x = emit.greater(emit.lesser(step, last), word(0))
            loaded = emit.load(vector(PIXELS, 4), pixels, build.mul(x, word(4)))
            values = [
                lanes.convert(rule, lanes.resize(build.lshr(loaded, shift), 1), *pair)
                for shift, pair in channels
            ]
            if case == PACKED:
                planes = emit.join(values)
                picks = [c * PIXELS + pixel for pixel in range(PIXELS) for c in range(3)]
                emit.store(emit.shuffle(planes, planes, picks), dst, build.mul(x, word(3 * size)))
            else:
                for c, plane in enumerate(values):
                    emit.store(
                        plane, build.add(dst, build.mul(plane_stride, word(c))), build.mul(x, word(size))
                    )
