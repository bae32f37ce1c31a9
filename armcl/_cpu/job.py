"""Run a plan between two addresses, on one thread or several."""

import numpy as np

from armcl._cpu import launch, threads, walker
from armcl._cpu.machine import HOST, LINE, Machine
from armcl._cpu.schedule import Schedule, make_schedule, streams
from armcl._cpu.steps import volume
from armcl._cpu.tables import Tables
from armcl._plan.plan import Plan

SHARE_BYTES = 1 << 18
SWEEPS = 8


class Job:
    """A plan, ready to run between any two addresses. Threads may share one."""

    def __init__(self, plan: Plan, machine: Machine = HOST) -> None:
        self._plan, self._machine = plan, machine
        self._mask = LINE - 1 if streams(plan, machine) else 0
        self._programs: dict[int, Program] = {}  # By the destination's alignment, where that matters.

    def run(self, src: int, dst: int) -> None:
        """Copy. The addresses are those of the first elements, and the caller keeps both arrays alive."""
        program = self._programs.get(shift := dst & self._mask)
        if program is None:
            program = self._programs[shift] = Program(self._plan, make_schedule(self._plan, self._machine, shift))
        program.run(src, dst)


class Program:
    """One schedule, with its tables checked and its kernels loaded."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._tables = Tables(plan, schedule)
        self._table, self._work = self._tables.address, self._tables.work
        self._blocks, self._threads = volume(schedule.walk), schedule.threads
        self._least = max(1, min(SHARE_BYTES, plan.nbytes // 8) // volume(schedule.block))
        if schedule.run:
            self._least = max(self._least, SWEEPS * schedule.sweep)
        mends = schedule.carry.mends if schedule.carry else []
        self._mends = [Program(mend, make_schedule(mend, HOST._replace(shared_cache=1 << 62))) for mend in mends]
        self._walker, self._serial = walker.walker(), launch.serial()

    def run(self, src: int, dst: int) -> None:
        if self._threads <= 1 and not self._work:
            self._serial(self._walker, self._table, src, dst, 0, self._blocks)
            return
        parts = threads.usable(self._threads)
        memory = np.empty(parts * self._work + LINE, np.uint8)
        arguments = self._walker, self._table, src, dst, -(-memory.ctypes.data // LINE) * LINE, self._blocks
        if parts > 1 and threads.claim_pool():
            try:
                launch.parallel()(*arguments, self._work, parts, min(self._least, -(-self._blocks // parts)))
            finally:
                threads.release_pool()
        else:
            self._serial(*arguments)
        for mend in self._mends:
            mend.run(src, dst)
