"""Any channels and types, and `warp`, beside pages that allow no access."""

import bands
import numpy as np
import pictures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_frame_kernels import awkward, viewed
from views import beside_a_page

import armcl

ways = st.tuples(
    st.sampled_from(["upright", "upright", "turned"]), st.one_of(st.just(()), st.sets(st.integers(0, 2)))
)


def stored(data):
    way, at_end = data.draw(ways), data.draw(st.booleans())
    return lambda plane: viewed(plane, way, at_end)


def finished(picture, frame, options, fill):
    placement = armcl.Placement.of(frame.size, options["size"], options["fit"])
    result = pictures.placed(picture(placement.size), options["size"], placement, fill)[
        :, :: 1 - 2 * options["flip"]
    ]
    return result.transpose(2, 0, 1) if options["layout"] == "CHW" else result


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@settings(max_examples=100)
@given(data=st.data())
def test_bytes_of_any_channels_have_the_bits_of_colours(interpolation, antialias, data):
    job = data.draw(bands.frames(["uint8"]))
    frame, how = job.frame(stored(data)), {"interpolation": interpolation, "antialias": antialias}
    options, count = data.draw(bands.resizes(frame.size)), job.values.shape[2]
    each = {
        "fill": list(range(9, 9 + count)),
        "mean": list(range(count)),
        "scale": [0.5 + c for c in range(count)],
    }
    placement = armcl.Placement.of(frame.size, options["size"], options["fit"])
    turned = {"flip": options["flip"], "layout": options["layout"], "is_transposed": job.orientation > 4}
    expected = pictures.expected(job.values, options["size"], placement, **turned, **each, **how)
    out = beside_a_page(expected + 1, data.draw(st.booleans()))
    assert np.array_equal(armcl.preprocess(frame, out=out, **options, **each, **how), expected)


def in_floats(image, size, interpolation, antialias):
    """In float64, with positions in float64 too."""
    for axis in (0, 1):
        n, m = image.shape[axis], size[axis]
        if interpolation == "bilinear" and not antialias:
            matrix = np.maximum(
                1 - abs(((np.arange(m) + 0.5) * n / m - 0.5).clip(0, n - 1)[:, None] - np.arange(n)), 0
            )
        else:
            matrix, _ = pictures._weights(n, m, interpolation, antialias)
        image = np.moveaxis(np.tensordot(matrix, image.astype(float), (1, axis)), 0, axis)
    return image


@pytest.mark.parametrize(
    ("interpolation", "antialias"), [one for one in pictures.METHODS if one.id != "pillow"]
)
@settings(max_examples=100)
@given(data=st.data())
def test_wide_samples_are_blended_in_floats(interpolation, antialias, data):
    job = data.draw(bands.frames(bands.BLENDED[1:]))
    frame, values = job.frame(stored(data)), job.values.astype(float)
    options = data.draw(bands.resizes(frame.size))
    expected = finished(lambda size: in_floats(values, size, interpolation, antialias), frame, options, 2)
    out = beside_a_page(np.full(expected.shape, np.nan, "f4"), data.draw(st.booleans()))
    armcl.preprocess(frame, interpolation=interpolation, antialias=antialias, fill=2, out=out, **options)
    assert np.abs(out - expected).max() <= 1e-4 * np.abs(values).max()


@pytest.mark.parametrize(
    ("interpolation", "antialias"), [one for one in pictures.METHODS if one.id != "pillow"]
)
@settings(max_examples=40)
@given(
    source=st.tuples(st.integers(2, 900), st.integers(2, 900)),
    size=st.tuples(st.integers(2, 300), st.integers(2, 300)),
)
def test_floats_are_within_1e_5_of_torch(interpolation, antialias, source, size):
    torch, x = pytest.importorskip("torch"), np.random.default_rng(0).random((2, *source), "f4")
    expected = torch.nn.functional.interpolate(
        torch.from_numpy(x)[None], size, mode=interpolation, antialias=antialias
    )
    found = armcl.preprocess(armcl.Frame("CHW", x), size, interpolation=interpolation, antialias=antialias)
    assert np.abs(found - expected[0].numpy()).max() <= 1e-5


@given(st.data())
def test_nearest_takes_every_type_as_it_is(data):
    job = data.draw(bands.frames(["bool", "int16", "float32", "int64", ">f8"]))
    frame = job.frame(stored(data))
    options = data.draw(bands.resizes(frame.size))
    expected = finished(lambda size: pictures.resized(job.values, size, "nearest"), frame, options, 1)
    out = awkward(
        np.zeros(expected.shape, expected.dtype),
        data.draw(st.sampled_from(["pitched", "stepped", "fortran"])),
    )
    armcl.preprocess(frame, interpolation="nearest", fill=1, dtype=out.dtype, out=out, **options)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
@settings(max_examples=40)
@given(data=st.data())
def test_wide_colours_are_mixed_to_gray_or_reordered(interpolation, data):
    x, size = bands.noise((*data.draw(pictures.sizes), 3), "uint16"), data.draw(pictures.sizes)
    gray, how = (x @ [0.299, 0.587, 0.114]).astype("f4"), {"size": size, "interpolation": interpolation}
    own, matrix = stored(data)(x), data.draw(bands.matrices(x.shape[:2], size))
    for function in (armcl.preprocess, lambda frame, **options: armcl.warp(frame, matrix, **options)):
        found = function([own, x[..., 0]], channels="GRAY", **how)
        assert np.allclose(found, function([gray, x[..., 0].astype("f4")], channels="GRAY", **how), atol=0.05)
        assert np.array_equal(function(own, channels="BGR", **how), function(x, **how)[::-1])
        assert np.array_equal(function(x[..., 0], **how), function(x[..., [0, 0, 0]], **how))


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [(40, 50), (13, 50), (120, 150), (40, 17)])
def test_a_hole_spoils_only_the_pixels_that_weigh_it(antialias, size):
    x = np.ones((40, 50, 2), "f4")
    x[7, 9, 0], x[-1, -1, 1] = np.nan, np.inf
    found = armcl.preprocess(armcl.Frame("HWC", x), size, antialias=antialias, layout="HWC")
    weight = in_floats(~np.isfinite(x), size, "bilinear", antialias)
    assert np.isfinite(found[weight == 0]).all()
    assert not np.isfinite(found[weight > 1e-5]).any()
    assert np.array_equal(
        armcl.warp(armcl.Frame("HWC", x), np.eye(3), (40, 50), layout="HWC"), x, equal_nan=True
    )


def check_warp(found, image, matrix, fill, interpolation, tolerance):
    size = found.shape[:2]
    if not np.isfinite(matrix).all():
        assert (found == np.array(fill).astype(found.dtype)).all()
    elif abs(matrix).max() > 1e6:  # Its results are those of rounding. It has only to stay within its frame.
        assert found.astype(float).max() <= max(image.astype(float).max(), np.max(fill)) + tolerance
    elif interpolation == "bilinear":
        assert np.abs(found - bands.warped(image, matrix, size, fill)).max() <= tolerance
    else:
        rows, columns = bands.positions(matrix, size)
        is_clear = np.logical_and(
            *[(abs(one % 1 - 0.5) > 1e-3) | (matrix * 2 % 1 == 0).all() for one in (rows, columns)]
        )
        assert np.array_equal(
            found[is_clear], bands.taken(image, np.rint(rows), np.rint(columns), fill)[is_clear]
        )


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
@given(data=st.data())
def test_warped_colours_are_within_a_level_of_the_exact_ones(interpolation, data):
    format = data.draw(
        st.sampled_from(["RGB", "BGR", "BGRA", "argb", "GRAY", "NV12", "YUYV", "P010", "pal8", "gbrp"])
    )
    planes, truth = pictures.made(format, *data.draw(pictures.sizes))
    orientation, size, corner = (
        data.draw(pictures.orientations),
        data.draw(pictures.sizes),
        data.draw(st.integers(0, 1)),
    )
    rgb, channels = (
        pictures.upright(pictures.colours(format, planes, truth), orientation),
        data.draw(st.sampled_from(["RGB", "BGR", "GRAY"])),
    )
    crop = tuple(slice(corner * n // 3, None) for n in rgb.shape[:2])
    frame = armcl.Frame(format, *map(stored(data), planes), orientation=orientation)[crop]
    image = {"RGB": rgb, "BGR": rgb[..., ::-1], "GRAY": pictures.gray(rgb)[..., None]}[channels][crop]
    matrix, fill = data.draw(bands.matrices(frame.size, size)), (200, 0, 31)[: image.shape[2]]
    out = beside_a_page(np.zeros((*size, image.shape[2]), "u1"), True)
    armcl.warp(
        frame,
        matrix,
        size,
        interpolation=interpolation,
        fill=fill,
        channels=channels,
        layout="HWC",
        dtype="u1",
        out=out,
    )
    check_warp(out, image, matrix, fill, interpolation, 0.6)


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
@settings(max_examples=100)
@given(data=st.data())
def test_bands_are_warped(interpolation, data):
    job = data.draw(bands.frames(["uint8", "int16", "float32", *["int64"] * (interpolation == "nearest")]))
    frame, size = job.frame(stored(data)), data.draw(pictures.sizes)
    matrix, fill = data.draw(bands.matrices(frame.size, size)), list(range(job.values.shape[2]))
    dtype, layout = (
        job.values.dtype if interpolation == "nearest" else "f4",
        data.draw(st.sampled_from(["CHW", "HWC"])),
    )
    found = armcl.warp(
        frame, matrix, size, interpolation=interpolation, fill=fill, layout=layout, dtype=dtype
    )
    tolerance = 0.6 if job.values.dtype == "u1" else 4e-4 * max(abs(job.values.astype(float)).max(), *fill)
    check_warp(
        found.transpose(1, 2, 0) if layout == "CHW" else found,
        job.values,
        matrix,
        fill,
        interpolation,
        tolerance,
    )


@given(st.data())
def test_warps_are_within_a_level_of_opencv(data):
    cv2, (_, image) = pytest.importorskip("cv2"), pictures.made("RGB", *data.draw(pictures.sizes))
    size = data.draw(pictures.sizes)
    matrix = data.draw(bands.matrices(image.shape[:2], size).filter(lambda one: abs(one).max() < 1e6))
    function = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
    expected = function(image, matrix, size[::-1], borderValue=(9, 99, 199))
    found = armcl.warp(image, matrix, size, fill=(9, 99, 199), layout="HWC")
    assert np.abs(found - expected).max() <= (1 if int(cv2.__version__[0]) >= 5 else 9)
