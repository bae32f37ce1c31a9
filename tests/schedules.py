"""Send a copy down one of the CPU's candidate schedules, whichever its trials would have chosen."""

import math
from itertools import product

import pytest

from armcl._cpu import program
from armcl._cpu.kernels import runs
from armcl._cpu.machine import HOST
from armcl._cpu.runtime import trials
from armcl._cpu.runtime.launch import NO_CONSTANTS
from armcl._cpu.schedule import candidates
from armcl._cpu.schedule.candidates import BOTH, NEITHER, SHAPES, SOURCE, Choice, Way
from armcl._cpu.schedule.schedule import PACES
from armcl._jobs import cache
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

WAYS = "guessed", "cached", "prefetched", "scratch", "registers"
every_way = pytest.mark.parametrize("way", WAYS)
MACHINE = HOST._replace(private_cache=1 << 20, shared_cache=32 << 20)


def choices(way, *fetches):
    return [Choice(way, *rest) for rest in product(SHAPES[way], fetches, range(3), PACES)]


CHOICES = {
    "cached": choices(Way.CACHED, NEITHER),
    "prefetched": choices(Way.CACHED, SOURCE, BOTH),
    "scratch": choices(Way.SCRATCH, SOURCE),
    "registers": choices(Way.REGISTERS, SOURCE),
}


def way_of(schedule):
    if schedule.run or schedule.from_registers:
        return "scratch" if schedule.run else "registers"
    return "prefetched" if any(schedule.fetch) else "cached"


def plan_of(x, out):
    return plan_copy(Layout(x.shape, x.strides, x.itemsize), Layout(out.shape, out.strides, out.itemsize))


def forced(plan, way, shift, turn=0):
    """A candidate of that way, which `turn` picks, or else the first guess."""
    own = CHOICES.get(way)
    found = own and plan.nbytes and candidates.schedule_of(plan, MACHINE, own[turn % len(own)], shift)
    return found or candidates.first_guess(plan, MACHINE)


def launches(plan, schedule, threads=1):
    return program.launches(plan, schedule, 1e12 * (threads > 1))


def runner(way, threads, seen=None):
    """A `copy(x, out)`. Its arrays' sizes pick the candidate, so that a failure repeats."""

    def run(x, out):
        plan = plan_of(x, out)
        schedule = forced(plan, way, out.ctypes.data % 64, hash((x.shape, x.strides, threads)))
        if seen is not None:
            seen.add("+".join(stage.name for stage in schedule.stages))
        for launch in launches(plan, schedule, threads):
            launch.run(x.ctypes.data, out.ctypes.data, NO_CONSTANTS)

    return run


def force_public_calls(monkeypatch, way):
    """Until the test ends, every call takes that way, and shares even a small array between threads."""

    def made(self, phase):
        plan = self._plan
        return launches(plan, forced(plan, way, phase, hash(plan.loops)), 2) if plan.itemsize else ()

    monkeypatch.setattr(program.CopyProgram, "_launches", made)
    forget_plans(monkeypatch)


def hurry_trials(monkeypatch):
    """Until the test ends, each turn is one run, and nothing rests."""
    monkeypatch.setattr(trials, "LONG_TURN", 1e-9)
    monkeypatch.setattr(trials, "ALLOWANCE", math.inf)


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
