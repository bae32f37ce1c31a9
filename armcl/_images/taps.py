"""Which samples make each pixel along one axis, and with what weights.

Each function follows another library's arithmetic to the bit, so the order of operations matters.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from armcl._plan.guard import check_bounds

Array = np.ndarray[Any, Any]
COPY, NEAREST, LINEAR, WEIGHTED = range(4)  # How kernels use the taps.
_AT_ONCE = 1 << 14
PADDED = 16  # The last pixel is repeated until they number a multiple of this.


class Taps(NamedTuple):
    """Pixel `i` is the sum of `weights[i, k]` times sample `low + first[i] + k`, with `point` bits of
    fraction.

    Only so many samples from `low` on are `needed`. A tap beyond them counts as the nearest one; across a
    row its weight is 0.
    """

    low: int
    needed: int
    first: Any = None  # int32
    weights: Any = None  # int16
    point: int = 0

    @property
    def width(self) -> int:
        return 0 if self.weights is None else int(self.weights.shape[1])

    @property
    def nbytes(self) -> int:
        return 500 + sum([table.nbytes for table in self[2:4] if table is not None])


def taps_of(method: str, n: int, m: int, start: int, count: int, down: bool) -> Taps:
    """For `count` pixels from `start` on, of an axis that `method` resizes from `n` to `m`."""
    if method == "nearest":  # Pillow adds up the positions.
        steps = np.full(start + count, n / m)
        steps[0] *= 0.5
        first, weights, point = np.minimum(steps.cumsum()[start:].astype(np.int64), n - 1), None, 0
    elif method == "bilinear":
        (first, weights), point = _linear(n, m, np.arange(start, start + count), down), 11
    elif n == m:
        first, weights, point = np.arange(start, start + count), np.full((count, 1), 1 << 14), 14
    else:
        weigh = _cubic if method == "bicubic" else partial(_antialiased, *_KERNELS[method])
        first, real, largest = weigh(n, m, np.arange(start, start + count))
        # The largest weight sets the point, even if it belongs to a pixel that is cut off.
        for at in range(0, m if count < m else 0, _AT_ONCE):
            largest = max(largest, weigh(n, m, np.arange(at, min(at + _AT_ONCE, m)))[2])
        point = next((bits for bits in range(22) if int(0.5 + largest * (2 << bits)) >= 1 << 15), 22)
        weights = np.trunc(real * (1 << point) + np.copysign(0.5, real))
    width = 1 if weights is None else weights.shape[1]
    low, high = max(int(first.min()), 0), min(int(first.max()) + width, n)
    rows = np.minimum(np.arange(count + -count % PADDED), count - 1)
    first = (first[rows] - low).astype(np.int32)
    check_bounds("a table of taps", (int(first.min()), int(first.max()) + 1), (-down, high - low))
    if weights is not None:
        padded = np.zeros((len(rows), width if method == "bilinear" else width + -width % 4), np.int16)
        padded[:, :width] = weights[rows]
        weights = padded
    return Taps(low, high - low, first, weights, point)


def _linear(n: int, m: int, pixels: Array, down: bool) -> tuple[Array, Array]:
    """OpenCV's INTER_LINEAR. Beyond the first and last rows it keeps both weights, which rounds otherwise."""
    position = ((pixels + 0.5) * (1 / (m / n)) - 0.5).astype(np.float32)
    first = np.floor(position)
    part = position - first
    if not down:
        part[(first < 0) | (first >= n - 1)] = 0
    return first.clip(-down, n - 1).astype(np.int64), np.rint(np.stack([1 - part, part], 1) * 2048)


def _triangle(x: Array) -> Array:
    return np.where(x < 1, 1 - x, 0)


def _keys(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


_KERNELS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "antialiased bilinear": (_triangle, 1),
    "antialiased bicubic": (_keys, 2),
}


def _antialiased(
    kernel: Callable[[Array], Array], radius: int, n: int, m: int, pixels: Array
) -> tuple[Array, Array, float]:
    """PyTorch's, for uint8: the first taps, the weights, and the largest of those."""
    scale = n / m
    centre, reach = (pixels + 0.5) * scale, radius * max(scale, 1)
    first = np.maximum((centre - reach + 0.5).astype(np.int64), 0)
    stop = np.minimum((centre + reach + 0.5).astype(np.int64), n)
    taps = first[:, None] + np.arange((stop - first).max())
    weights = kernel(np.abs((taps - centre[:, None] + 0.5) * (1 / max(scale, 1)))) * (taps < stop[:, None])
    weights /= weights.cumsum(1)[:, -1:]
    return first, weights, weights.max()


def _cubic(n: int, m: int, pixels: Array) -> tuple[Array, Array, float]:
    """The same without antialiasing. Taps beyond an edge add up there, and partial sums count."""
    position = (pixels + 0.5) * (n / m) - 0.5
    whole = np.minimum(np.floor(position.astype(np.float32)).astype(np.int64), n - 1)
    part, first = (position - whole).clip(0, 1), np.maximum(whole - 1, 0)
    weights, largest, rows = np.zeros((len(pixels), 4)), 0.0, np.arange(len(pixels))
    for k in range(-1, 3):
        weights[rows, (whole + k).clip(0, n - 1) - first] += _keys(np.abs(k - part), -0.75)
        largest = max(largest, weights.max())
    return first, weights, largest
