"""The GPUs' face: a plan, ready to run between any two arrays. `_cpu/program.py` has the same one."""

import struct
from array import array
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_void_p, cast
from math import gcd, prod
from typing import Any, NamedTuple, Protocol

from armcl._gpu.launch import Launch, encode
from armcl._gpu.programs import CARRIED, WORDS, Key, Source
from armcl._gpu.schedule import Limits, Schedule, make_schedule
from armcl._plan.layout import RawLayout
from armcl._plan.op import Constant
from armcl._plan.plan import Plan

_CONSTANTS = struct.Struct(f"=4q2I8x{CARRIED}s{CARRIED}s")  # As in kernels.cl.

Phases = tuple[int, int, int, int]  # The addresses of source and destination modulo their grains, and those.


class Device(Protocol):
    """What a launcher offers."""

    name: str
    limits: Limits
    slots: int  # The most arrays of a `Call`.

    def build(self, rule: Key = None) -> None:
        """Compile a program, by default the one that copies, if need be. That may lower `limits`."""

    def prepare(self, launch: Launch) -> Any:
        """The launch in the form that this device starts."""


class Side(Protocol):
    """An array on a device, already shown to lie in memory that it keeps alive."""

    layout: RawLayout
    address: int
    grain: int  # `address` is the device's own, modulo this.
    where: tuple[Any, int]  # What a kernel takes for its memory, and the offset of the first element in that.

    def receive(self, launch: Any, src: Any, bound: "Bound | None") -> None:
        """Queue a launch that reads `src` and writes this side, in order with other work on its arrays."""

    def start(self, call: "Call") -> None:
        """Queue a call whose first array is this one, in order with other work on all of them."""

    def upload(self, data: bytes) -> "Side":
        """A new array on the same device that holds `data`."""

    def finish(self) -> None:
        """Make what has been queued for this array visible to work that is queued anywhere later."""


class Call(NamedTuple):
    """One launch of a kernel of a `Source`, as dialects.cl describes it. The program has been built."""

    source: Source
    kernel: str
    groups: int
    lanes: int
    words: Sequence[int]
    sides: Sequence[Any]

    def packed(self, slots: int, places: list[int]) -> "array[int]":
        if self.groups >> 31:
            raise ValueError(f"{self.groups:,} work-groups are more than one launch can have; work in parts")
        packed = array("q", bytes(8 * (WORDS + slots)))
        packed[: len(self.words)] = array("q", self.words)
        packed[WORDS : WORDS + len(places)] = array("q", places)
        return packed


class Bound(NamedTuple):
    """The constants of a conversion, as its kernels take them."""

    packed: bytes
    address: Any  # Of those bytes.
    memories: tuple[Any, Any]  # Of `a` and `b`, or None for one that is among the bytes.
    sides: tuple[Side, ...]


class Program:
    """Threads may share one. It calls `grew` with the bytes of any tables that it makes."""

    __slots__ = ("_device", "_grew", "_lanes", "_launches", "_plan", "nbytes")

    def __init__(self, plan: Plan, device: Device, lanes: int, grew: Callable[[int], None]) -> None:
        self._plan, self._device, self._lanes, self._grew, self.nbytes = plan, device, lanes, grew, 0
        self._launches: dict[Phases, Any] = {}

    def run(self, src: Side, dst: Side, bound: Bound | None) -> bool:
        """Queue the copy between two operands that do not overlap. True if it cannot take one of them."""
        phases = src.address % src.grain, dst.address % dst.grain, src.grain, dst.grain
        launch = self._launches.get(phases) or self.load(phases)
        if launch:
            dst.receive(launch, src, bound)
        return not launch and self._plan.itemsize > 0

    def takes(self, side: Side) -> bool:
        """Whether kernels can use this operand where it lies. They convert only aligned elements."""
        shape, strides, size = side.layout
        steps = [stride for extent, stride in zip(shape, strides, strict=True) if extent > 1]
        return not self._plan.rule or gcd(side.address, side.grain, *steps) % size == 0

    def bind(self, a: Constant, b: Constant, dst: Side, kept: bool) -> Bound:
        """A few values from the host travel with each launch, so that a captured graph owns its copy."""
        starts, carried, sides = [], [b"", b""], list[Any]([None, None])
        for i, (address, _, owner) in enumerate((a, b)):
            if hasattr(owner, "where"):
                sides[i], offset = owner, address - owner.address
            else:
                data = owner.tobytes()
                offset = max(0, len(data) - owner.itemsize) * ((a, b)[i].step < 0)
                if len(data) > CARRIED:
                    sides[i] = dst.upload(data)
                else:
                    carried[i] = data
            starts.append(offset + (sides[i].where[1] if sides[i] else i * CARRIED))
            if kept and sides[i]:
                sides[i].finish()
        packed = _CONSTANTS.pack(*starts, a.step, b.step, not sides[0], not sides[1], *carried)
        memories = tuple([side and side.where[0] for side in sides])
        return Bound(packed, cast(c_char_p(packed), c_void_p).value, memories, tuple(filter(None, sides)))

    def phases(self, src: Side, dst: Side | None) -> Phases:
        """What a schedule depends on of two addresses. A new array is aligned."""
        return src.address % src.grain, dst.address % dst.grain if dst else 0, src.grain, (dst or src).grain

    def load(self, phases: Phases) -> Any:
        """Plan and compile. None if there is nothing to move, or if elements are not aligned."""
        if not (self._plan.itemsize and self._is_aligned(phases)):
            return None
        self._device.build(self._plan.rule)
        launch = encode(self._plan, *self._schedule(phases))
        found = self._launches[phases] = self._device.prepare(launch)
        self.nbytes += len(launch.table)
        self._grew(len(launch.table))
        return found

    def describe(self, phases: Phases) -> list[tuple[str, str]]:
        """Labelled lines on how it runs."""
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
        limits = limits._replace(lanes=self._lanes or limits.lanes, grain=min(phases[2:]))
        return make_schedule(self._plan, limits, *phases[:2]), limits

    def _is_aligned(self, phases: Phases) -> bool:
        plan, (src, dst, src_grain, dst_grain) = self._plan, phases
        reads = gcd(src, src_grain, *[loop.src for loop in plan.loops])
        writes = gcd(dst, dst_grain, *[loop.dst for loop in plan.loops])
        return not plan.rule or not (reads % plan.src_size or writes % plan.itemsize)
