"""Several arrays on one device, as the one source of a call."""

from collections.abc import Sequence
from typing import Any

from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout


class Group(Operand):
    """Its `layout` is all the metadata of its arrays. A result is of the first one's library."""

    def __init__(self, first: Operand, layout: Any) -> None:
        self.first, self.layout, self.dtype, self.address = first, layout, first.dtype, first.address
        self.on_host, self.device, self.allocates = first.on_host, first.device, first.allocates
        self.queue = getattr(first, "queue", None)

    def like(self, layout: Layout, order: str, dtype: Any) -> Operand:
        return self.first.like(layout, order, dtype)

    def upload(self, data: bytes) -> Any:
        return self.first.upload(data)  # type: ignore[attr-defined]

    def dtype_name(self) -> str:
        return self.first.dtype_name()

    def dtype_named(self, name: str) -> Any:
        return self.first.dtype_named(name)

    def place(self) -> str:
        return self.first.place()


def check_one_device(operands: Sequence[Operand], names: Any) -> None:
    """`names()` gives theirs, for the message."""
    first = operands[0]
    for i, other in enumerate(operands):
        if other.device is not first.device:
            listed = list(names())
            raise ValueError(
                f"{listed[0]} is on {first.place()}, but {listed[i]} is on {other.place()}; "
                "data never changes device, so move them to one with their own library first"
            )
