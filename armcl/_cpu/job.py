"""Run a plan between two addresses."""

from time import perf_counter

import numpy as np

from armcl._cpu.machine import HOST, LINE, Machine, whole_lines
from armcl._cpu.pace import Pace
from armcl._cpu.runtime import launch, threads
from armcl._cpu.schedule import TINY, Schedule, make_schedule, streams
from armcl._cpu.tables import Tables
from armcl._cpu.walk import walker
from armcl._cpu.walk.loops import volume
from armcl._plan.plan import Plan

# The least that a thread takes at a time. Each share starts with nothing prefetched and ends by emptying
# the held lines of a whole sweep; at these sizes that is lost in the noise on 2 Zen 3 cores.
SHARE_BYTES, SHARE_SWEEPS = 1 << 18, 3


def machine_for(plan: Plan) -> Machine:
    """This machine, with the threads that a plan may now use. A tiny one needs no count of them."""
    return HOST._replace(threads=threads.usable(plan.nbytes)) if plan.nbytes > TINY else HOST


class Job:
    """A plan, ready to run between any two addresses. Threads may share one."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # A job keeps the number of threads that it was planned for. Any other number is right, if slower.
        self._machine = machine_for(plan)
        self._mask = LINE - 1 if streams(plan, self._machine) and not plan.rule else 0
        self._programs: dict[int, Program] = {}  # By the destination's alignment, where that matters.

    def run(self, src: int, dst: int, constants: bytes = b"") -> None:
        """Copy. The addresses are those of the first elements, and the caller keeps both arrays alive."""
        program = self._programs.get(shift := dst & self._mask)
        if program is None:
            schedule = make_schedule(self._plan, self._machine, shift)
            program = self._programs[shift] = Program(self._plan, schedule)
        program.run(src, dst, constants if self._plan.rule else b"")  # A plan of nothing has no rule.


class Program:
    """One schedule, with its tables checked and its kernels loaded."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._tables = Tables(plan, schedule)
        self._table, self._work = self._tables.address, self._tables.work
        self._blocks, self._threads = volume(schedule.walk), schedule.threads
        sweeps = SHARE_SWEEPS * schedule.sweep if schedule.run else 1
        self._least = (
            self._blocks if schedule.resident else max(sweeps, SHARE_BYTES // volume(schedule.block))
        )
        self._pace = Pace(plan.nbytes)
        mends = schedule.carry.mends if schedule.carry else []
        self._mends = [Program(mend, make_schedule(mend, HOST, None)) for mend in mends]
        self._bound: tuple[bytes, int, object] = b"", 0, None  # The last constants, and their table.
        self._walker, self._serial = walker.walker(), launch.serial()

    def run(self, src: int, dst: int, constants: bytes = b"") -> None:
        table = self._table
        if constants:
            bound = self._bound  # Held to the end, since another thread may replace it.
            if bound[0] != constants:
                bound = self._bound = constants, *self._tables.with_constants(constants)
            table = bound[1]
        if self._threads == 1 and not (self._work or self._mends):
            self._serial(self._walker, table, src, dst, 0, self._blocks)
            return
        begun = perf_counter()
        parts, work = threads.usable(self._threads) if begun >= self._pace.alone_until else 1, 0
        if self._work:
            memory = np.empty(parts * self._work + LINE, np.uint8)
            work = whole_lines(memory.ctypes.data)
        launch.share(self._walker, table, src, dst, self._blocks, parts, self._least, work, self._work)
        self._pace.note(parts, begun, perf_counter())
        for mend in self._mends:
            mend.run(src, dst)
