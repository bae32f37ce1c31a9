"""A strided copy on the CPU, ready to run between any two addresses."""

from collections.abc import Callable
from typing import cast

from armcl._cpu.machine import HOST, LINE, Machine
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.launch import NO_CONSTANTS, Bound, BoundLaunch, CpuProgram, Launch, threads_for
from armcl._cpu.schedule import costs
from armcl._cpu.schedule.candidates import first_guess
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.schedule.tables import Tables
from armcl._cpu.walk import walker
from armcl._cpu.walk.loops import DST, unbroken, volume
from armcl._plan.backend import Located, Phases, Rows, Side, Source
from armcl._plan.plan import Plan

# In bytes read and written, on 2 Zen 3 cores. Ranking candidates takes about as long as moving `RANKED` does.
# So a plan runs on a first guess until it has moved that much, and a tiny one always does.
TINY, RANKED = 16 << 10, 8 << 20
# The least that a thread takes at a time. Each share starts with nothing prefetched and ends by emptying
# the held lines of a whole panel; at these sizes that is lost in the noise on 2 Zen 3 cores.
SHARE_BYTES, SHARE_PANELS = 1 << 18, 3

Launches = tuple[Launch, ...]


class CopyProgram(CpuProgram[Bound]):
    """It calls `grew` with the bytes of any tables that it makes."""

    __slots__ = ("_by_phase", "_grew", "_guess", "_moved", "_plan", "_settled", "nbytes")

    def __init__(self, plan: Plan, grew: Callable[[int], None]) -> None:
        self._plan, self._grew, self._moved, self.nbytes = plan, grew, 0, 0
        self._settled: Launches = ()  # For every destination from now on.
        self._guess: Launches = ()
        self._by_phase: dict[int, Launches] = {}  # For a destination that begins so far into a line.

    def bind(self, located: Located, dst: Side, kept: bool) -> Bound:
        return Bound(located.a, located.b)

    def run(self, src: Source, dst: Side, bound: Bound | None) -> None:
        for launch in self._settled or self._launches(dst.address % LINE):
            launch.run(src.address, dst.address, bound or NO_CONSTANTS)

    def load(self, phases: Phases) -> None:
        self._moved = RANKED
        self._launches(phases.dst)

    @property
    def is_small(self) -> bool:
        return bool(self._settled) and self._settled[0].parts == 1

    def launches(self, bound: Bound | None) -> list[BoundLaunch]:
        found = self._settled
        if self._plan.itemsize and not found:
            found = self._made(*costs.choose(self._plan, HOST, None))
        return [BoundLaunch(launch, bound or NO_CONSTANTS) for launch in found]

    def describe(self, phases: Phases, bound: Bound | None) -> Rows:
        """How it runs once it has settled."""
        plan = self._plan
        if not plan.nbytes:
            return [("kernel", "none: there is nothing to move")]
        schedule, time = _guessed(plan) if plan.traffic <= TINY else costs.choose(plan, machine(), phases.dst)
        blocks, stores = volume(schedule.walk), "through the caches"
        if schedule.run or schedule.from_registers:
            origin = "scratch" if schedule.run else "registers"
            stores = f"past the caches, from {origin}, in runs of {unbroken(schedule.block, DST):,} bytes"
        return [
            ("blocks", f"{blocks:,} of {volume(schedule.block):,} bytes, for {plan.nbytes:,} in all"),
            *[("kernel", str(stage)) for stage in schedule.stages],
            ("stores", stores),
            (
                "threads",
                f"up to {threads.usable(threads_for(blocks, time))}, with {HOST.vector}-byte registers",
            ),
        ]

    def _launches(self, phase: int) -> Launches:
        plan = self._plan
        found = self._by_phase.get(phase)
        if found or not plan.itemsize:
            return found or ()
        traffic = plan.traffic
        self._moved += traffic
        if traffic <= TINY or self._moved < RANKED:
            found = self._guess = self._guess or self._made(*_guessed(plan))
            self._settled = found if traffic <= TINY else ()
            return found
        here = machine()
        found = self._by_phase[phase] = self._made(*costs.choose(plan, here, phase))
        self._guess, self._settled = (), found if plan.rule or costs.is_resident(plan, here) else ()
        return found

    def _made(self, schedule: Schedule, time: float) -> Launches:
        found = launches(self._plan, schedule, time)
        for launch in found:
            self.nbytes += (nbytes := cast(Tables, launch.owner).nbytes)
            self._grew(nbytes)
        return found


def tile_launches(plan: Plan, tiles: int) -> Launches:
    """For one of so many tiles that another kernel goes through, on its own thread."""
    return launches(plan, *costs.choose(plan, HOST, None, tiles))


def machine() -> Machine:
    """This one, with the threads that may now be used. A schedule is right with any other number, too."""
    return HOST._replace(threads=threads.usable(threads.most()))


def launches(plan: Plan, schedule: Schedule, time: float, on: Machine = HOST) -> Launches:
    """The schedule's own, with its tables checked and its kernels loaded, and then those of its fix-ups."""
    tables, least = Tables(plan, schedule, on.tuning), 1
    if schedule.walk:
        least = max(
            SHARE_PANELS * schedule.panel if schedule.run else 1, SHARE_BYTES // volume(schedule.block)
        )
    own = Launch(
        walker.walker(),
        tables.address,
        volume(schedule.walk),
        time,
        plan.traffic,
        least,
        tables.work,
        owner=tables,
    )
    if not schedule.carry:
        return (own,)
    return own, *[launch for part in schedule.carry.fixups for launch in launches(part, *_guessed(part))]


def _guessed(plan: Plan) -> tuple[Schedule, float]:
    schedule = first_guess(plan, HOST)
    if not schedule.walk:
        return schedule, 0  # One block takes one thread, however long.
    cycles = volume(schedule.walk) * sum([stage.cycles for stage in schedule.stages])
    return schedule, costs.rough_time(plan, cycles, HOST)
