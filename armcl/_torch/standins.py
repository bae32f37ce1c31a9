"""Requests whose tensors are only shapes: those of fake and meta tensors, of gradients and of batching."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import torch

from armcl._arrays.standins import StandIn
from armcl._arrays.torches import dtype_named
from armcl._plan.extents import Shape


class Like(NamedTuple):
    """All that is known of a tensor. Extents may be symbols."""

    shape: Shape
    dtype: torch.dtype


class TensorStandIn(StandIn):
    """It has no strides, since no check needs them. `array` is the tensor of a constant."""

    traced = lacks_narrow_types = True

    def __init__(self, like: Like, device: torch.device, tensor: torch.Tensor | None = None) -> None:
        super().__init__((tuple(like.shape), (0,) * len(like.shape), like.dtype.itemsize), like.dtype)
        self.array, self.on_host = tensor, device.type == "cpu"
        if not self.on_host:
            self.device = sys.intern(str(device))  # type: ignore[assignment]  # Devices are told apart by `is`.

    def dtype_named(self, name: str) -> torch.dtype:
        return dtype_named(name)

    def place(self) -> str:
        return "the CPU" if self.on_host else str(self.device)

    def __repr__(self) -> str:
        return f"a tensor of shape {self.shape}"


def stand_ins(arrays: Sequence[torch.Tensor]) -> list[TensorStandIn]:
    return [TensorStandIn(Like(one.shape, one.dtype), one.device) for one in arrays]


def without_values(
    arguments: dict[str, object], data: tuple[str, ...], device: torch.device
) -> dict[str, object]:
    """With stand-ins for `out`, and for the tensors that are data. The arrays are on `device`."""
    return {
        name: _unread(value, device) if name in (*data, "out") else value for name, value in arguments.items()
    }


def _unread(value: object, device: torch.device) -> object:
    if isinstance(value, Like):
        return TensorStandIn(value, device)
    if isinstance(value, torch.Tensor):
        # A meta model may keep its constants anywhere.
        own = device if device.type == "meta" else value.device
        return TensorStandIn(Like(value.shape, value.dtype), own, value)
    return [_unread(item, device) for item in value] if isinstance(value, list) else value
