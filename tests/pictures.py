"""`preprocess` by other means: the arithmetic of OpenCV, PyTorch and Pillow, written out in NumPy."""

import platform
import re
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

import armcl

FORMATS = "GRAY RGB BGR RGBA BGRA NV12 NV21 I420 YV12 YUYV UYVY P010 yuv420p10le".split()  # noqa: SIM905
MORE_FORMATS = [
    "NV16",
    "yuv422p",
    "yuv444p",
    "yuv411p",
    "yuv420p12le",
    "yuva420p",
    "gray12le",
    "gray16le",
    "ya8",
    "pal8",
    "argb",
    "gbrp",
]
ON_ARM = platform.machine().lower() in ("aarch64", "arm64")
WEIGHTS = {
    "BT601": (1.402, 0.344136, 0.714136, 1.772),
    "BT709": (1.5748, 0.187324, 0.468124, 1.8556),
    "BT2020": (1.4746, 0.164553, 0.571353, 1.8814),
}


def exact_colours(y, u, v, matrix="BT601", full=False, bits=8):
    k, (a, b, c, d) = 2 ** (bits - 8), WEIGHTS[matrix]
    y = y / (2**bits - 1) if full else (y - 16.0 * k) / (219 * k)
    u, v = ((side - 128.0 * k) / (2**bits - 1 if full else 224 * k) for side in (u, v))
    return (255 * np.stack([y + a * v, y - b * u - c * v, y + d * u], -1)).clip(0, 255)


def fixed_colours(y, u, v):
    """OpenCV's integers, for sizes that it refuses too."""
    y, u, v = np.maximum(y.astype(int) - 16, 0) * 1220542 + 524288, u.astype(int) - 128, v.astype(int) - 128
    levels = np.stack([y + 1673527 * v, y - 409993 * u - 852492 * v, y + 2116026 * u], -1) >> 20
    return levels.clip(0, 255).astype(np.uint8)


def depth_of(format):
    found = re.search(r"(1\d)le$|P0(1\d)", format)
    return int(found[1] or found[2]) if found else 8


def made(format, height, width, seed=0):
    """Random planes, and Y, U and V at every pixel or else the RGB. YUYV's width is made even."""
    rng, depth = np.random.default_rng(seed), depth_of(format)
    if format.upper() in (*FORMATS[:5], "ARGB", "GBRP", "YA8"):
        plane = rng.integers(0, 256, (height, width, len(format) - (format == "ya8")), np.uint8)
        is_gray = format in ("GRAY", "ya8")
        rgb = plane[..., [0 if is_gray else format.upper().index(letter) for letter in "RGB"]]
        parted = [plane[..., i].copy() for i in range(3 if format == "gbrp" else 1)]
        return parted if format in ("GRAY", "gbrp") else [plane], rgb
    packed = format in ("YUYV", "UYVY")
    width += packed and width % 2
    named = re.search(r"4\d\d", format)
    down, across = {"444": (1, 1), "422": (1, 2), "411": (1, 4), "420": (2, 2)}[
        named[0] if named else "422" if packed or format == "NV16" else "420"
    ]
    chroma = -(-height // down), -(-width // across)
    y, u, v = (
        rng.integers(0, 1 << depth, shape, np.uint16 if depth > 8 else np.uint8)
        for shape in ((height, width), chroma, chroma)
    )
    if format == "pal8":
        palette = rng.integers(0, 256, (256, 4), np.uint8)
        return [y, palette], palette[y][..., 2::-1]
    if format.startswith("gray"):
        return [y], (y,)
    both = np.stack([u, v], -1)
    planes = {
        "NV12": lambda: [y, both],
        "NV16": lambda: [y, both],
        "NV21": lambda: [y, both[..., ::-1].copy()],
        "YV12": lambda: [y, v, u],
        "YUYV": lambda: [np.stack([y, both.reshape(y.shape)], -1)],
        "UYVY": lambda: [np.stack([both.reshape(y.shape), y], -1)],
        "P010": lambda: [y << 6 | 21, both << 6 | 42],
        "yuva420p": lambda: [y, u, v, rng.integers(0, 256, y.shape, np.uint8)],
    }.get(format, lambda: [y, u, v])()
    return planes, (y, *[side.repeat(down, 0).repeat(across, 1)[:height, :width] for side in (u, v)])


def alpha_of(format, planes):
    """Or None."""
    if format in ("pal8", "yuva420p"):
        return planes[1][planes[0], 3] if format == "pal8" else planes[3]
    return planes[0][..., format.upper().index("A")] if format in ("RGBA", "BGRA", "argb", "ya8") else None


def over(rgb, alpha, background):
    alpha = alpha[..., None].astype(int)
    return np.rint((rgb * alpha + np.array(background) * (255 - alpha)) / 255).astype(np.uint8)


def upright(image, orientation):
    """By EXIF's table, of an array whose first two axes are rows and columns."""
    turned = np.rot90(image, {1: 0, 2: 0, 3: 2, 4: 2, 5: -1, 6: -1, 7: 1, 8: 1}[orientation])
    return turned[:, ::-1] if orientation in (2, 4, 5, 7) else turned


def by_fields(chroma):
    """From chroma at every pixel of a progressive 4:2:0 frame to that of the same planes, interlaced."""
    rows, y = chroma[::2], np.arange(len(chroma))
    own = (y >> 2) * 2 + (y & 1)
    return rows[np.where(own < len(rows), own, np.maximum(own - 2, 0))]  # A short field repeats its last row.


def colours(format, planes, truth):
    """Deep colours are armcl's own, once they are shown to be within 1 of the exact ones."""
    if not isinstance(truth, tuple):
        return truth
    if (depth := depth_of(format)) == 8:
        return fixed_colours(*truth)
    own = armcl.preprocess(armcl.Frame(format, *planes), layout="HWC", dtype="uint8")
    exact = (
        exact_colours(*truth, bits=depth) if len(truth) > 1 else truth[0][..., None] / (2**depth - 1) * 255
    )
    assert np.abs(own - exact).max() < 0.51
    return own


def _linear_taps(samples, pixels, is_down):
    position = ((np.arange(pixels) + 0.5) * (1 / (pixels / samples)) - 0.5).astype(np.float32)
    whole = np.floor(position)
    fraction = position - whole
    if not is_down:
        fraction[(whole < 0) | (whole >= samples - 1)] = 0
    taps = [(whole.astype(int) + k).clip(0, samples - 1) for k in (0, 1)]
    return taps, [np.rint(weight * 2048).astype(int) for weight in (1 - fraction, fraction)]


def _linear(image, size):
    """INTER_LINEAR as OpenCV does it on x86."""
    (taps, weights), levels = _linear_taps(image.shape[1], size[1], False), image.astype(int)
    across = sum(levels[:, tap] * weight[:, None] for tap, weight in zip(taps, weights, strict=True)) >> 4
    taps, weights = _linear_taps(image.shape[0], size[0], True)
    parts = [across[tap] * weight[:, None, None] >> 16 for tap, weight in zip(taps, weights, strict=True)]
    return (sum(parts) + 2 >> 2).astype(np.uint8)


def _nearest(image, size):
    """Pillow's, which adds up the positions."""
    for axis, (n, m) in enumerate(zip(image.shape, size, strict=False)):
        positions = np.cumsum([0.5 * (n / m), *[n / m] * (m - 1)])
        image = image.take(np.minimum(positions.astype(int), n - 1), axis)
    return image


def _keys(x, a):
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _weights(n, m, interpolation, antialias):
    """A matrix from `n` samples to `m` pixels, and the largest weight that PyTorch meets in making it."""
    matrix, largest, scale = np.zeros((m, n)), 0, n / m
    for pixel, row in enumerate(matrix):
        centre = (pixel + 0.5) * scale
        if antialias:
            reach = {"bilinear": 1, "bicubic": 2, "lanczos": 3}[interpolation] * max(scale, 1)
            taps = np.arange(max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), n))
            x = np.abs((taps - centre + 0.5) * (1 / max(scale, 1)))
            own = _keys(x, -0.5) if interpolation == "bicubic" else np.maximum(1 - x, 0)
            own = np.sinc(x) * np.sinc(x / 3) * (x < 3) if interpolation == "lanczos" else own
            row[taps] = own / own.cumsum()[-1]
            largest = max(largest, row.max())
            continue
        whole = min(int(np.floor(np.float32(centre - 0.5))), n - 1)
        fraction = min(max(centre - 0.5 - whole, 0), 1)
        for k in range(-1, 3):
            row[min(max(whole + k, 0), n - 1)] += _keys(abs(k - fraction), -0.75)
            largest = max(largest, row.max())
    return matrix, largest


def _weighted(image, size, interpolation, antialias):
    """PyTorch's `interpolate` for uint8: across and then down, with weights of 16 bits."""
    for axis in (1, 0):
        if image.shape[axis] != size[axis]:
            matrix, largest = _weights(image.shape[axis], size[axis], interpolation, antialias)
            shift = next((p for p in range(22) if int(0.5 + largest * 2 ** (p + 1)) >= 32768), 22)
            fixed = np.trunc(matrix * 2**shift + np.where(matrix < 0, -0.5, 0.5))
            sums = np.moveaxis(np.tensordot(fixed, image, (1, axis)), 0, axis).astype(int)
            image = (sums + (1 << shift >> 1) >> shift).clip(0, 255).astype(np.uint8)
    return image


def resized(image, size, interpolation="bilinear", antialias=False):
    """Of an (H, W, C) image, in NumPy alone. test_frame_kernels.py holds this to `by_its_library`."""
    if interpolation == "nearest":
        return _nearest(image, size)
    if interpolation == "bilinear" and not antialias:
        return _linear(image, size)
    return _weighted(image, size, interpolation, antialias)


def by_its_library(image, size, interpolation="bilinear", antialias=False):
    image = np.ascontiguousarray(image)
    if interpolation == "nearest":
        pillow = pytest.importorskip("PIL.Image")
        planes = [
            pillow.fromarray(plane.copy()).resize(size[::-1], pillow.NEAREST)
            for plane in image.transpose(2, 0, 1)
        ]
        return np.stack(planes, -1)
    if interpolation == "bilinear" and not antialias:
        return pytest.importorskip("cv2").resize(image, size[::-1]).reshape(*size, -1)
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(image).permute(2, 0, 1)[None]
    return (
        torch.nn.functional.interpolate(x, size, mode=interpolation, antialias=antialias)[0]
        .permute(1, 2, 0)
        .numpy()
    )


def gray(rgb):
    """OpenCV's integers."""
    return (rgb @ np.array([9798, 19235, 3735]) + (1 << 14) >> 15).astype(np.uint8)


def expected(
    rgb,
    size,
    placement,
    *,
    fill=0,
    channels="RGB",
    layout="CHW",
    dtype="float32",
    mean=0,
    scale=1,
    flip=False,
    is_transposed=False,
    **how,
):
    """A picture that `is_transposed` as it is stored is resampled down first."""
    if channels == "GRAY":
        rgb = gray(rgb)[..., None]
    rgb = rgb[..., ::-1] if channels == "BGR" else rgb
    if is_transposed:
        picture = resized(rgb.swapaxes(0, 1), placement.size[::-1], **how).swapaxes(0, 1)
    else:
        picture = resized(rgb, placement.size, **how)
    return finished(
        placed(picture, size, placement, fill)[:, :: -1 if flip else 1], layout, dtype, mean, scale
    )


def placed(picture, size, placement, fill):
    result = np.empty((*size, picture.shape[2]), picture.dtype)
    result[...] = fill
    rows, columns = (np.arange(n) - start for n, start in zip(size, placement.corner, strict=True))
    inside = [(index >= 0) & (index < n) for index, n in zip((rows, columns), placement.size, strict=True)]
    result[np.ix_(*inside)] = picture[np.ix_(rows[inside[0]], columns[inside[1]])]
    return result


def finished(result, layout="CHW", dtype="float32", mean=0, scale=1):
    work = np.float64 if dtype == "float64" else np.float32
    values = (result.astype(work) - np.array(mean, work)) * np.array(scale, work)
    if np.dtype(dtype).kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values.astype(dtype).transpose((2, 0, 1) if layout == "CHW" else (0, 1, 2)))


extents = st.one_of(st.integers(1, 9), st.integers(1, 70), st.integers(60, 200))
sizes = st.tuples(extents, extents)


orientations = st.one_of(st.just(1), st.integers(1, 8))


class Job(NamedTuple):
    format: str
    planes: list
    orientation: int
    crop: tuple
    options: dict  # The arguments of `preprocess`.
    expected: np.ndarray

    def frame(self, put):
        return armcl.Frame(self.format, *map(put, self.planes), orientation=self.orientation)[self.crop]


@st.composite
def jobs(draw, interpolation="bilinear", antialias=False, dtypes=("float32", "uint8"), formats=FORMATS):
    format, orientation = draw(st.sampled_from(formats)), draw(orientations)
    planes, truth = made(format, *draw(sizes), draw(st.integers(0, 9)))
    rgb, crop, alpha = colours(format, planes, truth), (slice(None), slice(None)), alpha_of(format, planes)
    channels, laid = draw(st.sampled_from(["RGB", "BGR", "GRAY"])), {}
    count = 1 if channels == "GRAY" else 3
    if alpha is not None and draw(st.booleans()):
        laid = {"background": (255, 0, 77)[:count]}
        rgb = over(rgb, alpha, laid["background"][:: -1 if channels == "BGR" else 1])
    rgb = upright(rgb, orientation)
    if draw(st.booleans()):
        starts = [draw(st.integers(0, n - 1)) for n in rgb.shape[:2]]
        crop = tuple(
            slice(start, draw(st.integers(start + 1, n))) for start, n in zip(starts, rgb.shape, strict=False)
        )
    rgb, size = rgb[crop], draw(sizes)
    if (factor := draw(st.integers(0, 8))) in (1, 2, 3, 4) and min(rgb.shape[:2]) >= factor:
        size = tuple(n // factor for n in rgb.shape[:2])  # Whole factors have ways of their own.
        rgb = rgb[: size[0] * factor, : size[1] * factor]
        crop = tuple(slice(one.start, (one.start or 0) + n) for one, n in zip(crop, rgb.shape, strict=False))
    fit = draw(st.sampled_from(["stretch", "letterbox", "crop", "center_crop", "pad", None]))
    if fit in ("crop", "center_crop") and max(rgb.shape[:2]) > 8 * min(rgb.shape[:2]):
        fit = None
    fit = fit or armcl.Placement(rgb.shape[:2], draw(sizes), draw(st.tuples(*[st.integers(-20, 20)] * 2)))
    options = {
        "flip": draw(st.booleans()),
        "interpolation": interpolation,
        "antialias": antialias,
        "channels": channels,
        "fill": (114, 7, 250)[:count],
    }
    options |= {"layout": draw(st.sampled_from(["CHW", "HWC"])), "dtype": draw(st.sampled_from(dtypes))}
    if options["dtype"] != "uint8":
        options |= {"mean": (120.5, 3, 99)[:count], "scale": (1 / 58, 0.7, -2)[:count]}
    placement = armcl.Placement.of(rgb.shape[:2], size, fit) if isinstance(fit, str) else fit
    result = expected(rgb, size, placement, is_transposed=orientation > 4, **options)
    return Job(format, planes, orientation, crop, {"size": size, "fit": fit, **options, **laid}, result)


METHODS = [
    pytest.param("bilinear", False, id="opencv"),
    pytest.param("nearest", False, id="pillow"),
    pytest.param("bicubic", False, id="bicubic"),
    pytest.param("bicubic", True, id="antialiased-bicubic"),
    pytest.param("bilinear", True, id="antialiased-bilinear"),
    pytest.param("lanczos", True, id="lanczos"),
]

WILD = st.sampled_from([np.nan, np.inf, -np.inf, 2.0**40, -(2.0**40), 1e300, 2.0**31, -1e-30])


class BoxJob(NamedTuple):
    listed: list  # The format, planes and orientation of each frame.
    boxes: np.ndarray
    flips: list
    options: dict

    def frames(self, put):
        return [armcl.Frame(name, *map(put, planes), orientation=turn) for name, planes, turn in self.listed]


@st.composite
def box_jobs(draw):
    formats = draw(st.lists(st.sampled_from(["BGR", "NV12", "GRAY"]), min_size=1, max_size=3))
    listed = [(name, made(name, *draw(sizes))[0], draw(orientations)) for name in formats]
    has_index = draw(st.booleans())
    count = draw(st.integers(0, 6)) if has_index or len(listed) == 1 else len(listed)
    boxes = np.zeros((count, 5))
    for box in boxes:
        corner, sides = (
            np.array(draw(st.tuples(*[st.integers(*span)] * 2))) for span in ((-20, 30), (-4, 300))
        )
        box[:] = draw(st.integers(0, len(listed) - 1)), *corner / 2, *(corner + sides) / 2
        if not draw(st.integers(0, 5)):
            box[draw(st.integers(1, 4))] = draw(WILD)
    fit = draw(st.sampled_from(["stretch", "letterbox", "crop", "center_crop", "pad"]))
    options = {"size": draw(sizes), "fit": fit, "fill": 7, "dtype": "uint8"}
    return BoxJob(listed, boxes[:, 1 - has_index :], [draw(st.booleans()) for _ in boxes], options)
