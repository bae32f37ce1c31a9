"""A strided copy on the CPU, ready to run between any two addresses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, cast

from armcl._cpu.machine import HOST, LINE, Machine
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.launch import (
    AWAKE_WORK,
    NO_CONSTANTS,
    Bound,
    BoundLaunch,
    CpuProgram,
    Launch,
    threads_for,
)
from armcl._cpu.runtime.trials import Made, Ready, Trials
from armcl._cpu.schedule import candidates
from armcl._cpu.schedule.candidates import Choice, Way, first_choice, first_guess, schedule_of, usual
from armcl._cpu.schedule.schedule import BRISK, Schedule
from armcl._cpu.schedule.tables import Tables
from armcl._cpu.walk import walker
from armcl._cpu.walk.loops import DST, unbroken, volume
from armcl._plan.backend import Located, Phases, Rows, Side, Source
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.plan import Plan

# In bytes read and written, on 2 Zen 3 cores. A plan runs on a first guess, which is quickest to make, until
# it has moved `WORTH_PLANNING`, and a tiny one always does.
TINY, WORTH_PLANNING = 16 << 10, 8 << 20
# A call of `SLAB_COUNT` times so many bytes for each thread is cut into slabs, which serve as its first
# trials. Each reads pieces of at least `SLAB_PIECE`. On Emerald Rapids, such slabs rank choices as whole
# calls do.
SLAB_BYTES, SLAB_COUNT, SLAB_PIECE = 8 << 20, 4, 1024
# Nanoseconds, to count threads by: for a cycle of a kernel, and for a line within the private caches and
# beyond them. Fitted on Zen 5.
CYCLE_TIME, NEAR_LINE_TIME, FAR_LINE_TIME = 0.3, 0.26, 1.2
# The least that a thread takes at a time. Each share starts with nothing prefetched and ends by emptying
# the held lines of a whole panel; at these sizes that is lost in the noise on 2 Zen 3 cores.
SHARE_BYTES, SHARE_PANELS = 1 << 18, 3

Launches = Sequence[Launch]

_pace = BRISK  # That which won last. It is a matter of the processor, so the next plan begins with it.


class Slabs(NamedTuple):
    """A plan's outermost loop, cut into equal parts. The last steps back over its neighbour."""

    ready: Ready[Choice]
    offsets: list[tuple[int, int]]  # Of each, in the source and in the destination.


class CopyProgram(CpuProgram[Bound]):
    """It calls `grew` with the bytes of any tables that it makes."""

    __slots__ = ("_grew", "_guess", "_learning", "_moved", "_plan", "_settled")

    def __init__(self, plan: Plan, grew: Callable[[int], None]) -> None:
        self._plan, self._grew, self._moved = plan, grew, 0
        self._settled: Launches = ()  # For good, since they are too short to gain from trials.
        self._guess: Launches = ()
        self._learning: Learning | None = None

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return _table_bytes(self._settled or self._guess) + (self._learning.nbytes if self._learning else 0)

    def bind(self, located: Located, dst: Side, kept: bool) -> Bound:
        return Bound(located.a, located.b)

    def run(self, src: Source, dst: Side, bound: Bound | None) -> None:
        launches = self._settled or (() if self._learning else self._launches(dst.address % LINE))
        for launch in launches:
            launch.run(src.address, dst.address, bound or NO_CONSTANTS)
        if not launches and self._learning:
            self._learning.run(src.address, dst.address, bound or NO_CONSTANTS)

    def load(self, phases: Phases) -> None:
        self._moved = WORTH_PLANNING
        if not (self._settled or self._learning):
            self._launches(phases.dst)
        if self._learning:
            self._learning.load(phases.dst)

    @property
    def is_small(self) -> bool:
        return bool(self._settled)

    def launches(self, bound: Bound | None) -> list[BoundLaunch]:
        found = self._settled
        if self._plan.itemsize and not found:
            found = launches(self._plan, first_choice(self._plan, HOST, None, _pace)[1])
            self._grew(_table_bytes(found))
        return [BoundLaunch(launch, bound or NO_CONSTANTS) for launch in found]

    def describe(self, phases: Phases, bound: Bound | None) -> Rows:
        """The best schedule that is known."""
        plan, here = self._plan, machine()
        if not plan.nbytes:
            return [("kernel", "none: there is nothing to move")]
        schedule = first_guess(plan, HOST) if plan.traffic <= TINY else None
        if self._learning:
            schedule = schedule_of(plan, here, self._learning.best, phases.dst)
        schedule = schedule or first_choice(plan, here, phases.dst)[1]
        blocks, stores = volume(schedule.walk), Way.CACHED.value
        if schedule.run or schedule.from_registers:
            way = Way.SCRATCH if schedule.run else Way.REGISTERS
            stores = f"{way.value}, in runs of {unbroken(schedule.block, DST):,} bytes"
        count = threads.usable(threads_for(blocks, _rough_time(plan, schedule)))
        return [
            ("blocks", f"{blocks:,} of {volume(schedule.block):,} bytes, for {plan.nbytes:,} in all"),
            *[("kernel", str(stage)) for stage in schedule.stages],
            ("stores", stores),
            ("threads", f"up to {count}, with {HOST.vector}-byte registers"),
        ]

    def _launches(self, phase: int) -> Launches:
        """Those of the first guess; or none, once it is time to learn."""
        plan = self._plan
        if not plan.itemsize:
            return ()
        traffic = plan.traffic
        self._moved += traffic
        if traffic <= TINY or self._moved < WORTH_PLANNING:
            if not self._guess:
                self._guess = launches(plan, first_guess(plan, HOST))
                self._grew(_table_bytes(self._guess))
            self._settled = self._guess if traffic <= TINY else ()
            return self._guess
        choice, schedule = first_choice(plan, machine(), phase, _pace)
        time = _rough_time(plan, schedule)
        if time < 2 * AWAKE_WORK:
            self._settled = launches(plan, schedule)
            self._grew(_table_bytes(self._settled))
        else:
            self._learning = Learning(plan, choice, time, self._grew)
        self._guess = ()
        return self._settled


class Learning:
    """A plan that tries its choices: on successive calls, and on the slabs of a large one."""

    __slots__ = ("_slabs", "_trials", "_whole", "_winner")

    def __init__(self, plan: Plan, first: Choice, time: float, grew: Callable[[int], None]) -> None:
        here, self._winner = machine(), first

        def ready(part: Plan) -> Ready[Choice]:
            return Ready(partial(_made, part, plan.traffic), usual(Way.CACHED), grew)

        slab, offsets = _cut(plan, SLAB_BYTES * here.threads)
        self._trials = Trials(first, candidates.rounds(plan, here), time / (len(offsets) or 1))
        self._whole = ready(plan)
        self._slabs = Slabs(ready(slab), offsets) if offsets else None

    @property
    def best(self) -> Choice:
        return self._trials.best

    @property
    def nbytes(self) -> int:
        return self._whole.nbytes + (self._slabs.ready.nbytes if self._slabs else 0)

    def run(self, src: int, dst: int, constants: Bound) -> None:
        global _pace
        trials, slabs = self._trials, self._slabs
        if slabs is None or trials.rest >= len(slabs.offsets) / 2:
            trials.run(self._whole, src, dst, constants, len(slabs.offsets) if slabs else 1)
        else:
            for src_offset, dst_offset in slabs.offsets:
                trials.run(slabs.ready, src + src_offset, dst + dst_offset, constants)
        if trials.best is not self._winner and any(trials.best.fetch):
            _pace, self._winner = trials.best.pace, trials.best

    def load(self, phase: int) -> None:
        """Compile the kernels of each way now, and none from here on."""
        self._trials.may_compile = False
        for ready in [self._whole, *([self._slabs.ready] if self._slabs else [])]:
            for choice in [*self._trials.first_round(), self.best]:
                ready.get(choice, phase)


def _made(plan: Plan, traffic: int, choice: Choice, phase: int) -> Made | None:
    schedule = schedule_of(plan, machine(), choice, phase)
    if schedule is None:
        return None
    found, loops = launches(plan, schedule, traffic=traffic), (*schedule.block, *schedule.walk)
    signature = *loops, *map(str, schedule.stages), schedule.fetch, schedule.run, schedule.pace
    return Made(found, signature, _table_bytes(found), not schedule.from_registers)


def _cut(plan: Plan, slab_bytes: int) -> tuple[Plan, list[tuple[int, int]]]:
    """A slab and the offsets of all, or no offsets if slabs would be few or unlike the whole."""
    if not plan.loops or plan.channel == len(plan.loops) - 1:
        return plan, []
    *inner, (extent, src, dst) = plan.loops
    steps = max(ceil_div(extent * slab_bytes, plan.traffic), ceil_div(SLAB_PIECE, abs(src) or 1))
    count = extent // steps
    if count < SLAB_COUNT:
        return plan, []
    steps = ceil_div(extent, count)
    slab = plan._replace(loops=(*inner, *[plan.loops[-1]._replace(extent=steps)] * (steps > 1)))
    starts = [min(start, extent - steps) for start in range(0, extent, steps)]
    for start in (starts[0], starts[-1]):
        check_bounds("a slab's source", slab.src_span().shifted(start * src), plan.src_span())
        check_bounds("a slab's result", slab.dst_span().shifted(start * dst), plan.dst_span())
    return slab, [(start * src, start * dst) for start in starts]


def tile_launches(plan: Plan, tiles: int) -> Launches:
    """For one of so many tiles that another kernel goes through, on its own thread."""
    return launches(plan, first_choice(plan, HOST, None, _pace, tiles)[1])


def machine() -> Machine:
    """This one, with the threads that may now be used. A schedule is right with any other number, too."""
    return HOST._replace(threads=threads.usable(threads.most()))


def launches(plan: Plan, schedule: Schedule, time: float | None = None, traffic: int = 0) -> Launches:
    """The schedule's own, with its tables checked and its kernels loaded, and then those of its fix-ups.

    A slab has the `traffic` of its whole, so that the same threads run both.
    """
    tables, least = Tables(plan, schedule), 1
    if schedule.walk:
        least = max(
            SHARE_PANELS * schedule.panel if schedule.run else 1, SHARE_BYTES // volume(schedule.block)
        )
    own = Launch(
        walker.walker(),
        tables.address,
        volume(schedule.walk),
        _rough_time(plan, schedule) if time is None else time,
        traffic or plan.traffic,
        least,
        tables.work,
        owner=tables,
    )
    if not schedule.carry:
        return (own,)
    return own, *[
        launch for part in schedule.carry.fixups for launch in launches(part, first_guess(part, HOST))
    ]


def _table_bytes(found: Launches) -> int:
    return sum([cast(Tables, launch.owner).nbytes for launch in found])


def _rough_time(plan: Plan, schedule: Schedule) -> float:
    """In nanoseconds of one thread."""
    if not schedule.walk:
        return 0  # One block takes one thread, however long.
    traffic, cycles = plan.traffic, volume(schedule.walk) * sum([stage.cycles for stage in schedule.stages])
    line_time = NEAR_LINE_TIME if traffic <= HOST.private_cache else FAR_LINE_TIME
    return cycles * CYCLE_TIME + traffic / LINE * line_time
