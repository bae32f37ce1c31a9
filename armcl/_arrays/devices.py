"""What the operands on GPUs share."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout


class DeviceOperand(Operand, ABC):
    """An operand that is also a `Side` of `armcl._gpu.transfer`, which says what the members mean."""

    __slots__ = ()

    on_host = False
    device: Any
    space = 0
    grain = 16

    @abstractmethod
    def like(self, layout: Layout, order: str, dtype: Any) -> "DeviceOperand": ...

    @abstractmethod
    def receive(self, prepared: Any, src: Any) -> None: ...

    def scratch(self, layout: Layout) -> "DeviceOperand":
        new = self.like(Layout.dense((layout.span().stop,), 1), "C", self.dtype_named("uint8"))
        new.layout = layout
        return new

    def place(self) -> str:
        return str(self.device.name)


class CudaOperand(DeviceOperand):
    __slots__ = ()

    @abstractmethod
    def stream(self) -> int:
        """The stream on which its library would now work on this array."""

    def like(self, layout: Layout, order: str, dtype: Any) -> "CudaOperand":
        new = object.__new__(type(self))  # A new array needs none of the checks.
        new.array, new.address = self.allocate(layout[0], order, dtype)
        new.dtype, new.layout, new.device = dtype, layout, self.device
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
