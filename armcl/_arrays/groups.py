"""Several arrays on one device, as the one source of a call."""

from collections.abc import Callable, Sequence

from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout


class Group(Operand):
    """A result is of the first array's library and device."""

    def __init__(self, first: Operand) -> None:
        self.first, self.layout, self.dtype, self.address = first, first.layout, first.dtype, first.address
        self.on_host, self.device, self.allocates = first.on_host, first.device, first.allocates
        self.array, self.grain, self.queue = first.array, first.grain, getattr(first, "queue", None)
        self.lacks_narrow_types, self.traced, self.lazy = first.lacks_narrow_types, first.traced, first.lazy

    def like(self, layout: Layout, order: str, dtype: object) -> Operand:
        return self.first.like(layout, order, dtype)

    def scratch(self, layout: Layout) -> Operand:
        return self.first.scratch(layout)

    def upload(self, data: bytes) -> Operand:
        return self.first.upload(data)

    def dtype_name(self) -> str:
        return self.first.dtype_name()

    def dtype_named(self, name: str) -> object:
        return self.first.dtype_named(name)

    def place(self) -> str:
        return self.first.place()


def check_one_device(operands: Sequence[Operand], names: Callable[[], Sequence[str]]) -> None:
    """`names()` gives theirs, for the message."""
    first = operands[0]
    for i, other in enumerate(operands):
        if other.device is not first.device or other.lazy is not first.lazy:
            raise ValueError(
                f"{names()[0]} is on {first.place()}, but {names()[i]} is on {other.place()}; "
                "data never changes device, so move them to one with their own library first"
            )
