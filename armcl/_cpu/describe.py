"""A schedule in words."""

from armcl._cpu.job import machine_for
from armcl._cpu.machine import HOST, LINE
from armcl._cpu.runtime import threads
from armcl._cpu.schedule import make_schedule
from armcl._cpu.stages import Stage
from armcl._cpu.walk.loops import unbroken, volume
from armcl._plan.plan import Plan


def describe(plan: Plan, address: int = 0) -> list[tuple[str, str]]:
    """Labelled lines on how the CPU would run `plan` into a destination at `address`."""
    if not plan.nbytes:
        return [("kernel", "none: there is nothing to move")]
    schedule = make_schedule(plan, machine_for(plan), address % LINE)
    stores = "through the caches"
    if schedule.run or schedule.stages[0].family == "lines":
        origin = "scratch" if schedule.run else "registers"
        stores = f"past the caches, from {origin}, in runs of {unbroken(schedule.block, 2):,} bytes"
    return [
        (
            "blocks",
            f"{volume(schedule.walk):,} of {volume(schedule.block):,} bytes, for {plan.nbytes:,} in all",
        ),
        *[("kernel", _stage(stage)) for stage in schedule.stages],
        ("stores", stores),
        ("threads", f"up to {threads.usable(schedule.threads)}, with {HOST.vector}-byte registers"),
    ]


def _stage(stage: Stage) -> str:
    inner, outer, repeats = map(volume, (stage.inner, stage.outer, stage.repeats))
    sides = str(inner) if not stage.outer else f"{inner} x {outer}"
    return f"{stage.family} of {sides} {stage.size}-byte elements" + f", {repeats} times" * (repeats > 1)
