"""What the families share."""

import math
from typing import NamedTuple

import numpy as np

from ..gpu_contenders import cuda_torch_module


class Job(NamedTuple):
    text: str
    ours: object
    peers: list
    tolerance: float = 0  # By how much their values may differ from armcl's.


class CudaJob(NamedTuple):
    """Both functions take nothing, and return a dense tensor."""

    text: str
    ours: object
    eager: object  # PyTorch's way, which `torch.compile` can take.
    bytes_read: int
    tolerance: float = 0  # Between the two results.


def noise(shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)


def cuda_noise(shape, dtype="uint8"):
    torch = cuda_torch_module()
    return torch.randint(256, tuple(shape), dtype=torch.uint8, device="cuda").to(getattr(torch, dtype))


def between(draw, low, high):
    """Evenly on a logarithmic scale."""
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def shape_of(draw, elements, rank):
    shape = [between(draw, 2, 200) for _ in range(rank)]
    grow = (elements / math.prod(shape)) ** (1 / rank)
    return [max(2, round(n * grow)) for n in shape]


def viewed(draw, shape, dtype, view):
    if view == "transposed":
        order = draw.sample(range(len(shape)), len(shape))
        return noise([shape[i] for i in order], dtype).transpose(np.argsort(order))
    if view == "cropped":
        return noise([n + 3 for n in shape], dtype)[tuple(slice(n) for n in shape)]
    return noise(shape, dtype)
