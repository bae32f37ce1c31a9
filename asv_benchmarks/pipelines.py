"""armcl among other work: a video loop, calls at a camera's pace, and fresh results.

`python -m asv_benchmarks.pipelines` prints them all.
"""

import io
import time
from functools import cache, partial

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times

from .tracks import report, requires

NORMALISE = {"axes": (2, 0, 1), "flip": 2, "scale": 1 / 255}


@cache
def clip(frames=60):
    """1080p H.264 of a moving pattern."""
    av, data = requires("av"), io.BytesIO()
    rows, columns = np.indices((1080, 1920))
    picture = np.stack([rows // 3, columns // 5, (rows * columns) >> 9], -1).astype(np.uint8)
    with av.open(data, "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"}, width=1920, height=1080)
        for i in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, 7 * i, 1))))
        container.mux(stream.encode())
    return data.getvalue()


def decode(finish):
    with requires("av").open(io.BytesIO(clip())) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            finish(frame)


def on_threads(count, function):
    before = armcl.get_num_threads()
    armcl.set_num_threads(count)
    try:
        return function()
    finally:
        armcl.set_num_threads(before)


class Video:
    """Decode 60 frames with PyAV, resize them with OpenCV, and normalise them."""

    params, param_names, timeout = (["NumPy", "one thread"],), ("peer",), 300
    unit = "times the peer"

    def track_lead(self, peer):
        cv2 = requires("cv2")

        def resized(frame):
            return cv2.resize(frame.to_ndarray(format="bgr24"), (640, 640))

        def numpy(frame):
            return np.ascontiguousarray(resized(frame)[..., ::-1].transpose(2, 0, 1)) * np.float32(1 / 255)

        ours = partial(decode, lambda frame: armcl.convert(resized(frame), "float32", **NORMALISE))
        theirs = partial(decode, numpy) if peer == "NumPy" else partial(on_threads, 1, ours)
        mine, other = best_times([ours, theirs], rounds=9, budget=5)
        return other / mine


class Paced:
    unit = "times one thread's CPU time"

    def track_cpu_time(self):
        """A 1080p `convert` 60 times a second."""
        x, out = np.ones((1080, 1920, 3), np.uint8), np.ones((3, 1080, 1920), np.float32)

        def cpu_time():
            start = time.process_time()
            for _ in range(30):
                armcl.convert(x, "float32", out=out, **NORMALISE)
                time.sleep(1 / 60)
            return time.process_time() - start

        turns = [(cpu_time(), on_threads(1, cpu_time)) for _ in range(4)]
        shared, alone = map(min, zip(*turns, strict=True))
        return shared / alone


class Fresh:
    """An allocating transposition of a float32 matrix."""

    params, param_names = ([4, 12, 30, 98],), ("megabytes",)
    unit = "times as long"

    def matrix(self, megabytes):
        return np.ones((side := int((megabytes * 1.05e6 / 4) ** 0.5), side + 1), np.float32)

    def track_over_copy(self, megabytes):
        x = self.matrix(megabytes)
        ours, copy = best_times([partial(armcl.permute, x), x.copy], rounds=9)
        return ours / copy

    def track_tensor_over_array(self, megabytes):
        x = self.matrix(megabytes)
        tensor, array = best_times(
            [partial(armcl.permute, y) for y in (requires("torch").from_numpy(x), x)], 9
        )
        return tensor / array


if __name__ == "__main__":
    report(Video, Paced, Fresh)
