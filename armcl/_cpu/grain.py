"""How finely a large copy mixes its shuffles with its traffic, which depends on the kind of core."""

from typing import NamedTuple


class Grain(NamedTuple):
    """Sizes in bytes."""

    block: int  # Of a block that is streamed from scratch...
    run: int  # ...and of its unbroken pieces in the destination.
    pivot_block: int  # Of a block that takes two transpositions.
    direct_block: int  # Of one that is streamed from registers.
    lead: int  # How far prefetches run ahead.
    tick: int  # What moves between two ticks: less costs instructions, and more makes bursts.
    direct_tick: int
    piece: int  # What one tick streams of a long run.
    narrowed: int  # The fewest elements, not bytes, in a source row that is converted to a narrower type.


# A block and its two buffers of scratch take a small part of the second cache level. From grids over random
# shapes and both suites on 2 cores of Zen 3 and Zen 4, where pieces of 512 cost 5%.
COARSE = Grain(49152, 512, 16384, 20480, 32768, 2048, 1024, 2048, 1)

# Intel's cores have about a dozen buffers for all prefetches, streamed lines and misses of the first level
# together. So scratch stays in that level, and requests come few at a time. From grids over the same cases
# on 2 Ice Lake cores, where `field` and random shapes gain an eighth over `COARSE`.
FINE = Grain(8192, 256, 8192, 8192, 8192, 512, 512, 512, 256)
