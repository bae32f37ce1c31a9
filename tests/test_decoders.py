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

av, cv2, Image = map(pytest.importorskip, ("av", "cv2", "PIL.Image"))
ImageOps, ImageSequence = map(pytest.importorskip, ("PIL.ImageOps", "PIL.ImageSequence"))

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
    "p010le yuv420p10le yuv422p yuvj444p yuv444p10le nv16 yuv411p yuva420p p012le "
    "yuv422p12le gray10le gray16le gray16be ya8".split(),
)
@pytest.mark.parametrize("size", [(48, 64), (47, 63)])
def test_pyavs_frames_go_in_as_they_are(format, size):
    rows, columns = np.indices(size)
    rgb = np.stack([2 * rows + 40, 200 - columns, rows + columns + 60], -1).astype("u1")
    rgb = rgb[..., [0, 0, 0]] if format.startswith(("gray", "ya")) else rgb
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


def photograph(orientation):
    """A JPEG with that tag, opened."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.open(PHOTOGRAPH).convert("RGB").save(file, "JPEG", exif=exif)
    return Image.open(file)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_comes_out_as_pillow_turns_it(orientation):
    frame, upright = (
        Frame.of(photograph(orientation)),
        np.array(ImageOps.exif_transpose(photograph(orientation))),
    )
    assert np.array_equal(preprocess(frame, **LEVELS), upright)
    assert np.array_equal(preprocess(frame[5:99, 20:-7], **LEVELS), upright[5:99, 20:-7])
    for options in ({"fit": "letterbox"}, {"boxes": [[9, 30, 250, 141]], "flip": True}):
        assert np.abs(preprocess(frame, 100, **options) - preprocess(upright, 100, **options)).max() <= 1


def test_a_bare_image_stays_as_it_is_stored_with_a_warning():
    with pytest.warns(UserWarning, match=r"orientation 6.*Frame\.of"):
        assert np.array_equal(preprocess(photograph(6), **LEVELS), photograph(6))
    assert np.array_equal(preprocess(Frame.of(photograph(6), 1), **LEVELS), photograph(6))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_clip_is_turned_as_opencv_turns_it(degrees, tmp_path):
    path, picture = str(tmp_path / "clip.mp4"), Image.open(PHOTOGRAPH).convert("RGB").resize((96, 64))
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 30, width=96, height=64)
        stream.set_display_rotation(degrees)
        container.mux([*stream.encode(av.VideoFrame.from_image(picture)), *stream.encode()])
    with av.open(path) as container:
        found = preprocess(Frame.of(next(container.decode(video=0))), channels="BGR", layout="HWC")
    _, expected = cv2.VideoCapture(path).read()
    assert found.shape == expected.shape == ((96, 64, 3) if degrees % 180 else (64, 96, 3))
    assert np.abs(found - expected).max() <= 4


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_background_has_the_bits_of_alpha_composite(mode):
    levels = np.indices((256, 256), "u1")
    image = Image.fromarray(np.dstack([levels[0], ~levels[0], levels[0] // 3, levels[1]])).convert(mode)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, (255, 3, 130)), image.convert("RGBA"))
    assert np.array_equal(preprocess(image, background=(255, 3, 130), **LEVELS), expected.convert("RGB"))


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_an_image_in_several_blocks_is_read_as_one(orientation):
    x = noise(2300, 2000, 3)  # Pillow's blocks have 16 MB.
    ours, whole = Frame.of(Image.fromarray(x), orientation), Frame.of(x, orientation)
    for call in (
        lambda frame: preprocess(frame, 300),
        lambda frame: preprocess(frame[9:, 5:], 200, antialias=True),
        lambda frame: preprocess([frame, x[:99]], 50, boxes=[[0, 0, 1900, 2300, 2300], [1, 0, 0, 9, 9]]),
        lambda frame: armcl.warp(frame, [[0.1, 0.01, 0], [0, 0.1, -3]], 230),
    ):
        assert np.array_equal(call(ours), call(whole))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4", "f4"])
def test_a_depth_map_keeps_its_values(dtype):
    x = (noise(9, 11).astype("i4") * 251).astype(dtype)
    found = preprocess(Image.fromarray(x), channels="GRAY", interpolation="nearest")
    assert np.array_equal(found[0], x)


def test_timms_resnet_sees_what_it_does_through_its_own_transform():
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    config, photo = timm.data.resolve_model_data_config(model), Image.open(PHOTOGRAPH).convert("RGB")
    images = [photo.crop((3 * i, i, 451 - 4 * i, 300 - 5 * i)).rotate(9 * i) for i in range(32)]
    theirs = torch.stack(list(map(timm.data.create_transform(**config), images)))
    how = {"fit": "center_crop", "short_side": 235, "interpolation": "bicubic", "antialias": True}
    ours = torch.from_numpy(preprocess(images, 224, normalize=(config["mean"], config["std"]), **how))
    assert (ours - theirs).abs().max() < 2.01 / 255 / min(config["std"])  # It resizes with Pillow.
    with torch.no_grad():
        assert torch.equal(model(ours).argmax(1), model(theirs).argmax(1))
