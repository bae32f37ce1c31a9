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
    return frame._with_planes(tuple([_plane_on(plane, device) for plane in frame._planes]))


def _plane_on(plane: object, device: torch.device) -> Tensor:
    """Through pinned memory, which PyTorch does not use again until the GPU has read it."""
    array = np.asarray(plane)
    pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=CPU, pin_memory=True)
    copy(array, out=pinned)
    return pinned.to(device, non_blocking=True)
