"""What was measured on each kind of core. Any values give right results; these give speed."""

from typing import NamedTuple


class Prices(NamedTuple):
    """Nanoseconds of one thread for each thing that `schedule/costs.py` counts. `tools/refit.py` prints them.

    Near is beyond the private caches, and far is beyond the shared one too. A jump is the start of an
    unbroken piece, which the hardware cannot foresee. Crowded lines share too few sets of the nearest cache.
    """

    cycle: float  # Of a kernel...
    hidden_cycle: float  # ...and of one that runs while its prefetches wait for memory.
    block: float
    line: float  # Read or written, anywhere.
    spilled_line: float  # Of scratch that outgrows the nearest cache.
    prefetch: float
    near_read: float
    far_read: float
    near_jump: float
    far_jump: float
    fetched_jump: float
    crowded_read: float
    crowded_fetch: float
    near_write: float  # Through the caches.
    far_write: float
    near_write_jump: float
    far_write_jump: float
    fetched_write_jump: float
    crowded_write: float
    scratch_line: float  # Streamed from scratch.
    scratch_run: float
    register_line: float  # Streamed from registers.
    register_run: float
    crowded_run: float


class Tuning(NamedTuple):
    """Sizes are in bytes."""

    lead: int  # How far prefetches run ahead.
    burst: int  # What moves between two pumps: less costs instructions, and more stalls the core.
    streamed_burst: int  # The same, when streaming from registers.
    panel_runs: int  # How many runs a panel of such blocks begins. Each may lie in a page of its own.
    shared_cache: int  # The most of it that is quicker than memory.
    prices: Prices


# Also for every core that has not been measured. Sizes are from grids over random shapes and both suites on
# 2 cores of Zen 3 and Zen 4; prices were fitted on 2 Zen 5 cores.
ZEN = Tuning(
    lead=32768,
    burst=2048,
    streamed_burst=1024,
    panel_runs=8192,
    shared_cache=28 << 20,
    prices=Prices(
        cycle=0.3,
        hidden_cycle=0,
        block=0,
        line=0.26,
        spilled_line=0.16,
        prefetch=0.88,
        near_read=0,
        far_read=1.1,
        near_jump=0.37,
        far_jump=1.0,
        fetched_jump=0,
        crowded_read=0.52,
        crowded_fetch=0,
        near_write=0.54,
        far_write=4.7,
        near_write_jump=4.0,
        far_write_jump=16.0,
        fetched_write_jump=0.033,
        crowded_write=5.0,
        scratch_line=2.1,
        scratch_run=0,
        register_line=0.069,
        register_run=1.3,
        crowded_run=1.3,
    ),
)

# Intel's cores have about a dozen buffers for all prefetches, streamed lines and misses of the first level
# together, so requests come few at a time; and a panel keeps to the pages that the TLB holds. Sizes are from
# the same grids on 2 Ice Lake cores; prices were fitted on 2 and on 16 cores of a Xeon with 2 MB of L2.
INTEL = Tuning(
    lead=8192,
    burst=512,
    streamed_burst=512,
    panel_runs=2048,
    shared_cache=16 << 20,
    prices=Prices(
        cycle=0.71,
        hidden_cycle=0,
        block=0,
        line=3.8,
        spilled_line=2.5,
        prefetch=2.1,
        near_read=0,
        far_read=0.45,
        near_jump=4.1,
        far_jump=0.091,
        fetched_jump=0,
        crowded_read=0,
        crowded_fetch=0,
        near_write=11.0,
        far_write=1.0,
        near_write_jump=0.084,
        far_write_jump=300.0,
        fetched_write_jump=0,
        crowded_write=5.9,
        scratch_line=5.9,
        scratch_run=0.017,
        register_line=0,
        register_run=2.8,
        crowded_run=0.18,
    ),
)
