"""Windows, and the loops and offsets that follow them."""

import itertools
from ctypes import c_bool

import numba
import numpy as np
import pytest
from acl_tools import (
    elements,
    make_info,
    make_region,
    make_tensor,
    make_window,
    paddings,
    ranges_of,
    refused,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st
from views import noise

from armcl import (
    DataType,
    Iterator,
    Steps,
    Strides,
    Tensor,
    TensorInfo,
    TensorShape,
    Window,
    calculate_max_window,
    element_offsets,
    execute_window_kernel,
    execute_window_loop,
)
from armcl._cpu.machine import HOST


@st.composite
def windows(draw, shape):
    """Ranges of whole steps whose positions are elements of `shape`."""
    ranges = []
    for extent in shape:
        start, step = draw(st.integers(0, extent - 1)), draw(st.integers(1, 3) if extent > 1 else st.just(1))
        ranges.append((start, start + step * draw(st.integers(1, len(range(start, extent, step)))), step))
    return ranges


def positions(window):
    """Outermost first, in the order of a loop."""
    return list(itertools.product(*[range(d.start(), d.end(), d.step()) for d in reversed(list(window))]))


def byte_numbers(info, shape, padding):
    return elements(np.arange(info.total_size()), shape, info.element_size(), padding)[..., 0]


@given(shapes.flatmap(windows), st.integers(0, 5), st.integers(1, 7))
def test_splits_and_slices_visit_each_position_once(ranges, dimension, total):
    window, seen = make_window(*ranges), []
    for share in (window.split_window(dimension, i, total) for i in range(total)):
        plane = share.first_slice_window_2D()
        seen += positions(plane)
        while share.slide_window_slice_2D(plane):
            seen += positions(plane)
    assert sorted(seen) == positions(window)


@given(shapes, st.integers(0, 5), st.data())
def test_a_collapsed_window_covers_the_same_elements_of_a_dense_tensor(shape, first, data):
    changed = data.draw(st.integers(0, len(shape)))
    ranges = [data.draw(windows([n]))[0] if d == changed else (0, n) for d, n in enumerate(shape)]
    window, full = make_window(*ranges), calculate_max_window(TensorShape(*shape))
    merged = window.collapse_if_possible(full, first, collapsed := c_bool())
    strides = np.cumprod([1, *shape, 1, 1, 1, 1, 1])[5::-1]
    assert np.array_equal(positions(merged) @ strides, positions(window) @ strides)
    assert collapsed or (merged == window and first <= changed < len(shape))


def test_a_broadcast_survives_a_copy_and_counts_as_one_iteration():
    window = Window(make_window((0, 4), (0, 3)).broadcast_if_dimension_le_one(TensorShape(4)))
    assert (window.is_broadcasted(1), window.num_iterations(1), window.num_iterations_total()) == (True, 1, 4)
    with refused(ValueError, "cannot be split"):
        window.split_window(1, 0, 2)
    with refused(ValueError, "step of 0"):
        execute_window_loop(window, print)


def test_the_window_of_a_valid_region_ends_where_the_region_does():
    window = calculate_max_window(make_region((1, 2, 3, 1), (5, 4, 2, 3)), Steps(4))
    assert ranges_of(window) == [[1, 9, 4], [2, 6, 1], [3, 5, 1], [1, 4, 1]]


@given(shapes, paddings, st.data())
def test_loops_and_bulk_offsets_find_the_bytes_that_slicing_finds(shape, padding, data):
    tensor, window = make_tensor(shape, "F32", 3, padding), make_window(*data.draw(windows(shape)))
    rows = np.array(positions(window))
    expected = byte_numbers(tensor.info(), shape, padding)[tuple(rows.T)].tolist()
    it, seen, first = Iterator(tensor, window), [], tensor.info().offset_first_element_in_bytes()
    for _ in range(2):
        execute_window_loop(window, lambda coords: seen.append((coords.to_numpy(), first + it.offset())), it)
    assert seen == list(zip(positions(window), expected, strict=True)) * 2
    assert element_offsets(tensor.info(), window).tolist() == expected
    assert element_offsets(tensor.info(), rows).tolist() == expected


FORMS = {
    "packed": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=0)[::2],
    "reversed": lambda rows: rows[:, ::-1].copy()[:, ::-1],
    "unaligned": lambda rows: np.frombuffer(b"x" + rows.tobytes(), np.int64, offset=1).reshape(rows.shape),
    "swapped int16": lambda rows: rows.astype(np.dtype(np.int16).newbyteorder()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [0, 1, 13, 70_001])
def test_bulk_offsets_take_any_array_and_name_any_row_that_is_outside(form, count):
    info = make_info((9, 7, 5), padding=(1, 2, 3, 4))
    rows = np.random.default_rng(0).integers([0, -1, -4], [5, 10, 11], (count, 3))
    assert np.array_equal(
        element_offsets(info, FORMS[form](rows)), (rows + np.array([0, 1, 4])) @ [660, 60, 4]
    )
    for i, (column, value) in itertools.product(
        {0, count // 2, count - 1} if count else (), [(0, 5), (1, -2), (2, 11)]
    ):
        bad = rows.copy()
        bad[i, column] = value
        with refused(IndexError, f"row {i} of the coordinates, {tuple(bad[i].tolist())}", "NumPy order"):
            element_offsets(info, FORMS[form](bad))


@pytest.mark.parametrize("value", [2**32, 2**63 - 1, -(2**63), np.uint64(2**64 - 1)])
def test_a_huge_coordinate_does_not_wrap_into_the_tensor(value):
    rows = np.zeros((40, 3), np.uint64 if isinstance(value, np.uint64) else np.int64)
    rows[20, 2] = value
    with refused(IndexError, "row 20"):
        element_offsets(make_info((9, 7, 5), padding=(1, 2, 3, 4)), rows)


@pytest.mark.parametrize("stride", [2**32 - 4, 2**33, -64])
def test_bulk_offsets_are_exact_for_wide_and_negative_strides(stride):
    info, rows = TensorInfo(), np.random.default_rng(0).integers(0, 9, (50, 3))
    info.init(TensorShape(9, 9, 9), 1, DataType.F32, Strides(4, 40, stride), 2**20, 2**40)
    assert np.array_equal(element_offsets(info, rows), rows @ [stride, 40, 4] + 2**20)


def test_bulk_offsets_are_right_on_many_threads_and_past_the_caches():
    shape = (HOST.shared_cache // 32 // 9999 + 1, 101, 99)
    info = make_info(shape[::-1])
    expected = np.arange(0, info.total_size(), 4)
    assert np.array_equal(element_offsets(info, calculate_max_window(info)), expected)
    assert np.array_equal(element_offsets(info, np.indices(shape).reshape(3, -1).T), expected)


@pytest.mark.parametrize(
    ("where", "kind", "text"),
    [
        (np.zeros((4, 2), int), ValueError, "shape (4, 2), but TensorShape(9, 7, 5) needs (n, rank)"),
        (np.zeros((4, 3)), TypeError, "dtype float64"),
        (make_window((0, 10)), IndexError, "reaches 9 in dimension 0"),
        (make_window((0, 9, 2)), ValueError, "not a whole number of steps"),
    ],
)
def test_bulk_offsets_refuse_what_is_not_in_the_tensor(where, kind, text):
    with refused(kind, text):
        element_offsets(make_info((9, 7, 5)), where)


@numba.njit
def add(coords, a, b, out, scale):
    for i in range(out.size):
        out[i] = a[i] + b[i] + scale * (coords[0] + i + 10 * coords[1] + 100 * coords[5])


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("other", [(2, 1, 3, 2, 3, 8), (3, 1), (8,)])
def test_a_jitted_function_runs_over_padded_and_broadcast_tensors(step, other):
    shape = (2, 1, 3, 2, 3, 8)
    a, b = noise(shape, np.int32) >> 8, noise(other, np.int32, 1) >> 8
    out, second = make_tensor(shape[::-1], "S32", padding=(1, 2, 1, 2), value=0), Tensor.from_numpy(b)
    window = calculate_max_window(out.info(), Steps(step))
    broadcast = Iterator(second, window.broadcast_if_dimension_le_one(second.info()))
    execute_window_kernel(window, add, Tensor.from_numpy(a), broadcast, out, args=[3])
    index = np.indices(shape)
    assert np.array_equal(out, a + b + 3 * (index[5] + 10 * index[4] + 100 * index[0]))
    assert np.count_nonzero(out.buffer().view(np.int32)) == np.count_nonzero(np.asarray(out))


def test_a_jitted_function_may_overshoot_into_padding_but_not_past_it():
    a = make_tensor((6, 2), "S32", padding=(0, 2, 0, 0), value=0)
    out, window = (
        make_tensor((6, 2), "S32", padding=(0, 1, 0, 0), value=0),
        calculate_max_window(a.info(), Steps(4)),
    )
    with refused(IndexError, "reaches 7 in dimension 0", "covers only 0..6"):
        execute_window_kernel(window, add, a, a, out, args=[1])
    assert not out.buffer().any()
    execute_window_kernel(window, add, a, a, a, args=[1])
    assert a.buffer().view(np.int32).tolist() == [*range(8), *range(10, 18)]


def test_a_jitted_function_sees_channels_and_flips_and_cannot_write_what_is_read_only():
    @numba.njit
    def swap(coords, src, dst):
        dst[0, 0], dst[0, 1] = src[0, 1], src[0, 0]

    x = np.arange(12, dtype=np.float32).view(np.complex64).reshape(2, 3)[::-1, ::-1]
    x.flags.writeable = False
    src, dst = Tensor.from_numpy(x), Tensor.from_numpy(np.zeros((2, 3), np.complex64))
    execute_window_kernel(calculate_max_window(src.info()), swap, src, dst)
    assert np.array_equal(dst, x.imag + 1j * x.real)
    with pytest.raises(numba.TypingError, match="readonly"):
        execute_window_kernel(calculate_max_window(src.info()), swap, dst, src)


def test_a_jitted_function_needs_no_tensor_and_may_raise():
    @numba.njit
    def count(coords, total):
        if coords[1] == 2:
            raise KeyError("row 2")
        total[0] += 1

    total = np.zeros(1, np.int64)
    execute_window_kernel(make_window((0, 4), (1, 1)), count, args=[total])
    with refused(KeyError, "row 2"):
        execute_window_kernel(make_window((0, 4), (0, 3)), count, args=[total])
    assert total[0] == 8


def test_each_kind_of_function_is_sent_to_its_own_loop():
    with refused(TypeError, "use execute_window_loop"):
        execute_window_kernel(Window(), print)
    with refused(TypeError, "use execute_window_kernel"):
        execute_window_loop(Window(), add)


def test_an_iterator_moved_by_hand_gives_no_pointer_outside_the_buffer():
    it = Iterator(make_tensor((3, 2), "U8"), make_window((1, 3), (0, 2)))
    it.increment(1)
    it.increment(0)
    assert it.ptr()[0] == 5
    it.increment(0)
    with refused(IndexError, "byte 6, outside a buffer of 6"):
        it.ptr()
    it.reset(0)
    assert it.offset() == 4
