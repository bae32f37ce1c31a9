"""Boxes, turns, warps and wide pixels, beside OpenCV, Pillow and PyTorch.

Each family draws the arguments of a function that makes a `Job`. `asv_benchmarks/pictures.py` chooses them.
"""

import itertools
from collections import deque

import numpy as np

import armcl

from ..tracks import requires
from .drawing import Job, between, noise
from .frames import SCALE, planes, source

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def in_turn(function, arguments):
    """Each call takes the next of them, so that no contender meets the same boxes twice in a row."""
    feed = itertools.cycle(arguments)
    return lambda: function(next(feed))


def as_batch(images, is_bgr):
    """The faster two ways from OpenCV's `(N, H, W, 3)` to float32 planes of RGB."""
    cv2, torch = requires("cv2"), requires("torch")

    def by_opencv(each):
        return cv2.dnn.blobFromImages(list(images(each)), 1 / 255, swapRB=is_bgr)

    def by_pytorch(each):
        batch = images(each)
        if is_bgr:
            tall = batch.reshape(-1, *batch.shape[2:])
            cv2.cvtColor(tall, cv2.COLOR_BGR2RGB, tall)
        return torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous().float().mul_(SCALE)

    return by_opencv, by_pytorch


def boxes_job(camera, count, size, sides=(40, 300)):
    cv2, rng, (text, frame, pixels, is_bgr) = requires("cv2"), np.random.default_rng(0), camera
    limits = np.array(armcl.Frame.of(frame()).size[::-1])
    extents = np.minimum(rng.integers(*sides, (64, count, 2)), limits)
    corners = rng.integers(0, limits - extents + 1)
    every = np.concatenate([corners, corners + extents], -1).astype("f4")

    def resized(each):
        image, batch = pixels(), np.empty((count, *size, 3), np.uint8)
        for (left, top, right, bottom), slot in zip(each.astype(int).tolist(), batch, strict=True):
            cv2.resize(image[top:bottom, left:right], size[::-1], slot)
        return batch

    ours = in_turn(lambda each: armcl.preprocess(frame(), size, boxes=each, scale=SCALE), every)
    peers = [in_turn(peer, every) for peer in as_batch(resized, is_bgr)]
    return Job(f"{count} of {text} to {size}", ours, peers, 1e-6)


def boxes(draw):
    """A detector's, for its second stage."""
    size = draw.choice([(64, 64), (112, 112), (224, 224), (256, 128), (32, 100)])
    return boxes_job(source(draw), between(draw, 4, 100), size, (24, between(draw, 60, 400)))


def augmentation_job(shape, side, antialias):
    """RandomResizedCrop, a flip and normalising, as a loader's worker does them to each image."""
    cv2, torch, rng, every = requires("cv2"), requires("torch"), np.random.default_rng(0), []
    decoded = noise(4 * shape[0] * shape[1])
    for _ in range(1000):
        rows, columns = (rng.uniform(0.9, 1.1, 2) * shape).astype(int)
        area, ratio = rows * columns * rng.uniform(0.08, 1), (4 / 3) ** rng.uniform(-1, 1)
        height, width = min(int((area / ratio) ** 0.5), rows), min(int((area * ratio) ** 0.5), columns)
        top, left = (int(rng.integers(room + 1)) for room in (rows - height, columns - width))
        box = left, top, left + int(width), top + int(height)
        every.append((np.ndarray((rows, columns, 3), np.uint8, decoded), box, bool(rng.integers(2))))
    means, scales = np.float32(MEAN) * 255, 1 / np.float32(STD) / 255

    def opencv(job):
        image, (left, top, right, bottom), flip = job
        resized = cv2.resize(image[top:bottom, left:right], (side, side))
        result = np.empty((3, side, side), np.float32)
        for c, plane in enumerate(cv2.split(cv2.flip(resized, 1) if flip else resized)):
            np.subtract(plane, means[c], out=result[c])
            result[c] *= scales[c]
        return result

    def torchvision(job):
        """The calls that its v2 transforms make on a uint8 tensor."""
        image, (left, top, right, bottom), flip = job
        crop = torch.from_numpy(image).permute(2, 0, 1)[None, :, top:bottom, left:right]
        x = torch.nn.functional.interpolate(crop, side, mode="bilinear", antialias=True)[0]
        x = (x.flip(-1) if flip else x).float().mul_(1 / 255)
        return x.sub(torch.tensor(MEAN)[:, None, None]).div_(torch.tensor(STD)[:, None, None])

    def ours(job):
        image, box, flip = job
        return armcl.preprocess(
            image, side, boxes=[box], flip=flip, antialias=antialias, normalize=(MEAN, STD)
        )[0]

    def sixteen(function):
        """One at a time, since the time of one depends on its crop."""
        one = in_turn(function, every)
        return lambda: deque((one() for _ in range(16)), 1)[0]

    text = f"16 of about {shape[0]}x{shape[1]} to {side}{', antialiased' * antialias}"
    return Job(text, sixteen(ours), [sixteen(torchvision if antialias else opencv)], 1e-5)


def augmentations(draw):
    shape = between(draw, 200, 900), between(draw, 200, 900)
    return augmentation_job(shape, draw.choice([128, 224, 224, 384]), draw.random() < 0.5)


def warps_job(camera, count, size, in_perspective):
    cv2, rng, (text, frame, pixels, is_bgr) = requires("cv2"), np.random.default_rng(0), camera
    limits, every = np.array(armcl.Frame.of(frame()).size[::-1]), np.empty((16, count, 3, 3))
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.float32(size[::-1])
    for matrix in every.reshape(-1, 3, 3):
        angle, zoom = rng.uniform(-0.4, 0.4), 2 ** rng.uniform(-1, 1)
        turn = zoom * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        found = (corners - corners.mean(0)) @ turn + limits * rng.uniform(0.1, 0.9, 2)
        found += rng.uniform(-0.1, 0.1, (4, 2)) * min(size) * zoom * in_perspective
        matrix[...] = cv2.getPerspectiveTransform(found.astype("f4"), corners)
    every, function = (every, cv2.warpPerspective) if in_perspective else (every[:, :, :2], cv2.warpAffine)

    def warped(each):
        image, batch = pixels(), np.empty((count, *size, 3), np.uint8)
        for matrix, slot in zip(each, batch, strict=True):
            function(image, matrix, size[::-1], slot)
        return batch

    ours = in_turn(lambda each: armcl.warp(frame(), each, size, scale=SCALE), every)
    peers = [in_turn(peer, every) for peer in as_batch(warped, is_bgr)]
    kind = "in perspective" if in_perspective else "affine"
    return Job(f"{count} {kind} of {text} to {size}", ours, peers, 1.01 / 255)


def warps(draw):
    """Aligned faces, lines of text and pages."""
    size, most = draw.choice([((112, 112), 100), ((256, 192), 30), ((48, 320), 100), ((640, 640), 2)])
    return warps_job(source(draw), between(draw, 1, most), size, draw.random() < 0.5)


def photograph_job(shape, side, orientation, interpolation):
    """A Pillow image with a tag. Its peer resizes first, and turns what is left."""
    pillow, ways = requires("PIL.Image"), {3: "ROTATE_180", 6: "ROTATE_270", 8: "ROTATE_90"}
    image = pillow.fromarray(noise((shape[0] // 8, shape[1] // 8, 3)) // 2 + 64).resize(shape[::-1])

    def with_pillow():
        resized = image.resize((side, side), getattr(pillow, interpolation.upper()))
        turned = resized.transpose(pillow.Transpose[ways[orientation]]) if orientation > 1 else resized
        return planes(np.asarray(turned), False)

    def ours():
        frame = armcl.Frame.of(image, orientation)
        return armcl.preprocess(frame, side, interpolation=interpolation, antialias=True, scale=SCALE)

    text = f"{shape[0]}x{shape[1]}, orientation {orientation}, {interpolation} to {side}"
    return Job(text, ours, [with_pillow], 2.01 / 255)


def photographs(draw):
    height = between(draw, 600, 3500)
    method = draw.choice(["bilinear", "bicubic", "lanczos"])
    side, orientation = draw.choice([224, 384, 640, 1024]), draw.choice([1, 3, 6, 6, 8])
    return photograph_job((height, height * 4 // 3), side, orientation, method)


def bands_job(layout, dtype, channels, shape, size):
    """Bilinear, to planes of float32. OpenCV rounds to the type that it is given."""
    cv2, torch = requires("cv2"), requires("torch")
    x = noise((channels, *shape) if layout == "CHW" else (*shape, channels), dtype)
    planar = x if layout == "CHW" else x.transpose(2, 0, 1)

    def opencv():
        result = np.empty((channels, *size), np.float32)
        if layout == "HWC":
            result[...] = cv2.resize(x, size[::-1]).reshape(*size, -1).transpose(2, 0, 1)
        for plane, to in zip(x, result, strict=True) if layout == "CHW" else ():
            if dtype == "float32":
                cv2.resize(plane, size[::-1], to)
            else:
                to[...] = cv2.resize(plane, size[::-1])
        return result

    def pytorch():
        floats = torch.from_numpy(planar)[None].float()
        return torch.nn.functional.interpolate(floats, size, mode="bilinear")[0].contiguous()

    def ours():
        return armcl.preprocess(armcl.Frame(layout, x), size)

    text = f"{channels} of {dtype} in {layout}, {shape[0]}x{shape[1]} to {size}"
    return Job(text, ours, [pytorch] if dtype == "float16" else [opencv, pytorch], 1.01)


def bands(draw):
    """Satellites' bands, depth maps and masks."""
    channels, grows = draw.choice([1, 1, 2, 4, 8, 13, 20]), draw.random() < 0.4
    small, large = ([between(draw, *span) for _ in "hw"] for span in ((100, 320), (400, 1400)))
    dtype = draw.choice(["uint8", "uint16", "int16", "float16", "float32", "float32"])
    shape, size = (small, large) if grows else (large, small)
    return bands_job(draw.choice(["CHW", "HWC"]), dtype, channels, tuple(shape), tuple(size))


FAMILIES = boxes, augmentations, warps, photographs, bands
