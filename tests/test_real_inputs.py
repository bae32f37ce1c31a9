"""Input as other libraries really hand it over: the right values, or a message that names the cause."""

import ml_dtypes
import model
import numpy as np
import pytest
from test_refusals import refused
from views import noise, same_bits, shifted

import armcl

RECORD = np.dtype([("a", "u2"), ("keep", "u1"), ("c", "f4")])


def test_a_view_of_some_fields_of_a_mapped_file_is_refused(tmp_path):
    (tmp_path / "records").write_bytes(bytes([7] * 6 * RECORD.itemsize))
    whole = np.memmap(tmp_path / "records", RECORD, "r+")
    with refused(ValueError, "out is a view of fields ['a', 'c'] of ['a', 'keep', 'c']"):
        armcl.copy(np.zeros(6, RECORD)[["a", "c"]], out=whole[["a", "c"]])
    assert set(whole.tobytes()) == {7}


@pytest.mark.parametrize("prepared", [False, True])
def test_the_gaps_of_records_of_unknown_origin_keep_their_bytes(prepared):
    some, raw = np.zeros(1, RECORD)[["a", "c"]].dtype, bytearray([7] * 6 * RECORD.itemsize)
    x, out = noise((2, 3), RECORD), np.ndarray((3, 2), some, raw)
    (armcl.prepare(armcl.permute, x[["a", "c"]]) if prepared else armcl.permute)(x[["a", "c"]], out=out)
    expected = x.T.copy()
    expected["keep"] = 7
    assert raw == expected.tobytes()


def test_records_with_gaps_may_overlap_their_source():
    before = noise((3, 3), RECORD)
    raw = bytearray(before.tobytes())
    view = np.ndarray((3, 3), before[["a", "c"]].dtype, raw)
    armcl.permute(view, out=view)
    expected = before.T.copy()
    expected["keep"] = before["keep"]
    assert raw == expected.tobytes()


def test_some_fields_are_not_permuted_in_place():
    raw = bytearray(noise((2, 3), RECORD).tobytes())
    with refused(ValueError, "whose gaps may hold other fields"):
        armcl.permute_inplace(np.ndarray((2, 3), np.zeros(1, RECORD)[["a", "c"]].dtype, raw), (1, 0))


MASKED = np.ma.masked_array([1.0, 2.0], [False, True])


@pytest.mark.parametrize("x", [[MASKED, MASKED], ([np.ones(2), MASKED],), [1.0, np.ma.masked]])
def test_hidden_values_in_a_list_are_never_data(x):
    with refused(TypeError, "x holds a masked array"):
        armcl.convert(x, "float32")


@pytest.mark.parametrize("scale", [MASKED, [MASKED], [1.0, np.ma.masked]])
def test_hidden_values_are_never_constants(scale):
    with refused(TypeError, "scale holds a masked array"):
        armcl.convert(np.ones(2), "float32", scale=scale, channel_axis=0)


@pytest.mark.parametrize("mask", [np.ma.nomask, np.zeros((2, 3), bool)], ids=["none", "all false"])
def test_a_masked_array_with_nothing_masked_is_its_data(mask):
    x = np.ma.masked_array(np.arange(6.0).reshape(2, 3), mask)
    result = armcl.permute(x)
    assert type(result) is np.ndarray
    assert same_bits(result, x.data.T)
    assert armcl.convert([x], "f4", scale=x[0], channel_axis=2).tolist() == [[[0, 1, 4], [0, 4, 10]]]


def test_a_pruned_channel_has_scale_zero():
    x = np.array([[0, 0], [1, 2]], np.int8)
    assert armcl.dequantize(x, (0, 0.5), channel_axis=0).tolist() == [[0, 0], [0.5, 1]]
    assert not armcl.dequantize(np.ones((99, 2), "i1"), np.zeros(99), channel_axis=0).any()
    with refused(ValueError, "scale is 0.0 as float32; it must be finite and not 0"):
        armcl.quantize(x, "int8", (0, 0.5), channel_axis=0)


def test_a_bias_is_quantized_to_int32():
    assert armcl.quantize([1.5, -3e6], "int32", 2**-12).tolist() == [6144, -(2**31)]
    x, zero_point = np.float32([1.5, 2.5, np.nan, -np.inf, 3e9]), 2**30 + 1
    expected = [zero_point + 2, zero_point + 2, zero_point, -(2**31), 2**31 - 1]
    assert armcl.quantize(x, "int32", 1, zero_point).tolist() == expected
    many = np.full(40, zero_point)
    assert (
        armcl.quantize(np.ones(40, "f4"), "int32", 1, many, channel_axis=0).tolist() == [zero_point + 1] * 40
    )


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize("spell", [list, np.array, lambda values: np.array(values, ">f4")[::-1].copy()[::-1]])
def test_bfloat16_scalars_and_arrays_of_any_kind_are_scales(count, spell):
    scales = [ml_dtypes.bfloat16(i + 0.5) for i in range(count)]
    result = armcl.dequantize(np.full(count, 2, "u1"), spell(scales), channel_axis=0)
    assert result.tolist() == [2 * float(scale) for scale in scales]


@pytest.mark.parametrize("bad", [0, np.nan, -np.inf, 1e60, 1e-60])
def test_one_bad_scale_among_many_is_found(bad):
    scales = np.ones(999)
    scales[500] = bad
    with refused(ValueError, "it must be finite and not 0"):
        armcl.quantize(np.ones(999, "f4"), "int8", scales, channel_axis=0)


@pytest.mark.parametrize("bad", [0.5, np.nan, 128, -129])
def test_one_bad_zero_point_among_many_is_found(bad):
    zeros = np.ones(999)
    zeros[500] = bad
    with refused(ValueError, "must be a whole number from -128 to 127"):
        armcl.quantize(np.ones(999, "f4"), "int8", 1, zeros, channel_axis=0)


def test_constants_that_lie_in_out_are_read_first():
    x, out = noise((300, 70), "u1"), np.arange(300 * 70, dtype="f4").reshape(300, 70)
    expected = model.convert(x, "f4", scale=out[0].copy(), channel_axis=1)
    assert same_bits(armcl.convert(x, "f4", scale=out[0], channel_axis=1, out=out), expected)


def test_the_byte_offset_of_dlpack_is_kept():
    x = np.arange(24, dtype="i4").reshape(6, 4)
    lent = type("Lent", (), {})()
    lent.__dlpack__, lent.__dlpack_device__ = shifted(x[:4].__dlpack__, 32), x.__dlpack_device__
    assert same_bits(armcl.permute(lent), x[2:].T)


def test_a_data_frame_of_mixed_columns_is_told_what_to_pass():
    pandas = pytest.importorskip("pandas")
    with refused(TypeError, "pass x.to_numpy(dtype)"):
        armcl.permute(pandas.DataFrame({"height": [1.5, 2.0], "alive": [True, False]}))


@pytest.mark.parametrize(("format", "shape"), [("gray", (5, 7)), ("rgb24", (5, 7, 3)), ("yuv420p", (6, 10))])
def test_a_video_plane_has_the_same_shape_as_x_and_as_out(format, shape):
    pytest.importorskip("av", "18")  # Before that, it does not describe the pixels of these planes.
    av = pytest.importorskip("av")
    plane, pixels = av.VideoFrame(shape[1], shape[0], format).planes[0], noise(shape, "u1")
    armcl.copy(pixels, out=plane)
    assert same_bits(armcl.copy(plane), pixels)
    rows = np.frombuffer(plane, "u1").reshape(-1, plane.line_size)
    assert rows[: shape[0], : pixels[0].size].tobytes() == pixels.tobytes()


def test_a_video_plane_that_pyav_cannot_describe_names_the_way_out():
    av = pytest.importorskip("av")
    with refused(TypeError, "pass frame.to_ndarray()"):
        armcl.copy(av.VideoFrame(8, 6, "yuyv422").planes[0])


def test_explaining_a_lazy_data_array_computes_nothing():
    xarray, da = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    computed = []
    lazy = da.ones((40, 60), chunks=20).map_blocks(
        lambda chunk: computed.append(chunk) or chunk, meta=np.ones(())
    )
    assert "(60, 40), strides (320, 8)" in str(armcl.explain(xarray.DataArray(lazy)))
    assert not computed
