"""A schedule in words."""

from armcl._cpu import threads
from armcl._cpu.machine import HOST
from armcl._cpu.schedule import make_schedule
from armcl._cpu.stages import Stage
from armcl._cpu.steps import volume
from armcl._plan.plan import Plan


def describe(plan: Plan) -> list[tuple[str, str]]:
    """Labelled lines on how the CPU would run `plan`."""
    if not plan.nbytes:
        return [("kernel", "none: there is nothing to move")]
    schedule = make_schedule(plan, HOST)
    stores = (
        f"streamed past the caches in runs of {schedule.run:,} bytes"
        if schedule.run
        else "through the caches"
    )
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
    sides = str(inner) if stage.family == "runs" else f"{inner} x {outer}"
    return f"{stage.family} of {sides} {stage.size}-byte elements" + f", {repeats} times" * (repeats > 1)
