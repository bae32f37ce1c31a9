"""Where the samples of a frame lie in its planes, and how they become colours."""

from functools import lru_cache
from typing import NamedTuple, NoReturn

from armcl._plan.guard import check_bounds
from armcl._plan.layout import RawLayout, reach

Size = tuple[int, int]
Box = tuple[int, int, int, int]  # Top, left, height and width.
GRAY, RGB, YUV = range(3)
PLANAR = "; that is planar, so pass a view with its channels last, such as numpy.moveaxis(x, -3, -1)"


class Format(NamedTuple):
    """Each plane is a string of its interleaved components. `shifts` subsample the chroma."""

    planes: tuple[str, ...]
    shifts: Size = (0, 0)
    low_bit: int | None = None  # Of a 10-bit value in its 16-bit word.


FORMATS = {
    "GRAY": Format(("L",)),
    **{name: Format((name,)) for name in ("RGB", "BGR", "RGBA", "BGRA")},
    "NV12": Format(("Y", "UV"), (1, 1)),
    "NV21": Format(("Y", "VU"), (1, 1)),
    "I420": Format(("Y", "U", "V"), (1, 1)),
    "YV12": Format(("Y", "V", "U"), (1, 1)),
    "YUYV": Format(("YUYV",), (0, 1)),
    "UYVY": Format(("UYVY",), (0, 1)),
    "P010": Format(("Y", "UV"), (1, 1), 6),
    "yuv420p10le": Format(("Y", "U", "V"), (1, 1), 0),
}
_FFMPEG = "gray8:GRAY rgb24:RGB bgr24:BGR rgb0:RGBA bgr0:BGRA yuv420p:I420 yuvj420p:I420 yuyv422:YUYV"
NAMES = {name.lower(): name for name in FORMATS} | dict(pair.split(":") for pair in _FFMPEG.split())
NAMES |= {"uyvy422": "UYVY", "p010le": "P010"}

# What decoders also give. These come only with PyAV's frames, by FFmpeg's names.
DECODED = {
    **{
        f"yuv{full}{name}p{depth}": Format(("Y", "U", "V"), shifts, low_bit)
        for name, shifts in (("422", (0, 1)), ("444", (0, 0)), ("440", (1, 0)))
        for full, depth, low_bit in (("", "", None), ("j", "", None), ("", "10le", 0))
    },
    **{name: Format((name.upper().replace("0", "A"),)) for name in ("argb", "abgr", "0rgb", "0bgr")},
    "gbrp": Format(("G", "B", "R")),
}

# The weights of red and blue in luma.
MATRICES = {"BT601": (0.299, 0.114), "BT709": (0.2126, 0.0722), "BT2020": (0.2627, 0.0593)}
POINT = 20  # Bits after the point in a `Matrix`.


class Matrix(NamedTuple):
    """With `L = (max(Y, least) - black) * luma`, red is `L + red_v * (V - grey)`, rounded; and so on."""

    least: int
    black: int
    grey: int
    luma: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


_OPENCV = Matrix(16, 16, 128, 1220542, 1673527, -409993, -852492, 2116026)
GRAY_WEIGHTS, GRAY_POINT = (9798, 19235, 3735), 15  # OpenCV's, for red, green and blue.


@lru_cache
def matrix_of(name: str, full_range: bool, deep: bool) -> Matrix:
    if name == "BT601" and not (full_range or deep):
        return _OPENCV
    (red, blue), k = MATRICES[name], 4 if deep else 1
    luma, chroma = (255 * 2**POINT / (256 * k - 1 if full_range else levels * k) for levels in (219, 224))
    red_v, blue_u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    weights = luma, red_v, -blue_u * blue / green, -red_v * red / green, blue_u
    return Matrix(0, 0 if full_range else 16 * k, 128 * k, *map(round, weights))


class Channel(NamedTuple):
    """Sample `(y, x)` lies `offset + (y >> 1) * pair + (y & 1) * odd + x * step` bytes into its plane.

    Rows go in pairs since OpenCV's one array holds two rows of I420's chroma in each of its own.
    """

    plane: int
    offset: int
    pair: int
    odd: int
    step: int


class Pixels(NamedTuple):
    """All of a frame, or of a `batch` of so many, but the addresses of its planes."""

    format: str
    model: int
    channels: tuple[Channel, ...]  # Red, green and blue; Y, U and V; or grey three times.
    shifts: Size
    low_bit: int | None
    swapped: bool
    size: Size
    batch: int | None
    strides: tuple[int, ...]  # Of each plane, from frame to frame.
    reaches: tuple[tuple[int, int], ...]


@lru_cache(maxsize=256)
def pixels_of(name: str, planes: tuple[RawLayout, ...], dtype: str) -> Pixels:
    """Check planes against their format, and show that every sample lies within them."""
    components, shifts, low_bit = FORMATS.get(name) or DECODED[name]
    if dtype not in (("uint8",) if low_bit is None else ("uint16", "int16", ">u2")):
        _refuse_dtype(name, dtype, planes[0][0], low_bit is not None)
    first, stacked = components[0], len(planes) == 1 < len(components) and shifts == (1, 1)
    if len(planes) != len(components) and not stacked:
        either = ", or OpenCV's one (H * 3 / 2, W) array" * (shifts == (1, 1))
        raise ValueError(f"{name} has {len(components)} planes, {components}{either}; not {len(planes)}")
    shape, depth = planes[0][0], 2 if "U" in first else len(first)
    rank = 2 + (depth > 1 or (first == "L" and len(shape) > 2 and shape[-1] == 1))
    if len(shape) - rank not in (0, 1) or (rank == 3 and shape[-1] != depth):
        _refuse_shape(name, shape, depth)
    batch = shape[: len(shape) - rank]
    height, width = shape[len(batch) :][:2]
    if 0 in shape:
        raise ValueError(f"the frame is empty: its first plane has shape {shape}")
    if stacked:
        if height % 3 or width % 2:
            raise ValueError(
                f"{name} in one array has shape (H * 3 / 2, W) with H and W even, not {shape}; "
                "for an odd size, pass each plane by itself"
            )
        height = height // 3 * 2
    elif "U" in first and width % 2:
        raise ValueError(
            f"{name} holds pixels in pairs, so its width must be even; the plane has shape {shape}"
        )
    if "Y" not in first and len(planes) == 1:
        return _packed(name, planes[0], len(batch))
    chroma = -(-height >> shifts[0]), -(-width >> shifts[1])
    found: dict[str, Channel] = {}
    for i, letters in enumerate(components):
        plane = 0 if stacked else i
        have, strides, _ = planes[plane]
        row, step, within = (*strides[len(batch) :], 0)[:3]
        if i and stacked and len(letters) == 2:
            found |= {
                c: Channel(0, height * row + k * step, 2 * row, row, 2 * step) for k, c in enumerate(letters)
            }
        elif i and stacked:
            rows, half = divmod((i - 1) * chroma[0], 2)
            middle = chroma[1] * step
            found[letters] = Channel(
                0, (height + rows) * row + half * middle, row, row - middle if half else middle, step
            )
        else:
            wanted = (*batch, *chroma, *[2] * (len(letters) == 2))
            if i and len(letters) == 2 and have == (*wanted[:-2], 2 * chroma[1]):  # Pairs, as plain rows.
                step, within = 2 * step, step
            elif i and have != wanted:
                raise ValueError(
                    f"{name}'s {letters} plane has shape {have}, but beside a first plane of shape {shape} "
                    f"it must have {wanted}"
                )
            for k, letter in reversed(list(enumerate(letters))):
                offset = k // depth * step + k % depth * within if not i else k * within
                found[letter] = Channel(plane, offset, 2 * row, row, step << (letter in "UV" and not i))
    model = YUV if "Y" in found else RGB
    channels = tuple([found[letter] for letter in ("YUV" if model == YUV else "RGB")])
    pixels = Pixels(
        name,
        model,
        channels,
        shifts,
        low_bit,
        dtype[0] == ">",
        (height, width),
        batch[0] if batch else None,
        tuple([strides[0] if batch else 0 for _, strides, _ in planes]),
        tuple(map(reach, planes)),
    )
    for channel, size in zip(channels, (pixels.size, chroma, chroma), strict=True):
        check_bounds(f"a channel of {name}", _reach(pixels, channel, size), pixels.reaches[channel.plane])
    return pixels


def _packed(name: str, plane: RawLayout, first: int) -> Pixels:
    """Grey or RGB, whose channels are indices of the plane, and so lie within it. Rows are axis `first`."""
    (shape, strides, _), (letters,) = plane, (FORMATS.get(name) or DECODED[name]).planes
    row, step, gray = strides[first], strides[first + 1], letters == "L"
    channels = tuple(
        [Channel(0, 0 if gray else letters.index(c) * strides[-1], 2 * row, row, step) for c in "RGB"]
    )
    size, batch = (shape[first], shape[first + 1]), shape[0] if first else None
    return Pixels(
        name,
        GRAY if gray else RGB,
        channels,
        (0, 0),
        None,
        False,
        size,
        batch,
        (strides[0] * first,),
        (reach(plane),),
    )


def _reach(pixels: Pixels, channel: Channel, size: Size) -> tuple[int, int]:
    (plane, offset, pair, odd, step), last = channel, size[0] - 1
    rows = [offset + (y >> 1) * pair + (y & 1) * odd for y in (0, min(1, last), max(0, last - 1), last)]
    layout = (pixels.batch or 1, size[1]), (pixels.strides[plane], step), 1 + (pixels.low_bit is not None)
    low, high = reach(layout)
    return min(rows) + low, max(rows) + high


def _refuse_dtype(name: str, dtype: str, shape: tuple[int, ...], deep: bool) -> NoReturn:
    hint = "pass the decoder's own planes, each with one dtype"
    if "float" in dtype:
        hint = (
            "pass levels from 0 to 255, such as armcl.convert(x, 'uint8', scale=255), or use "
            "armcl.convert alone"
        )
    raise TypeError(
        f"{name} has planes of {'uint16' if deep else 'uint8'}, not {dtype} of shape {shape}; {hint}"
    )


def _refuse_shape(name: str, shape: tuple[int, ...], depth: int) -> NoReturn:
    form, hint = f"H, W, {depth}" if depth > 1 else "H, W", ""
    if len(shape) in (3, 4) and shape[-3] == depth > 1:
        hint = PLANAR
    raise ValueError(f"{name}'s first plane has shape ({form}), or (N, {form}) in a batch, not {shape}{hint}")
