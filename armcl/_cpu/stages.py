"""Choose the kernels that move one block.

Each family says whether it can do a block's loops and in about how many cycles; the cheapest wins.
The cycle counts are instruction counts, weighted for a core that issues two vector operations a cycle.
"""

from collections import Counter
from operator import itemgetter
from typing import NamedTuple

from armcl._cpu import shapes
from armcl._cpu.machine import LANE, LINE, PAGE
from armcl._cpu.walk.loops import Steps, cut, pitch, src_offsets, volume
from armcl._plan.conversion import Rule

# With more rows than this in one cache set, a tile of lines reads whole lines. Measured on Zen 3.
CROWDED = 6
PIVOT_CYCLES = 12  # Above this many cycles a line, two transpositions are considered. Measured on Zen 3.


class Constants(NamedTuple):
    """Where a stage that converts finds its constants, in a table that is made for it.

    The table lists each channel's constant `within` times over, and the whole of that `around` times.
    """

    repeats: list[Steps]  # The stage's, through the table.
    vary: bool  # Whether a row runs along the table, or has one constant.
    within: int
    around: int


class Stage(NamedTuple):
    """One kernel call, which moves `size`-byte elements over `inner`, `outer` and `repeats` together.

    | family       | inner                          | outer                            |
    |--------------|--------------------------------|----------------------------------|
    | runs         | the longest loop               |                                  |
    | transpose    | contiguous in the destination  | contiguous in the source         |
    | lines        | whole lines of the destination | contiguous in the source         |
    | interleave   | the pixels                     | the channels                     |
    | deinterleave | the pixels                     | the channels                     |
    | pick         | contiguous in the destination  |                                  |
    | convert      | contiguous in both             |                                  |
    """

    cycles: float
    family: str
    size: int
    inner: list[Steps]
    outer: list[Steps]
    repeats: list[Steps]
    lanes: tuple[int, int] = (1, 1)  # Taken at a time from `inner` and from `outer`.
    src_start: int = 0
    dst_start: int = 0
    rule: Rule | None = None
    constants: Constants = Constants([], False, 1, 1)

    @property
    def dst_size(self) -> int:
        return self.rule.dst.size if self.rule else self.size

    @property
    def loops(self) -> list[Steps]:
        return self.inner + self.outer + self.repeats


def match(loops: list[Steps], size: int, width: int) -> Stage:
    """The fastest single kernel for a block, on registers of `width` bytes."""
    loops, size = _simplify(loops, size)
    best = _runs(loops, size)
    if size in shapes.TILE_SIZES and loops and loops[0].dst == size:
        for stage in _shuffles(loops, size, width // LANE):
            if stage.cycles < best.cycles:
                best = stage
    return best


def match_or_pivot(loops: list[Steps], size: int, width: int) -> list[Stage]:
    """The fastest kernel for a block, or two if they are faster."""
    one = match(loops, size, width)
    two = pivot(loops, size, width) if one.cycles * LINE > PIVOT_CYCLES * volume(loops) * size else []
    return two if two and two[0].cycles + two[1].cycles < one.cycles else [one]


def match_runs(loops: list[Steps], size: int) -> Stage:
    """The general kernel for a block."""
    return _runs(*_simplify(loops, size))


def match_lines(block: list[Steps], run: int, size: int, width: int) -> Stage | None:
    """The kernel that streams a block over bytes, whose runs are whole lines, in elements of `size`."""
    rows = [loop for loop in block if loop.dst < run]
    rest = [loop for loop in block if loop.dst >= run]
    if rows[0].dst == 1 and size > 1:
        rows[0] = Steps(rows[0].extent // size, size, size)
    columns = _src_chain([loop for loop in rest if loop.src > 0], size) if size < LANE else []
    n, lanes = shapes.lane_elements(size), LINE // LANE
    if not rest or volume(columns) < n:
        return None
    repeats = sorted([loop for loop in rest if loop not in columns], key=lambda loop: abs(loop.src))
    wide = volume(columns) >= n * lanes and (width == LINE or crowding(rows) > CROWDED)
    return Stage(0, "lines", size, rows, columns, repeats, (lanes, lanes if wide else 1))


def pivot(loops: list[Steps], size: int, width: int) -> list[Stage]:
    """Two transpositions through scratch, for a block whose two contiguous sides share loops.

    A register transposition needs a lane of the source and a lane of the destination made of different
    loops. Call the loops of both lanes the core. The first stage lays the rest of the block innermost in
    scratch, and the second takes it out again; the rest shares no loop with either lane.
    """
    loops, size = _simplify(loops, size)
    if size not in shapes.TILE_SIZES:
        return []
    taken = dict.fromkeys(loops, 1)
    for chain in (_src_chain(loops, size), _dst_chain(loops, size)):
        need = shapes.lane_elements(size)
        for loop in chain:
            taken[loop] = max(taken[loop], loop.extent if loop.extent < 2 * need else need)
            if loop.extent >= need:
                break
            need = -(-need // loop.extent)
    rest = [cut(loop, piece) for loop, piece in taken.items()]
    core = [Steps(piece, loop.src, loop.dst) for loop, piece in taken.items()]
    first, second, stride = [], [], size
    for extent, src, dst, src_back, dst_back in rest + core:
        first.append(Steps(extent, src, stride, src_back, 0))
        second.append(Steps(extent, stride, dst, 0, dst_back))
        stride *= extent
    return [match(first, size, width), match(second, size, width)]


def crowding(rows: list[Steps]) -> int:
    """How many rows of one band fall into one set of the nearest cache, at the most."""
    band = [Steps(min(extent, shapes.BAND), src, 0) for extent, src, *_ in rows]
    lines = {offset // LINE for offset in src_offsets(band)[: shapes.BAND]}
    return max(Counter([line % (PAGE // LINE) for line in lines]).values())


def gathered(loops: list[Steps], size: int, width: int) -> list[Stage]:
    """A plain copy into scratch and a transposition out of it, for a block whose rows crowd the cache."""
    loops, size = _simplify(loops, size)
    first, second, stride, run = [], [], size, size
    for loop in sorted(loops, key=lambda loop: abs(loop.src)):
        if loop.src != run and run:
            stride, run = pitch(stride), 0
        first.append(Steps(loop.extent, loop.src, stride))
        second.append(Steps(loop.extent, stride, loop.dst))
        stride, run = stride * loop.extent, run * loop.extent
    return [match_runs(first, size), match(second, size, width)]


def _simplify(loops: list[Steps], size: int) -> tuple[list[Steps], int]:
    """Sort by destination stride, merge neighbours, and make a run that both sides share the element."""
    merged: list[Steps] = []
    for loop in sorted(loops, key=itemgetter(2)):
        extent, src, dst, src_back, dst_back = loop
        if extent == 1:
            continue
        if not (src_back or dst_back):
            if src == dst == size and not merged:
                size *= extent
                continue
            if merged:
                n, inner_src, inner_dst, src_back, dst_back = merged[-1]
                if src == n * inner_src and dst == n * inner_dst and not (src_back or dst_back):
                    merged[-1] = Steps(n * extent, inner_src, inner_dst)
                    continue
        merged.append(loop)
    return merged, size


def _even(loops: list[Steps]) -> list[Steps]:
    return [loop for loop in loops if not (loop.src_back or loop.dst_back)]


def _src_chain(loops: list[Steps], size: int) -> list[Steps]:
    """The loops that together cover one unbroken piece of the source, in either direction."""
    return _chain({abs(loop.src): loop for loop in loops if not loop.src_back}, size)


def _dst_chain(loops: list[Steps], size: int) -> list[Steps]:
    return _chain({loop.dst: loop for loop in loops if not loop.dst_back}, size)


def _chain(by_stride: dict[int, Steps], run: int) -> list[Steps]:
    chain = []
    while run in by_stride:
        chain.append(by_stride[run])
        run *= by_stride[run].extent
    return chain


def _runs(loops: list[Steps], size: int) -> Stage:
    # A long inner loop hides the cost of starting it; between two long ones, write in order.
    inner = max(_even(loops), key=lambda loop: min(loop.extent, 8), default=Steps(1, 0, 0))
    repeats = [loop for loop in loops if loop is not inner]
    moves = 1 if size & (size - 1) == 0 and size <= LINE else max(2, size / LINE + 1)
    return Stage(volume(repeats) * (inner.extent * moves + 4), "runs", size, [inner], [], repeats)


def _shuffles(loops: list[Steps], size: int, lanes: int) -> list[Stage]:
    """Every way to do the block in registers of `lanes` lanes."""
    across, down = _src_chain(loops, size), _dst_chain(loops, size)
    total, n = volume(loops), shapes.lane_elements(size)
    found: list[tuple[float, str, list[Steps], list[Steps], tuple[int, int]]] = []

    def weave(family: str, channels: list[Steps], pixels: Steps, alpha: int = 0) -> None:
        if size in shapes.WEAVE_SIZES and pixels.extent >= n + alpha and _even([pixels]):
            c, wide = volume(channels), lanes if pixels.extent >= n * lanes + alpha else 1
            row = -(-pixels.extent // (n * wide)) * (c * (c + alpha + 1) / 2 + 1) + 6
            found.append((row * total / (c * pixels.extent), family, [pixels], channels, (wide, 1)))

    for k in (1, 2):
        if len(down) > k and down[k].src == size and volume(down[:k]) in shapes.CHANNELS:
            weave("interleave", down[:k], down[k])
        if len(across) > k and across[k] is loops[0] and across[k].src > 0:  # noqa: SIM102
            if volume(across[:k]) in shapes.CHANNELS:
                weave("deinterleave", across[:k], across[k])

    row = loops[0]
    if volume(across) == 3 and row.src == 4 * size:
        weave("deinterleave", across, row, alpha=1)
    if size in shapes.WEAVE_SIZES and row.src / size in shapes.PICKS and row.extent > n and _even([row]):
        wide = lanes if row.extent > n * lanes else 1
        cycles = -(-row.extent // (n * wide)) * (2 * abs(row.src) / size + 1) + 8
        found.append((cycles * total / row.extent, "pick", [row], [], (wide, 1)))

    columns = 1
    for k, loop in enumerate(across, 1):
        if loop.src < 0 and loop.dst_back:
            break
        if loop in down:
            down = down[: down.index(loop)]
        columns, rows = columns * loop.extent, volume(down)
        if rows < n:
            break
        if columns >= n:
            cycles, tile = _tiling(rows, columns, n, lanes)
            found.append((cycles * total / (rows * columns), "transpose", down, across[:k], tile))

    if not found:
        return []
    cycles, family, inner, outer, tile = min(found, key=itemgetter(0))
    repeats = [loop for loop in loops if loop not in inner and loop not in outer]
    stage = Stage(cycles, family, size, inner, outer, repeats, tile)
    return [stage if family == "interleave" else _read_forwards(stage)]


def _tiling(rows: int, columns: int, n: int, lanes: int) -> tuple[float, tuple[int, int]]:
    """The cheapest cover of a rectangle by tiles whose sides are `n` or `n * lanes` elements."""
    options = []
    for down in (1, lanes) if rows >= n * lanes else (1,):
        for across in (1, lanes) if columns >= n * lanes else (1,):
            both = min(down, across)
            shuffles = n * both * ((n * both).bit_length() - 1)
            tile = 0.7 * n * down + n * across + shuffles / 2 + 4
            options.append((-(-rows // (n * down)) * -(-columns // (n * across)) * tile, (down, across)))
    return min(options)


def _read_forwards(stage: Stage) -> Stage:
    """Reverse the flipped loops of the source side; its destination offsets are a table, in any order."""
    outer, src_start, dst_start = [], 0, 0
    for loop in stage.outer:
        if loop.src < 0:
            src_start += (loop.extent - 1) * loop.src
            dst_start += (loop.extent - 1) * loop.dst
            loop = Steps(loop.extent, -loop.src, -loop.dst)
        outer.append(loop)
    return stage._replace(outer=outer, src_start=src_start, dst_start=dst_start) if src_start else stage
