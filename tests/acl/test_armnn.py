"""Arm NN's tensors, handles and permutations."""

import numpy as np
import pytest
from acl_tools import refused
from hypothesis import given
from hypothesis import strategies as st
from views import noise, same_bits

import armcl
from armcl.armnn import (
    ConstPassthroughTensorHandle,
    ConstTensor,
    ConstTensorHandle,
    DataType,
    Dimensionality,
    InvalidArgumentException,
    ManagedConstTensorHandle,
    PassthroughTensorHandle,
    PermutationVector,
    Permute,
    Permuted,
    ScopedTensorHandle,
    Tensor,
    TensorHandle,
    TensorInfo,
    TensorShape,
    Transpose,
    TransposeTensorShape,
)

INFO = TensorInfo([2, 3], DataType.Signed32, 1.0, 0, True)


def values():
    return np.arange(6, dtype=np.int32)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.integers(1, 9), st.data())
def test_permute_and_transpose_are_numpys_transpose_and_its_inverse(shape, size, data):
    x, mappings = noise(shape, f"V{size}"), data.draw(st.permutations(range(len(shape))))
    there, back = np.empty(tuple(TransposeTensorShape(shape, mappings)), x.dtype), np.empty_like(x)
    Transpose(shape, mappings, x, there, size)
    assert same_bits(there, x.transpose(mappings))
    Permute(Permuted(there.shape, mappings), mappings, there, back, size)
    assert same_bits(back, x)


def test_a_permutation_may_be_written_over_its_source():
    x = values()
    Transpose([2, 3], [1, 0], x, x, 4)
    assert x.tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    ("shape", "mappings", "src", "text"),
    [
        ([2, 3], [1, 0], bytes(23), "src holds 23 bytes, but the tensor needs 24"),
        ([2, 4], [1, 0], bytes(32), "dst holds 24 bytes, but the tensor needs 32"),
        ([3, 2], [1, 0], values().reshape(2, 3), "the same shape reversed"),
        ([2, 3], [0, 1, 2], values(), "an entry for each extent"),
        ([2, 3], [1, 1], values(), "each of 0..1 once"),
    ],
)
def test_a_bad_permutation_writes_nothing(shape, mappings, src, text):
    with refused(InvalidArgumentException, text):
        Transpose(shape, mappings, src, dst := np.full(6, -1, np.int32), 4)
    assert (dst == -1).all()


def test_the_quantization_dimension_moves_with_its_data():
    info = TensorInfo([2, 3, 4, 5], DataType.QSymmS8, [0.5, 0.25, 1.0], 1)
    nhwc = TensorInfo([2, 4, 5, 3], DataType.QSymmS8, [0.5, 0.25, 1.0], 3)
    assert Permuted(info, [0, 3, 1, 2]) == TransposeTensorShape(info, [0, 2, 3, 1]) == nhwc != info
    assert PermutationVector([0, 3, 1, 2]).IsInverse(PermutationVector([0, 2, 3, 1]))


def test_a_shape_keeps_its_ones_and_is_not_acls():
    shape = TensorShape([1, 3, 1])
    assert (shape.GetNumDimensions(), list(TensorShape(Dimensionality.Scalar))) == (3, [1])
    assert armcl.TensorShape.from_numpy(shape).to_numpy() == (1, 3, 1)
    for call in (lambda: shape[3], TensorShape(Dimensionality.NotSpecified).GetNumElements):
        with pytest.raises(InvalidArgumentException):
            call()
    with refused(TypeError, "TensorShape(2, 3).to_numpy()"):
        TensorInfo(armcl.TensorShape(2, 3), DataType.Float32)
    with refused(InvalidArgumentException, "at most 5"):
        PermutationVector(range(6))


def test_a_const_tensor_borrows_enough_memory_and_needs_a_constant_tensor():
    x = values()
    borrowed = ConstTensor(Tensor(INFO, x)).GetMemoryArea()
    assert (np.shares_memory(borrowed, x), borrowed.flags.writeable, x.flags.writeable) == (True, False, True)
    with refused(InvalidArgumentException, "constant"):
        ConstTensor(Tensor(TensorInfo([6], DataType.Signed32), x))
    with refused(InvalidArgumentException, "holds 20 bytes"):
        ConstTensor(INFO, x[:5])


def test_a_scoped_handle_allocates_once_and_copies_in_and_out():
    handle, out = ScopedTensorHandle(INFO), bytearray(b"\xff" * 25)
    assert handle.Map() is ScopedTensorHandle(handle).Map() is None
    with refused(RuntimeError, "Allocate"):
        handle.CopyInFrom(values())
    handle.Allocate()
    handle.CopyInFrom(values())
    handle.CopyOutTo(out)
    assert out == values().tobytes() + b"\xff"
    with refused(InvalidArgumentException, "only once"):
        handle.Allocate()
    with refused(InvalidArgumentException, "holds 23 bytes"):
        handle.CopyOutTo(bytearray(23))


def test_a_scoped_handle_is_a_deep_copy():
    x = values()
    first = ScopedTensorHandle(ConstTensor(INFO, x))
    second = ScopedTensorHandle(first)
    x[0], first.GetTensor(np.int32)[1] = 9, 8
    assert (first.GetConstTensor(np.int32)[:2].tolist(), second.GetConstTensor(np.int32)[:2].tolist()) == (
        [0, 8],
        [0, 1],
    )


def test_assignment_keeps_the_info_survives_itself_and_refuses_another_size():
    handle = ScopedTensorHandle(flat := TensorInfo([6], DataType.Signed32))
    handle.assign(ConstPassthroughTensorHandle(INFO, values())).assign(handle)
    with refused(InvalidArgumentException, "28 bytes to a handle of 24"):
        handle.assign(ConstTensor(TensorInfo([7], DataType.Signed32), bytes(28)))
    assert (handle.GetTensorInfo(), handle.GetConstTensor(np.int32).tolist()) == (flat, list(range(6)))


@pytest.mark.parametrize("kind", [PassthroughTensorHandle, ConstPassthroughTensorHandle])
def test_a_passthrough_handle_borrows_and_never_allocates(kind):
    handle = kind(INFO, x := values())
    assert np.shares_memory(handle.Map(), x)
    assert handle.Map().flags.writeable == hasattr(handle, "GetTensor") == (kind is PassthroughTensorHandle)
    assert (list(handle.GetShape()), list(handle.GetStrides())) == ([2, 3], [12, 4])
    assert (handle.GetParent(), handle.Import(x), handle.GetConstTensor().flags.writeable) == (
        None,
        False,
        False,
    )
    with refused(InvalidArgumentException, "cannot allocate"):
        handle.Allocate()


def test_a_typed_view_must_suit_the_tensor():
    flags = PassthroughTensorHandle(TensorInfo([2], DataType.Boolean), bytearray([1, 0]))
    assert (flags.GetTensor(np.uint8).tolist(), flags.GetTensor(bool).tolist()) == ([1, 0], [True, False])
    with refused(InvalidArgumentException, "float32 does not suit a tensor of Signed32"):
        ScopedTensorHandle(INFO).GetConstTensor(np.float32)
    with refused(InvalidArgumentException, "read-only"):
        PassthroughTensorHandle(INFO, bytes(24))
    for abstract in (ConstTensorHandle, TensorHandle):
        with refused(TypeError, "abstract"):
            abstract(INFO)


def test_a_managed_handle_unmaps_once_at_the_end_of_its_scope():
    class Counting(ConstPassthroughTensorHandle):
        unmapped = 0

        def Unmap(self):
            self.unmapped += 1

    with ManagedConstTensorHandle(handle := Counting(INFO, values())) as managed:
        assert (managed.IsMapped(), managed.GetTensorInfo()) == (False, INFO)
        assert (managed.Map().size, managed.IsMapped()) == (24, True)
    managed.Unmap()
    assert (managed.IsMapped(), handle.unmapped) == (False, 1)
    with refused(RuntimeError, "None"), ManagedConstTensorHandle(None) as empty:
        empty.Map()
