"""From a decoder's frame to a model's input, beside the fastest of OpenCV, Pillow and PyTorch. All allocate.

`python -m asv_benchmarks.frames` prints them all.
"""

from functools import partial

import numpy as np

import armcl

from .beside import levels, new_boxes, ragged_batches
from .tracks import lead, report, requires

SIZES = {"720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840), "1000x1334": (1000, 1334)}
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
LETTERBOX = {"size": 640, "fit": "letterbox", "fill": 114, "scale": 1 / 255}


class Detector:
    """To a 640 x 640 letterbox of float32 RGB planes."""

    params, param_names = (["BGR", "NV12", "I420"], list(SIZES)), ("format", "size")
    unit = "times the best peer"

    def track_lead(self, format, size):
        cv2, torch, (height, width) = requires("cv2"), requires("torch"), SIZES[size]
        x = levels(height, width, 3) if format == "BGR" else levels(height * 3 // 2, width)
        placement = armcl.Placement.of((height, width), 640, "letterbox")
        (rows, columns), (top, left) = placement.size, placement.corner
        blob = cv2.dnn.Image2BlobParams((1 / 255,) * 3, (640, 640), 0, True)
        blob.paddingmode, blob.borderValue = cv2.dnn.DNN_PMODE_LETTERBOX, (114,) * 3

        def bgr():
            return x if format == "BGR" else cv2.cvtColor(x, getattr(cv2, f"COLOR_YUV2BGR_{format}"))

        def boxed():
            borders = top, 640 - top - rows, left, 640 - left - columns
            return cv2.copyMakeBorder(cv2.resize(bgr(), (columns, rows)), *borders, 0, value=(114,) * 3)

        def with_numpy():
            result, planes = np.empty((3, 640, 640), np.float32), cv2.split(boxed())
            for plane, to in zip(planes[::-1], result, strict=True):
                np.multiply(plane, np.float32(1 / 255), out=to)
            return result

        def with_torch():
            return torch.from_numpy(np.stack(cv2.split(boxed())[::-1])).float().mul_(1 / 255)

        def ours():
            return armcl.preprocess(armcl.Frame(format, x), **LETTERBOX)

        np.testing.assert_array_equal(ours(), with_numpy())
        return lead(ours, with_numpy, with_torch, lambda: cv2.dnn.blobFromImageWithParams(bgr(), blob))


class Classifier:
    """Antialiased bicubic to a short side of 256, cropped to 224 and normalised."""

    params, param_names = (["375x500", "1080x1920"],), ("size",)
    unit = "times the best peer"

    def track_lead(self, size):
        torch, pillow = requires("torch"), requires("PIL.Image")
        x = levels(*map(int, size.split("x")), 3)
        placement, image = armcl.Placement.of(x.shape[:2], 224, "crop", 256), pillow.fromarray(x)
        crop = tuple(slice(-start, 224 - start) for start in placement.corner)
        mean, scale = (torch.from_numpy(values)[:, None, None] for values in (MEAN, 1 / STD))

        def normalised(planes):
            return planes.contiguous().float().sub_(mean).mul_(scale)

        def with_torch():
            planes = torch.from_numpy(x).permute(2, 0, 1)[None]
            resized = torch.nn.functional.interpolate(planes, placement.size, mode="bicubic", antialias=True)
            return normalised(resized[0][:, crop[0], crop[1]])

        def with_pillow():
            resized = np.array(image.resize(placement.size[::-1], pillow.BICUBIC))
            return normalised(torch.from_numpy(resized[crop]).permute(2, 0, 1))

        how = {"fit": "crop", "short_side": 256, "interpolation": "bicubic", "antialias": True}
        ours = partial(armcl.preprocess, x, 224, mean=MEAN, scale=1 / STD, **how)
        np.testing.assert_array_equal(ours(), with_torch())
        return lead(ours, with_torch, with_pillow)


class Crops:
    """32 boxes of new sizes from a 1080p frame, to one float32 batch."""

    params, param_names = ([32, 224],), ("size",)
    unit = "times a loop over OpenCV"

    def track_lead(self, size):
        cv2, x, boxes = requires("cv2"), levels(1080, 1920, 3), new_boxes(32, 1080, 1920)
        frame = armcl.Frame("BGR", x)

        def with_opencv(each):
            batch = np.empty((len(each), size, size, 3), np.uint8)
            for box, slot in zip(each, batch, strict=True):
                cv2.resize(x[box], (size, size), slot)
            return cv2.dnn.blobFromImages(list(batch), 1 / 255, swapRB=True)

        def ours(each):
            return armcl.preprocess([frame[box] for box in each], size, scale=1 / 255)

        np.testing.assert_allclose(ours(each := next(boxes)), with_opencv(each), atol=1e-6)
        return lead(lambda: ours(next(boxes)), lambda: with_opencv(next(boxes)))


class Loader:
    """Ragged images, padded into one float32 batch."""

    unit = "times the best peer"

    def track_lead(self):
        torch, batches = requires("torch"), ragged_batches(3)

        def with_torch(images):
            batch = torch.zeros(len(images), 3, *np.max([image.shape[:2] for image in images], 0))
            for image, slot in zip(images, batch, strict=True):
                slot[:, : image.shape[0], : image.shape[1]].copy_(torch.from_numpy(image).permute(2, 0, 1))
            return batch.mul_(1 / 255)

        ours = partial(armcl.preprocess, fit="pad", scale=1 / 255)
        np.testing.assert_array_equal(ours(images := next(batches)), with_torch(images))
        return lead(lambda: ours(next(batches)), lambda: with_torch(next(batches)))


if __name__ == "__main__":
    report(Detector, Classifier, Crops, Loader)
