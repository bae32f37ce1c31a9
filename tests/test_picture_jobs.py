"""Boxes, turns, warps and wide pixels as users ask for them, and what is refused."""

import pickle

import bands
import numpy as np
import pictures
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_frames import LEVELS, noise
from test_refusals import refused

import armcl
from armcl import Frame, Placement, preprocess, warp

X, BATCH = noise(40, 60, 3), noise(3, 40, 60, 3)
BOXES = np.array([[3, 4, 30, 20], [10.5, 11.5, 70, 39.4], [-5, -5, 9, 9]])
CROPS = np.s_[4:20, 3:30], np.s_[12:39, 10:], np.s_[:9, :9]
SHIFTS = np.array([[[1, 0, -i], [0, 1, 0]] for i in range(3)])
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, lambda x: x.astype(">f4"), np.asfortranarray, list]
)
def test_boxes_are_rounded_to_even_and_clipped(form):
    assert np.array_equal(preprocess(X, 8, boxes=form(BOXES)), preprocess([X[crop] for crop in CROPS], 8))
    each = [x[crop] for x, crop in zip(BATCH, CROPS, strict=True)]
    for frames in (BATCH, list(BATCH), [BATCH[:2], BATCH[2]]):
        assert np.array_equal(preprocess(frames, 8, boxes=form(BOXES)), preprocess(each, 8))
        indexed = form(np.column_stack([range(3), BOXES])[::-1])
        assert np.array_equal(preprocess(frames, 8, boxes=indexed), preprocess(each[::-1], 8))


@pytest.mark.parametrize("frames", [X, BATCH])
def test_a_detector_may_find_nothing(frames):
    for boxes in ([], np.empty((0, 4)), np.empty((0, 5), int)):
        assert preprocess(frames, (8, 9), boxes=boxes, flip=True).shape == (0, 3, 8, 9)
    assert warp(frames, np.empty((0, 2, 3)), (8, 9), layout="HWC").shape == (0, 8, 9, 3)


def test_matrices_are_paired_with_frames_as_boxes_are():
    assert np.array_equal(warp(X, SHIFTS, (40, 50), **LEVELS), [X[:, i : i + 50] for i in range(3)])
    expected = [x[:, i : i + 50] for i, x in enumerate(BATCH)]
    assert np.array_equal(warp(BATCH, SHIFTS.tolist(), (40, 50), **LEVELS), expected)
    assert np.array_equal(warp(list(BATCH), SHIFTS[2], (40, 50), **LEVELS), BATCH[:, :, 2:52])


@pytest.mark.parametrize(
    "matrix",
    [np.zeros((2, 3)), np.ones((3, 3)), [[0.1, 0.2, 5], [0.3, 0.6, 7]], [[1, 0, 2.0**40], [0, 1, 0]]],
)
def test_a_matrix_that_shows_nothing_gives_fill(matrix):
    assert (warp(X, matrix, 20, fill=(1, 2, 3), **LEVELS) == (1, 2, 3)).all()


def test_a_job_takes_new_boxes_flips_and_matrices():
    job = pickle.loads(pickle.dumps(armcl.prepare(preprocess, X, 8, boxes=BOXES, scale=0.5)))
    expected = preprocess([X[crop] for crop in CROPS], 8, scale=0.5)
    assert np.array_equal(job(X, boxes=BOXES[::-1]), expected[::-1])
    assert np.array_equal(job(X, boxes=BOXES[:2], flip=[True, False]), [expected[0, ..., ::-1], expected[1]])
    assert np.array_equal(job(X), expected)
    assert np.array_equal(job(X, out=expected * 0, flip=True), expected[..., ::-1])
    warping = armcl.prepare(warp, X, SHIFTS, 9)
    assert np.array_equal(warping(X, matrices=SHIFTS[1:]), warp(X, SHIFTS, 9)[1:])
    with refused(TypeError, "takes matrices by name, not boxes"):
        warping(X, boxes=BOXES)
    with refused(ValueError, "out has shape (3, 3, 8, 8)"):
        job(X, out=expected, boxes=BOXES[:2])


def test_a_job_keeps_the_boxes_that_it_was_prepared_with():
    boxes = BOXES.copy()
    job = armcl.prepare(preprocess, X, 8, boxes=boxes)
    boxes[...] = 0
    assert np.array_equal(job(X), preprocess(X, 8, boxes=BOXES))


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f2", 1)])
def test_normalize_is_torchvisions(dtype, top):
    x = bands.noise((9, 11, 3), dtype)
    expected = (x / np.float64(top) - IMAGENET[0]) / IMAGENET[1]
    assert np.allclose(preprocess(x, normalize=IMAGENET, layout="HWC"), expected, atol=1e-5)
    found = warp(x, np.eye(3), (9, 11), normalize=np.array(IMAGENET), layout="HWC")
    assert np.allclose(found, expected, atol=1e-5)


def test_a_mean_in_the_wrong_units_is_pointed_out():
    with pytest.warns(UserWarning, match=r"normalize=\(mean, std\)"):
        preprocess(X, mean=IMAGENET[0], scale=1 / np.array(IMAGENET[1]))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_pad_value_is_in_the_units_of_the_result(dtype, layout):
    x = X.astype(dtype)
    found = preprocess(x, 70, fit="pad", normalize=IMAGENET, pad_value=(0, -1.5, 7), layout=layout)
    expected = np.full((70, 70, 3), (0, -1.5, 7), "f4")
    expected[:40, :60] = preprocess(x, normalize=IMAGENET, layout="HWC")
    assert np.array_equal(found, expected.transpose(2, 0, 1) if layout == "CHW" else expected)


@pytest.mark.parametrize(("excess", "cut"), [(1, 0), (2, 1), (3, 2), (5, 2), (117, 58), (119, 60)])
def test_center_crop_rounds_half_of_the_excess_to_even(excess, cut):
    assert Placement.of((20, 20 + excess), 20, "center_crop").corner == (0, -cut)
    assert Placement.of((20, 20 + excess), 20, "crop").corner == (0, -(excess // 2))


@given(pictures.sizes, st.integers(16, 90), st.sampled_from(["stretch", "letterbox", "pad", "crop"]))
def test_the_inverse_takes_the_picture_back_to_its_frame(source, size, fit):
    there = Placement.of(source, size, fit)
    back, middle = there.inverse(size), np.array([size / 2, size / 2])
    assert back.source_size == (size, size)
    assert np.abs(middle * back.size[::-1] / size + back.corner[::-1] - there.to_source(middle)).max() <= 1


def test_a_mask_goes_back_to_its_frame():
    mask = np.zeros((108, 192), "f4")
    mask[30:60, 90:150] = 1
    small = preprocess(mask, 64, fit="letterbox", channels="GRAY")
    back = Placement.of(mask.shape, 64, "letterbox").inverse(64)
    assert np.array_equal(preprocess(Frame("CHW", small), mask.shape, fit=back)[0] > 0.4, mask > 0)


def test_points_and_boxes_may_be_clipped_to_their_frame():
    placement = Placement.of((100, 200), 50, "letterbox")
    assert placement.to_source(np.array([[[25, 12], [60, 0]]])).tolist() == [[[100, 0], [240, -48]]]
    assert placement.to_source([[-1, 0, 60, 24]], clip=True).tolist() == [[0, 0, 200, 48]]
    assert placement.to_source(boxes=[0, 12, 50, 37]).tolist() == [0, 0, 200, 100]


@given(pictures.orientations, pictures.orientations)
def test_a_crop_keeps_its_pixels_in_another_orientation(first, second):
    crop = Frame.of(Frame.of(X, first)[3:20, 7:31], np.int64(second))
    stored = preprocess(Frame.of(crop, 1), **LEVELS)
    assert np.array_equal(pictures.upright(stored, first), pictures.upright(X, first)[3:20, 7:31])
    assert np.array_equal(preprocess(crop, **LEVELS), pictures.upright(stored, second))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: preprocess(x, 16, fit="letterbox", normalize=IMAGENET),
        lambda x: preprocess(x, 16, boxes=BOXES, flip=[True, False, True], layout="HWC"),
        lambda x: preprocess(x, 9, fit=[Placement((40, 60), 8 + i, i) for i in range(3)]),
        lambda x: preprocess(Frame("CHW", x, orientation=6)[1:], (2, 30), dtype="uint8"),
        lambda x: preprocess(Frame("NV12", x[..., 0], x[:, :20, :30, 1:])),
        lambda x: preprocess(x[0], 16, boxes=BOXES),
        lambda x: warp(x, SHIFTS, 30),
        lambda x: warp(x, SHIFTS[1], 30, channels="GRAY"),
    ],
)
def test_a_dask_batch_stays_lazy(call):
    da, read = pytest.importorskip("dask.array"), []

    def reading(chunk):
        read.append(chunk.shape)
        return chunk

    chunks = da.from_array(BATCH, ((2, 1), 25, -1, 2))
    lazy, expected = call(chunks.map_blocks(reading, meta=BATCH[:0, :0, :0, :0])), call(BATCH)
    assert not read
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(lazy.compute(), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(call(chunks))).compute(), expected)


def test_each_chunk_of_a_dask_batch_needs_only_its_own_frames():
    batch = pytest.importorskip("dask.array").from_array(BATCH, (1, -1, -1, -1))
    assert preprocess(batch, 8).chunks == ((1, 1, 1), (3,), (8,), (8,))
    with refused(ValueError, "one box or matrix for each frame"):
        preprocess(batch, 8, boxes=[[2, 0, 0, 9, 9]])


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"boxes": [1, 2, 3, 4]}, ValueError, "boxes has shape (4,), but must be (N, 4)"),
        ({"boxes": np.zeros((3, 6))}, ValueError, "boxes has shape (3, 6)"),
        ({"boxes": BOXES[:2]}, ValueError, "2 boxes for 3 frames"),
        ({"boxes": "all"}, TypeError, "boxes"),
        *[
            ({"boxes": [[0, 1, 2, 3, 4], [index, 1, 2, 3, 4]]}, ValueError, f"boxes[1] is of frame {index:g}")
            for index in (3, -1, 0.5, np.nan, 2.0**40)
        ],
        ({"boxes": BOXES, "fit": Placement((40, 60), 8, 0)}, ValueError, "name a fit instead"),
        ({"flip": [True, False]}, ValueError, "flip has shape (2,), but there are 3 results"),
        ({"flip": -1}, TypeError, "flip is -1, but must be True or False"),
        ({"normalize": IMAGENET, "mean": 3}, ValueError, "but mean is 3"),
        ({"normalize": (0.5, (1, 0, 1))}, ValueError, "a std of (1, 0, 1)"),
        ({"normalize": True}, ValueError, "normalize is True, but must be the pair (mean, std)"),
        ({"pad_value": 0, "fill": 114}, ValueError, "fill is 114 and pad_value is 0"),
        ({"background": 256}, ValueError, "background is 256, but must be whole levels"),
        ({"matrices": np.eye(2)}, ValueError, "matrices has shape (2, 2)"),
        ({"matrices": SHIFTS[:2]}, ValueError, "2 matrices for 3 frames"),
        ({"matrices": SHIFTS, "interpolation": "bicubic"}, ValueError, "not 'bicubic'"),
    ],
)
def test_refusals_name_the_values_and_write_nothing(options, error, text):
    out = np.full((2 if "of frame" in text else 3, 3, 8, 8), 5, "f4")
    with refused(error, text):
        (warp if "matrices" in options else preprocess)(BATCH, size=8, out=out, **options)
    assert (out == 5).all()


@pytest.mark.parametrize("orientation", [0, 9, 90, 1.0, True, "upright", None])
def test_an_orientation_is_one_of_exifs(orientation):
    for make in (Frame.of, lambda x, **options: Frame("RGB", x, **options)):
        with refused(ValueError, f"orientation is {orientation!r}"):
            make(X, orientation=orientation)
