"""Two to four planes become packed pixels, or the other way round."""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, stack, words
from armcl._cpu.emit import Emitter, Table, Value, emitted, inlined, vector, word
from armcl._cpu.kernels.family import Block, Repeats, Stage, is_even, keep_offsets
from armcl._cpu.machine import HOST, LANE
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import DST, SRC, CutLoop, volume
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.extents import ceil_div

SIZES, CHANNELS = (1, 2, 4, 8), (2, 3, 4)
_WIDTH = HOST.vector
ALPHA = 5  # Stands for 3 channels in pixels of 4, which are de-interleaved as well.


def offer(block: Block) -> Stage | None:
    across, down, size = block.across, block.down, block.size
    if not (across and down and size in SIZES):
        return None
    found = []
    for k in (1, 2):
        if len(down) > k and down[k].src == size and volume(down[:k]) in CHANNELS:
            found += _stages(Interleave, block, down[:k], down[k])
        if len(across) > k and across[k] is down[0] and across[k].src > 0 and volume(across[:k]) in CHANNELS:
            found += _stages(Deinterleave, block, across[:k], across[k])
    if down[0].src == 4 * size and volume(across) == 3:
        found += _stages(Deinterleave, block, across[:], down[0], alpha=1)
    return min(found, key=lambda stage: stage.cycles) if found else None


def _stages(
    kind: type[Stage], block: Block, channels: list[CutLoop], pixels: CutLoop, alpha: int = 0
) -> list[Stage]:
    n, c = LANE // block.size, volume(channels)
    if pixels.extent < n + alpha or not is_even(pixels):
        return []
    wide = block.lanes if pixels.extent >= n * block.lanes + alpha else 1
    row = ceil_div(pixels.extent, n * wide) * (c * (c + alpha + 1) / 2 + 1) + 6
    stage = kind(
        row * block.total / (c * pixels.extent), block.size, block.loops, [pixels], channels, (wide, 1)
    )
    return [stage if kind is Interleave else stage.read_forwards()]


class WeaveTable(Repeats):
    code: int
    count: int  # The pixels of a row.
    planes: int  # The address of their offsets.


class Interleave(Stage):
    """`inner` is the pixels, and `outer` the channels."""

    name = "interleave"

    def kernel(self) -> int:
        return interleaver(self.size)

    def record(self, store: Store) -> tuple[Repeats, int]:
        return WeaveTable(
            code=_code(volume(self.outer), self.lanes[0]),
            count=self.inner[0].extent,
            planes=keep_offsets(store, self.outer, SRC),
        ), 1


class Deinterleave(Stage):
    name = "deinterleave"

    def kernel(self) -> int:
        return _kernel(self.size, HOST.vector, 0)

    def record(self, store: Store) -> tuple[Repeats, int]:
        (count, step, *_), channels = self.inner[0], volume(self.outer)
        kind = ALPHA if step > channels * self.size else channels
        return WeaveTable(
            code=_code(kind, self.lanes[0]), count=count, planes=keep_offsets(store, self.outer, DST)
        ), 1


def interleaver(size: int) -> int:
    """The kernel of `Interleave`, for planes that are known only when it runs."""
    return _kernel(size, HOST.vector, 1)


@inlined
def interleave_row(kernel: int, channels: int, pixels: int, size: int, planes: Table, dst: int) -> None:
    """Call `interleaver(size)` once, on planes at these addresses. A row is at least a lane long."""
    table, zero = local(WeaveTable), stack(1)
    zero[0] = 0
    table.repeats, table.pump_every = 1, 0
    table.reads = table.writes = address_of(zero)
    table.code = _code(channels, 1 + (pixels * size >= _WIDTH > LANE))
    table.count, table.planes = pixels, address_of(planes)
    call(kernel, table, 0, dst, 0)


@inlined
def _code(channels: int, lanes: int) -> int:
    return 2 * channels + (lanes > 1)


@cache
def _kernel(size: int, width: int, interleave: int) -> int:
    def weave_planes(table: WeaveTable, src: int, dst: int, state: State) -> None:
        reads, writes, left = words(table.reads), words(table.writes), table.pump_every
        code, count, planes = table.code, table.count, table.planes
        for r in range(table.repeats):
            weave_row(size, width, interleave, code, count, src + reads[r], dst + writes[r], planes)
            left -= 1
            if left == 0:
                left = table.pump_every
                pump(state)

    return routine(weave_planes, size, width, interleave)


@emitted(constants=3)
def weave_row(
    emit: Emitter,
    size: int,
    width: int,
    interleave: int,
    code: Value,
    count: Value,
    src: Value,
    dst: Value,
    planes: Value,
) -> None:
    """Move `count` pixels between a packed row and planes, which lie `planes[channel]` from their side.

    `code` gives the channels, or `ALPHA`, and the lanes in a step.
    """
    planar, packed = (src, dst) if interleave else (dst, src)
    kinds = CHANNELS if interleave else (*CHANNELS, ALPHA)
    shapes = {_code(c, lanes): (c, lanes) for c in kinds for lanes in sorted({1, width // LANE})}
    for case in emit.switch(code, shapes):
        channels, lanes = shapes[case]
        n = lanes * LANE // size
        if channels == ALPHA:
            _drop_alpha(emit, size, n, count, src, [emit.ir.add(dst, emit.nth(planes, c)) for c in range(3)])
            continue
        starts = [emit.ir.add(planar, emit.nth(planes, c)) for c in range(channels)]
        with emit.steps(count, n) as pixel:
            in_plane, in_packed = emit.ir.mul(pixel, word(size)), emit.ir.mul(pixel, word(size * channels))
            if interleave:
                loaded = [emit.load(vector(n, size), start, in_plane) for start in starts]
                loaded += loaded[-1:] * (channels % 2)
                half = len(loaded) // 2
                picks = [i % channels * n + i // channels for i in range(n * channels)]
                woven = emit.shuffle(emit.join(loaded[:half]), emit.join(loaded[half:]), picks)
                emit.store(woven, packed, in_packed)
            else:
                woven = emit.load(vector(n * channels, size), packed, in_packed)
                for c, start in enumerate(starts):
                    emit.store(emit.shuffle(woven, woven, range(c, n * channels, channels)), start, in_plane)


def _drop_alpha(emit: Emitter, size: int, n: int, count: Value, src: Value, planes: list[Value]) -> None:
    """Three channels of pixels that have room for four. A load for the first would begin before it."""

    def move(pixel: Value) -> None:
        loaded = emit.load(
            vector(4 * n, size), emit.ir.sub(src, word(size)), emit.ir.mul(pixel, word(4 * size))
        )
        for c, plane in enumerate(planes, 1):
            emit.store(
                emit.shuffle(loaded, loaded, range(c, 4 * n, 4)), plane, emit.ir.mul(pixel, word(size))
            )

    for c, plane in enumerate(planes):
        emit.store(emit.load(vector(1, size), src, c * size), plane)
    emit.steps_after_first(count, n, move)
