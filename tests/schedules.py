"""Send a copy down one of the CPU's candidate schedules, whichever its cost model would have chosen."""

import pytest

from armcl._cpu import program
from armcl._cpu.kernels import runs
from armcl._cpu.machine import HOST
from armcl._cpu.runtime.launch import NO_CONSTANTS
from armcl._cpu.schedule import candidates
from armcl._cpu.tuning import INTEL, ZEN
from armcl._jobs import cache
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

WAYS = "guessed", "cached", "prefetched", "scratch", "registers"
every_way = pytest.mark.parametrize("way", WAYS)
MACHINE = HOST._replace(private_cache=1 << 20, shared_cache=32 << 20)


def way_of(schedule):
    if schedule.run or schedule.from_registers:
        return "scratch" if schedule.run else "registers"
    return "prefetched" if any(schedule.fetch) else "cached"


def plan_of(x, out):
    return plan_copy(Layout(x.shape, x.strides, x.itemsize), Layout(out.shape, out.strides, out.itemsize))


def forced(plan, way, shift, turn=0):
    """A candidate of that way, which `turn` picks, or else the first guess."""
    found = []
    if way != "guessed":
        streams = way in ("scratch", "registers")
        offered = candidates.streamed(plan, MACHINE, shift) if streams else candidates.cached(plan, MACHINE)
        found = [schedule for schedule in offered if way_of(schedule) == way]
    return found[turn % len(found)] if found else candidates.first_guess(plan, MACHINE)


def launches(plan, schedule, threads=1, turn=0):
    machine = MACHINE._replace(tuning=(ZEN, INTEL)[turn // 7 % 2])
    return program.launches(plan, schedule, 1e12 * (threads > 1), machine)


def runner(way, threads, seen=None):
    """A `copy(x, out)`. Its arrays' sizes pick the candidate and the tuning, so that a failure repeats."""

    def run(x, out):
        plan, turn = plan_of(x, out), hash((x.shape, x.strides, threads))
        schedule = forced(plan, way, out.ctypes.data % 64, turn)
        if seen is not None:
            seen.add("+".join(stage.name for stage in schedule.stages))
        for launch in launches(plan, schedule, threads, turn):
            launch.run(x.ctypes.data, out.ctypes.data, NO_CONSTANTS)

    return run


def force_public_calls(monkeypatch, way):
    """Until the test ends, every call takes that way, and shares even a small array between threads."""

    def made(self, phase):
        plan = self._plan
        turn = hash(plan.loops)
        return launches(plan, forced(plan, way, phase, turn), 2, turn) if plan.itemsize else ()

    monkeypatch.setattr(program.CopyProgram, "_launches", made)
    forget_plans(monkeypatch)


def forget_plans(monkeypatch):
    """Until the test ends, every call is planned afresh."""
    monkeypatch.setattr(cache, "recent", lambda key: None)
    monkeypatch.setattr(cache, "older", lambda key: None)
    monkeypatch.setattr(cache, "keep", lambda key, entry: None)


def prefer_shuffles(monkeypatch):
    """With few elements in a register, the general kernel may rightly win. Now any other does."""
    general = runs.offer

    def dear(block):
        stage = general(block)
        stage.cycles += 1e6 * block.total
        return stage

    monkeypatch.setattr(runs, "offer", dear)
