"""A schedule in words."""

from math import prod

from armcl._gpu.schedule import make_schedule
from armcl._gpu.transfer import Side
from armcl._plan.plan import Plan


def describe(plan: Plan, src: Side, dst: Side | None) -> list[tuple[str, str]]:
    """Labelled lines on how the device of `src` would run `plan`, into `dst` or a new array."""
    rows = [("device", src.device.name)]
    if not plan.nbytes:
        return [*rows, ("kernel", "none: there is nothing to move")]
    limits = src.device.limits._replace(grain=min(src.grain, (dst or src).grain))
    schedule = make_schedule(plan, limits, src.address, dst.address if dst else 0)
    unit, width, _, lanes, box, _, tile = schedule
    extents = [loop.extent for loop in reversed(box)] or [1]
    kernel = f"direct copy of {' x '.join(map(str, extents))} {unit}-byte words"
    if tile:
        kernel = (
            f"tile of {' x '.join(map(str, extents))} {unit}-byte units in {tile.local_bytes:,} bytes of "
            f"local memory, with {width}-byte stores"
        )
    return [
        *rows,
        ("blocks", f"{schedule.groups:,} of {prod(extents) * unit:,} bytes, for {plan.nbytes:,} in all"),
        ("kernel", kernel),
        ("threads", f"{lanes} in each work-group"),
    ]
