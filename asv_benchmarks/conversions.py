"""Conversions beside a plain copy of as many bytes, and camera frames beside OpenCV and PyTorch."""

import argparse
import math
import re
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .gpu_contenders import cuda_copy, queued_times, replayed_times, wait_for_cuda

MEAN, SCALE = (123.675, 116.28, 103.53), 1 / 58  # OpenCV's blobFromImage takes one scale for all channels.
STEP, ZERO_POINT = 0.05, -3


class Job(NamedTuple):
    """A source whose `strides` count elements, and what it becomes."""

    shape: tuple
    strides: tuple
    source: str
    axes: tuple
    dtype: str

    def memory(self):
        """Random values, for the elements of the source and what lies between them."""
        count, rng = self.shape[0] * self.strides[0], np.random.default_rng(0)
        period = rng.uniform(0, 256, 1_000_003) if self.source == "uint8" else rng.normal(0, 3, 1_000_003)
        return np.resize(period.astype(self.source), count)

    def view(self, memory):
        return np.ndarray(self.shape, memory.dtype, memory, 0, [memory.itemsize * s for s in self.strides])

    def call(self, x):
        if self.source == "uint8":
            normalise = {"flip": 2, "mean": MEAN, "scale": SCALE, "channel_axis": 0}
            return partial(armcl.convert, x, self.dtype, axes=self.axes, **normalise)
        if self.dtype == "int8":
            return partial(armcl.quantize, x, self.dtype, STEP, ZERO_POINT, axes=self.axes)
        return partial(armcl.convert, x, self.dtype, axes=self.axes)

    def check(self, x, result):
        """Raise unless `result` has the bits that NumPy computes. bfloat16 needs `ml_dtypes`."""
        if self.source == "uint8":
            x = (x[..., ::-1] - np.float32(MEAN)) * np.float32(SCALE)
        elif self.dtype == "int8":
            x = np.clip(np.rint(x / np.float32(STEP)) + ZERO_POINT, -128, 127)
        if x.astype(self.dtype).transpose(self.axes).tobytes() != result.tobytes():
            raise RuntimeError(f"armcl got {self} wrong")


def frame(height, width, channels, pitched):
    """BGR or BGRA to normalised planar RGB. A pitched row ends in a gap, at a multiple of 256 bytes."""
    pitch = (width * channels // 256 + 1) * 256 if pitched else width * channels
    return Job((height, width, 3), (pitch, channels, 1), "uint8", (2, 0, 1), "float32")


def floats(shape, axes, dtype):
    return Job(shape, tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))), "float32", axes, dtype)


FRAMES = {
    f"{size}-{pixel}{'-pitched' * pitched}": frame(height, width, len(pixel), pitched)
    for size, height, width in [("640", 640, 640), ("1080p", 1080, 1920), ("4k", 2160, 3840)]
    for pixel in ("bgr", "bgra")
    for pitched in (False, True)
}
JOBS = FRAMES | {
    "images-nhwc-i8": floats((32, 3, 640, 640), (0, 2, 3, 1), "int8"),
    "features-64-nhwc-i8": floats((32, 64, 112, 112), (0, 2, 3, 1), "int8"),
    "features-256-nhwc-i8": floats((32, 256, 56, 56), (0, 2, 3, 1), "int8"),
    "features-odd-nhwc-i8": floats((48, 85, 77, 77), (0, 2, 3, 1), "int8"),
    **{
        f"{name}-{short}": floats(shape, axes, dtype)
        for short, dtype in [("f16", "float16"), ("bf16", "bfloat16")]
        for name, shape, axes in [
            ("matrix", (4096, 11008), (1, 0)),
            ("matrix-odd", (5003, 7001), (1, 0)),
            ("features-nhwc", (32, 64, 112, 112), (0, 2, 3, 1)),
        ]
    },
}


def on_cpu(job, memory):
    """The source, a function that reads a result, and one that gives the plain copies of so many bytes."""
    return job.view(memory), np.asarray, lambda n: plain_copies(np.ones(n, "u1"), np.ones(n, "u1"))


def on_cuda(job, memory):
    import torch

    x = torch.from_numpy(memory).cuda().as_strided(job.shape, job.strides)
    return x, lambda out: out.view(torch.uint8).cpu().numpy(), lambda n: [cuda_copy(n)]


def device_times(functions):
    """Each function's best time, queued or in a CUDA graph. Small frames take less than a Python call."""
    return np.minimum(replayed_times(functions), queued_times(wait_for_cuda, functions)).tolist()


DEVICES = {"cpu": (best_times, on_cpu), "cuda": (device_times, on_cuda)}


def share(job, device="cpu"):
    """The time of a plain copy that reads and writes as many bytes in all, over armcl's with `out`."""
    import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)

    timer, place = DEVICES[device]
    memory = job.memory()
    x, read, plain = place(job, memory)
    out = job.call(x)()
    job.check(job.view(memory), read(out))
    ours, *limits = timer([partial(job.call(x), out=out), *plain((x.nbytes + out.nbytes) // 2)])
    return min(limits) / ours, ours


def leads(job):
    """OpenCV's time over armcl's, and PyTorch's. All three allocate their result."""
    import cv2
    import torch

    memory, channels = job.memory(), job.strides[1]
    x, whole = job.view(memory), job._replace(shape=(*job.shape[:2], channels)).view(memory)
    mean = torch.tensor(MEAN).view(3, 1, 1)

    def opencv():  # It keeps alpha as a fourth plane, so it is quicker to drop that first.
        bgr = cv2.cvtColor(whole, cv2.COLOR_BGRA2BGR) if channels == 4 else whole
        return cv2.dnn.blobFromImage(bgr, SCALE, None, MEAN, swapRB=True)[0]

    def pytorch():
        planes = torch.from_numpy(x).permute(2, 0, 1).contiguous().flip(0)
        return planes.float().sub_(mean).mul_(SCALE)

    contenders = job.call(x), opencv, pytorch
    for peer in contenders[1:]:
        np.testing.assert_allclose(peer(), contenders[0](), atol=1e-5)
    ours, *peers = best_times(contenders)
    return [seconds / ours for seconds in peers]


class Conversions:
    params = (list(JOBS),)
    param_names = ("job",)
    unit = "share of the copy limit"

    def track_share(self, name):
        return share(JOBS[name])[0]


class Frames:
    params = (list(FRAMES),)
    param_names = ("job",)
    unit = "times the faster of OpenCV and PyTorch"

    def setup(self, name):
        if not (find_spec("cv2") and find_spec("torch")):
            raise NotImplementedError("OpenCV or PyTorch is not installed")

    def track_lead(self, name):
        return min(leads(FRAMES[name]))


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.conversions", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression over the jobs' names")
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peers = options.device == "cpu" and not options.no_peers
    print(f"{'job':<24}{'ms':>8}{'share':>8}" + f"{'x OpenCV':>11}{'x PyTorch':>11}" * peers)
    for name in tqdm([name for name in JOBS if re.search(options.pattern, name)], leave=False, disable=None):
        part, seconds = share(JOBS[name], options.device)
        cells = [f"{lead:11.1f}" for lead in leads(JOBS[name])] if peers and name in FRAMES else []
        tqdm.write(f"{name:<24}{1e3 * seconds:8.3f}{part:8.2f}" + "".join(cells))


if __name__ == "__main__":
    main()
