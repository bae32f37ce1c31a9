"""`preprocess` and `warp` on each kind of GPU array: the bits of the references, or of the CPU."""

import bands
import numpy as np
import pictures
import pytest
import views
from gpu_tools import ALL, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl

pytestmark = pytest.mark.parametrize("gpu", ALL)
EVERY_METHOD = [*[one.values for one in pictures.METHODS], ("area", False)]
methods = st.sampled_from(EVERY_METHOD).map(
    lambda both: dict(zip(("interpolation", "antialias"), both, strict=True))
)


def is_same(gpu, found, expected):
    found = gpu.get(found)
    return (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@settings(max_examples=80)
@given(data=st.data())
def test_frames_have_the_bits_of_the_cpu(gpu, interpolation, antialias, data):
    dtypes = ("uint8",)  # PoCL takes 20 s for each program, and other tests convert.
    job = data.draw(pictures.jobs(interpolation, antialias, dtypes, pictures.FORMATS + pictures.MORE_FORMATS))
    assert is_same(gpu, armcl.preprocess(job.frame(gpu.put), **job.options), job.expected)


@pytest.mark.parametrize("format", ["RGB", "BGRA", "NV12", "gbrp"])
@pytest.mark.parametrize(
    ("source", "size"), [((70, 1500), (33, 7)), ((701, 333), (65, 100)), ((9, 400), (70, 129))]
)
def test_antialiasing_takes_any_scale(gpu, format, source, size):
    planes, truth = pictures.made(format, *source)
    expected = pictures.resized(pictures.colours(format, planes, truth), size, "bicubic", True)
    frame, how = armcl.Frame(format, *map(gpu.put, planes)), {"interpolation": "bicubic", "antialias": True}
    assert is_same(gpu, armcl.preprocess(frame, size, layout="HWC", dtype="uint8", **how), expected)


@settings(max_examples=150)
@given(pictures.box_jobs(), methods, st.booleans(), st.booleans())
def test_boxes_and_flips_may_lie_on_the_device(gpu, job, how, puts_boxes, puts_flips):
    expected = armcl.preprocess(job.frames(np.asarray), boxes=job.boxes, flip=job.flips, **job.options, **how)
    boxes = gpu.put(job.boxes.T).T if puts_boxes else job.boxes
    flips = gpu.put(np.array(job.flips, bool)) if puts_flips else job.flips
    assert is_same(
        gpu, armcl.preprocess(job.frames(gpu.put), boxes=boxes, flip=flips, **job.options, **how), expected
    )


def test_a_frame_that_does_not_exist_gives_fill_on_a_device(gpu):
    x, options = bands.noise((2, 20, 30, 3), "u1"), {"size": 8, "fill": 5, "dtype": "uint8"}
    boxes = np.array([[index, 2, 3, 19, 17] for index in (1, 2, -1, 0.5, np.nan, 2.0**40, 0)], "f4")
    found = gpu.get(armcl.preprocess(gpu.put(x), boxes=gpu.put(boxes), **options))
    assert np.array_equal(found[[-1, 0]], armcl.preprocess(x[:, 3:17, 2:19], **options))
    assert (found[1:-1] == 5).all()
    with refused(ValueError, "boxes[1] is of frame 2"):
        armcl.preprocess(gpu.put(x), boxes=boxes, **options)


@pytest.mark.parametrize(
    ("dtype", "interpolation"), [("u1", "bicubic"), ("i2", "bicubic"), ("i8", "nearest")]
)
@settings(max_examples=60)
@given(data=st.data())
def test_bands_have_the_bits_of_the_cpu(gpu, dtype, interpolation, data):
    job, how = data.draw(bands.frames([dtype])), {"interpolation": interpolation}
    if interpolation != "nearest":
        how = data.draw(methods.filter(lambda one: dtype == "u1" or one["interpolation"] != "nearest"))
    options = data.draw(bands.resizes(job.values.shape[:2])) | how | {"pad_value": -0.5, "scale": 0.25}
    options["mean"] = list(range(job.values.shape[2]))
    boxes = np.array([[1.0, 0, 2**20, 2**20]]) if data.draw(st.booleans()) else None
    expected = armcl.preprocess(job.frame(np.asarray), boxes=boxes, **options)
    assert is_same(
        gpu,
        armcl.preprocess(job.frame(gpu.put), boxes=boxes if boxes is None else gpu.put(boxes), **options),
        expected,
    )


@pytest.mark.parametrize(
    ("dtype", "interpolation"), [(None, "bilinear"), (None, "nearest"), ("f4", "bilinear")]
)
@settings(max_examples=60)
@given(data=st.data())
def test_warps_have_the_bits_of_the_cpu(gpu, dtype, interpolation, data):
    if dtype:
        job = data.draw(bands.frames([dtype]))
    else:
        job = data.draw(pictures.jobs(formats=["BGR", "NV12", "P010", "GRAY", "pal8"]))
    size, frame = data.draw(pictures.sizes), job.frame(np.asarray)
    each = [np.vstack([data.draw(bands.matrices(frame.size, size)), [0, 0, 1]])[:3] for _ in range(2)]
    matrices = np.array(each)[data.draw(st.sampled_from([np.s_[:], np.s_[0], np.s_[:, :2]]))]
    options = {"interpolation": interpolation, "fill": 3, "channels": "RGB"}
    if not dtype or job.values.shape[2] == 3:
        options["channels"] = data.draw(st.sampled_from(["RGB", "BGR", "GRAY"]))
    expected = armcl.warp(frame, matrices, size, **options)
    own = gpu.put(matrices) if data.draw(st.booleans()) else matrices
    assert is_same(gpu, armcl.warp(job.frame(gpu.put), own, size, **options), expected)


def test_a_long_list_of_frames_takes_a_few_launches(gpu):
    listed = [pictures.made("I420", 5 + i, 60 - i // 2, i)[0] for i in range(70)]
    options = {"size": (33, 40), "fit": "letterbox", "fill": 9, "mean": (1, 2, 3), "scale": 0.1}
    expected = armcl.preprocess([armcl.Frame("I420", *planes) for planes in listed], **options)
    frames = [armcl.Frame("I420", *map(gpu.put, planes)) for planes in listed]
    job = armcl.prepare(armcl.preprocess, frames, **options)
    assert f"{9 if gpu.name == 'opencl' else 4} launches" in str(job)
    assert np.array_equal(gpu.get(job(frames)), expected)
    out = gpu.put(np.zeros((71, 3, 33, 40), "f4"))
    armcl.preprocess(frames, out=out[1:], **options)
    assert np.array_equal(gpu.get(out), [expected[0] * 0, *expected])
    order = [69, 0, 31, 8, 68]
    boxes = np.array([[i, 0, 0, 99, 99] for i in order], float)
    for own in (boxes, gpu.put(boxes)):
        assert np.array_equal(gpu.get(job(frames, boxes=own)), expected[order])


def test_a_batch_may_be_drawn_over_itself(gpu):
    x = np.random.default_rng(0).integers(0, 255, (3, 90, 70, 3), "u1")
    own, lower = gpu.put(x), armcl.Placement((90, 70), (90, 70), (5, 0))
    armcl.preprocess(own, channels="BGR", layout="HWC", dtype="uint8", fit=lower, out=own)
    assert np.array_equal(gpu.get(own)[:, 5:], x[:, :-5, :, ::-1])


@pytest.mark.parametrize("height", [2, 6, 9, 48])
def test_interlaced_chroma(gpu, height):
    """Only PyAV's frames bring the flag, and those are on the host."""
    planes, (y, u, v) = pictures.made("NV12", height, 37)
    frame = armcl.Frame("NV12", *map(gpu.put, planes))
    frame._colours, frame._seen = (*frame._colours, True), (None, None)
    expected = pictures.fixed_colours(y, pictures.by_fields(u), pictures.by_fields(v))
    assert np.array_equal(gpu.get(armcl.preprocess(frame, layout="HWC", dtype="uint8")), expected)


def test_repeated_calls_read_new_frames_and_new_boxes(gpu):
    """Their tables come to stay on the device."""
    for i in range(12):
        x, boxes = bands.noise((30, 40, 3), "u1", i), np.array([[i, 1, 35, 20 + i], [3, i, 30, 29]], "f4")
        own, options = gpu.put(x), {"size": 9, "mean": 1 + i // 10}
        assert is_same(gpu, armcl.preprocess(own, **options), armcl.preprocess(x, **options))
        given = gpu.put(boxes.T).T if i == 11 else gpu.put(boxes)
        assert is_same(
            gpu, armcl.preprocess(own, boxes=given, **options), armcl.preprocess(x, boxes=boxes, **options)
        )


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("size", [(150, 40), (9, 13)])
def test_holes_in_floats_spread_as_on_the_cpu(gpu, orientation, size):
    x = bands.noise((2, 3, 30, 41), "f4")
    x[0, 1, 5, 7], x[1, 2, -1, -1] = np.nan, np.inf
    own, host = (armcl.Frame("CHW", one, orientation=orientation) for one in (gpu.put(x), x))
    assert np.array_equal(gpu.get(armcl.preprocess(own, size)), armcl.preprocess(host, size), equal_nan=True)


def test_bands_and_their_result_may_be_misaligned(gpu):
    if not hasattr(gpu, "over"):
        pytest.skip("PyTorch's tensors are always aligned")
    src, dst = views.view((30, 41, 2), 4, shift=1), views.view((2, 50, 20), 4, shift=2)
    memory, x = src.buffer(1), bands.noise(src.shape, "f4")
    src.over(memory)[...] = x.view("V4")
    written = gpu.put(dst.buffer(2))
    armcl.preprocess(
        armcl.Frame("HWC", gpu.over(gpu.put(memory), src, "f4")), (50, 20), out=gpu.over(written, dst, "f4")
    )
    assert dst.over(gpu.get(written)).tobytes() == armcl.preprocess(armcl.Frame("HWC", x), (50, 20)).tobytes()


def test_a_frame_in_blocks_is_refused_on_a_device(gpu):
    """No public call puts one there, and a kernel would read past its first block."""
    frame = armcl.Frame("GRAY", gpu.put(np.zeros((4, 8), "u1")))
    frame._planes, frame._is_in_blocks = frame._planes * 2, True
    with pytest.raises(ValueError, match="lies in 2 blocks"):
        armcl.preprocess(frame, 4)
