"""Random jobs of `preprocess`, beside OpenCV and PyTorch."""

from typing import NamedTuple

import numpy as np

import armcl

from ..tracks import requires
from .drawing import Job, between, noise

CAMERAS = [(480, 640), (720, 1280), (1080, 1920), (1200, 1600), (1280, 720), (1520, 2688), (2160, 3840)]
SCALE = np.float32(1 / 255)


class Source(NamedTuple):
    text: str
    frame: object  # Makes armcl's.
    pixels: object  # Makes OpenCV's.
    is_bgr: bool  # Whether those are.


def source(draw):
    cv2 = requires("cv2")
    height, width = (
        draw.choice(CAMERAS) if draw.random() < 0.6 else (2 * between(draw, 150, 900) for _ in "hw")
    )
    name = draw.choice(["BGR", "BGR", "RGB", "NV12", "NV12", "I420", "YUYV"])
    if name not in ("BGR", "RGB"):
        data = noise((height, width, 2) if name == "YUYV" else (height * 3 // 2, width))
        code = getattr(cv2, f"COLOR_YUV2RGB_{name}")
        text = f"{name} {height}x{width}"
        return Source(text, lambda: armcl.Frame(name, data), lambda: cv2.cvtColor(data, code), False)
    view = draw.choice(["dense", "dense", "cropped", "mirrored", "turned", "planar"])
    shapes = {
        "cropped": (height + 9, width + 37, 3),
        "turned": (width, height, 3),
        "planar": (3, height, width),
    }
    base = noise(shapes.get(view, (height, width, 3)))
    data, pixels = {
        "dense": (base, lambda: base),
        "cropped": (base[9:, 37:], lambda: base[9:, 37:]),
        "mirrored": (base[:, ::-1], lambda: cv2.flip(base, 1)),
        "turned": (np.rot90(base), lambda: cv2.rotate(base, cv2.ROTATE_90_COUNTERCLOCKWISE)),
        "planar": (base.transpose(1, 2, 0), lambda: cv2.merge(list(base))),
    }[view]
    return Source(f"{view} {name} {height}x{width}", lambda: armcl.Frame(name, data), pixels, name == "BGR")


def planes(pixels, is_bgr):
    result = np.empty((3, *pixels.shape[:2]), np.float32)
    for plane, to in zip(requires("cv2").split(pixels)[:: -1 if is_bgr else 1], result, strict=True):
        np.multiply(plane, SCALE, out=to)
    return result


def letterboxes(draw):
    cv2, (text, frame, pixels, is_bgr) = requires("cv2"), source(draw)
    side = draw.choice([320, 416, 512, 640, 640, 960])
    place = armcl.Placement.of(frame().size, side, "letterbox")
    (height, width), (top, left) = place.size, place.corner
    borders = top, side - top - height, left, side - left - width

    def opencv():
        resized = cv2.resize(pixels(), (width, height))
        return planes(cv2.copyMakeBorder(resized, *borders, 0, value=(114,) * 3), is_bgr)

    def ours():
        return armcl.preprocess(frame(), side, fit="letterbox", fill=114, scale=SCALE)

    return Job(f"{text} to {side}", ours, [opencv])


def bytes_for_an_npu(draw):
    cv2, (text, frame, pixels, is_bgr) = requires("cv2"), source(draw)
    height, width = own = frame().size
    size = draw.choice([(224, 224), (300, 300), (384, 640), (640, 640), (height // 2, width // 2), own])
    if size == own and " RGB" in text:  # That would be a plain copy.
        size = (256, 256)

    def opencv():
        resized = pixels() if size == own else cv2.resize(pixels(), size[::-1])
        return cv2.cvtColor(resized, cv2.COLOR_BGR2RGB) if is_bgr else resized

    return Job(
        f"{text} to {size}", lambda: armcl.preprocess(frame(), size, layout="HWC", dtype="uint8"), [opencv]
    )


def antialiased(draw):
    torch, (text, frame, pixels, is_bgr) = requires("torch"), source(draw)
    side, mode = draw.choice([224, 224, 336, 448, 896]), draw.choice(["bilinear", "bicubic"])

    def pytorch():
        x = torch.from_numpy(np.ascontiguousarray(pixels())).permute(2, 0, 1)[None]
        resized = torch.nn.functional.interpolate(x, side, mode=mode, antialias=True)
        return planes(resized[0].permute(1, 2, 0).numpy(), is_bgr)

    def ours():
        return armcl.preprocess(frame(), side, interpolation=mode, antialias=True, scale=SCALE)

    return Job(f"{text}, {mode} to {side}", ours, [pytorch])


def crops(draw):
    """Boxes that never repeat, as from a detector or RandomResizedCrop."""
    cv2, torch, image, count = (
        requires("cv2"),
        requires("torch"),
        noise((1080, 1920, 3)),
        between(draw, 4, 100),
    )
    size = draw.choice([(64, 64), (112, 112), (224, 224), (256, 128)])

    def feed():
        own = np.random.default_rng(0)
        while True:
            corners, sides = own.integers(0, 700, (count, 2)), own.integers(24, 380, (count, 2))
            yield [image[y : y + h, x : x + w] for (y, x), (h, w) in zip(corners, sides, strict=True)]

    mine, theirs = feed(), feed()

    def opencv():
        batch = np.stack([cv2.resize(crop, size[::-1]) for crop in next(theirs)])
        return torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous().float().mul_(SCALE)

    return Job(f"{count} to {size}", lambda: armcl.preprocess(next(mine), size, scale=SCALE), [opencv])


def grays(draw):
    """For optical flow, markers and codes."""
    cv2, (text, frame, pixels, is_bgr) = requires("cv2"), source(draw)
    height, width = own = frame().size
    size = draw.choice([(240, 320), (480, 640), (height // 2, width // 2), own])

    def opencv():
        gray = cv2.cvtColor(pixels(), cv2.COLOR_BGR2GRAY if is_bgr else cv2.COLOR_RGB2GRAY)
        return (gray if size == own else cv2.resize(gray, size[::-1]))[None]

    return Job(
        f"{text} to {size}", lambda: armcl.preprocess(frame(), size, channels="GRAY", dtype="uint8"), [opencv]
    )


FAMILIES = letterboxes, bytes_for_an_npu, antialiased, crops, grays
