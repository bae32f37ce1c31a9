"""Permute and copy kernels, their function objects, and `copy_from`, against NumPy."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from acl_tools import (
    SIZES,
    declared,
    elements,
    filled,
    make_info,
    make_tensor,
    make_window,
    numpy_axes,
    pack,
    paddings,
    perms,
    refused,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from views import noise

import armcl
from armcl import (
    Coordinates,
    CpuCopyKernel,
    CpuPermuteKernel,
    DataLayout,
    DataType,
    ErrorCode,
    ITensorPack,
    NECopy,
    NEPermute,
    PaddingSize,
    PermutationVector,
    QuantizationInfo,
    Status,
    SubTensor,
    Tensor,
    TensorInfo,
    TensorShape,
    TensorType,
    armnn,
)

SWAP = PermutationVector(1, 0)


def configured(src, dst, perm):
    kernel = CpuPermuteKernel()
    kernel.configure(src.info(), dst.info(), perm)
    return kernel


@given(shapes, perms, st.sampled_from(list(SIZES)), st.integers(1, 3), paddings, paddings, st.data())
def test_a_sub_window_moves_exactly_its_own_elements(shape, perm, dtype, channels, before, after, data):
    src, dst = make_tensor(shape, dtype, channels, before), Tensor()
    kernel = configured(src, dst, PermutationVector(*perm))
    dst.info().extend_padding(PaddingSize(*after))  # As a later kernel's configure may do.
    filled(dst, 0xFF)
    ranges = [sorted([data.draw(st.integers(0, n - 1)), n - data.draw(st.integers(0, n - 1))]) for n in shape]
    kernel.run_op(pack(src, dst), make_window(*ranges))

    size, axes = SIZES[dtype] * channels, [*numpy_axes(perm, 6), 6]
    values, expected = elements(src.buffer(), shape, size, before), np.full_like(dst.buffer(), 0xFF)
    inside = np.zeros(values.shape, bool)
    inside[(..., *[slice(*part) for part in reversed(ranges)], slice(None))] = True
    values, inside = values.transpose(axes), inside.transpose(axes)
    np.copyto(elements(expected, values.shape[5::-1], size, after), values, where=inside)
    assert np.array_equal(dst.buffer(), expected)


@pytest.mark.parametrize("dimension", range(6))
def test_the_parts_of_a_split_add_up_to_the_whole_from_any_thread(dimension):
    x, perm = noise((2, 3, 4, 5, 6, 7), np.uint16), (2, 0, 5, 1, 4, 3)
    src, dst = Tensor.from_numpy(x), Tensor()
    kernel = configured(src, dst, PermutationVector(*perm))
    parts = [kernel.window().split_window(dimension, i, 4) for i in range(4)]
    tensors = pack(src, filled(dst, 0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: kernel.run_op(tensors, part), parts))
    assert np.array_equal(dst, x.transpose(numpy_axes(perm, 6)))


def test_the_slices_of_a_split_move_only_that_share_even_if_it_is_empty():
    x = noise((2, 3, 5), np.uint8) | 1
    src, dst, kernel = Tensor.from_numpy(x), Tensor(), CpuCopyKernel()
    kernel.configure(src.info(), dst.info())
    for i in range(3):
        share = kernel.window().split_window(2, i, 3)
        row, tensors = share.first_slice_window_1D(), pack(src, filled(dst, 0))
        kernel.run_op(tensors, row)
        while share.slide_window_slice_1D(row):
            kernel.run_op(tensors, row)
        assert np.array_equal(dst, x * (np.arange(2) == i)[:, None, None])


def test_a_large_padded_tensor_is_permuted_and_its_padding_left_alone():
    src = make_tensor((131, 67, 33, 3), "F32", padding=(1, 2, 3, 4))
    dst = make_tensor((33, 131, 67, 3), "F32", padding=(2, 1, 0, 3), value=0xFF)
    function = NEPermute()
    function.configure(src, dst, PermutationVector(2, 0, 1))
    function.run()
    expected = np.full_like(dst.buffer(), 0xFF)
    values = elements(src.buffer(), (131, 67, 33, 3), 4, (1, 2, 3, 4))
    elements(expected, (33, 131, 67, 3), 4, (2, 1, 0, 3))[...] = values.transpose(0, 1, 2, 4, 5, 3, 6)
    assert np.array_equal(dst.buffer(), expected)


def test_s1_padding_is_never_read_as_data_or_written():
    frame, target = np.full((3, 8), 0xEE, np.uint8), np.full((3, 8), 0x55, np.uint8)
    frame[:, :5] = np.arange(15).reshape(3, 5)
    src, dense, function = Tensor.from_numpy(frame[:, :5]), Tensor(), NECopy()
    function.configure(src, dense)
    filled(dense, 0)
    function.run()
    assert dense.buffer().tolist() == list(range(15))
    Tensor.from_numpy(target[:, :5]).copy_from(src)
    assert np.array_equal(target, np.where(frame == 0xEE, 0x55, frame))


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (3, 3, 3, 3)])
def test_s4_every_spelling_of_nchw_to_nhwc_gives_the_same_bytes(shape):
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    expected = x.transpose(0, 2, 3, 1)
    dst, function = Tensor(), NEPermute()
    function.configure(Tensor.from_numpy(x), dst, PermutationVector(2, 0, 1))
    filled(dst)
    function.run()
    permuted, transposed = np.empty(expected.shape, np.float32), np.empty(expected.shape, np.float32)
    armnn.Permute(armnn.Permuted(shape, (0, 3, 1, 2)), (0, 3, 1, 2), x, permuted, 4)
    armnn.Transpose(shape, (0, 2, 3, 1), x, transposed, 4)
    for result in (dst, permuted, transposed, armcl.permute(x, (0, 2, 3, 1))):
        assert np.array_equal(result, expected)
    assert dst.info().tensor_shape() == TensorShape(*expected.shape[::-1])


def test_s5_extents_of_one_keep_their_rank_through_a_kernel():
    view = np.arange(6, dtype=np.int32).reshape(1, 1, 2, 3).transpose(1, 0, 3, 2)
    src, dst, function = Tensor.from_numpy(view), Tensor(), NECopy()
    function.configure(src, dst)
    filled(dst)
    function.run()
    assert src.info().num_dimensions() == 2
    for result in (src, dst, armcl.copy(src)):
        assert np.asarray(result).shape == (1, 1, 3, 2)
        assert np.array_equal(result, view)


def test_offsets_past_four_gigabytes_do_not_wrap(tmp_path):
    pitch = 2**31 + 64
    memory = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=2 * pitch + 16)
    rows, x = as_strided(memory, (3, 16), (pitch, 1)), noise((16, 3), np.uint8)
    src, dst = Tensor.from_numpy(x), Tensor.from_numpy(rows)
    kernel = configured(src, dst, SWAP)
    for i in range(3):
        kernel.run_op(pack(src, dst), kernel.window().split_window(0, i, 3))
    assert np.array_equal(rows, x.T)
    assert dst.info().offset_element_in_bytes(Coordinates(1, 2)) == 2 * pitch + 1


def test_a_tensor_with_no_elements_runs_as_nothing():
    src, dst = Tensor.from_numpy(np.empty((2, 0, 3), np.float32)), Tensor()
    kernel = configured(src, dst, PermutationVector.from_numpy((2, 0, 1)))
    kernel.run_op(pack(src, filled(dst)), kernel.window())
    assert (np.asarray(dst).shape, dst.buffer()) == ((3, 2, 0), None)


def test_a_tensor_may_be_permuted_onto_itself_but_only_whole():
    x = noise((300, 300), np.uint32)
    tensor = Tensor.from_numpy(x.copy())
    kernel = configured(tensor, tensor, SWAP)
    with refused(ValueError, "share memory", "whole window"):
        kernel.run_op(pack(tensor, tensor), kernel.window().split_window(1, 0, 2))
    assert np.array_equal(tensor, x)
    kernel.run_op(pack(tensor, tensor), kernel.window())
    assert np.array_equal(tensor, x.T)


def test_interleaved_sub_tensors_of_one_parent_may_be_run_in_parts():
    x = noise((4, 8), np.uint8)
    parent = Tensor.from_numpy(x.copy())
    left, right = (SubTensor(parent, TensorShape(4, 4), Coordinates(start, 0)) for start in (0, 4))
    kernel = configured(left, right, SWAP)
    for i in range(2):
        kernel.run_op(pack(left, right), kernel.window().split_window(1, i, 2))
    assert np.array_equal(parent, np.hstack([x[:, :4], x[:, :4].T]))


def test_configure_fills_an_empty_destination_with_all_but_the_padding():
    src, dst = make_info((5, 4, 3), "QASYMM8", 2, (1, 1, 1, 1), (0.5, 3)), TensorInfo()
    src.set_data_layout(DataLayout.NHWC)
    CpuPermuteKernel().configure(src, dst, PermutationVector(1, 2, 0))
    expected = TensorInfo(TensorShape(4, 3, 5), 2, DataType.QASYMM8, QuantizationInfo(0.5, 3))
    assert dst == expected.set_data_layout(DataLayout.NHWC)


def broadcast_info():
    return Tensor.from_numpy(np.broadcast_to(np.float32(0), (5, 3))).info()


@pytest.mark.parametrize(
    ("dst", "perm", "kind", "text"),
    [
        (make_info((5, 3)), SWAP, ValueError, "same shape reversed: TensorShape lists the innermost"),
        (make_info((3, 4)), SWAP, ValueError, "dst is TensorShape(3, 4) but must be TensorShape(3, 5)"),
        (make_info((3, 5), "S32"), SWAP, ValueError, "1 x S32 but src has 1 x F32"),
        (make_info((3, 5), channels=2), SWAP, ValueError, "2 x F32 but src has 1 x F32"),
        (TensorInfo(), PermutationVector(0, 0, 1), ValueError, "PermutationVector(0, 0, 1) omits 2"),
        (TensorInfo(), PermutationVector(-1, 0), ValueError, "omits 1"),
        (TensorInfo(), (1, 0), TypeError, "PermutationVector.from_numpy"),
        (None, SWAP, TypeError, "dst must be of type ITensorInfo, not None"),
        (Tensor(), SWAP, TypeError, "pass its info()"),
        (broadcast_info(), SWAP, ValueError, "dst overlaps itself"),
        (Tensor.from_numpy(np.empty(0, np.float32)).info(), SWAP, ValueError, "already has memory of 0"),
    ],
)
def test_validate_reports_what_configure_raises_and_neither_changes_anything(dst, perm, kind, text):
    src, before, kernel = make_info((5, 3)), repr(dst), CpuPermuteKernel()
    status = NEPermute.validate(src, dst, perm)
    assert status.error_code() is ErrorCode.RUNTIME_ERROR
    assert text in status.error_description()
    with pytest.raises(kind) as caught:
        kernel.configure(src, dst, perm)
    assert str(caught.value) == status.error_description()
    assert (repr(dst), src, kernel.is_window_configured()) == (before, make_info((5, 3)), False)


def test_validate_leaves_an_empty_sub_tensor_and_its_parent_alone():
    parent = TensorInfo()
    dst = armcl.SubTensorInfo(parent, TensorShape(), Coordinates(0, 2), extend_parent=True)
    assert CpuCopyKernel.validate(make_info((5, 3)), dst)
    assert parent == TensorInfo()
    CpuCopyKernel().configure(make_info((5, 3)), dst)
    assert parent.tensor_shape() == TensorShape(5, 5)


def test_a_copy_needs_one_shape_and_type():
    assert NECopy.validate(make_info((5, 3)), make_info((5, 3), padding=(1, 1, 1, 1)))
    assert (
        "must be TensorShape(5, 3)"
        in NECopy.validate(make_info((5, 3)), make_info((15,))).error_description()
    )
    assert "S32" in NECopy.validate(make_info((5, 3)), make_info((5, 3), "S32")).error_description()


@pytest.mark.parametrize(
    ("src", "window", "kind", "text"),
    [
        (make_tensor((5, 3)), [(0, 6), (0, 3)], ValueError, "(0, 6, 1), which is not a part of the kernel's"),
        (make_tensor((5, 3)), [(-1, 5), (0, 3)], ValueError, "(-1, 5, 1), which is not a part"),
        (make_tensor((5, 3)), [(3, 2), (0, 3)], ValueError, "(3, 2, 1), which is not a part"),
        (make_tensor((5, 3)), [(0, 4, 2), (0, 3)], ValueError, "(0, 4, 2), which is not a part"),
        (make_tensor((5, 3)), [(0, 5), (0, 3), (0, 2)], ValueError, "dimension 2 of the window"),
        (make_tensor((5, 2)), [(0, 5), (0, 2)], ValueError, "src is TensorShape(5, 2), but the kernel was"),
        (make_tensor((5, 3), "F64"), [(0, 5), (0, 3)], ValueError, "src has 1 x F64"),
        (declared(make_info((5, 3))), [(0, 5), (0, 3)], RuntimeError, "src has no memory"),
        (None, [(0, 5), (0, 3)], ValueError, "no tensor under ACL_SRC"),
    ],
)
def test_a_run_that_does_not_match_its_kernel_writes_nothing(src, window, kind, text):
    dst = make_tensor((3, 5), value=0xFF)
    with refused(kind, text):
        configured(make_tensor((5, 3)), dst, SWAP).run_op(pack(src, dst), make_window(*window))
    assert (dst.buffer() == 0xFF).all()


def test_a_destination_must_be_writable_in_the_pack_and_in_memory():
    src, frozen = make_tensor((5, 3)), np.zeros((5, 3), np.float32)
    frozen.flags.writeable = False
    kernel = configured(src, dst := Tensor.from_numpy(frozen), SWAP)
    with refused(ValueError, "read-only"):
        kernel.run_op(tensors := pack(src, dst), kernel.window())
    tensors.add_const_tensor(TensorType.ACL_DST, make_tensor((3, 5)))
    with refused(ValueError, "no writable tensor under ACL_DST"):
        kernel.run_op(tensors, kernel.window())
    assert not frozen.any()


def test_nothing_runs_before_it_is_configured():
    for call in (CpuCopyKernel().window, NEPermute().run, lambda: CpuCopyKernel().run_op(None, None)):
        with refused(RuntimeError, "is not configured"):
            call()


def test_changing_a_kernels_window_or_permutation_does_not_change_the_kernel():
    src, dst, perm = make_tensor((5, 3), "U8"), Tensor(), PermutationVector(1, 0)
    kernel = configured(src, dst, perm)
    perm.set(0, 0)
    kernel.window().adjust(0, -1, False)
    kernel.run_op(pack(src, filled(dst, 0)), kernel.window())
    assert np.array_equal(dst, np.asarray(src).T)


@given(shapes, st.lists(st.integers(0, 2), min_size=6, max_size=6), st.integers(1, 3), paddings, paddings)
def test_copy_from_fills_only_the_corner_at_the_origin(shape, extra, channels, before, after):
    larger = [n + more for n, more in zip([*shape, 1, 1, 1, 1, 1], extra, strict=False)]
    src, dst = (
        make_tensor(shape, "F16", channels, before),
        make_tensor(larger, "S16", channels, after, value=7),
    )
    dst.copy_from(src)
    values, expected = elements(src.buffer(), shape, 2 * channels, before), np.full_like(dst.buffer(), 7)
    elements(expected, larger, 2 * channels, after)[tuple(map(slice, values.shape))] = values
    assert np.array_equal(dst.buffer(), expected)


def test_copy_from_reads_overlapping_views_first_and_honours_the_stride_along_x():
    x = np.arange(40, dtype=np.int16)
    expected = x.copy()
    expected[2:22] = expected[::2].copy()
    Tensor.from_numpy(x[2:22]).copy_from(Tensor.from_numpy(x[::2]))
    assert np.array_equal(x, expected)


def test_a_pack_tells_const_tensors_from_writable_ones():
    a, b = Tensor(), Tensor()
    tensors = ITensorPack([(TensorType.ACL_SRC_0, a)])
    assert tensors.get_tensor(0) is tensors.get_const_tensor(np.int64(0)) is a
    tensors.add_const_tensor(TensorType.ACL_SRC, b)
    assert (tensors.get_tensor(0), tensors.get_const_tensor(0), tensors.size()) == (None, b, 1)
    tensors.remove_tensor(0)
    assert tensors.empty()
    assert tensors.get_const_tensor(0) is None
    with refused(TypeError, "Tensor.from_numpy"):
        tensors.add_tensor(0, np.zeros(3))


def test_a_status_raises_its_description_only_if_it_is_an_error():
    Status().throw_if_error()
    with refused(RuntimeError, "no fp16"):
        Status(ErrorCode.UNSUPPORTED_EXTENSION_USE, "no fp16").throw_if_error()
