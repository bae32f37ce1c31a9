"""`python -m armcl`: check a few real jobs against NumPy, and time them beside the copy limit."""

import argparse
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

import armcl
from armcl._cpu.isa import ISA
from armcl._cpu.machine import HOST
from armcl._selfcheck.limit import best_times, plain_copies

Array = np.ndarray[Any, Any]


def letterbox(x: Array) -> Any:
    return armcl.preprocess(armcl.Frame("NV12", x), 640, fit="letterbox", fill=114, scale=1 / 255)


def letterbox_in_numpy(x: Array) -> Array:
    """From 1080p, each pixel's centre is that of one sample, so nothing is blended."""
    chroma = x[1080:].reshape(540, 960, 2)[np.arange(1, 1080, 3) // 2][:, np.arange(1, 1920, 3) // 2]
    u, v = chroma.astype(np.int32).transpose(2, 0, 1) - 128
    y = np.maximum(x[1:1080:3, 1::3].astype(np.int32) - 16, 0) * 1220542 + 524288
    levels = np.full((3, 640, 640), 114, np.float32)
    for plane, term in zip(levels, (1673527 * v, -409993 * u - 852492 * v, 2116026 * u), strict=True):
        plane[140:500] = ((y + term) >> 20).clip(0, 255)
    levels *= np.float32(1 / 255)
    return levels


def groups(x: Array) -> Any:
    return armcl.quantize_dynamic(x, "int8", block=128)[0]


def groups_in_numpy(x: Array) -> Any:
    blocks = x.reshape(-1, 128)
    return np.rint(blocks / (np.abs(blocks).max(1, keepdims=True) / np.float32(127))).astype(np.int8)


def permuting(*axes: int) -> tuple[Callable[[Array], Any], Callable[[Array], Any]]:
    return partial(armcl.permute, axes=axes), lambda x: x.transpose(axes).copy()


JOBS = [
    ("1080p NV12 frame to a 640 letterbox", "uint8", (1620, 1920), letterbox, letterbox_in_numpy),
    ("weights to int8, in groups of 128", "float32", (4096, 4096), groups, groups_in_numpy),
    ("4K frame, HWC to CHW", "uint8", (2160, 3840, 3), *permuting(2, 0, 1)),
    ("activations, NCHW to NHWC", "float32", (8, 256, 56, 56), *permuting(0, 2, 3, 1)),
    ("volume, ZYX to XYZ", "uint16", (200, 250, 300), *permuting(2, 1, 0)),
]


def main() -> int:
    argparse.ArgumentParser(prog="python -m armcl", description=__doc__).parse_args()
    print(
        f"armcl {armcl.__version__}, Numba {numba.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}\n"
        f"CPU: {ISA.target.cpu} ({ISA.target.architecture}), {HOST.vector}-byte registers, "
        f"{armcl.get_num_threads()} threads\n"
        "Times are milliseconds, for a new result. The copy is the fastest that reads and writes as many\n"
        "bytes, into memory that it already has. Each job's first run compiles its kernels.\n\n"
        f"{'job':<38}{'MB':>4}{'armcl':>8}{'NumPy':>8}{'copy':>8}  result"
    )
    wrong = 0
    for name, dtype, shape, ours, numpys in JOBS:
        x = np.random.default_rng(0).integers(0, 255, shape, np.uint8).astype(dtype)
        result = ours(x)
        right = result.tobytes() == numpys(x).tobytes()
        wrong += not right
        plain = plain_copies(*[np.ones((x.nbytes + result.nbytes) // 2, np.uint8) for _ in range(2)])
        times = best_times([partial(ours, x), partial(numpys, x), *plain], budget=0.3)
        print(
            f"{name:<38}{x.nbytes / 1e6:4.0f}"
            + "".join(f"{1e3 * seconds:8.2f}" for seconds in (*times[:2], min(times[2:])))
            + f"  {'equals NumPy' if right else 'WRONG'}",
            flush=True,
        )
    return int(wrong > 0)
