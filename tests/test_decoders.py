"""PyAV's frames and Pillow's images."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pictures
import pytest
from test_frames import LEVELS, noise
from test_refusals import refused

import armcl
from armcl import Frame, Placement, preprocess

av, cv2, Image, ImageSequence = map(pytest.importorskip, ("av", "cv2", "PIL.Image", "PIL.ImageSequence"))

PHOTOGRAPH = Path(__file__).parents[1] / "notebooks" / "chelsea.png"


def test_a_decoded_clip_has_opencvs_bits():
    picture, data = np.array(Image.open(PHOTOGRAPH).convert("RGB").resize((854, 480))), io.BytesIO()
    with av.open(data, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 30, width=854, height=480)
        for i in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, 9 * i, 1))))
        container.mux(stream.encode())
    with av.open(io.BytesIO(data.getvalue())) as container:
        frames = list(container.decode(video=0))
    assert frames[0].planes[0].line_size > 854
    placement = Placement.of((480, 854), 640, "letterbox")
    colours = [cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420) for frame in frames]
    expected = [pictures.expected(rgb, (640, 640), placement, fill=114, scale=1 / 255) for rgb in colours]
    assert np.array_equal(preprocess(frames, 640, fit="letterbox", fill=114, scale=1 / 255), expected)


@pytest.mark.parametrize(
    "format",
    "gray rgb24 bgr24 rgba bgra argb 0bgr gbrp nv12 nv21 yuv420p yuvj420p yuyv422 uyvy422 "  # noqa: SIM905
    "p010le yuv420p10le yuv422p yuvj444p yuv444p10le".split(),
)
@pytest.mark.parametrize("size", [(48, 64), (47, 63)])
def test_pyavs_frames_go_in_as_they_are(format, size):
    rows, columns = np.indices(size)
    rgb = np.stack([2 * rows + 40, 200 - columns, rows + columns + 60], -1).astype("u1")
    rgb = rgb[..., [0, 0, 0]] if format == "gray" else rgb
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(format=format)
    assert np.abs(preprocess(frame, **LEVELS).astype(int) - rgb).max() <= 5


def test_a_pyav_frame_brings_its_matrix_and_range():
    x = noise(12, 8)
    frame = av.VideoFrame.from_ndarray(x, "yuv420p")
    frame.colorspace, frame.color_range = 1, 2
    assert np.array_equal(preprocess(frame), preprocess(Frame("I420", x, matrix="BT709", full_range=True)))
    with pytest.raises(ValueError, match=r"format rgb48le, .* frame\.reformat"):
        preprocess(av.VideoFrame(4, 4, "rgb48le"))


def frame_of(format, planes):
    frame = av.VideoFrame(planes[0].shape[1], len(planes[0]), format)
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = values.reshape(len(values), -1).view("u1")
        np.frombuffer(plane, "u1").reshape(-1, plane.line_size)[:, : rows.shape[1]] = rows
    return frame


def interlaced(frame):
    """PyAV lets only FFmpeg set the flag."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=1)
    graph.link_nodes(source, graph.add("setfield", "tff"), graph.add("buffersink")).configure()
    graph.push(frame)
    flagged = graph.pull()
    assert flagged.interlaced_frame
    return flagged


@pytest.mark.parametrize(("ours", "theirs"), [("I420", "yuv420p"), ("NV12", "nv12"), ("NV21", "nv21")])
@pytest.mark.parametrize("height", [1, 2, 3, 4, 5, 6, 7, 8, 48, 50])
def test_each_field_of_an_interlaced_frame_has_its_own_chroma(ours, theirs, height):
    planes, (y, u, v) = pictures.made(ours, height, 37)
    frame = interlaced(frame_of(theirs, planes))
    rgb = pictures.fixed_colours(y, *[pictures.by_fields(side) for side in (u, v)])
    assert np.array_equal(preprocess(frame, **LEVELS), rgb)
    assert np.array_equal(preprocess([frame], (5, 9), **LEVELS)[0], pictures.resized(rgb, (5, 9)))


def test_an_interlaced_frame_with_no_halved_rows_is_read_as_any_other():
    frame = frame_of("yuv422p", [noise(8, 8), noise(8, 4), noise(8, 4)[::-1]])
    assert np.array_equal(preprocess(interlaced(frame)), preprocess(frame))


@pytest.mark.parametrize("colorspace", [1, 4, 5, 7, 9])
def test_each_matrix_is_ffmpegs(colorspace):
    frame = frame_of("yuv444p", [noise(8, 8) // 2 + 60, noise(8, 8).T // 2 + 64, noise(8, 8)[::-1] // 2 + 64])
    frame.colorspace = colorspace
    expected = frame.reformat(format="rgb24").to_ndarray()
    assert np.abs(preprocess(frame, **LEVELS).astype(int) - expected).max() <= 1


def test_the_advice_for_a_frame_that_is_refused_works():
    frame = frame_of("yuv444p", [noise(8, 8)] * 3)
    frame.colorspace = 8
    with refused(ValueError, "set frame.colorspace = 1 for BT.709"):
        preprocess(frame)
    frame.colorspace = 1
    assert preprocess(frame).shape == (3, 8, 8)
    assert preprocess(av.VideoFrame(4, 4, "rgb48le").reformat(format="rgb24")).shape == (3, 4, 4)


@pytest.mark.parametrize("version", ["11.2.1", "12.3.0", "99.0.0"])
def test_only_a_pillow_whose_source_was_read_lends_its_memory(version, monkeypatch):
    def refuse(*arguments):
        raise AssertionError("it was asked to lend")

    x = noise(5, 7, 3)
    monkeypatch.setattr(sys.modules["PIL"], "__version__", version)
    monkeypatch.setattr(Image.Image, "__arrow_c_array__", refuse, raising=False)
    monkeypatch.setattr(armcl._arrays.decoded, "capsule_pointer", refuse)
    assert np.array_equal(preprocess(Image.fromarray(x), **LEVELS), x)


BORROWED = """
import numpy as np, armcl
from PIL import Image
for mode in ("L", "RGBA", "RGBX"):
    x = np.random.default_rng(0).integers(0, 256, (5, 7, len(mode)), "u1")
    for stride, direction in ((0, 1), (0, -1)):
        image = Image.frombuffer(mode, (7, 5), x, "raw", mode, stride, direction)
        image.readonly = 0
        found = armcl.preprocess(image, layout="HWC", dtype="uint8")
        assert np.array_equal(found, x[::direction, :, [0, 0, 0] if mode == "L" else [0, 1, 2]])
"""


def test_an_image_over_borrowed_memory():
    done = subprocess.run([sys.executable, "-c", BORROWED], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("join", [armcl.stack, armcl.concatenate])
def test_the_pages_of_a_file_are_each_read_in_turn(join):
    pages, file = noise(4, 5, 7), io.BytesIO()
    first, *others = map(Image.fromarray, pages)
    first.save(file, "TIFF", save_all=True, append_images=others)
    with Image.open(file) as image:
        assert np.array_equal(join(ImageSequence.Iterator(image)).reshape(pages.shape), pages)
