"""The bits of `preprocess`, for every format and filter, beside pages that allow no access."""

import numpy as np
import pictures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from views import beside_a_page

import armcl


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@given(data=st.data())
def test_any_job_has_the_bits_of_its_library(interpolation, antialias, data):
    job = data.draw(pictures.jobs(interpolation, antialias, formats=pictures.FORMATS + pictures.MORE_FORMATS))
    at_end = data.draw(st.booleans())
    frame, out = (
        job.frame(lambda plane: beside_a_page(plane, at_end)),
        beside_a_page(~job.expected.view("u1"), at_end),
    )
    armcl.preprocess(frame, out=out.view(job.expected.dtype), **job.options)
    assert out.tobytes() == job.expected.tobytes()


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@given(source=pictures.sizes, size=pictures.sizes)
def test_the_reference_has_the_bits_of_opencv_pillow_or_torch(interpolation, antialias, source, size):
    """OpenCV's own bits on Arm are within 1 of those on x86, which armcl gives everywhere."""
    _, image = pictures.made("RGB", *source)
    ours, theirs = (
        resize(image, size, interpolation, antialias)
        for resize in (pictures.resized, pictures.by_its_library)
    )
    is_opencv_on_arm = (interpolation, antialias) == ("bilinear", False) and pictures.ON_ARM
    assert np.abs(ours.astype(int) - theirs).max() <= is_opencv_on_arm


def test_the_reference_has_the_gray_of_opencv():
    cv2, (_, image) = pytest.importorskip("cv2"), pictures.made("RGB", 300, 400)
    assert np.array_equal(pictures.gray(image), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def viewed(plane, way, at_end):
    """The same values as a view of a whole array that lies beside a page which allows no access."""
    order = {"turned": (1, 0, 2), "planar": (2, 0, 1), "turned planar": (2, 1, 0)}.get(way[0], (0, 1, 2))
    order = [axis for axis in order if axis < plane.ndim]
    flips = tuple(axis for axis in way[1] if axis < plane.ndim)
    stored = beside_a_page(np.flip(plane, flips).transpose(order).copy(), at_end)
    return np.flip(stored.transpose(np.argsort(order)), flips)


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@pytest.mark.parametrize("way", ["upright", "turned", "planar", "turned planar"])
@settings(max_examples=100)
@given(data=st.data())
def test_views_are_read_where_they_lie(interpolation, antialias, way, data):
    job = data.draw(pictures.jobs(interpolation, antialias, formats=[*pictures.FORMATS, "ya8", "pal8"]))
    flips, at_end = data.draw(st.sets(st.integers(0, 2))), data.draw(st.booleans())
    frame = job.frame(lambda plane: viewed(plane, (way, flips), at_end))
    assert armcl.preprocess(frame, **job.options).tobytes() == job.expected.tobytes()


def awkward(plane, way):
    """The same values with other strides."""
    if way == "flipped":
        return np.flip(np.flip(plane).copy())
    if way == "fortran":
        return np.asfortranarray(plane)
    if way == "swapped":
        return plane.astype(plane.dtype.newbyteorder())
    room = np.full([2 * n + 1 for n in plane.shape], 99, plane.dtype)
    view = room[
        tuple(
            slice(1, 1 + n * step, step)
            for n, step in zip(plane.shape, (2, 1 + (way == "stepped"), 1), strict=False)
        )
    ]
    view[...] = plane
    return view


@settings(max_examples=120)
@given(
    pictures.jobs(dtypes=("float16", "int8", "float64")),
    st.sampled_from(["flipped", "fortran", "swapped", "pitched", "stepped"]),
)
def test_planes_and_results_may_have_any_strides(job, way):
    out = awkward(np.zeros_like(job.expected), "pitched" if way == "swapped" else way)
    armcl.preprocess(job.frame(lambda plane: awkward(plane, way)), out=out, **job.options)
    assert out.tobytes() == job.expected.tobytes()
    if way in ("pitched", "stepped"):
        out[...] = 99
        assert np.unique(out.base).size == 1


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@pytest.mark.parametrize(
    ("source", "size"), [((1080, 1920), (360, 640)), ((333, 500), (701, 899)), ((1201, 777), (31, 224))]
)
def test_large_frames_are_shared_among_threads(interpolation, antialias, source, size):
    planes, truth = pictures.made("NV12", *source)
    how = {"interpolation": interpolation, "antialias": antialias}
    expected = pictures.resized(pictures.fixed_colours(*truth), size, **how)
    for orientation in (1, 1, 1, 3, 5, 7):
        frame, own = (
            armcl.Frame("NV12", *planes, orientation=orientation),
            size[:: -1 if orientation > 4 else 1],
        )
        found = armcl.preprocess(frame, own, layout="HWC", dtype="uint8", **how)
        if orientation in (1, 5):
            assert np.array_equal(found, pictures.upright(expected, orientation))
        else:
            backwards = pictures.resized(pictures.fixed_colours(*truth)[::-1, ::-1], size, **how)[::-1, ::-1]
            assert np.array_equal(found, pictures.upright(backwards, orientation))


@pytest.mark.parametrize("format", pictures.FORMATS[5:])
@pytest.mark.parametrize("matrix", pictures.WEIGHTS)
@pytest.mark.parametrize("full", [False, True])
def test_colours_are_the_nearest_levels(format, matrix, full):
    planes, truth = pictures.made(format, 37, 151)
    frame = armcl.Frame(format, *planes, matrix=matrix, full_range=full)
    found = armcl.preprocess(frame, layout="HWC", dtype="uint8")
    if matrix == "BT601" and not full and "10" not in format:
        assert np.array_equal(found, pictures.fixed_colours(*truth))
    else:
        assert (
            np.abs(found - pictures.exact_colours(*truth, matrix, full, 10 if "10" in format else 8)).max()
            < 0.51
        )


@pytest.mark.parametrize("format", ["GRAY", "BGR", "RGBA", "NV12"])
@pytest.mark.parametrize("channels", ["RGB", "BGR"])
def test_exact_halves_land_between_their_borders_at_every_width(format, channels):
    for width in (1, 15, 16, 17, 33, 64, 65, 150):
        planes, truth = pictures.made(format, 6, 2 * width)
        halved = pictures.resized(pictures.colours(format, planes, truth), (3, width), "bilinear", False)
        expected = np.pad(halved[..., :: 1 if channels == "RGB" else -1], [(1, 0), (2, 1), (0, 0)])
        out, place = beside_a_page(expected + 1, True), armcl.Placement((6, 2 * width), (3, width), (1, 2))
        options = {"fit": place, "channels": channels, "layout": "HWC", "dtype": "uint8"}
        armcl.preprocess(armcl.Frame(format, *planes), expected.shape[:2], out=out, **options)
        assert np.array_equal(out, expected)


@given(pictures.sizes, pictures.sizes, st.sampled_from([1, 3, 4]), pictures.orientations)
def test_area_is_within_a_level_of_opencv(source, size, channels, orientation):
    cv2, x = (
        pytest.importorskip("cv2"),
        np.random.default_rng(0).integers(0, 256, (*source, channels), np.uint8),
    )
    frame = armcl.Frame("HWC", beside_a_page(x, True), orientation=orientation)
    found = armcl.preprocess(frame, size, interpolation="area", layout="HWC", dtype="int16")
    expected = cv2.resize(pictures.upright(x, orientation).copy(), size[::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(found - expected.reshape(found.shape)).max() <= 1


@given(pictures.box_jobs(), st.sampled_from(pictures.METHODS))
def test_each_box_has_the_bits_of_its_crop(job, method):
    how = dict(zip(("interpolation", "antialias"), method.values, strict=True), **job.options)
    frames = job.frames(lambda plane: beside_a_page(plane, True))
    found = armcl.preprocess(frames, boxes=job.boxes, flip=job.flips, **how)
    assert len(found) == len(job.boxes)
    for number, (result, box, flip) in enumerate(zip(found, job.boxes, job.flips, strict=True)):
        frame = frames[int(box[0]) if len(box) == 5 else number % len(frames)]
        left, top, right, bottom = np.rint(np.nan_to_num(box[-4:])).clip(0, 2 * frame.size[::-1]).astype(int)
        if np.isfinite(box).all() and left < right and top < bottom:
            assert np.array_equal(
                result, armcl.preprocess(frame[top:bottom, left:right], **how)[..., :: 1 - 2 * flip]
            )
        else:
            assert (result == how["fill"]).all()
