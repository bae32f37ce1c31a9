"""The working tree beside another commit, in one run: `python -m asv_benchmarks.beside COMMIT [PATTERN]`.

Each has a process of its own, and they take turns on each job, so that both meet the same machine.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
TURNS, TURN_SECONDS = 7, 0.03
# The worker takes `armcl` from the folder that it is given, and these jobs from the working tree.
WORKER = "import runpy, sys; sys.path.insert(0, sys.argv[1]); runpy.run_path(sys.argv[2])['serve']()"


def levels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def new_boxes(count, height, width):
    """Lists of `count` crops, as slices, of 40 to 300 pixels a side. None comes again soon."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(40, 300, (2, 2000, count))
    tops, lefts = rng.integers(0, height - rows), rng.integers(0, width - columns)
    for batch in itertools.cycle(np.stack([tops, tops + rows, lefts, lefts + columns], -1).tolist()):
        yield [(slice(top, bottom), slice(left, right)) for top, bottom, left, right in batch]


def ragged_batches(*depth):
    """Lists of 32 images of 128 to 256 pixels a side, whose sizes do not come again."""
    memory, sizes = levels(32, 256 * 256 * 3), np.random.default_rng(0).permutation(129 * 129)
    for batch in itertools.cycle(sizes[:-1].reshape(-1, 32).tolist()):
        yield [
            np.ndarray((128 + n // 129, 128 + n % 129, *depth), "u1", own)
            for n, own in zip(batch, memory, strict=True)
        ]


def jobs(armcl):
    """By name, what makes each job."""

    def crops(frame, size, **options):
        boxes = new_boxes(32, 1080, 1920)
        return lambda: armcl.preprocess([frame[box] for box in next(boxes)], size, **options)

    def on_batches(function, **options):
        batches = ragged_batches(3)
        return lambda: function(next(batches), **options)

    def new_shapes(function, **options):
        memory, shapes = (
            levels(1 << 18),
            itertools.cycle(itertools.product(range(130, 256), range(130, 256), [3])),
        )
        return lambda: function(np.ndarray(next(shapes), np.uint8, memory), **options)

    def tensor(*shape, gradient=False):
        import torch

        return torch.ones(shape, requires_grad=gradient)

    def job(function, x, *arguments, **options):
        out = function(x, *arguments, **options)
        return partial(armcl.prepare(function, x, *arguments, **options), x, out)

    def nv12():
        return armcl.Frame("NV12", levels(1620, 1920))

    def gguf(kind):
        return partial(armcl.gguf.dequantize, armcl.gguf.quantize(floats(2048, 4096), kind), kind)

    box = {"fit": "letterbox", "fill": 114, "scale": 1 / 255}
    smooth = {"fit": "crop", "short_side": 256, "interpolation": "bicubic", "antialias": True}
    patches = "b c (h p) (w q) -> b (h w) (p q c)"
    return {
        "32 new crops of BGR to 32": lambda: crops(armcl.Frame("BGR", levels(1080, 1920, 3)), 32),
        "32 new crops of NV12 to 32": lambda: crops(nv12(), 32),
        "32 new crops of an array to 32": lambda: crops(levels(1080, 1920, 3), 32),
        "32 new crops, antialiased, to 32": lambda: crops(nv12(), 32, antialias=True),
        "32 new crops to 224": lambda: crops(nv12(), 224),
        "ragged batch to floats": lambda: on_batches(armcl.preprocess, fit="pad", scale=1 / 255),
        "ragged batch of bytes": lambda: on_batches(armcl.stack, fill=0),
        "tiny preprocess": lambda: partial(armcl.preprocess, levels(16, 16, 3), 8, scale=0.5),
        "tiny preprocess job": lambda: job(armcl.preprocess, levels(16, 16, 3), 8, scale=0.5),
        "letterbox NV12 1080p": lambda: partial(armcl.preprocess, nv12(), 640, **box),
        "letterbox BGR 720p": lambda: partial(armcl.preprocess, levels(720, 1280, 3), 640, **box),
        "letterbox I420 720p": lambda: partial(
            armcl.preprocess, armcl.Frame("I420", levels(1080, 1280)), 640, **box
        ),
        "classifier 375 x 500": lambda: partial(armcl.preprocess, levels(375, 500, 3), 224, **smooth),
        "classifier 1080p": lambda: partial(armcl.preprocess, levels(1080, 1920, 3), 224, **smooth),
        "tiny permute": lambda: partial(armcl.permute, floats(4, 5, 6), (2, 0, 1)),
        "tiny permute into out": lambda: partial(
            armcl.permute, floats(4, 5, 6), (2, 0, 1), out=floats(6, 4, 5)
        ),
        "tiny permute of a tensor": lambda: partial(armcl.permute, tensor(2, 3, 4, 5), (0, 2, 3, 1)),
        "tiny permute with a gradient": lambda: partial(armcl.permute, tensor(2, 3, gradient=True)),
        "tiny permute job": lambda: job(armcl.permute, floats(4, 5, 6), (2, 0, 1)),
        "tiny convert": lambda: partial(armcl.convert, levels(4, 5, 6), "float32", axes=(2, 0, 1), scale=0.5),
        "tiny stack": lambda: partial(armcl.stack, [floats(4, 5)] * 3),
        "tiny pad": lambda: partial(armcl.pad, floats(4, 5), 1),
        "tiny rearrange": lambda: partial(armcl.rearrange, floats(1, 3, 4, 4), patches, p=2, q=2),
        "tiny block quantize": lambda: partial(armcl.quantize, floats(2, 64), "int8", floats(2, 2), block=32),
        "tiny quantize_dynamic": lambda: partial(armcl.quantize_dynamic, floats(2, 64), "int8", block=32),
        "new shape permute": lambda: new_shapes(armcl.permute, axes=(2, 0, 1)),
        "new shape convert": lambda: new_shapes(armcl.convert, dtype="float32", axes=(2, 0, 1), scale=0.5),
        "new shape pad": lambda: new_shapes(armcl.pad, pad_width=1),
        "transpose 1 MB": lambda: partial(armcl.permute, floats(500, 500)),
        "transpose 36 MB": lambda: partial(armcl.permute, floats(3000, 3000), out=floats(3000, 3000)),
        "patchify": lambda: partial(armcl.rearrange, floats(16, 3, 224, 224), patches, p=16, q=16),
        "1,000 small arrays": lambda: partial(armcl.concatenate, [floats(1 + i % 7, 8) for i in range(1000)]),
        "merge planes": lambda: partial(armcl.stack, list(levels(3, 1080, 1920)), -1),
        "pad planes": lambda: partial(armcl.pad, floats(256, 112, 112), [(0, 0), (3, 3), (3, 3)], "reflect"),
        "int4 blocks": lambda: partial(
            armcl.quantize_dynamic, floats(2048, 4096), "int4", block=32, packed=True
        ),
        "int8 columns": lambda: partial(armcl.quantize_dynamic, floats(2048, 4096), "int8", channel_axis=1),
        "write Q4_0": lambda: partial(armcl.gguf.quantize, floats(2048, 4096), "Q4_0"),
        "read Q8_0": lambda: gguf("Q8_0"),
        "read Q5_1": lambda: gguf("Q5_1"),
        "read Q4_K": lambda: partial(armcl.gguf.dequantize, levels(2048, 144 * 16) >> 2, "Q4_K"),
    }


def serve():
    """For each name that comes in, print the seconds of one call. NaN says that this commit lacks the job."""
    import armcl

    makers, last, job, calls = jobs(armcl), None, None, 1
    for line in sys.stdin:
        try:
            if line != last:
                job = makers[line.strip()]()
                job()
                calls = max(1, int(TURN_SECONDS / 3 / min(timeit.repeat(job, number=1, repeat=5))))
                last = line
            seconds = min(timeit.repeat(job, number=calls, repeat=3)) / calls
        except (AttributeError, ImportError, ValueError):
            seconds = float("nan")
        print(seconds, flush=True)


def main(commit, pattern=""):
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.run(
            ["git", "archive", commit, "armcl"], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = [
            subprocess.Popen([sys.executable, "-c", WORKER, folder, __file__], **pipes)
            for folder in (ROOT, other)
        ]

        def turn(worker, name):
            time.sleep(0.02)  # The other's threads stop spinning.
            print(name, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        print(f"{'Microseconds':<36}{'now':>10}{commit:>10}  times as fast")
        for name in filter(re.compile(pattern).search, jobs(None)):
            now, then = np.min([[turn(worker, name) for worker in workers] for _ in range(TURNS)], 0) * 1e6
            print(f"{name:<36}{now:10.2f}{then:10.2f}{then / now:8.2f}", flush=True)
        for worker in workers:
            worker.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
