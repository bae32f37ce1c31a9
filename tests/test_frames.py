"""Frames as users have them, their geometry, and what is refused."""

import io
import multiprocessing
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pictures
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl import Frame, Placement, preprocess

LEVELS = {"layout": "HWC", "dtype": "uint8"}
PHOTOGRAPH = Path(__file__).parents[1] / "notebooks" / "chelsea.png"


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_an_odd_frame_has_a_last_chroma_sample_of_its_own():
    y, u, v = np.full((3, 3), 120, "u1"), np.full((2, 2), 128, "u1"), np.full((2, 2), 128, "u1")
    u[1, 1], v[1, 1] = 90, 170
    assert preprocess(Frame("I420", y, u, v), **LEVELS).reshape(9, 3).tolist() == [[121] * 3] * 8 + [
        [188, 102, 44]
    ]


def test_each_plane_has_its_own_pitch_and_offset():
    buffer = np.full(38, 0xEE, "u1")
    y, uv = np.ndarray((2, 4), "u1", buffer, 0, (8, 1)), np.ndarray((1, 2, 2), "u1", buffer, 32, (6, 2, 1))
    y[...], uv[...] = 126, 128
    for chroma in (uv, uv.reshape(1, 4)):
        assert (preprocess(Frame("nv12", y, chroma), **LEVELS) == 128).all()


@pytest.mark.parametrize(
    ("matrix", "full", "colour"),
    [
        ("BT601", False, [188, 102, 44]),
        ("bt709", False, [196, 107, 41]),
        ("BT.601", True, [179, 103, 53]),
        ("BT709", True, [186, 108, 49]),
    ],
)
def test_matrix_and_range(matrix, full, colour):
    frame = Frame("yuv420p", *np.uint8([120, 90, 170]).reshape(3, 1, 1), matrix=matrix, full_range=full)
    assert np.abs(preprocess(frame, **LEVELS) - np.array(colour)).max() <= 1


def test_samples_lie_at_the_centres_of_pixels():
    gray = {"channels": "gray", "dtype": "uint8"}
    assert preprocess(np.uint8([range(0, 60, 10)]), (1, 2), interpolation="nearest", **gray).tolist() == [
        [[10, 40]]
    ]
    assert preprocess(np.uint8([[0, 80]]), (1, 4), **gray).tolist() == [[[0, 20, 60, 80]]]


@pytest.mark.parametrize(
    ("source", "arguments", "size", "corner"),
    [
        ((20, 30), (16, "letterbox"), (11, 16), (2, 0)),
        ((1, 1000), (64, "letterbox"), (1, 64), (31, 0)),
        ((375, 500), (224, "crop", 256), (256, 341), (-16, -58)),
        ((500, 375), (224, "CROP"), (298, 224), (-37, 0)),
        ((100, 100), ((30, 61), "crop"), (61, 61), (-15, 0)),
        ((100, 100), (33, "crop", 30), (30, 30), (2, 2)),
        ((20, 30), ((5, 99), "pad"), (20, 30), (0, 0)),
        ((20, 30), (np.array([5, 99]), "stretch"), (5, 99), (0, 0)),
    ],
)
def test_placements(source, arguments, size, corner):
    placement = Placement.of(source, *arguments)
    assert placement == Placement(source, size, corner)
    whole = [corner[1], corner[0], corner[1] + size[1], corner[0] + size[0]]
    assert np.allclose(placement.to_source(np.array([[whole]])), [[[0, 0, *source[::-1]]]])
    assert placement.to_source([]).shape == (0, 4)


@pytest.mark.parametrize("format", ["NV12", "NV21", "I420", "YV12", "YUYV", "UYVY"])
@pytest.mark.parametrize("height", [2, 36, 38])
def test_opencvs_one_array_has_opencvs_colours(format, height):
    cv2 = pytest.importorskip("cv2")
    pitched = noise(2, height, 90, 2) if format[1:] in ("UYV", "YVY") else noise(2, height * 3 // 2, 90)
    for batch in (pitched[:, :, :70], pitched[:, :, :70].copy()):
        expected = np.stack([cv2.cvtColor(x.copy(), getattr(cv2, f"COLOR_YUV2RGB_{format}")) for x in batch])
        assert np.array_equal(preprocess(Frame(format, batch), **LEVELS), expected)
        assert np.array_equal(
            preprocess(Frame(format, batch[1])[1:, 3:][:, :-2], **LEVELS), expected[1, 1:, 3:-2]
        )


def test_a_list_mixes_sizes_formats_and_placements():
    planes, truth = pictures.made("NV12", 41, 30)
    rgb = [
        noise(9, 50, 3),
        pictures.fixed_colours(*truth),
        noise(20, 20)[..., None].repeat(3, 2),
        *noise(2, 7, 8, 3),
    ]
    frames = [rgb[0], Frame("NV12", *planes), noise(20, 20), noise(2, 7, 8, 3)]
    placements = [Placement(x.shape[:2], (10 + i, 30), (i, -i)) for i, x in enumerate(rgb)]
    for size, fit, own in [
        (None, "pad", [Placement.of(x.shape[:2], 1, "pad") for x in rgb]),
        ((41, 50), placements, placements),
    ]:
        expected = [
            pictures.expected(x, (41, 50), placement, fill=5) for x, placement in zip(rgb, own, strict=True)
        ]
        assert np.array_equal(preprocess(frames, size, fit=fit, fill=5), expected)


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("chw", (3, 4, 5)), ("HWC", (4, 5, 3)), ("NCHW", (1, 3, 4, 5)), ("nhwc", (1, 4, 5, 3))],
)
def test_layouts(layout, shape):
    assert preprocess(noise(4, 5, 4), layout=layout).shape == shape
    assert preprocess([noise(4, 5)] * 2, layout=layout).shape == (2, *shape[-3:])


def test_out_may_overlap_the_frame():
    x = noise(300, 200, 3)
    expected = preprocess(x[::-1], channels="BGR", **LEVELS)
    assert np.array_equal(preprocess(x[::-1], channels="BGR", out=x, **LEVELS), expected)


def test_a_job_takes_frames_like_its_example():
    first, second = (Frame("NV12", *pictures.made("NV12", 48, 64, seed)[0]) for seed in (0, 1))
    options = {"size": 32, "fit": "letterbox", "mean": np.array([1, 2, 3]), "scale": 0.5}
    job, batch = armcl.prepare(preprocess, first, **options), np.zeros((2, 3, 32, 32), "f4")
    job(second, out=batch[1])
    assert np.array_equal(batch[1], preprocess(second, **options))
    assert np.array_equal(pickle.loads(pickle.dumps(job))(second), batch[1])
    assert "NV12 frame of 48 x 64, BT601 limited" in str(job)
    assert "to 24 x 32 at (4, 0)" in job._repr_html_()
    with pytest.raises(ValueError, match=r"x is NV12 frame of 47 x 64 .* prepared for NV12 frame of 48 x 64"):
        job(second[1:])


def forked(x):
    return preprocess(x, 640, fit="letterbox").sum()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_draw_too():
    x = noise(720, 1280, 3)
    expected = [forked(x) for _ in range(3)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(forked, [x] * 3).get(60) == expected


@pytest.mark.parametrize(("format", "channels"), [("RGB", "RGB"), ("BGRA", "GRAY"), ("UYVY", "RGB")])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_new_size_compiles_nothing(format, channels, interpolation):
    from numba.core import event

    def resize(source, size):
        planes, _ = pictures.made(format, *source)
        preprocess(Frame(format, *planes), size, channels=channels, interpolation=interpolation)

    resize((40, 50), 37)
    with event.install_recorder("numba:compiler_lock") as recorder:
        for source, size in (((3, 1002), (77, 5)), ((90, 60), (30, 20)), ((20, 20), 20), ((40, 40), 20)):
            resize(source, size)
    assert not recorder.buffer


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "1", "P", "CMYK", "YCbCr"])
def test_a_pillow_image_gives_its_true_colours(mode):
    pillow = pytest.importorskip("PIL.Image")
    image = pillow.open(PHOTOGRAPH).convert(mode)
    mapped = (
        pillow.frombuffer(mode, image.size, image.tobytes(), "raw", mode, 0, 1)
        if mode in ("L", "RGBA")
        else image
    )
    for one in (image, mapped, image.crop((3, 5, 100, 77))):
        assert np.array_equal(preprocess(one, **LEVELS), one.convert("RGB"))


def test_a_pillow_image_is_read_where_it_lies_or_refused():
    import tracemalloc

    pillow = pytest.importorskip("PIL.Image")
    image, large = pillow.fromarray(noise(900, 1000, 3)), pillow.new("RGB", (3000, 3000), (1, 2, 3))
    assert preprocess(large, 1).ravel().tolist() == [1, 2, 3]
    preprocess(image, 8)
    tracemalloc.start()
    preprocess(image, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 900_000 or pillow.__version__ != "13.0.0"
    with pytest.raises(ValueError, match="mode LAB, which armcl lacks"):
        preprocess(pillow.new("LAB", (4, 4)))


def test_a_pillow_image_is_judged_by_the_mode_that_it_has_once_loaded():
    pillow, data = pytest.importorskip("PIL.Image"), io.BytesIO()
    image = pillow.new("P", (128, 128), 1)
    image.putpalette([0, 0, 0, 255, 0, 0])
    image.save(data, "ICNS")
    assert preprocess(pillow.open(data), 1).ravel().tolist() == [255, 0, 0]
    with pytest.raises(TypeError, match="in mode P, whose values are not levels"):
        Frame("GRAY", image)


def test_taps_are_kept_only_for_the_pixels_that_are_shown():
    import tracemalloc

    how = {"fit": "crop", "interpolation": "bicubic", "antialias": True}
    preprocess(noise(2, 9, 3), 224, **how)
    tracemalloc.start()
    preprocess(noise(1, 3000, 3), 224, **how)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_a_torch_frame_gives_a_tensor():
    torch = pytest.importorskip("torch")
    x = noise(2, 3, 30, 40)
    found = preprocess(
        torch.from_numpy(x).permute(0, 2, 3, 1), 16, dtype=torch.bfloat16, mean=torch.ones(3, 1, 1)
    )
    assert torch.equal(found, torch.from_numpy(preprocess(x.transpose(0, 2, 3, 1), 16, mean=1)).bfloat16())
    boxes = Placement((10, 10), (20, 5), (1, 2)).to_source(torch.tensor([[2, 1, 7, 21]]))
    assert boxes.tolist() == [[0, 0, 10, 10]]


def test_a_torch_resnet_sees_what_it_does_through_its_own_processor():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    photo, name = pytest.importorskip("PIL.Image").open(PHOTOGRAPH).convert("RGB"), "microsoft/resnet-50"
    processor, model = (
        transformers.AutoImageProcessor.from_pretrained(name),
        transformers.ResNetForImageClassification.from_pretrained(name),
    )
    mean, std = (255 * np.array(values) for values in (processor.image_mean, processor.image_std))
    how = {"fit": "crop", "short_side": 256, "interpolation": "bicubic", "antialias": True}
    ours = torch.from_numpy(preprocess([photo], 224, mean=mean, scale=1 / std, **how))
    theirs = processor(photo, return_tensors="pt")["pixel_values"]
    assert (ours - theirs).abs().max() < 2.01 / std.min()  # Without torchvision, it resizes with Pillow.
    with torch.no_grad():
        mine, other = model(torch.cat([ours, theirs])).logits.topk(3).indices.tolist()
    assert mine == other
    assert "cat" in model.config.id2label[mine[0]]


X, Y = noise(4, 6, 3), noise(3, 3)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: Frame("I420", Y, Y[:1, :1], Y[:1, :1]),
            ValueError,
            "U plane has shape (1, 1), but beside a first plane of shape (3, 3) it must have (2, 2)",
        ),
        (lambda: Frame("I420", [Y, Y, Y]), TypeError, "Frame(format, *planes)"),
        (lambda: Frame("I420", Y, Y), ValueError, "I420 has 3 planes"),
        (lambda: Frame("NV12", noise(4, 6)), ValueError, "(H * 3 / 2, W) with H and W even, not (4, 6)"),
        (lambda: Frame("YUYV", noise(4, 5, 2)), ValueError, "width must be even"),
        (lambda: Frame("BGRA", X), ValueError, "(H, W, 4), or (N, H, W, 4) in a batch, not (4, 6, 3)"),
        (lambda: Frame("P010", noise(6, 4)), TypeError, "planes of uint16, not uint8"),
        (lambda: Frame("NV12", Y, np.zeros((2, 2, 2), "u2")), TypeError, "planes of uint8 and of uint16"),
        (lambda: Frame("NV24", Y), ValueError, "not 'NV24'"),
        (lambda: Frame(X), ValueError, "format must be one of GRAY"),
        (lambda: Frame("RGB", X, matrix="BT470"), ValueError, "BT2020, not 'BT470'"),
        (lambda: Frame("RGB", X)[2:2], ValueError, "of a frame of 4 x 6 is empty"),
        (lambda: Frame("RGB", X)[::2], TypeError, "with no steps"),
        (lambda: preprocess(X[:0]), ValueError, "empty: its first plane has shape (0, 6, 3)"),
        (lambda: preprocess([]), ValueError, "empty list"),
        (lambda: preprocess([X, None]), TypeError, "frames[1]: a frame is an array"),
        (lambda: preprocess(X / 255), TypeError, "dtype float64, but only uint8, uint16"),
        (lambda: preprocess(noise(3, 8, 9)), ValueError, "planar, so pass armcl.Frame('CHW', x)"),
        (lambda: preprocess([X, X[:2]]), ValueError, "frames[1] has (2, 6); pass a size"),
        (lambda: preprocess(X, (0, 5)), ValueError, "size is (0, 5), but must be at least 1"),
        (lambda: preprocess(X, 2.5), TypeError, "(height, width) in integers"),
        (lambda: preprocess(X, fit="cover"), ValueError, "not 'cover'"),
        (lambda: preprocess(X, short_side=3), ValueError, "only fit='crop'"),
        (lambda: preprocess(X, fit=Placement(5, 5, 0)), ValueError, "frame 0 has size (4, 6)"),
        (
            lambda: preprocess([X, X], fit=[Placement((4, 6), 5, 0)]),
            ValueError,
            "1 placements, but there are 2",
        ),
        (lambda: preprocess(X, interpolation="box"), ValueError, "not 'box'"),
        (lambda: preprocess(X, mean=(1, 2)), ValueError, "mean has 2 values"),
        (lambda: preprocess(X, channels="GRAY", fill=(1, 2, 3)), ValueError, "fill has 3 values"),
        (lambda: preprocess(X, fill=0.5), ValueError, "whole levels from 0 to 255"),
        (lambda: preprocess(X, out=np.zeros((4, 6, 3), "f4")), ValueError, "needs an out of shape (3, 4, 6)"),
        (lambda: preprocess(X, out=np.zeros((3, 4, 6))), TypeError, "out has dtype float64"),
    ],
)
def test_refusals_name_the_values(call, error, text):
    with pytest.raises(error, match=re.escape(text)):
        call()


@given(
    st.data(),
    st.sampled_from([(), (1,), (3,), (4,)]),
    st.sampled_from(["stretch", "letterbox", "crop", "pad"]),
)
def test_a_list_of_images_gives_what_each_does_alone(data, depth, fit):
    """Views of one array, in runs that are alike, and at times one whose pixels lie otherwise."""
    whole, images = noise(40, 40, *depth), []
    for _ in range(data.draw(st.integers(3, 6))):
        top, left, height, width = data.draw(
            st.tuples(*[st.integers(0, 9)] * 2, *[st.sampled_from([1, 7, 20])] * 2)
        )
        down, across = data.draw(st.sampled_from([(1, 1)] * 5 + [(-1, 1), (2, 1), (1, -1)]))
        images.append(whole[top : top + height, left : left + width][::down, ::across])
    expected = np.stack([preprocess(image, (9, 12), fit=fit, **LEVELS) for image in images])
    assert np.array_equal(preprocess(images, (9, 12), fit=fit, **LEVELS), expected)
    out = whole.reshape(-1)[: len(images) * 9 * 12].reshape(-1, 9, 12, 1)  # It overlaps them.
    expected = preprocess(images, (9, 12), fit=fit, channels="GRAY", **LEVELS)
    assert np.array_equal(preprocess(images, (9, 12), fit=fit, channels="GRAY", out=out, **LEVELS), expected)


def test_constants_that_differ_in_the_sign_of_a_zero_are_told_apart():
    x = noise(2, 2, 3) | 1
    for zero in (0.0, -0.0, 0, -0.0, 0.0):
        for found in (preprocess(x, scale=(zero, 1, 1))[0], armcl.convert(x, "float32", scale=zero)):
            assert (np.signbit(found) == np.signbit(zero)).all()
