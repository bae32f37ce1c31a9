"""`python -m armcl`: check a few real jobs against NumPy and OpenCV, and time them beside the copy limit."""

import argparse
import platform
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

import armcl
from armcl._cpu.isa import ISA
from armcl._cpu.machine import HOST
from armcl._selfcheck.limit import best_times, plain_copies

Array = NDArray[np.generic]
Function = Callable[[Array], Array]
SCALE = np.float32(1 / 255)


class Job(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    ours: Function
    numpys: Function  # It has armcl's bits.
    opencvs: Function | None = None  # On Arm, its own differ.


def letterbox(x: Array) -> Array:
    result: Array = armcl.preprocess(armcl.Frame("NV12", x), 640, fit="letterbox", fill=114, scale=SCALE)
    return result


def letterbox_in_numpy(x: Array) -> Array:
    """From 960 x 1280, each pixel is the mean of four."""
    u, v = x[960:].reshape(480, 640, 2).astype(np.int32).transpose(2, 0, 1)[:, :, None, :, None] - 128
    y = np.maximum(x[:960].reshape(480, 2, 640, 2).astype(np.int32) - 16, 0) * 1220542 + 524288
    levels = np.full((3, 640, 640), 114, np.float32)
    for plane, term in zip(levels, (1673527 * v, -409993 * u - 852492 * v, 2116026 * u), strict=True):
        plane[80:560] = ((y + term) >> 20).clip(0, 255).sum((1, 3)) + 2 >> 2
    return levels * SCALE


def letterbox_in_opencv(x: Array) -> Array:
    import cv2

    resized = cv2.resize(cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12), (640, 480))
    boxed = cv2.copyMakeBorder(resized, 80, 80, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    result = np.empty((3, 640, 640), np.float32)
    for plane, to in zip(cv2.split(boxed), result, strict=True):
        np.multiply(plane, SCALE, out=to)
    return result


def planes_in_opencv(x: Array) -> Array:
    import cv2

    result = np.empty((3, *x.shape[:2]), np.uint8)
    cv2.split(x, list(result))
    return result


def groups(x: Array) -> Array:
    quants: Array = armcl.quantize_dynamic(x, "int8", block=128)[0]
    return quants


def groups_in_numpy(x: Array) -> Array:
    blocks = x.view(np.float32).reshape(-1, 128)
    quants: Array = np.rint(blocks / (np.abs(blocks).max(1, keepdims=True) / np.float32(127))).astype(np.int8)
    return quants


def permuting(*axes: int) -> tuple[Function, Function]:
    return partial(armcl.permute, axes=axes), lambda x: x.transpose(axes).copy()


JOBS = [
    Job(
        "NV12 frame to a 640 letterbox",
        "uint8",
        (1440, 1280),
        letterbox,
        letterbox_in_numpy,
        letterbox_in_opencv,
    ),
    Job("weights to int8, in groups of 128", "float32", (4096, 4096), groups, groups_in_numpy),
    Job("4K frame, HWC to CHW", "uint8", (2160, 3840, 3), *permuting(2, 0, 1), planes_in_opencv),
    Job("activations, NCHW to NHWC", "float32", (8, 256, 56, 56), *permuting(0, 2, 3, 1)),
    Job("volume, ZYX to XYZ", "uint16", (200, 250, 300), *permuting(2, 1, 0)),
]


def main() -> int:
    argparse.ArgumentParser(prog="python -m armcl", description=__doc__).parse_args()
    print(
        f"armcl {armcl.__version__}, Numba {numba.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}\n"
        f"CPU: {ISA.target.cpu} ({ISA.target.architecture}), {HOST.vector}-byte registers, "
        f"{armcl.get_num_threads()} threads, caches of {HOST.private_cache >> 10:,} KB for each core and "
        f"{HOST.shared_cache >> 10:,} KB for all\n"
        "Times are milliseconds, for a new result. The peer is OpenCV, if that is installed and can do the\n"
        "job. The copy is the fastest that reads and writes as many bytes, into memory that it already has.\n"
        "Each job's first run compiles its kernels.\n\n"
        f"{'job':<36}{'MB':>4}{'armcl':>8}{'peer':>8}{'':7}{'copy':>8}  result"
    )
    wrong = 0
    for name, dtype, shape, ours, numpys, opencvs in JOBS:
        x = np.random.default_rng(0).integers(0, 255, shape, np.uint8).astype(dtype)
        result = ours(x)
        right = result.tobytes() == numpys(x).tobytes()
        wrong += not right
        peer, theirs = ("OpenCV", opencvs) if opencvs and find_spec("cv2") else ("NumPy", numpys)
        plain = plain_copies(*[np.ones((x.nbytes + result.nbytes) // 2, np.uint8) for _ in range(2)])
        own, other, *copies = best_times([partial(ours, x), partial(theirs, x), *plain], budget=0.3)
        print(
            f"{name:<36}{x.nbytes / 1e6:4.0f}{1e3 * own:8.2f}{1e3 * other:8.2f} {peer:<6}"
            f"{1e3 * min(copies):8.2f}  {'equals NumPy' if right else 'WRONG'}",
            flush=True,
        )
    return int(wrong > 0)
