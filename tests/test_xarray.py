"""DataArrays whose dimensions are named, against xarray's own methods."""

import dask
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from test_refusals import refused
from xarray.testing import assert_identical

import armcl

DIMS = "time", "lat", "lon"
X = xr.DataArray(
    np.arange(60, dtype=np.float32).reshape(3, 4, 5),
    {"time": [7, 8, 9], "lat": list("abcd"), "area": (("lat", "lon"), np.arange(20).reshape(4, 5)), "run": 2},
    DIMS,
    "heat",
    {"units": "K"},
)


def labelled(values):
    return values.rename(X.name).assign_attrs(X.attrs)


@settings(max_examples=settings().max_examples // 5)
@given(st.permutations([*DIMS, ...]), st.integers(0, 2), st.lists(st.sampled_from(DIMS), unique=True))
def test_labels_move_with_the_values(order, dropped, flip):
    axes = [dim for dim in order if dim not in DIMS[:dropped]]
    result = armcl.permute(X, axes)
    assert_identical(result, X.transpose(*axes))
    assert result.data.flags.c_contiguous
    assert not np.shares_memory(result.data, X.data)
    expected = X.isel(dict.fromkeys(flip, slice(None, None, -1))).transpose(*axes).astype("int16")
    converted = armcl.convert(X, "int16", axes=iter(axes), flip=flip)
    assert_identical(converted, expected)
    assert converted.dtype == np.int16


def test_numbers_alone_give_a_numpy_array():
    for result in (
        armcl.permute(X),
        armcl.permute(X, iter((2, 1, 0))),
        armcl.convert(X, "f4", axes=(2, 1, 0)),
    ):
        assert type(result) is np.ndarray
        assert np.array_equal(result, X.data.T)
    assert_identical(armcl.permute(x=X, axes=(-1, ...)), X.transpose("lon", ...))


def test_a_name_is_kept_and_none_is_invented():
    for x in (X.rename(None), X.rename(None).chunk()):
        assert armcl.permute(x, ...).name is None


def test_channels_by_name():
    scale = xr.DataArray([1, 0.5, 0.25], dims="time")
    q = armcl.quantize(X, "int16", scale.values, axes=(..., "time"), channel_axis="time")
    assert_identical(q, labelled(X / scale).transpose(..., "time"))
    assert q.dtype == np.int16
    assert_identical(armcl.dequantize(q, scale, axes=DIMS), X)


def test_a_labelled_constant_meets_its_own_positions():
    mean, by_lon = X.mean(("time", "lon")), X.mean(("time", "lat"))
    for constant in (mean, mean[::-1], mean[[2, 0, 3, 1]]):
        assert_identical(armcl.convert(X, "f4", flip="lat", mean=constant), labelled(X - mean)[:, ::-1])
    assert_identical(armcl.convert(X, "f4", flip="lon", mean=by_lon), labelled(X - by_lon)[..., ::-1])


def test_out_is_filled_and_returned():
    for out in (np.zeros((5, 3, 4), "f4"), xr.zeros_like(X).transpose("lon", ...)):
        assert armcl.permute(X, ("lon", ...), out=out) is out
        assert np.array_equal(out, X.transpose("lon", ...))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"axes": ("height", ...)}, "axes has 'height', but the dimensions are ('time', 'lat', 'lon')"),
        ({"flip": "x"}, "flip has 'x', but the dimensions are"),
        ({"flip": ("lat", True)}, "flip has True"),
        ({"channel_axis": "band"}, "channel_axis has 'band', but the dimensions are"),
        ({"axes": ("lat", "lon")}, "axes ('lat', 'lon') must name each of ('time', 'lat', 'lon') once"),
        ({"axes": ("lat", "lat", ...)}, "axes ('lat', 'lat', Ellipsis) must name each"),
        ({"axes": (..., "lat", ...)}, "axes (Ellipsis, 'lat', Ellipsis) must name each"),
        ({"channel_axis": "lon", "mean": X[0, :, 0]}, "mean has dimensions ('lat',), but must run along"),
        ({"axes": ..., "mean": X[0, 1:, 0]}, "mean has no value for lat 'a'"),
        ({"axes": ..., "mean": xr.DataArray([1, 2, 3])}, "mean has dimensions ('dim_0',), but x has"),
        ({"axes": ..., "out": X.T.copy()}, "out has dimensions ('lon', 'lat', 'time'), but the result has"),
    ],
)
def test_mistakes_list_the_dimensions(options, text):
    with refused(ValueError, f"convert: {text}"):
        armcl.convert(X, "float32", **options)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("chunks", [{}, None], ids=["dask", "unread"])
def test_no_chunk_of_a_zarr_store_is_read_until_asked(chunks, tmp_path, monkeypatch):
    x = X.drop_vars(["lat", "area", "run"])
    x.chunk(time=1, lon=2).to_zarr(tmp_path / "in")
    opened, reads, read = xr.open_zarr(tmp_path / "in", chunks=chunks).heat, [], zarr.Array.__getitem__
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda self, key: reads.append(key) or read(self, key))
    result = armcl.convert(opened, "float64", axes=("lon", ...), flip="time", scale=2)
    assert (reads, result.chunks) == ([], ((2, 2, 1), (1, 1, 1), (4,)))
    with dask.config.set(scheduler="sync"):
        assert result[0, 0, 0].compute() == 80
        assert len(reads) == 1
        result.to_zarr(tmp_path / "out")
        assert_identical(xr.open_zarr(tmp_path / "out").heat, labelled(2 * x[::-1].transpose("lon", ...)))


def test_blocks_by_name_and_a_packed_dimension_loses_its_labels():
    scale = xr.DataArray(np.arange(8, 20, dtype="f4").reshape(3, 4, 1), dims=DIMS)
    q = armcl.quantize(X, "int4", scale, axes=("lon", ...), block=(5, 1, 1), packed=True)
    assert np.array_equal(
        q,
        armcl.quantize(
            X.data, "int4", scale.data.transpose(2, 0, 1), axes=(2, 0, 1), block=(5, 1, 1), packed=True
        ),
    )
    assert (dict(q.sizes), set(q.coords)) == ({"lon": 5, "time": 3, "lat": 2}, {"time", "run"})


def test_scales_for_blocks_of_one_row_go_by_their_labels():
    x = xr.DataArray(np.ones((3, 64), "i1"), {"a": [1, 2, 3]}, ("a", "b"))
    scale = xr.DataArray([[1.0, 1], [2, 2], [3, 3]], {"a": [1, 2, 3]}, ("a", "b"))
    assert armcl.dequantize(x, scale[::-1], block=32, axes=...)[:, 0].values.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="scale has no value for a 1"):
        armcl.dequantize(x, scale.assign_coords(a=[7, 8, 9]), block=32, axes=...)
