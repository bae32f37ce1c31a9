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
    format, planes, crop, options, expected = data.draw(pictures.jobs(interpolation, antialias))
    at_end = data.draw(st.booleans())
    frame = armcl.Frame(format, *[beside_a_page(plane, at_end) for plane in planes])[crop]
    out = beside_a_page(np.zeros_like(expected), at_end)
    assert armcl.preprocess(frame, out=out, **options).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@given(source=pictures.sizes, size=pictures.sizes)
def test_the_reference_has_the_bits_of_its_library(interpolation, antialias, source, size):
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
@given(data=st.data())
def test_views_are_read_where_they_lie(interpolation, antialias, way, data):
    format, planes, crop, options, expected = data.draw(pictures.jobs(interpolation, antialias))
    flips, at_end = data.draw(st.sets(st.integers(0, 2))), data.draw(st.booleans())
    frame = armcl.Frame(format, *[viewed(plane, (way, flips), at_end) for plane in planes])[crop]
    assert armcl.preprocess(frame, **options).tobytes() == expected.tobytes()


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
    format, planes, crop, options, expected = job
    out = awkward(np.zeros_like(expected), "pitched" if way == "swapped" else way)
    armcl.preprocess(
        armcl.Frame(format, *[awkward(plane, way) for plane in planes])[crop], out=out, **options
    )
    assert out.tobytes() == expected.tobytes()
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
    for _ in range(3):
        found = armcl.preprocess(armcl.Frame("NV12", *planes), size, layout="HWC", dtype="uint8", **how)
        assert np.array_equal(found, expected)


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
