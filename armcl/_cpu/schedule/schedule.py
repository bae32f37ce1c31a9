"""How the CPU runs a plan."""

from typing import NamedTuple

from armcl._cpu.kernels.family import Stage
from armcl._cpu.kernels.streamed import Streamed
from armcl._cpu.schedule.streaming import Carry
from armcl._cpu.walk.loops import CutLoop


class Schedule(NamedTuple):
    """Equal blocks, each moved by the same stages."""

    block: list[CutLoop]  # The loops of one block, over bytes.
    stages: list[Stage]
    walk: list[CutLoop]  # From block to block, innermost first.
    panel: int = 1  # Blocks that go by before one continues the runs of another.
    fetch: tuple[bool, bool] = (False, False)  # Whether the source and the destination are prefetched.
    run: int = 0  # The length of the runs that are streamed from scratch, if any are.
    carry: Carry | None = None

    @property
    def from_registers(self) -> bool:
        """Whether lines are streamed with no scratch."""
        return isinstance(self.stages[0], Streamed)
