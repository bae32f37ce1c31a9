"""`python -m armcl`: check a few real jobs against NumPy, and time them beside the copy limit."""

import argparse
import platform
from functools import partial

import numba
import numpy as np

import armcl
from armcl._cpu.machine import HOST, target
from armcl._selfcheck.limit import best_times, plain_copies

JOBS = [
    ("4K frame", "uint8", (2160, 3840, 3), "HWC", "CHW"),
    ("image batch", "float32", (64, 3, 224, 224), "NCHW", "NHWC"),
    ("activations", "float32", (16, 256, 56, 56), "NCHW", "NHWC"),
    ("attention heads", "float16", (4, 2048, 32, 64), "BTHD", "BHTD"),
    ("volume", "uint16", (200, 300, 400), "ZYX", "XYZ"),
]


def main() -> int:
    argparse.ArgumentParser(prog="python -m armcl", description=__doc__).parse_args()
    print(
        f"armcl {armcl.__version__}, Numba {numba.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}\n"
        f"CPU: {target()[0]} ({platform.machine()}), {HOST.vector}-byte registers, "
        f"{armcl.get_num_threads()} threads\n"
        "Speeds are GB/s. The copy limit is the fastest plain copy of the same bytes.\n\n"
        f"{'job':<40}{'MB':>4}{'armcl':>8}{'NumPy':>8}{'limit':>8}{'share':>7}  result"
    )
    wrong = 0
    for name, dtype, shape, src, dst in JOBS:
        x = np.random.default_rng(0).integers(0, 255, shape, np.uint8).astype(dtype)
        view = x.transpose([src.index(letter) for letter in dst])
        out = np.zeros(view.shape, dtype)
        ours = partial(armcl.to_layout, x, src, dst, out=out)
        right = ours().tobytes() == view.tobytes()
        wrong += not right
        times = best_times([ours, partial(np.copyto, out, view), *plain_copies(x, out)], budget=0.3)
        speeds = [x.nbytes / seconds / 1e9 for seconds in (*times[:2], min(times[2:]))]
        print(
            f"{f'{name}, {dtype} {src} to {dst}':<40}{x.nbytes / 1e6:4.0f}"
            + "".join(f"{speed:8.1f}" for speed in speeds)
            + f"{speeds[0] / speeds[2]:7.2f}  {'equals NumPy' if right else 'WRONG'}",
            flush=True,
        )
    return int(wrong > 0)
