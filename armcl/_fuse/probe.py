"""The images on which the original and its fused form must agree, and what agreeing means."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from PIL import Image

from armcl._process.imported import is_instance

# As (height, width). An odd excess tells one centring of a crop from another.
SIZES = (93, 130), (149, 103)
FLOATS = 1e-5
PILLOW_LEVELS = 2
_LEAST_SPAN = 150  # The levels from the darkest pixel to the brightest, in most crops of a probe.


def images(zoom: int = 1) -> list[Image.Image]:
    """As smooth as photographs, but steep enough that a shift by one pixel shows, even once enlarged."""
    found = []
    for height, width in SIZES:
        y, x, channel = np.ogrid[: height * zoom, : width * zoom, 1:4]
        waves = np.sin(x / (2 + channel) + y / 23 + height) + np.sin(y / (6 - channel) - x / 31)
        found.append(Image.fromarray((128 + 55 * waves).astype(np.uint8)))
    return found


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The generators of Python, NumPy and PyTorch's CPU, which are then put back as they were."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()  # noqa: NPY002
    try:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch:
            torch.default_generator.manual_seed(seed)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        if torch:
            torch.set_rng_state(states[2])


def difference(ours: object, theirs: object, levels: int = 0, where: str = "the result") -> str:
    """How they differ, if they do. Pixels may be so many `levels` apart, in whatever units they have."""
    if type(ours) is not type(theirs):
        return f"{where} is a {type(ours).__name__}, not a {type(theirs).__name__}"
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        if [*ours] != [*theirs]:
            return f"{where} has the keys {[*ours]}, not {[*theirs]}"
        found = (difference(ours[key], theirs[key], levels, repr(key)) for key in theirs)
    elif isinstance(ours, (list, tuple)) and isinstance(theirs, (list, tuple)):
        if len(ours) != len(theirs):
            return f"{where} has {len(ours)} items, not {len(theirs)}"
        found = (difference(*pair, levels, where) for pair in zip(ours, theirs, strict=True))
    elif isinstance(theirs, (np.ndarray, Image.Image)) or is_instance(theirs, "torch", "Tensor"):
        return _difference_of_arrays(ours, theirs, levels, where)
    else:
        return "" if ours == theirs else f"{where} is {ours!r}, not {theirs!r}"
    return next(filter(None, found), "")


def _difference_of_arrays(ours: object, theirs: object, levels: int, where: str) -> str:
    for name in ("dtype", "shape", "device", "mode" if isinstance(theirs, Image.Image) else "ndim"):
        if getattr(ours, name, None) != getattr(theirs, name, None):
            return f"{where} has the {name} {getattr(ours, name)}, not {getattr(theirs, name)}"
    kind, (a, b) = str(getattr(theirs, "dtype", "uint8")), map(_as_doubles, (ours, theirs))
    if a.shape != b.shape:
        return f"{where} has the shape {a.shape}, not {b.shape}"
    is_pixels = "float" in kind or "uint8" in kind
    rounding = 2.0**-7 if "bfloat16" in kind else 2.0**-10 if "float16" in kind else 2.0**-22  # One last bit.
    within = levels * (1 if "uint8" in kind else np.ptp(b) / _LEAST_SPAN if b.size else 0)
    if np.allclose(a, b, rounding * is_pixels, (FLOATS + within) * is_pixels, equal_nan=True):
        return ""
    return f"{where} differs by {np.abs(a - b).max():.3g}"


def _as_doubles(array: object) -> "np.typing.NDArray[np.float64]":
    return np.asarray(array.detach().cpu().double() if hasattr(array, "detach") else array, np.float64)
