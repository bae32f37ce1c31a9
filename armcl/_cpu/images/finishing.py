"""Convert a row of 4-byte pixels, and store its channels where the result has them."""

from functools import cache

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import copy_bytes
from armcl._cpu.emit import Emitter, Table, Value, operation, vector, word
from armcl._cpu.runtime.jit import routine
from armcl._plan.op import Rule

PIXELS = 16  # At a time.
ONE_PLANE, PLANES, PACKED, STRIDED = range(4)
# The words that a finisher reads, at the start of a job's table. `SPARE` is where scratch has three rows.
WAY, WIDTH, CHANNELS, CHANNEL_STRIDE, STRIDE, SPARE, WORDS = range(7)


def way_for(width: int, channels: int, channel_stride: int, stride: int, size: int) -> int:
    if width >= PIXELS and stride == size:
        return PLANES if channels > 1 else ONE_PLANE
    return (
        PACKED if width >= PIXELS and (channels, channel_stride, stride) == (3, size, 3 * size) else STRIDED
    )


@cache
def finisher(rule: Rule) -> int:
    code, size = code_of(rule), rule.dst.size

    def finish_row(job: Table, pixels: int, shifts: int, dst: int, constants: int, work: int) -> None:
        way, width, apart, to = job[WAY], job[WIDTH], job[CHANNEL_STRIDE], dst
        if way == STRIDED:
            way, width, to = PLANES if job[CHANNELS] > 1 else ONE_PLANE, max(width, PIXELS), work + job[SPARE]
            apart = width * size
        store_pixels(code, way, width, pixels, shifts, constants, to, apart)
        for c in range(job[CHANNELS] if job[WAY] == STRIDED else 0):
            here, there, stride = to + c * apart, dst + c * job[CHANNEL_STRIDE], job[STRIDE]
            for x in range(job[WIDTH]):
                copy_bytes(there + x * stride, here + x * size, size)

    return routine(finish_row, code)


@operation(constants=1)
def store_pixels(emit: Emitter, code: int, way: Value, width: Value, *words: Value) -> None:
    """Byte `c` of `shifts` is the first bit of channel `c` in a pixel. Channels lie `apart` in `dst`."""
    (pixels, shifts, constants, dst, apart), rule = words, rule_of(code)
    build, lanes, size = emit.ir, Lanes(emit, PIXELS), rule.dst.size
    work = ir.VectorType(ir.FloatType() if rule.work.size == 4 else ir.DoubleType(), 1)

    def constant(side: int, c: int) -> Value:
        one = emit.load(
            work, emit.entry(constants, 2 * side), build.mul(emit.entry(constants, 2 * side + 1), word(c))
        )
        return emit.shuffle(one, one, [0] * PIXELS)

    for case in emit.switch(way, (ONE_PLANE, PLANES, PACKED)):
        channels = range(1 if case == ONE_PLANE else 3)
        pairs = [[constant(side, c) for side in (0, 1) if rule.pair_size] for c in channels]
        bits = [
            emit.splat(build.and_(build.lshr(shifts, word(8 * c)), word(255)), vector(PIXELS, 4))
            for c in channels
        ]
        # Steps are moved back, so that all stores to a plane but the first and the last are aligned.
        back = word(0) if case == PACKED else build.and_(build.udiv(dst, word(size)), word(PIXELS - 1))
        last = build.sub(width, word(PIXELS))
        with emit.walk(build.neg(back), width, PIXELS) as step:
            x = build.select(build.icmp_signed("<", step, last), step, last)
            x = build.select(build.icmp_signed("<", x, word(0)), word(0), x)
            loaded = emit.load(vector(PIXELS, 4), pixels, build.mul(x, word(4)))
            values = [
                lanes.convert(rule, lanes.resize(build.lshr(loaded, bits[c]), 1), *pairs[c]) for c in channels
            ]
            if case == PACKED:
                joined = emit.join(values)
                picks = [i % 3 * PIXELS + i // 3 for i in range(3 * PIXELS)]
                emit.store(emit.shuffle(joined, joined, picks), dst, build.mul(x, word(3 * size)))
            for c in channels if case != PACKED else ():
                emit.store(values[c], build.add(dst, build.mul(apart, word(c))), build.mul(x, word(size)))
