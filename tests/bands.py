"""Frames of any channels and types, and warps: jobs at random, and their exact results in float64."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pictures
from hypothesis import strategies as st

import armcl

BLENDED = ["uint8", "uint16", "int16", "float16", ml_dtypes.bfloat16, "float32", ">u2"]


def noise(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    return rng.random(shape) < 0.5 if dtype.kind == "b" else rng.uniform(-4, 4, shape).astype(dtype)


class Bands(NamedTuple):
    format: str
    stored: np.ndarray
    orientation: int
    crop: tuple
    values: np.ndarray  # Upright, cropped, and as (H, W, C) with the channels that are read.

    def frame(self, put):
        return armcl.Frame(self.format, put(self.stored), orientation=self.orientation)[self.crop]


@st.composite
def frames(draw, dtypes=BLENDED):
    format = draw(st.sampled_from(["HWC", "CHW", "HWC", "CHW", "BGRA"]))
    channels = 4 if format == "BGRA" else draw(st.sampled_from([1, 2, 3, 4, 13]))
    x = noise((*draw(pictures.sizes), channels), draw(st.sampled_from(dtypes)), draw(st.integers(0, 3)))
    orientation = draw(pictures.orientations)
    values = pictures.upright(x[..., 2::-1] if format == "BGRA" else x, orientation)
    crop = tuple(
        slice(draw(st.sampled_from([0, n // 3])), n - draw(st.sampled_from([0, n // 4])))
        for n in values.shape[:2]
    )
    return Bands(
        format, x.transpose(2, 0, 1).copy() if format == "CHW" else x, orientation, crop, values[crop]
    )


@st.composite
def resizes(draw, source):
    """Arguments of `preprocess`, but for its filter."""
    size = draw(st.one_of(pictures.sizes, st.just(source)))
    fit = draw(st.sampled_from(["stretch", "stretch", "letterbox", "pad"]))
    return {
        "size": size,
        "fit": fit,
        "flip": draw(st.booleans()),
        "layout": draw(st.sampled_from(["CHW", "HWC"])),
    }


@st.composite
def matrices(draw, source, size):
    """Most show much of a frame of size `source`, some lie on whole pixels, and some are nonsense."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    kind = draw(st.sampled_from(["affine", "perspective", "whole", "affine", "perspective", "wild"]))
    if kind == "whole":
        return np.array([[1, 0, rng.integers(-4, 4) / 2], [0, 1, rng.integers(-4, 4)]])
    angle, zoom = rng.uniform(-4, 4), np.divide(size, source)[::-1] * rng.uniform(0.5, 2)
    matrix = np.eye(3)
    matrix[:2, :2] = zoom[:, None] * [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    matrix[:2, 2] = np.array(size[::-1]) / 2 - matrix[:2, :2] @ source[::-1] / 2
    matrix[2, :2] = rng.uniform(-0.4, 0.4, 2) / source[::-1]
    if kind == "wild":
        matrix[draw(st.integers(0, 2)), draw(st.integers(0, 2))] = draw(pictures.WILD)
    return matrix[:2] if kind == "affine" else matrix


def positions(matrix, size):
    """Of each pixel of the result in the frame: its row, and its column."""
    y, x = np.indices(size)
    back = np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3]) @ np.stack([x, y, np.ones(size)], -2)
    return back[:, 1] / back[:, 2], back[:, 0] / back[:, 2]


def taken(image, rows, columns, fill):
    inside = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
    found = image[
        rows.clip(0, image.shape[0] - 1).astype(int), columns.clip(0, image.shape[1] - 1).astype(int)
    ]
    return np.where(inside[..., None], found, np.array(fill).astype(image.dtype))


def warped(image, matrix, size, fill):
    (top, below), (left, right) = (np.divmod(one, 1) for one in positions(matrix, size))
    return sum(
        taken(image.astype(float), top + i, left + j, fill)
        * (abs(1 - i - below) * abs(1 - j - right))[..., None]
        for i in (0, 1)
        for j in (0, 1)
    )
