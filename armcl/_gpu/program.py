"""A strided copy on a GPU, ready to run between any two arrays."""

from array import array
from collections.abc import Callable
from ctypes import c_char_p, c_void_p
from ctypes import cast as cast_pointer
from math import gcd, prod
from typing import cast

from armcl._gpu.calls import CopyConstants, DeviceSide, Launcher
from armcl._gpu.launch import encode
from armcl._gpu.schedule import Limits, Schedule, make_schedule
from armcl._gpu.tables import CARRIED, CarriedConstants
from armcl._plan.backend import Located, Misaligned, Phases, Program, Rows, Source
from armcl._plan.plan import Plan


class CopyProgram(Program[DeviceSide, CopyConstants]):
    """It calls `grew` with the bytes of any tables that it makes."""

    __slots__ = ("_device", "_grew", "_lanes", "_launches", "_plan", "nbytes")

    def __init__(self, plan: Plan, device: Launcher, lanes: int, grew: Callable[[int], None]) -> None:
        self._plan, self._device, self._lanes, self._grew, self.nbytes = plan, device, lanes, grew, 0
        self._launches: dict[tuple[int, ...], object] = {}  # By `Phases`.

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> CopyConstants | None:  # type: ignore[override]
        """A few values from the host travel with each launch, so that a captured graph owns its copy."""
        if not (self._plan.rule and self._plan.rule.pair_size):
            return None
        starts, sides, values = [], list[DeviceSide | None](), b""
        for address, step, owner in (located.a, located.b):
            side, data = None, b""
            if hasattr(owner, "where"):
                side = cast(DeviceSide, owner)
                offset = address - side.address
            else:
                data = bytes(cast(bytes, owner))
                offset = len(data) + step if step < 0 else 0  # Then the last value comes first.
                if len(data) > CARRIED:
                    side, data = dst.upload(data), b""
            if side and kept:
                side.finish()
            starts.append(offset + (side.where[1] if side else len(values)))
            sides.append(side)
            values += data
        a, b = sides
        packed = CarriedConstants(
            start=starts,
            step=(located.a.step, located.b.step),
            carried=(not a, not b),
            values=array("I", values),
        ).pack()
        address = cast_pointer(c_char_p(packed), c_void_p).value or 0
        return CopyConstants(
            packed, address, (a and a.where[0], b and b.where[0]), tuple(filter(None, sides))
        )

    def run(self, src: Source, dst: DeviceSide, bound: CopyConstants | None) -> None:
        phases = src.address % src.grain, dst.address % dst.grain, src.grain, dst.grain
        launch = self._launches.get(phases) or self._launch(Phases(*phases))
        if launch:
            dst.receive(launch, src, bound)  # type: ignore[arg-type]
        elif self._plan.itemsize:
            raise Misaligned

    def load(self, phases: Phases) -> None:
        self._launch(phases)

    def _launch(self, phases: Phases) -> object:
        """Plan and compile. None if there is nothing to move, or if elements are not aligned."""
        if not (self._plan.itemsize and self._is_aligned(phases)):
            return None
        self._device.build(self._plan.rule)
        launch = encode(self._plan, *self._schedule(phases))
        found = self._launches[phases] = self._device.prepare(launch)
        self.nbytes += len(launch.table)
        self._grew(len(launch.table))
        return found

    def describe(self, phases: Phases, bound: CopyConstants | None) -> Rows:
        rows, plan = [("device", self._device.name)], self._plan
        if not plan.nbytes:
            return [*rows, ("kernel", "none: there is nothing to move")]
        if not self._is_aligned(phases):
            return [*rows, ("kernel", "two or three, since elements that are not aligned are first copied")]
        schedule, _ = self._schedule(phases)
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

    def _schedule(self, phases: Phases) -> tuple[Schedule, Limits]:
        limits = self._device.limits
        limits = limits._replace(
            lanes=self._lanes or limits.lanes, grain=min(phases.src_grain, phases.dst_grain)
        )
        return make_schedule(self._plan, limits, phases.src, phases.dst), limits

    def _is_aligned(self, phases: Phases) -> bool:
        plan, (src, dst, src_grain, dst_grain) = self._plan, phases
        reads = gcd(src, src_grain, *[loop.src for loop in plan.loops])
        writes = gcd(dst, dst_grain, *[loop.dst for loop in plan.loops])
        return not plan.rule or not (reads % plan.src_size or writes % plan.itemsize)
