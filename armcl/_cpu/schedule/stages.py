"""The ways to move one block: with one kernel, or with two and scratch between them."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from armcl._cpu import kernels
from armcl._cpu.codegen.tiles import TILE_SIZES, lane_elements
from armcl._cpu.kernels import runs
from armcl._cpu.kernels.family import Block, Stage
from armcl._cpu.walk.loops import CutLoop, cut, pitch
from armcl._plan.extents import ceil_div

_FILES = [import_module(f"{kernels.__name__}.{file.name}") for file in pkgutil.iter_modules(kernels.__path__)]
_OFFERS: list[tuple[float, Callable[[Block], Stage | None]]] = sorted(
    [
        (getattr(file, "WORTH_ASKING", 0), file.offer)
        for file in _FILES
        if file is not runs and hasattr(file, "offer")
    ],
    key=lambda offer: offer[0],
)

# Above this many cycles a byte, two transpositions are worth planning. Estimated on Zen 3.
COSTLY = 0.19
FEW_CYCLES = 2000  # A block that takes fewer is not worth an offer that takes tens of microseconds.


def fastest(loops: list[CutLoop], size: int, width: int) -> Stage:
    """The single kernel with the fewest cycles, on registers of `width` bytes."""
    block = Block(loops, size, width)
    best = runs.offer(block)
    for least, offer in _OFFERS:
        if least and (best.cycles < least * block.total * block.size or best.cycles < FEW_CYCLES):
            break
        stage = offer(block)
        if stage and stage.cycles < best.cycles:
            best = stage
    return best


def once_or_twice(loops: list[CutLoop], size: int, width: int, nbytes: int) -> list[Stage]:
    """`fastest` for a block of `nbytes`, or two transpositions if they take fewer cycles."""
    one = fastest(loops, size, width)
    two = twice(loops, size, width) if one.cycles > COSTLY * nbytes and one.size in TILE_SIZES else []
    return two if two and two[0].cycles + two[1].cycles < one.cycles else [one]


def twice(loops: list[CutLoop], size: int, width: int) -> list[Stage]:
    """Two transpositions, for a block whose two contiguous sides share loops.

    A register transposition needs a lane of the source and a lane of the destination made of different
    loops. Call the loops of both lanes the core. The first stage lays the rest of the block innermost in
    scratch, and the second takes it out again; the rest shares no loop with either lane.
    """
    block = Block(loops, size, width)
    taken, size = dict.fromkeys(block.loops, 1), block.size
    for chain in (block.across, block.down):
        need = lane_elements(size)
        for loop in chain:
            taken[loop] = max(taken[loop], loop.extent if loop.extent < 2 * need else need)
            if loop.extent >= need:
                break
            need = ceil_div(need, loop.extent)
    rest = [cut(loop, piece) for loop, piece in taken.items()]
    core = [CutLoop(piece, loop.src, loop.dst) for loop, piece in taken.items()]
    first, second, stride = [], [], size
    for extent, src, dst, src_back, dst_back in rest + core:
        first.append(CutLoop(extent, src, stride, src_back, 0))
        second.append(CutLoop(extent, stride, dst, 0, dst_back))
        stride *= extent
    return [fastest(first, size, width), fastest(second, size, width)]


def gathered(loops: list[CutLoop], size: int, width: int) -> list[Stage]:
    """A plain copy into scratch and a kernel out of it, for a block whose rows crowd the cache."""
    block = Block(loops, size, width)
    size = stride = run = block.size
    first, second = [], []
    for loop in sorted(block.loops, key=lambda loop: abs(loop.src)):
        if loop.src != run and run:
            stride, run = pitch(stride), 0
        first.append(CutLoop(loop.extent, loop.src, stride))
        second.append(CutLoop(loop.extent, stride, loop.dst))
        stride, run = stride * loop.extent, run * loop.extent
    return [runs.offer(Block(first, size, width)), fastest(second, size, width)]
