"""How the CPU runs a plan."""

from typing import NamedTuple

from armcl._cpu.kernels.family import Stage
from armcl._cpu.kernels.streamed import Streamed
from armcl._cpu.schedule.streaming import Carry
from armcl._cpu.walk.loops import CutLoop


class Pace(NamedTuple):
    """How prefetches and streamed stores are spread over the work. Sizes are in bytes."""

    lead: int  # How far prefetches run ahead.
    burst: int  # What moves between two pumps: less costs instructions, and more stalls the core.
    streamed_burst: int  # The same, when streaming from registers.
    panel_runs: int  # How many runs a panel of such blocks begins. Each may lie in a page of its own.


# The best in grids over random shapes and both suites: on 2 cores of Zen 3 and Zen 4; of Zen 5; and of Ice
# Lake, which has only about a dozen buffers for all its prefetches, streamed lines and misses.
PACES = Pace(32768, 2048, 1024, 8192), Pace(16384, 1024, 512, 1024), Pace(8192, 512, 512, 2048)
BRISK = PACES[0]


class Schedule(NamedTuple):
    """Equal blocks, each moved by the same stages."""

    block: list[CutLoop]  # The loops of one block, over bytes.
    stages: list[Stage]
    walk: list[CutLoop]  # From block to block, innermost first.
    panel: int = 1  # Blocks that go by before one continues the runs of another.
    fetch: tuple[bool, bool] = (False, False)  # Whether the source and the destination are prefetched.
    run: int = 0  # The length of the runs that are streamed from scratch, if any are.
    carry: Carry | None = None
    pace: Pace = BRISK

    @property
    def from_registers(self) -> bool:
        """Whether lines are streamed with no scratch."""
        return isinstance(self.stages[0], Streamed)
