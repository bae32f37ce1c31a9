"""A stand-in goes to a GPU as the bytes of its frames, and is made there."""

import numpy as np
import torch
from torch import Tensor

from armcl._arrays.frames import Frame
from armcl._functions.copies import copy
from armcl._fuse.tensors.contents import CPU, Content, Drawn, Stored
from armcl._fuse.tensors.joined import Joined


def uploaded(content: Content, device: torch.device) -> Content | None:
    """The same content if it is there already, and None if PyTorch must move it."""
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    if device == content.device:
        return content
    if content.device != CPU or device.type != "cuda" or torch.version.hip:
        return None
    if isinstance(content, Drawn):
        return Drawn([one._replace(frame=_frame_on(one.frame, device)) for one in content.each], device)
    if isinstance(content, Stored):
        return Stored(content.tensor.to(device), content.affine, content.axis)
    parts = [uploaded(part, device) for part in content.parts] if isinstance(content, Joined) else [None]
    return Joined(filter(None, parts)) if all(parts) else None


def _frame_on(frame: Frame, device: torch.device) -> Frame:
    """The blocks of a large Pillow image become one plane."""
    planes = [frame._planes] if frame._is_in_blocks else [(plane,) for plane in frame._planes]
    there = frame._with_planes(tuple([_plane_on(blocks, device) for blocks in planes]))
    there._is_in_blocks = False
    return there


def _plane_on(blocks: tuple[object, ...], device: torch.device) -> Tensor:
    """Through pinned memory, which PyTorch does not use again until the GPU has read it."""
    arrays = [*map(np.asarray, blocks)]
    shape, dtype = (sum(map(len, arrays)), *arrays[0].shape[1:]), getattr(torch, arrays[0].dtype.name)
    pinned = torch.empty(shape, dtype=dtype, device=CPU, pin_memory=True)
    for array, rows in zip(arrays, pinned.split([*map(len, arrays)]), strict=True):
        copy(array, out=rows)
    return pinned.to(device, non_blocking=True)
