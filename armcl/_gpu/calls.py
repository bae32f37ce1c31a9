"""What programs ask of a device and of its arrays, and one launch of a kernel that takes a `Call`."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from armcl._gpu.launch import Launch
from armcl._gpu.schedule import Limits
from armcl._gpu.sources import KernelSource, Key
from armcl._plan.backend import Side
from armcl._plan.layout import Layout, RawLayout

_RESIDENT_FROM = 8  # Uses of one table.


class Launcher(Protocol):
    name: str
    limits: Limits
    slots: int  # The most arrays of a `Call`.
    has_float64: bool
    table_bytes: int  # The room for a table among its arguments.

    def build(self, key: Key = None) -> None:
        """Compile a program, by default the one that copies, if need be. That may lower `limits`."""

    def prepare(self, launch: Launch) -> object:
        """A copy's launch in the form that this device starts."""


class DeviceSide(Side, Protocol):
    """An array on a device. Its `address` is the device's own, modulo its `grain`."""

    @property
    def where(self) -> tuple[object, int]:
        """What a kernel takes for its memory, and the offset of the first element in that."""

    def receive(self, launch: object, src: "DeviceSide", bound: "CopyConstants | None") -> None:
        """Queue a copy that reads `src` and writes this side, in order with other work on its arrays."""

    def start(self, call: "Call") -> None:
        """Queue a call whose first array is this one, in order with other work on all of them."""

    def upload(self, data: bytes) -> "DeviceSide":
        """A new array on the same device that holds `data`."""

    def resident(self, data: bytes) -> "DeviceSide | None":
        """Memory that holds `data` from now on, for any queue; or None if the device has no room for that."""

    def scratch(self, layout: Layout) -> "DeviceSide": ...

    def part(self, offset: int, layout: RawLayout) -> "DeviceSide": ...

    def finish(self) -> None:
        """Make what has been queued for this array visible to work that is queued anywhere later."""


class CopyConstants(NamedTuple):
    """The constants of a conversion, as the kernels of kernels.cl take them."""

    packed: bytes  # A `CarriedConstants`.
    address: int  # Of those bytes.
    memories: tuple[object, object]  # Of `a` and `b`, or None for one that is among the bytes.
    sides: tuple[DeviceSide, ...]


class Call(NamedTuple):
    """One launch of a kernel of a `KernelSource`, as calls.cl describes it. The program has been built."""

    source: KernelSource
    kernel: str
    groups: int
    lanes: int
    arguments: bytes  # The first of the source's records.
    sides: Sequence[DeviceSide]
    # On CUDA, the last side may stand for several arrays of its library, which lie at these addresses.
    addresses: Sequence[int] = ()

    def packed(self, slots: int, places: Sequence[int]) -> "array[int]":
        if self.groups >> 31:
            raise ValueError(f"{self.groups:,} work-groups are more than one launch can have; work in parts")
        if self.addresses:
            places = array("q", places[:-1]) + array("q", self.addresses)
        packed = array("q", self.arguments)
        packed.extend(places)
        packed.frombytes(bytes(8 * (slots - len(places))))
        return packed


class Uploaded:
    """A table from the host. If it is `kept_beside` an array, it goes to that one's device once.

    Otherwise each call uploads it, in order with that call's work and within any graph that captures it,
    until so many have that it is worth making resident.
    """

    def __init__(self, data: bytes, kept_beside: DeviceSide | None) -> None:
        self.data, self._kept, self._uses = data, None, 0
        if kept_beside is not None:
            self._kept = kept_beside.upload(data)
            self._kept.finish()

    def beside(self, side: DeviceSide) -> DeviceSide:
        if self._kept is None:
            self._uses += 1
            if self._uses == _RESIDENT_FROM:
                self._kept = side.resident(self.data)
        return self._kept or side.upload(self.data)
