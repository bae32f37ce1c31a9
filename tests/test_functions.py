"""`permute`, `to_layout`, `copy` and `explain` on NumPy arrays."""

import mmap
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from views import check, copies, noise, same_bits

import armcl

NUMPY_2 = np.lib.NumpyVersion(np.__version__) >= "2.0.0"


@given(copies(), st.data())
def test_permute_into_any_out_matches_numpy_and_writes_nothing_else(pair, data):
    axes = data.draw(st.permutations(range(len(pair[0].shape))))
    check(lambda x, out: armcl.permute(x, axes, out=out.transpose(axes)), *pair)


@given(copies(), st.sampled_from("CFcf"))
def test_copy_makes_any_strides_dense(pair, order):
    x = pair[0].over(pair[0].buffer(1))
    result = armcl.copy(x, order=order)
    assert same_bits(result, x)
    assert result.flags[order.upper()]
    assert result.flags.owndata


@pytest.mark.parametrize(
    "dtype",
    [
        *["?", "i1", "<u2", ">u2", "f2", "f4", ">f8", "c8", "c16", "g", "G", "M8[ns]", "m8[s]", "S5", "U3"],
        *[ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4],
        [("x", "f4"), ("tag", "u1"), ("z", ">i2")],
        [("rgb", "u1", 3)],
    ],
    ids=str,
)
def test_every_fixed_size_dtype_moves_bit_for_bit(dtype):
    x = noise((5, 37, 70), dtype)
    result = armcl.permute(x, (2, 0, 1))
    raw = f"V{x.itemsize}"
    assert result.dtype == x.dtype
    assert same_bits(result.view(raw), x.view(raw).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((2100, 2500), "f4", (1, 0)),
        ((2160, 3840, 3), "u1", (2, 0, 1)),
        ((3, 2160, 3840), "u1", (1, 2, 0)),
        ((2160, 3840, 3), "u1", (1, 0, 2)),
        ((6, 1000, 32, 64), "f2", (0, 2, 1, 3)),
        ((7, 33, 12, 41, 5, 19), "u2", (4, 1, 5, 0, 3, 2)),
        ((30_000_001,), "u1", (0,)),
    ],
)
def test_arrays_larger_than_the_caches_match_numpy(shape, dtype, axes):
    x = noise(shape, dtype)
    assert same_bits(armcl.permute(x, axes), x.transpose(axes))


def test_pitched_rows_arrive_in_order_and_gaps_stay_as_they_are():
    source, target = np.full((3, 8), 0xEE, np.uint8), np.full((3, 8), 0x55, np.uint8)
    source[:, :5] = np.arange(15).reshape(3, 5)
    assert armcl.copy(source[:, :5]).ravel().tolist() == list(range(15))
    armcl.copy(source[:, :5], out=target[:, :5])
    assert target.tolist() == [[*range(row, row + 5), 0x55, 0x55, 0x55] for row in (0, 5, 10)]


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (3, 3, 3, 3)])
def test_every_spelling_of_nchw_to_nhwc_gives_the_same_bytes(shape):
    x = np.arange(np.prod(shape)).reshape(shape)
    for result in (
        armcl.permute(x, (0, 2, 3, 1)),
        armcl.permute(x, [0, -2, -1, 1]),
        armcl.permute(x, np.array([0, 2, 3, 1], np.uint8)),
        armcl.permute(x, (np.int64(0), 2, 3, 1)),
        armcl.to_layout(x, "NCHW", "NHWC"),
        armcl.to_layout(x, "nchw", "NHWC"),
    ):
        assert same_bits(result, np.einsum("nchw->nhwc", x))


def test_case_tells_axes_apart_in_a_blocked_layout():
    x = noise((2, 3, 4, 5, 8), "u1")
    assert same_bits(armcl.to_layout(x, "NCHWc", "NHWCc"), x.transpose(0, 2, 3, 1, 4))


def test_omitted_axes_are_reversed():
    x = noise((2, 3, 4, 5), "u2")
    assert same_bits(armcl.permute(x), x.T)


def test_one_integer_orders_a_vector():
    assert armcl.permute(np.arange(3), 0).tolist() == [0, 1, 2]


def test_axes_of_extent_one_keep_their_place():
    x = np.arange(6).reshape(1, 1, 2, 3).transpose(1, 0, 3, 2)
    assert same_bits(armcl.copy(x), x)


def test_flipped_sources_give_positive_strides():
    x = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)[::-1, :, ::-1]
    planes = armcl.to_layout(x, "HWC", "CHW")
    assert planes.ravel().tolist() == [8, 11, 2, 5, 7, 10, 1, 4, 6, 9, 0, 3]
    assert min(planes.strides + armcl.copy(np.zeros((1, 2, 3))[::-1]).strides) > 0


def test_big_endian_values_survive():
    assert armcl.permute(np.array([[1, 2], [256, 513]], ">u2")).ravel().tolist() == [1, 256, 2, 513]


@pytest.mark.parametrize("side", [3, 300])
def test_a_matrix_transposed_onto_itself_is_read_first(side):
    x = np.arange(side * side).reshape(side, side)
    expected = x.T.copy()
    assert armcl.permute(x, out=x) is x
    assert same_bits(x, expected)


@given(copies(1 << 14))
def test_any_two_views_of_one_buffer_copy_as_if_the_source_were_read_first(pair):
    src, dst = pair
    got, expected = (max(pair, key=lambda side: side.nbytes).buffer(1) for _ in range(2))
    dst.over(expected)[...] = src.over(expected).copy()
    armcl.copy(src.over(got), out=dst.over(got))
    assert np.array_equal(got, expected)


@pytest.mark.parametrize("distance", [-7, 7])
def test_one_shared_byte_counts_as_overlap(distance):
    raw = np.arange(32, dtype=np.uint8)
    x, out = raw[10:18], raw[10 + distance :][:8]
    assert armcl.copy(x[::-1], out=out).tolist() == list(range(17, 9, -1))


def test_interleaved_views_of_one_buffer_need_no_second_copy():
    pairs = noise((2000, 1000, 2), "f4")
    expected = pairs[..., 0].copy()
    armcl.copy(pairs[..., 0], out=pairs[..., 1])
    tracemalloc.start()
    armcl.copy(pairs[..., 0], out=pairs[..., 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same_bits(pairs[..., 1], expected)
    assert peak < expected.nbytes / 2


def test_the_result_is_never_a_view():
    x = np.arange(6.0)
    assert not np.shares_memory(armcl.permute(x, (0,)), x)


@pytest.mark.skipif(not hasattr(mmap, "MAP_PRIVATE"), reason="needs a lazy anonymous map")
def test_offsets_past_four_gibibytes_do_not_wrap():
    pitch = 2**31 + 64
    rows = np.ndarray((3, 16), np.uint8, mmap.mmap(-1, 2 * pitch + 16, mmap.MAP_PRIVATE), 0, (pitch, 1))
    rows[...] = values = noise((3, 16), "u1")
    assert same_bits(armcl.permute(rows), values.T)
    other = noise((16, 3), "u1", seed=1)
    armcl.permute(other, out=rows)
    assert same_bits(rows, other.T)


def test_twenty_six_axes_are_reversed():
    x = noise((2,) * 26, "u1")
    reverse = np.array([int(f"{i:013b}"[::-1], 2) for i in range(1 << 13)])
    expected = x.reshape(1 << 13, 1 << 13)[reverse].T[reverse]
    assert same_bits(armcl.permute(x).reshape(expected.shape), expected)


@pytest.mark.skipif(not NUMPY_2, reason="NumPy 1 stops at 32 axes")
@pytest.mark.parametrize("rank", [40, 64])
def test_the_highest_ranks_work(rank):
    x = noise((2, 1, 1, 1) * 10 + (1,) * (rank - 40), "u1")
    expected = x.T.copy()
    assert same_bits(armcl.permute(x), expected)
    assert same_bits(armcl.permute(x, out=x.reshape(expected.shape)), expected)


def test_empty_arrays_keep_shape_and_dtype():
    result = armcl.permute(np.empty((2, 0, 3), np.float16), (2, 0, 1))
    assert (result.shape, result.dtype) == ((3, 2, 0), np.float16)
    assert armcl.permute(np.empty((4, 5), [])).shape == (5, 4)


def test_an_array_with_no_axes_is_copied():
    out = np.zeros(())
    assert armcl.permute(np.array(2.5), (), out=out) == 2.5
    assert armcl.copy(np.float32(1.5)) == 1.5


def test_a_read_only_map_is_a_source_but_no_destination(tmp_path):
    np.arange(6, dtype=np.float32).tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", np.float32, "r", shape=(2, 3))
    result = armcl.permute(mapped)
    assert type(result) is np.ndarray
    assert result.tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(ValueError, match="read-only"):
        armcl.permute(result, out=mapped)


def test_sliding_windows_are_a_source():
    windows = np.lib.stride_tricks.sliding_window_view(noise((90, 80), "f4"), (3, 3))
    assert same_bits(armcl.permute(windows, (2, 3, 0, 1)), windows.transpose(2, 3, 0, 1))


def test_explain_names_the_kernel_and_moves_nothing():
    x, out = np.ones((500, 600), np.float32), np.zeros((600, 500), np.float32)
    assert "kernel   transpose" in str(armcl.explain(x, out=out))
    assert not out.any()
    assert "overlap" in str(armcl.explain(x[:, :500], out=x[:, :500]))
    assert "nothing to move" in str(armcl.explain(x[:0]))


def test_explain_follows_the_alignment_of_out():
    x, raw = np.empty((4096, 4096), np.float32), np.empty((4 << 24) + 128, np.uint8)
    stores = []
    for shift in (0, 1):
        out = np.ndarray(x.shape, x.dtype, raw, -raw.ctypes.data % 64 + shift)
        stores.append("from registers" in repr(armcl.explain(x, out=out)))
    assert stores == [True, False]
