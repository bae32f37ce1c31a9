"""A small tile of any loops goes through byte permutes, whose indices are a table.

It is for what no transposition fits: short axes that trade places, and five to fifteen channels. It needs
AVX-512 VBMI, whose permutes take any of 128 bytes, and whose loads and stores take a mask of bytes.
"""

from functools import cache

import numpy as np
from llvmlite import ir

from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, vector, word
from armcl._cpu.isa import ISA
from armcl._cpu.kernels.family import Block, Repeats, Stage, chain, is_even
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import DST, SRC, CutLoop, Words, cut, offsets, volume
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

WORTH_ASKING = 0.14  # Cycles a byte. The tiles that it won on Zen 5 count 0.10 to 0.22.
PAIRS = (1, 2, 3, 4, 6, 8)  # Of registers that hold a tile's source.
RUNS = (LINE // 2, LINE, 2 * LINE, 4 * LINE)  # The unbroken bytes that a tile may aim for on one side.
MOST_STORES = 32


def offer(block: Block) -> Stage | None:
    if block.lanes * LANE != LINE or block.size > LANE or not ISA.permutes_bytes:
        return None
    size, even = block.size, [loop for loop in block.loops if is_even(loop)]
    sides = chain(even, SRC, size), chain(even, DST, size)
    reads, writes = ({_first(loops, size, run) for run in RUNS} for loops in sides)
    best = None
    for read, written in [(read, written) for read in sorted(reads) for written in sorted(writes)]:
        taken = dict(zip(sides[0], read, strict=False))
        for loop, piece in zip(sides[1], written, strict=False):
            taken[loop] = max(piece, taken.get(loop, 1))
        loads, stores = (_registers(loops, taken, size) for loops in sides)
        pairs = next((count for count in PAIRS if 2 * count >= loads), 0)
        if pairs and stores <= MOST_STORES:
            tiles = volume([cut(loop, taken[loop]) if loop in taken else loop for loop in block.loops])
            cycles = tiles * (4 + 3 * pairs + stores * (1.5 + 1.2 * pairs))
            if best is None or cycles < best[0]:
                best = cycles, taken
    if best is None:
        return None
    cycles, taken = best
    stage = Shuffle(cycles, size, [], [CutLoop(n, loop.src, loop.dst) for loop, n in taken.items()], [])
    rest = [cut(loop, taken[loop]) if loop in taken else loop for loop in block.loops]
    stage.repeats = [loop for loop in rest if loop.extent > 1]
    return stage


def _first(loops: list[CutLoop], run: int, target: int) -> tuple[int, ...]:
    """How much of each loop of a chain makes a run of at most `target` bytes."""
    pieces = []
    for loop in loops:
        if target // run < 2:
            break
        pieces.append(min(loop.extent, target // run))
        run *= loop.extent
    return tuple(pieces)


def _registers(loops: list[CutLoop], taken: dict[CutLoop, int], size: int) -> int:
    """How many cover one side of a tile, at the most."""
    run = nbytes = size
    for piece in taken.values():
        nbytes *= piece
    for loop in loops:
        run *= taken.get(loop, 1)
        if taken.get(loop, 1) < loop.extent:
            break
    return nbytes // run * ceil_div(run, LINE)


class Access(Record):
    """A masked load or store of one register."""

    offset: int
    mask: int


class ShuffleTable(Repeats):
    pairs: int  # Of registers that are loaded.
    loads: int
    store_count: int
    stores: int


class Shuffle(Stage):
    """`inner` is the tile. Each load is an `Access`. Each store is one too, then a mask of the bytes
    that come from each later pair of registers, and then a line of indices within their pairs.
    """

    name = "shuffle"

    def kernel(self) -> int:
        return _kernel()

    def record(self, store: Store) -> tuple[Repeats, int]:
        loops = [CutLoop(self.size, 1, 1), *self.inner]
        (loads, sources), (stores, places) = (_cover(offsets(loops, side)) for side in (SRC, DST))
        pairs = next(count for count in PAIRS if 2 * count >= len(loads))
        picks = np.zeros((len(stores), LINE), np.int64)
        picks.flat[places] = sources
        masks = _bits(picks[:, None] // (2 * LINE) == np.arange(1, pairs)[:, None])
        indices = (picks % (2 * LINE)).astype(np.uint8).view(np.int64)
        loads = np.concatenate([loads, np.tile([loads[0, 0], 0], (2 * pairs - len(loads), 1))])
        table = ShuffleTable(
            pairs=pairs,
            loads=store.keep(loads.tobytes()),
            store_count=len(stores),
            stores=store.keep(np.hstack([stores, masks, indices]).tobytes()),
        )
        return table, 1

    def chop(self, burst: int) -> None:
        """It pumps between tiles."""


def _cover(touched: Words) -> tuple[Words, Words]:
    """Registers over these offsets, as an offset and a mask each; and the place of each byte among them."""
    ordered, starts, at = np.sort(touched), [], 0
    while at < len(ordered):
        starts.append(ordered[at])
        at = int(ordered.searchsorted(starts[-1] + LINE))
    first = np.array(starts)
    register = first.searchsorted(touched, "right") - 1
    places, used = register * LINE + touched - first[register], np.zeros((len(first), LINE), bool)
    used.flat[places] = True
    return np.stack([first, _bits(used)], 1), places


def _bits(flags: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]) -> Words:
    return np.packbits(flags, -1, "little").view(np.int64)[..., 0]


@cache
def _kernel() -> int:
    def shuffle_block(table: ShuffleTable, src: int, dst: int, state: State) -> None:
        first, every = 0, table.pump_every or table.repeats
        while first < table.repeats:
            count = min(every, table.repeats - first)
            reads, writes = table.reads + 8 * first, table.writes + 8 * first
            shuffle_tiles(
                table.pairs, table.loads, table.store_count, table.stores, count, reads, writes, src, dst
            )
            first += count
            if table.pump_every:
                pump(state)

    return routine(shuffle_block)


@emitted()
def shuffle_tiles(
    emit: Emitter, code: Value, loads: Value, count: Value, stores: Value, *tiles: Value
) -> None:
    repeats, reads, writes, src, dst = tiles
    build, line, flags = emit.ir, vector(LINE), ir.VectorType(ir.IntType(1), LINE)

    def masked(address: Value, entry: Value) -> tuple[Value, Value, Value]:
        access = emit.record(Access, entry)
        return emit.pointer(address, line, access.offset), I32(1), build.bitcast(access.mask, flags)

    for pairs in emit.switch(code, PAIRS):
        each = Access.nbytes + 8 * (pairs - 1) + LINE
        with emit.walk(word(0), build.mul(repeats, word(8)), 8) as r:
            here, there = (build.add(at, emit.load(I64, by, r)) for at, by in ((src, reads), (dst, writes)))
            held = [
                emit.external(
                    "llvm.masked.load.v64i8.p0",
                    line,
                    *masked(here, build.add(loads, word(i * Access.nbytes))),
                    line(None),
                )
                for i in range(2 * pairs)
            ]
            with emit.walk(stores, build.add(stores, build.mul(count, word(each))), each) as entry:
                picks = emit.load(line, entry, each - LINE)
                result, *others = (
                    ISA.permute_bytes(emit, low, high, picks)
                    for low, high in zip(held[::2], held[1::2], strict=True)
                )
                for i, other in enumerate(others):
                    from_other = emit.load(I64, entry, Access.nbytes + 8 * i)
                    result = build.select(build.bitcast(from_other, flags), other, result)
                emit.external("llvm.masked.store.v64i8.p0", ir.VoidType(), result, *masked(there, entry))
