"""Random jobs of `preprocess` and `warp` on a CUDA device. PyTorch resamples them in float32.

Levels are middling, so that nothing is clipped between armcl's passes, and the two agree within its rounding.
"""

import numpy as np

import armcl

from ..gpu_contenders import cuda_torch_module
from .drawing import CudaJob, between, cuda_noise
from .frames import CAMERAS

LEVEL = 1 / 255


def batch_of(format, count, height, width):
    """armcl's frame, a function that makes PyTorch's planes of RGB, and their bytes as they are stored."""
    torch = cuda_torch_module()
    shapes = {"NV12": (height * 3 // 2, width), "RGB": (height, width, 3), "CHW": (3, height, width)}
    x = cuda_noise((count, *shapes[format])) // 4 + 96

    def planes():
        if format != "NV12":
            return (x if format == "CHW" else x.permute(0, 3, 1, 2)).float()
        y, chroma = (x[:, :height].float() - 16) * 1.164, x[:, height:].view(count, -1, width // 2, 2)
        u, v = (chroma.float() - 128).repeat_interleave(2, 1).repeat_interleave(2, 2).unbind(-1)
        return torch.stack([y + 1.596 * v, y - 0.391 * u - 0.813 * v, y + 2.018 * u], 1).clamp_(0, 255)

    frame = armcl.Frame(format, x)
    return frame, planes, x.nbytes


def source(draw):
    """The arguments of `batch_of`."""
    is_camera = draw.random() < 0.5
    height, width = draw.choice(CAMERAS) if is_camera else (2 * between(draw, 150, 700) for _ in "hw")
    count = max(1, between(draw, 4, 64) * 10**6 // (height * width))
    return draw.choice(["NV12", "RGB", "RGB", "CHW"]), count, height, width


def letterbox_job(frames, side):
    (frame, planes, nbytes), functional = batch_of(*frames), cuda_torch_module().nn.functional
    place = armcl.Placement.of(frame.size, side, "letterbox")
    (height, width), (top, left) = place.size, place.corner

    def eager():
        resized = functional.interpolate(planes(), (height, width), mode="bilinear")
        borders = left, side - left - width, top, side - top - height
        return functional.pad(resized, borders, value=114).contiguous().mul_(LEVEL)

    def ours():
        return armcl.preprocess(frame, side, fit="letterbox", fill=114, scale=LEVEL)

    return CudaJob(f"{frames} to {side}", ours, eager, nbytes, 2 * LEVEL)


def letterboxes(draw):
    return letterbox_job(source(draw), draw.choice([320, 416, 640, 640, 960]))


def antialiased_job(frames, side, mode):
    (frame, planes, nbytes), interpolate = batch_of(*frames), cuda_torch_module().nn.functional.interpolate
    return CudaJob(
        f"{frames}, {mode} to {side}",
        lambda: armcl.preprocess(frame, side, interpolation=mode, antialias=True, scale=LEVEL),
        lambda: interpolate(planes(), side, mode=mode, antialias=True).contiguous().mul_(LEVEL),
        nbytes,
        2 * LEVEL,
    )


def antialiased(draw):
    side, mode = draw.choice([224, 224, 336, 448, 896]), draw.choice(["bilinear", "bicubic"])
    return antialiased_job(source(draw), side, mode)


def boxes_job(format, count, side):
    """Of one 1080p frame. armcl reads the boxes on the device, and PyTorch loops over them on the host."""
    torch, rng, (frame, planes, nbytes) = (
        cuda_torch_module(),
        np.random.default_rng(0),
        batch_of(format, 1, 1080, 1920),
    )
    corners = rng.integers(0, (1500, 680), (count, 2))
    boxes = np.concatenate([corners, corners + rng.integers(40, 400, (count, 2))], 1)
    on_device, listed = torch.from_numpy(boxes).float().cuda(), boxes.tolist()

    def eager():
        image = planes()
        crops = [image[:, :, top:bottom, left:right] for left, top, right, bottom in listed]
        resized = [torch.nn.functional.interpolate(crop, side, mode="bilinear") for crop in crops]
        return torch.cat(resized).contiguous().mul_(LEVEL)

    def ours():
        return armcl.preprocess(frame, side, boxes=on_device, scale=LEVEL)

    return CudaJob(f"{count} of {format} to {side}", ours, eager, nbytes, 2 * LEVEL)


def boxes(draw):
    return boxes_job(draw.choice(["NV12", "RGB", "CHW"]), between(draw, 16, 300), draw.choice([64, 112, 224]))


def warps_job(format, count, side):
    """Affine, of one 1080p frame, by matrices on the device. PyTorch samples one tall grid."""
    torch, rng, (frame, planes, nbytes) = (
        cuda_torch_module(),
        np.random.default_rng(0),
        batch_of(format, 1, 1080, 1920),
    )
    turns = 2 ** rng.uniform(-1, 1, count) * np.exp(1j * rng.uniform(-0.4, 0.4, count))
    back = np.zeros((count, 3, 3))  # From the result to the frame.
    back[:, 0, :2], back[:, 1, :2] = (
        np.stack([turns.real, -turns.imag], 1),
        np.stack([turns.imag, turns.real], 1),
    )
    back[:, :2, 2], back[:, 2, 2] = rng.uniform(200, 600, (count, 2)) * (2, 1), 1
    matrices = torch.from_numpy(np.linalg.inv(back)[:, :2].copy()).cuda()

    def from_unit(height, width):
        return np.array([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])

    theta = (
        torch.from_numpy((np.linalg.inv(from_unit(1080, 1920)) @ back @ from_unit(side, side))[:, :2])
        .float()
        .cuda()
    )

    def eager():
        grid = torch.nn.functional.affine_grid(theta, (count, 3, side, side), False).view(1, -1, side, 2)
        tall = torch.nn.functional.grid_sample(planes(), grid, align_corners=False)
        return tall.view(3, count, side, side).transpose(0, 1).contiguous().mul_(LEVEL)

    def ours():
        return armcl.warp(frame, matrices, side, scale=LEVEL)

    return CudaJob(f"{count} of {format} to {side}", ours, eager, nbytes, 2 * LEVEL)


def warps(draw):
    return warps_job(draw.choice(["NV12", "RGB", "CHW"]), between(draw, 16, 300), draw.choice([112, 224]))


def bands(draw):
    """Satellites' bands, depth maps and masks, in planes."""
    torch, dtype = cuda_torch_module(), draw.choice(["int16", "float16", "float32", "float32"])
    small, large = ([between(draw, *span) for _ in "hw"] for span in ((100, 320), (400, 1400)))
    (shape, size), antialias = draw.choice([(small, large), (large, small)]), draw.random() < 0.3
    channels = draw.choice([1, 4, 13, 20])
    count = max(1, between(draw, 4, 64) * 10**6 // (channels * large[0] * large[1]))
    x = cuda_noise((count, channels, *shape), dtype)
    frame, channel = armcl.Frame("CHW", x), "GRAY" if channels == 1 else "RGB"
    return CudaJob(
        f"{dtype} {list(x.shape)} to {size}{', antialiased' * antialias}",
        lambda: armcl.preprocess(frame, size, antialias=antialias, channels=channel),
        lambda: torch.nn.functional.interpolate(x.float(), size, mode="bilinear", antialias=antialias),
        x.nbytes,
        0.05,
    )


FAMILIES = letterboxes, antialiased, boxes, warps, bands
