"""Merging and dropping dimensions: of vectors, and of the windows that kernels run."""

import numpy as np
import pytest
from acl_tools import elements, make_tensor, numpy_axes, pack, paddings, perms, refused, shapes
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl import BorderSize, Coordinates, PermutationVector, Steps, Strides, TensorShape


@pytest.mark.parametrize("kind", [Coordinates, Strides, Steps, TensorShape])
@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("remove", [1], (2, 4, 5)),
        ("remove", [4], (2, 3, 4, 5)),
        ("collapse", [2], (6, 4, 5)),
        ("collapse", [4, 2], (2, 3, 20)),
        ("collapse", [0, 1], (2, 3, 4, 5)),
        ("collapse", [2, 4], (2, 3, 4, 5)),
        ("collapse_from", [1], (2, 60)),
    ],
)
def test_every_vector_drops_and_merges_dimensions(kind, method, arguments, expected):
    getattr(vector := kind(2, 3, 4, 5), method)(*arguments)
    assert (vector, vector.to_numpy()) == (kind(*expected), expected[::-1])


def test_a_vector_without_dimensions_has_none_to_remove():
    with refused(IndexError, "no dimension to remove"):
        Coordinates().remove(0)


def test_a_unit_need_not_raise_the_rank():
    assert [len(Steps(2).set(2, value, flag)) for value, flag in ((1, False), (1, True), (2, False))] == [
        1,
        3,
        3,
    ]


def test_a_border_is_limited_side_by_side():
    assert BorderSize(1, 5, 2, 9).limit(BorderSize(3, 4)) == BorderSize(1, 4, 2, 4)


@given(shapes, perms, paddings, st.data())
def test_a_share_of_a_collapsed_window_moves_just_its_elements(shape, perm, padding, data):
    src, dst, kernel = make_tensor(shape, "U8", padding=padding), armcl.Tensor(), armcl.CpuPermuteKernel()
    kernel.configure(src.info(), dst.info(), PermutationVector(*perm))
    dst.allocator().allocate()
    first = data.draw(st.integers(0, len(shape) - 1))
    last, total = data.draw(st.integers(first + 1, 6)), data.draw(st.integers(1, 7))
    window = kernel.window().collapse(kernel.window(), first, last)
    share = window.split_window(first, data.draw(st.integers(0, total - 1)), total)
    kernel.run_op(pack(src, dst), share)

    values = elements(src.buffer(), shape, 1, padding)[..., 0]
    merged = values.reshape(*values.shape[: 6 - last], -1, *values.shape[6 - first :])
    index = (*[slice(None)] * (6 - last), slice(share[first].start(), share[first].end()))
    expected = np.zeros_like(merged)
    expected[index] = merged[index]
    assert dst.buffer().tobytes() == expected.reshape(values.shape).transpose(numpy_axes(perm, 6)).tobytes()


def test_tensors_that_share_memory_take_a_collapsed_window_only_whole():
    x, kernel = np.arange(9).reshape(3, 3), armcl.CpuPermuteKernel()
    tensor = armcl.Tensor.from_numpy(x)
    kernel.configure(tensor.info(), tensor.info(), PermutationVector(1, 0))
    window = kernel.window().collapse(kernel.window(), 0)
    with refused(ValueError, "share memory"):
        kernel.run_op(pack(tensor, tensor), window.split_window(0, 0, 2))
    kernel.run_op(pack(tensor, tensor), window)
    assert np.array_equal(x.T, np.arange(9).reshape(3, 3))
