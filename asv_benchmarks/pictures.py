"""Chosen jobs of boxes, turns, warps and wide pixels. `python -m asv_benchmarks.pictures` prints them all."""

import armcl

from .random_jobs import timed, use_threads
from .random_jobs.drawing import noise
from .random_jobs.frames import SCALE, Source
from .random_jobs.pictures import augmentation_job, bands_job, boxes_job, photograph_job, warps_job
from .tracks import lead, report, requires

TWELVE_MEGAPIXELS = 3000, 4000


def camera(kind):
    """1080p."""
    if kind == "BGR":
        x = noise((1080, 1920, 3))
        return Source(kind, lambda: armcl.Frame("BGR", x), lambda: x, True)
    cv2, frame = requires("cv2"), requires("av").VideoFrame.from_ndarray(noise((1620, 1920)), "yuv420p")
    return Source(
        kind, lambda: frame, lambda: cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420), False
    )


JOBS = {  # With the threads of each.
    "50 boxes of BGR": (2, lambda: boxes_job(camera("BGR"), 50, (64, 64))),
    "50 boxes of PyAV's": (2, lambda: boxes_job(camera("PyAV"), 50, (64, 64))),
    "random crop": (1, lambda: augmentation_job((375, 500), 224, False)),
    "random crop, antialiased": (1, lambda: augmentation_job((375, 500), 224, True)),
    "50 faces": (2, lambda: warps_job(camera("BGR"), 50, (112, 112), False)),
    "50 lines of text": (2, lambda: warps_job(camera("BGR"), 50, (48, 320), True)),
    "Pillow's 12 megapixels": (2, lambda: photograph_job(TWELVE_MEGAPIXELS, 224, 6, "bilinear")),
    "13 bands in CHW": (2, lambda: bands_job("CHW", "uint16", 13, (512, 512), (224, 224))),
    "13 bands in HWC": (2, lambda: bands_job("HWC", "uint16", 13, (512, 512), (224, 224))),
    "20 masks": (2, lambda: bands_job("CHW", "float32", 20, (160, 160), (1080, 1920))),
}


class Pictures:
    params, param_names, unit = (list(JOBS),), ("job",), "times the best peer"

    def track_lead(self, job):
        threads, make = JOBS[job]
        use_threads(threads)
        return timed(make()).lead


class Turned:
    """A photograph of 12 megapixels, as a phone stores it."""

    params, param_names = ([3, 6, 8], [224, 1024], [False, True]), ("orientation", "size", "antialias")
    unit = "of the speed of an upright one"

    def track_share(self, orientation, size, antialias):
        x, how = noise((*TWELVE_MEGAPIXELS, 3)), {"fit": "letterbox", "antialias": antialias, "scale": SCALE}
        turned, upright = armcl.Frame.of(x, orientation), armcl.Frame.of(x)
        return lead(
            lambda: armcl.preprocess(turned, size, **how), lambda: armcl.preprocess(upright, size, **how)
        )


if __name__ == "__main__":
    report(Pictures, Turned)
