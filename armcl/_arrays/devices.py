"""What the operands on GPUs share."""

from abc import abstractmethod
from functools import cache
from typing import Any

from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout


class DeviceOperand(Operand):
    """An operand that is also a `Side` of `armcl._gpu.transfer`, which says what the members mean."""

    __slots__ = ()

    on_host = False
    device: Any
    space = 0
    grain = 16

    @abstractmethod
    def like(self, layout: Layout, order: str) -> "DeviceOperand": ...

    @abstractmethod
    def receive(self, prepared: Any, src: Any) -> None: ...

    def dtype_name(self) -> str:
        return str(self.dtype)

    def place(self) -> str:
        return str(self.device.name)


class CudaOperand(DeviceOperand):
    __slots__ = ()

    @abstractmethod
    def stream(self) -> int:
        """The stream on which its library would now work on this array."""

    def like(self, layout: Layout, order: str) -> "CudaOperand":
        new = object.__new__(type(self))  # A new array needs none of the checks.
        new.array, new.address = self.allocate(layout[0], order)
        new.dtype, new.layout, new.device = self.dtype, layout, self.device
        return new

    def receive(self, prepared: Any, src: "CudaOperand") -> None:
        device, stream = self.device, self.stream()
        if type(src) is type(self):
            device.launch(prepared, src.address, self.address, stream)
        else:  # The source's library must also wait, before it overwrites or reuses that memory.
            other = src.stream()
            device.order(other, stream)
            device.launch(prepared, src.address, self.address, stream)
            device.order(stream, other)


@cache
def cuda_device(index: int) -> Any:
    from armcl._gpu import cuda  # Imports cuda.core.

    return cuda.Device(index)
