"""Stand-ins for the tensors that a library would make of frames."""

from collections.abc import Sequence

import torch
from numpy import ndarray

from armcl._arrays.devices import CudaOperand
from armcl._arrays.frames import as_plane
from armcl._fuse.pictures import Picture
from armcl._fuse.tensors.contents import CPU, Drawn
from armcl._fuse.tensors.deferred import Deferred


def tensor_of(picture: Picture, batched: bool) -> Deferred:
    shape = (picture.count, *picture.shape) if batched else picture.shape
    return Deferred(Drawn([picture], _device_of(picture)), shape)


def clip_of(pictures: Sequence[Picture]) -> Deferred:
    """`(T, C, H, W)`."""
    first, device = pictures[0], _device_of(pictures[0])
    for number, picture in enumerate(pictures):
        if picture.shape != first.shape:
            raise ValueError(
                f"frame {number} of a video has the shape {picture.shape}, but its first has {first.shape}"
            )
    return Deferred(Drawn([*pictures], device), (sum([one.count for one in pictures]), *first.shape))


def _device_of(picture: Picture) -> torch.device:
    plane = picture.frame._planes[0]
    if type(plane) is ndarray or (operand := as_plane(plane)).on_host:
        return CPU
    if not isinstance(operand, CudaOperand):
        raise TypeError(
            f"{picture.frame} is on {operand.place()}, where PyTorch has no tensors; pass it on the host"
        )
    return torch.device("cuda", operand.device.index)
