"""What the families share."""

import math
from typing import NamedTuple

import numpy as np


class Job(NamedTuple):
    text: str
    ours: object
    peers: list
    tolerance: float = 0  # By how much their values may differ from armcl's.


def noise(shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)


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
