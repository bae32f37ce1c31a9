"""How finely a large copy mixes its shuffles with its traffic, which depends on the kind of core."""

from math import inf
from typing import NamedTuple


class Grain(NamedTuple):
    """Sizes are in bytes. The defaults come from grids over random shapes and both suites on 2 cores of Zen 3
    and Zen 4. There, a block and its two buffers of scratch take a small part of the second cache level.
    """

    block: int = 49152  # Of a block that is streamed from scratch...
    run: int = 512  # ...and of its unbroken pieces in the destination.
    narrowed: int = 1  # The fewest elements in a source row that is converted to a narrower type.
    pivot_block: int = 16384  # Of a block that takes two transpositions.
    direct_block: int = 20480  # Of one that is streamed from registers.
    direct_runs: int = 8192  # How many runs a sweep of those begins. Each may lie in a page of its own.
    far_pitch: float = inf  # Long columns this far apart are written two lines at a time.
    lead: int = 32768  # How far prefetches run ahead.
    tick: int = 2048  # What moves between two ticks: less costs instructions, and more makes bursts.
    direct_tick: int = 1024
    piece: int = 2048  # What one tick streams of a long run.


COARSE = Grain()

# Intel's cores have about a dozen buffers for all prefetches, streamed lines and misses of the first level
# together. So scratch stays in that level, and requests come few at a time; and a sweep keeps to the pages
# that the TLB holds. From grids over the same cases on 2 Ice Lake cores, where `field` and random shapes
# gain an eighth over `COARSE`, and large matrices a quarter.
FINE = Grain(
    block=8192,
    run=256,
    narrowed=256,
    pivot_block=8192,
    direct_block=8192,
    direct_runs=2048,
    far_pitch=16384,
    lead=8192,
    tick=512,
    direct_tick=512,
    piece=512,
)
