"""The jobs of `tools/arm/speed`, on one thread. Each yields its contenders, with armcl first."""

import ctypes
import os
import re
import sys
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import gguf
import ml_dtypes
import numpy as np
from PIL import Image

import armcl

START, STOP = 0x41524D00, 0x41524D01  # As in trace.c.
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def levels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def letterbox(format, height, width):
    x = levels(height, width, 3) if format == "BGR" else levels(height * 3 // 2, width)
    place = armcl.Placement.of((height, width), 640, "letterbox")
    (rows, columns), (top, left) = place.size, place.corner
    blob = cv2.dnn.Image2BlobParams((1 / 255,) * 3, (640, 640), 0, True)
    blob.paddingmode, blob.borderValue = cv2.dnn.DNN_PMODE_LETTERBOX, (114,) * 3

    def bgr():
        return x if format == "BGR" else cv2.cvtColor(x, cv2.COLOR_YUV2BGR_NV12)

    def boxed():
        borders = top, 640 - top - rows, left, 640 - left - columns
        return cv2.copyMakeBorder(cv2.resize(bgr(), (columns, rows)), *borders, 0, value=(114,) * 3)

    def with_numpy():
        result = np.empty((3, 640, 640), np.float32)
        for plane, to in zip(cv2.split(boxed())[::-1], result, strict=True):
            np.multiply(plane, np.float32(1 / 255), out=to)
        return result

    yield (
        "armcl",
        lambda: armcl.preprocess(armcl.Frame(format, x), 640, fit="letterbox", fill=114, scale=1 / 255),
    )
    yield "cv2+numpy", with_numpy
    yield "cv2.blob", lambda: cv2.dnn.blobFromImageWithParams(bgr(), blob)[0]


def resize(format, height, width):
    """To uint8 pixels of 640 columns, as an NPU or TFLite takes them."""
    x = levels(height, width, 3) if format == "BGR" else levels(height * 3 // 2, width)
    size = round(height * 640 / width), 640
    yield "armcl", lambda: armcl.preprocess(armcl.Frame(format, x), size, dtype="uint8", layout="HWC")
    if format == "BGR":
        yield "cv2", lambda: cv2.cvtColor(cv2.resize(x, size[::-1]), cv2.COLOR_BGR2RGB)
    else:
        yield "cv2", lambda: cv2.resize(cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12), size[::-1])


def classifier(height, width):
    x = levels(height, width, 3)
    place, image = armcl.Placement.of(x.shape[:2], 224, "crop", 256), Image.fromarray(x)
    crop = tuple(slice(-start, 224 - start) for start in place.corner)

    def with_pillow():
        planes = (
            np.array(image.resize(place.size[::-1], Image.BICUBIC))[crop]
            .transpose(2, 0, 1)
            .astype("f4", order="C")
        )
        planes -= MEAN[:, None, None]
        planes *= (1 / STD)[:, None, None]
        return planes

    how = {"fit": "crop", "short_side": 256, "interpolation": "bicubic", "antialias": True}
    yield "armcl", partial(armcl.preprocess, x, 224, mean=MEAN, scale=1 / STD, **how)
    yield "pillow", with_pillow


def weights(kind):
    """2**18 elements."""
    x = np.random.default_rng(0).standard_normal((64, 4096), np.float32)
    if kind.startswith("Q"):
        yield "armcl", partial(armcl.gguf.quantize, x, kind)
        yield "gguf", partial(gguf.quantize, x, gguf.GGMLQuantizationType[kind])
    elif kind == "int4":
        yield "armcl", lambda: armcl.quantize_dynamic(x, "int4", block=128, packed=True)[0]
    else:
        yield "armcl", partial(armcl.convert, x, "float8_e4m3fn")
        yield "ml_dtypes", partial(x.astype, ml_dtypes.float8_e4m3fn)


def transpose(dtype):
    x = levels(1000, 1000).astype(dtype)
    yield "armcl", partial(armcl.permute, x, (1, 0))
    yield "cv2", partial(cv2.transpose, x)
    yield "numpy", lambda: x.T.copy()


SIZES = {"720p": (720, 1280), "1080p": (1080, 1920), "1000x1334": (1000, 1334)}
JOBS = {f"letterbox-{f}-{n}": partial(letterbox, f, *s) for f in ("BGR", "NV12") for n, s in SIZES.items()}
JOBS |= {f"resize-{f}-{n}": partial(resize, f, *SIZES[n]) for f in ("BGR", "NV12") for n in SIZES}
JOBS |= {f"classifier-{n}": partial(classifier, *s) for n, s in {"375x500": (375, 500), **SIZES}.items()}
JOBS |= {f"weights-{k}": partial(weights, k) for k in ("Q4_0", "Q8_0", "int4", "fp8")}
JOBS |= {f"transpose-{k}": partial(transpose, k) for k in ("float32", "uint8")}


def main():
    """Trace one warm call of each contender, and say how far its result is from armcl's."""
    armcl.set_num_threads(1)
    cv2.setNumThreads(0)
    mark, folder, numbers = ctypes.CDLL(None).close, Path(os.environ["TRACE_DIR"]), count(1)
    for job in filter(re.compile(sys.argv[1]).search, JOBS):
        for who, call in JOBS[job]():
            result = np.squeeze(call()).astype("f4")
            if who == "armcl":
                ours = result
            else:
                apart = np.abs(result - ours)
                print(f"{job}@{who} differs in {np.mean(apart > 0):.2%}, by at most {apart.max():.3g}")
            call(), call()
            mark(START), call(), mark(STOP)
            (folder / f"{next(numbers)}.trace").rename(folder / f"{job}@{who}.trace")
            if os.environ.get("ONLY_ARMCL"):
                break


if __name__ == "__main__":
    main()
