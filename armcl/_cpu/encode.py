"""Write the table of one stage, as its kernel in `kernels` reads it."""

from array import array
from typing import NamedTuple

from armcl._cpu import kernels, shapes
from armcl._cpu.machine import HOST, LINE
from armcl._cpu.stages import Stage
from armcl._cpu.walk.loops import cut, dst_offsets, src_offsets, volume


class Store(list["array[int]"]):
    """Tables of words, which live as long as this does."""

    def keep(self, words: list[int]) -> int:
        """The address of a copy of `words`."""
        self.append(table := array("q", words))
        return table.buffer_info()[0]


class Encoded(NamedTuple):
    kernel: int
    table: int
    ticks: int  # How often the kernel ticks in one block.


def chopped(stage: Stage, tick: int) -> Stage:
    """The same stage with long rows cut, since a kernel ticks only between two."""
    if stage.family in ("transpose", "lines", "convert"):
        return stage
    row, each = stage.inner[0], volume(stage.outer) * stage.size
    step = 1 if stage.family == "runs" else LINE // stage.size
    piece = -(-row.extent // max(1, round(row.extent * each / tick)) // step) * step
    if piece >= row.extent:
        return stage
    return stage._replace(inner=[row._replace(extent=piece)], repeats=[cut(row, piece), *stage.repeats])


def encode(stage: Stage, store: Store, tick: int, skip_first: bool = False, channels: int = 1) -> Encoded:
    """The kernel ticks after every `tick` bytes, or never if that is 0.

    `skip_first` sends the first column of a `lines` stage to where the last one will cover it.
    """
    family, size = stage.family, stage.size
    units = volume(stage.repeats)
    offsets = [0] * (2 * units)
    offsets[0::2] = src_offsets(stage.repeats, stage.src_start)
    offsets[1::2] = dst_offsets(stage.repeats, stage.dst_start)
    down, across = (shapes.lane_elements(size) * lanes for lanes in stage.lanes)

    if family == "runs":
        kernel, own = kernels.runs(), [shapes.move_code(size), size, *stage.inner[0][:3]]
    elif family == "transpose":
        kernel, own = kernels.transpose(size, HOST.vector), [shapes.tile_code(*stage.lanes[::-1])]
        for side, tile in ((src_offsets(stage.inner), down), (dst_offsets(stage.outer), across)):
            own += [store.keep(side), len(side) - tile, tile]
            units *= -(-len(side) // tile)
        own.append(max(shapes.BAND - down, 0))
    elif family == "lines":
        side, run = dst_offsets(stage.outer), volume(stage.inner) * size
        strips: list[int] = []
        columns: list[int] = []
        for src, dst in zip(offsets[0::2], offsets[1::2], strict=True):
            for j in [*range(0, len(side) - across, across), len(side) - across]:
                strips += src + j * size, 8 * len(columns)
                columns += [dst + column for column in side[j : j + across]]
        if skip_first:
            columns = [column or columns[-1] for column in columns]
        kernel, own = kernels.lines(size, HOST.vector), [stage.lanes[1], run, store.keep(columns)]
        offsets, units = strips, len(strips) // 2 * run // LINE
    elif stage.rule:
        count, (places, vary, within, around), work = (
            stage.inner[0].extent,
            stage.constants,
            stage.rule.work.size,
        )
        piece = min(tick // max(size, stage.dst_size), count) if tick else count
        kernel = kernels.convert(shapes.rule_code(stage.rule))
        own = [count, piece, size, stage.dst_size, store.keep([work * at for at in src_offsets(places)])]
        own += work * channels * within * around, work * vary
        units, size = units * (count // piece), max(size, stage.dst_size)
    elif family == "pick":
        kernel, (count, step, *_) = kernels.pick(size, HOST.vector), stage.inner[0]
        own = [shapes.weave_code(step // size, stage.lanes[0]), count]
    else:
        planes = (src_offsets if family == "interleave" else dst_offsets)(stage.outer)
        kernel = kernels.weave(size, HOST.vector, int(family == "interleave"))
        alpha = family == "deinterleave" and stage.inner[0].src > len(planes) * size
        kind = shapes.ALPHA if alpha else len(planes)
        own = [shapes.weave_code(kind, stage.lanes[0]), stage.inner[0].extent, store.keep(planes)]

    every = min(units, max(1, round(tick * units / (volume(stage.loops) * size)))) if tick else 0
    table = store.keep([len(offsets) // 2, store.keep(offsets), every, *own])
    return Encoded(kernel, table, every and units // every)
