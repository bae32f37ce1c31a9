"""Chosen picture jobs on a CUDA device. `python -m asv_benchmarks.gpu_pictures` prints them all."""

from functools import cache, partial

import numpy as np

import armcl

from .gpu_contenders import cuda_torch_module, queued_times, wait_for_cuda
from .random_jobs import cuda
from .random_jobs.cuda_frames import antialiased_job, batch_of, boxes_job, letterbox_job, warps_job
from .random_jobs.drawing import noise
from .tracks import lead, report, requires

LETTERBOX = {"size": 640, "fit": "letterbox", "fill": 114}
JOBS = {
    "32 RGB antialiased": partial(antialiased_job, ("RGB", 32, 1080, 1920), 448, "bicubic"),
    "256 photographs": partial(antialiased_job, ("RGB", 256, 375, 500), 224, "bicubic"),
    "32 NV12 antialiased": partial(antialiased_job, ("NV12", 32, 1080, 1920), 224, "bicubic"),
    "32 NV12 letterboxes": partial(letterbox_job, ("NV12", 32, 1080, 1920), 640),
    "1 NV12 letterbox": partial(letterbox_job, ("NV12", 1, 1080, 1920), 640),
    "64 boxes": partial(boxes_job, "RGB", 64, 224),
    "64 warps": partial(warps_job, "RGB", 64, 112),
}


@cache
def _timed(job):
    return cuda.timed(JOBS[job]())


class PicturesCuda:
    params, param_names, timeout = (list(JOBS),), ("job",), 300
    unit = "times eager PyTorch"

    def track_lead(self, job):
        return _timed(job).lead

    def track_share(self, job):
        return _timed(job).share

    def track_time(self, job):
        return _timed(job).seconds * 1e6

    track_share.unit, track_time.unit = "share of a device copy", "microseconds"


class PreparedCuda:
    """One NV12 frame of 1080p to a letterbox."""

    unit = "microseconds"

    def track_time(self):
        frame, _, _ = batch_of("NV12", 1, 1080, 1920)
        job = armcl.prepare(armcl.preprocess, frame, scale=1 / 255, **LETTERBOX)
        return queued_times(wait_for_cuda, [partial(job, frame)])[0] * 1e6


class Uploads:
    """From 32 of PyAV's 1080p frames to letterboxes of float32 on the device, awaited. See docs/gpu.md."""

    params, param_names, timeout = (["bytes", "floats", "planes"],), ("uploaded",), 300
    unit = "times OpenCV and PyTorch"

    def track_lead(self, uploaded):
        torch, cv2, av = cuda_torch_module(), requires("cv2"), requires("av")
        frames = [av.VideoFrame.from_ndarray(noise((1620, 1920)), "yuv420p") for _ in range(32)]
        shape = (32, 1620, 1920) if uploaded == "planes" else (32, 3, 640, 640)
        pinned = torch.empty(
            shape, dtype=torch.float32 if uploaded == "floats" else torch.uint8, pin_memory=True
        )

        def as_bytes():
            armcl.preprocess(frames, dtype="uint8", out=pinned, **LETTERBOX)
            return armcl.convert(pinned.cuda(non_blocking=True), "float32", scale=1 / 255)

        def as_floats():
            return armcl.preprocess(frames, scale=1 / 255, out=pinned, **LETTERBOX).cuda(non_blocking=True)

        def as_planes():
            armcl.stack([frame.to_ndarray() for frame in frames], out=pinned)
            return armcl.preprocess(
                armcl.Frame("I420", pinned.cuda(non_blocking=True)), scale=1 / 255, **LETTERBOX
            )

        def opencv():
            batch = np.full((32, 640, 640, 3), 114, np.uint8)
            for frame, slot in zip(frames, batch, strict=True):
                cv2.resize(
                    cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420), (640, 360), slot[140:500]
                )
            return torch.from_numpy(batch).cuda().permute(0, 3, 1, 2).contiguous().float().mul_(1 / 255)

        ours = {"bytes": as_bytes, "floats": as_floats, "planes": as_planes}[uploaded]
        torch.testing.assert_close(ours(), opencv())
        return lead(lambda: wait_for_cuda(ours()), lambda: wait_for_cuda(opencv()))


if __name__ == "__main__":
    report(PicturesCuda, PreparedCuda, Uploads)
