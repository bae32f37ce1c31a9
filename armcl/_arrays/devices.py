"""What the operands on GPUs share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from armcl._arrays.operand import Operand
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, reach
from armcl._process.loading import importing

if TYPE_CHECKING:
    from armcl._gpu.calls import Call, CopyConstants, DeviceSide
    from armcl._gpu.cuda import CudaDevice
    from armcl._gpu.device import Device

_CUDA_DEVICES: "dict[int, CudaDevice]" = {}


class Resident(NamedTuple):
    """A table that never changes, and so need not be ordered with any stream."""

    address: int


class DeviceOperand(Operand, ABC):
    """An operand that is also a `DeviceSide` of `armcl._gpu.calls`, which says what the members mean."""

    __slots__ = ()

    on_host = False
    grain = 16
    device: "Device"

    @abstractmethod
    def receive(self, launch: Any, src: "DeviceSide", bound: "CopyConstants | None") -> None: ...

    @abstractmethod
    def start(self, call: "Call") -> None: ...

    @abstractmethod
    def upload(self, data: bytes) -> Operand: ...

    def resident(self, data: bytes) -> "Resident | None":
        return None

    def finish(self) -> None:
        """Make what has been queued for this array visible to work that is queued anywhere later."""

    def scratch(self, layout: Layout) -> Operand:
        _, nbytes = reach(layout)
        new = self.like(Layout((nbytes,), (1,), 1), "C", self.dtype_named("uint8"))
        new.layout = layout
        return new

    def place(self) -> str:
        return self.device.name


class CudaOperand(DeviceOperand):
    __slots__ = ()

    device: "CudaDevice"

    @abstractmethod
    def stream(self) -> int:
        """The stream on which its library would now work on this array."""

    def check_allocation(self, name: str) -> int:
        """Hold borrowed memory to the allocation that the driver knows. Which device is it on?"""
        with importing:
            from armcl._gpu import cuda  # Imports cuda.core.

        index, owned = cuda.allocation_at(self.address)
        check_bounds(name, Layout(*self.layout).span().shifted(self.address), owned)
        return index

    @property
    def where(self) -> tuple[int, int]:
        return self.address, 0

    def like(self, layout: Layout, order: str, dtype: object) -> Operand:
        new = Operand.like(self, layout, order, dtype)
        new.device = self.device  # type: ignore[misc]  # Each subclass has room for it.
        return new

    def upload(self, data: bytes) -> Operand:
        new = self.scratch(Layout.dense((len(data),), 1))
        self.device.deposit(data, new.address, self.stream())
        return new

    def resident(self, data: bytes) -> Resident | None:
        address = self.device.resident(data)
        return Resident(address) if address else None

    def finish(self) -> None:
        self.device.finish(self.stream())

    def receive(self, launch: Any, src: "DeviceSide", bound: "CopyConstants | None") -> None:
        device, stream = self.device, self.stream()
        if isinstance(src, type(self)) and not (bound and bound.sides):
            device.launch(launch, src.address, self.address, stream, bound)
            return
        sides = src, *(bound.sides if bound else ())
        self._in_order(sides, stream, lambda: device.launch(launch, src.address, self.address, stream, bound))

    def start(self, call: "Call") -> None:
        own, stream = (Resident, type(self)), self.stream()
        others = [side for side in call.sides if not isinstance(side, own)]
        if others:
            self._in_order(others, stream, lambda: self.device.start(call, stream))
        else:
            self.device.start(call, stream)

    def _in_order(self, sides: "Sequence[DeviceSide]", stream: int, queue: Callable[[], None]) -> None:
        """The other libraries must also wait, before they overwrite or reuse that memory."""
        others = {cast(CudaOperand, side).stream() for side in sides}
        for other in others:
            self.device.order(other, stream)
        queue()
        for other in others:
            self.device.order(stream, other)


def cuda_device(index: int) -> "CudaDevice":
    """Threads may each build one, but all get the first."""
    if index not in _CUDA_DEVICES:
        with importing:
            from armcl._gpu import cuda  # Imports cuda.core.

        _CUDA_DEVICES.setdefault(index, cuda.CudaDevice(index))
    return _CUDA_DEVICES[index]
