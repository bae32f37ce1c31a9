"""Dimension vectors, infos and quantization: what the recorded cases leave out."""

import math
from fractions import Fraction

import numpy as np
import pytest
from acl_tools import make_info, make_region, make_window, numpy_axes, perms, refused
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl import (
    Coordinates,
    DataLayout,
    DataLayoutDimension,
    DataType,
    PaddingSize,
    PermutationVector,
    QuantizationInfo,
    RoundingPolicy,
    Steps,
    Strides,
    SubTensorInfo,
    Tensor,
    TensorInfo,
    TensorShape,
    Window,
)

any_shapes = st.lists(st.integers(0, 4), max_size=6).map(tuple)


@given(any_shapes)
def test_a_numpy_shape_survives_a_round_trip_with_its_ones_and_zeros(shape):
    converted = TensorShape.from_numpy(shape)
    assert converted.to_numpy() == shape
    assert converted == TensorShape(*(shape[::-1] or (1,)))
    assert converted.total_size() == math.prod(shape)


@given(any_shapes, perms)
def test_a_permuted_shape_is_that_of_numpys_transpose(shape, perm):
    rank, vector = max(len(shape), len(perm)), PermutationVector(*perm)
    axes = vector.to_numpy(rank)
    assert list(axes) == numpy_axes(perm, rank)
    assert list(PermutationVector.from_numpy(axes))[: len(perm)] == perm
    result = armcl.compute_permutation_output_shape(
        TensorInfo(TensorShape.from_numpy(shape), 1, DataType.U8), vector
    )
    assert result.to_numpy() == np.empty((1,) * (rank - len(shape)) + shape).transpose(axes).shape


@pytest.mark.parametrize(
    "vector",
    [PermutationVector(2, 0, 1, 3), TensorShape(3, 2, 1, 0), Coordinates(3, 2, 1, 0), Strides(0), Window()],
)
def test_an_acl_type_is_not_taken_for_numpy_axes(vector):
    with refused(TypeError, "innermost dimension first", ".to_numpy("):
        armcl.permute(np.zeros((2, 3, 4, 5)), vector)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: TensorShape((2, 3)), "TensorShape"),
        (lambda: PermutationVector([1, 0]), "PermutationVector"),
        (lambda: TensorInfo((2, 3), 1, DataType.U8), "TensorShape"),
        (lambda: make_info((2, 3)).set_tensor_shape((2, 3)), "TensorShape"),
        (lambda: make_info((2, 3)).offset_element_in_bytes((1, 1)), "Coordinates"),
        (lambda: TensorInfo().init(TensorShape(2), 1, DataType.U8, (1,), 0, 2), "Strides"),
        (lambda: SubTensorInfo(make_info((2, 3)), TensorShape(1), (0, 0)), "Coordinates"),
        (lambda: armcl.calculate_max_window((2, 3)), "TensorShape"),
        (lambda: armcl.calculate_max_window(TensorShape(2), (2,)), "Steps"),
        (lambda: armcl.permute_dimensions(TensorShape(2, 3), (1, 0)), "PermutationVector"),
        (lambda: armcl.element_offsets(make_info((2, 3)), [Coordinates(1, 2)]), None),
    ],
)
def test_a_bare_sequence_is_not_taken_for_an_acl_type(call, kind):
    with refused(TypeError, f"{kind}.from_numpy" if kind else "Coordinates.to_numpy"):
        call()


def test_numpy_integers_do_not_wrap():
    extent = np.int32(65536)
    info = TensorInfo(TensorShape(extent, np.array(65536)), np.uint8(2), DataType.F32)
    info.extend_padding(PaddingSize(np.uint8(200), np.uint8(0)))
    assert info.total_size() == 8 * 65536 * (65536 + 400)
    assert info.offset_element_in_bytes(Coordinates(np.int8(0), np.int32(65535))) == 8 * 65536 * 65735


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: TensorShape(2, -1), ValueError, "at least 0, not -1"),
        (lambda: TensorShape(2.0), TypeError, "integer, not 2.0"),
        (lambda: TensorShape(2)[-1], IndexError, "dimension -1 is out of range"),
        (lambda: TensorShape(2, 3).to_numpy(1), ValueError, "rank from 2 to 6, not 1"),
        (lambda: Steps(0), ValueError, "at least 1"),
        (lambda: PaddingSize(1, 2, 3), TypeError, "or all four"),
        (lambda: PaddingSize(-1), ValueError, "at least 0"),
        (lambda: PermutationVector(2, 0, 1).to_numpy(2), ValueError, "rank from 3"),
        (lambda: make_info((2**31, 2**31)), OverflowError, "64-bit"),
        (lambda: make_info((2,), channels=0), ValueError, "num_channels must be at least 1"),
        (lambda: TensorInfo(TensorShape(2), 1, np.float32), ValueError, "must be a DataType"),
        (
            lambda: TensorInfo(TensorShape(2), 1, armcl.armnn.DataType.Float32),
            ValueError,
            "must be a DataType",
        ),
        (lambda: TensorInfo().element_size(), ValueError, "UNKNOWN has no size"),
        (
            lambda: TensorInfo().init(TensorShape(4, 2), 1, DataType.U8, Strides(1, 8), 0, 11),
            ValueError,
            "holds 11",
        ),
        (
            lambda: TensorInfo().init(TensorShape(4, 2), 1, DataType.U8, Strides(1), 0, 8),
            ValueError,
            "lacks a stride",
        ),
        (lambda: armcl.coords2index(TensorShape(4, 2), Coordinates(4)), IndexError, "outside"),
        (lambda: armcl.quantize_qsymm8(1, QuantizationInfo()), ValueError, "scale 0.0"),
    ],
)
def test_a_value_out_of_range_is_named(call, kind, text):
    with refused(kind, text):
        call()


@pytest.mark.parametrize("at", [(-2, 0), (7, 0), (0, -4), (0, 7), (0, 0, 2), (0, 0, -1)])
def test_an_offset_reaches_the_padding_and_no_further(at):
    info = make_info((5, 3, 2), "U8", padding=(3, 2, 4, 1))
    corners = Coordinates(-1, -3, 0), Coordinates(6, 6, 1)
    assert [info.offset_element_in_bytes(corner) for corner in corners] == [0, info.total_size() - 1]
    with refused(IndexError, repr(Coordinates(*at)), "covers only"):
        info.offset_element_in_bytes(Coordinates(*at))


def test_a_sub_tensor_reaches_only_the_padding_that_it_touches():
    view = SubTensorInfo(make_info((5, 3), "U8", padding=(1, 1, 1, 1)), TensorShape(2, 2), Coordinates(3, 0))
    assert view.offset_element_in_bytes(Coordinates(2, -1)) == 6
    for at in (Coordinates(-1, 0), Coordinates(0, 2), Coordinates(3, 0)):
        with refused(IndexError, "covers only"):
            view.offset_element_in_bytes(at)


def test_a_sub_tensor_owns_its_shape_and_lock_and_shares_the_rest():
    parent = make_info((6, 4))
    view = SubTensorInfo(parent, TensorShape(6, 2), Coordinates(0, 1)).set_lock_paddings(True)
    view.set_data_type(DataType.U8).set_tensor_shape(TensorShape(6, 3))
    assert parent == make_info((6, 4), "U8")
    assert (parent.lock_paddings(), view.clone().lock_paddings()) == (False, False)
    assert view.valid_region() == make_region((0, 1), (6, 3))
    with refused(IndexError, "leaves its parent"):
        view.set_tensor_shape(TensorShape(6, 4))


def test_what_an_info_is_given_or_returns_cannot_change_it():
    shape = TensorShape(5, 3)
    info = TensorInfo(shape, 1, DataType.F32)
    for vector in (shape, info.tensor_shape(), info.strides_in_bytes(), info.valid_region().anchor):
        vector.set(0, 99)
    info.clone().set_tensor_shape(TensorShape(9))
    assert info == make_info((5, 3))


def test_a_copy_of_an_info_drops_the_lock_and_equality_ignores_it():
    info = make_info((5, 3)).set_lock_paddings(True)
    assert (info.clone(), TensorInfo(info).lock_paddings()) == (info, False)
    assert info != make_info((5, 3), quant=(0.5,))
    assert TensorInfo().init_auto_padding(TensorShape(5, 3), 1, DataType.U8) == 45 * 11


def test_a_dimension_by_role_is_its_extent():
    info = TensorInfo(TensorShape(3, 64, 48, 2), 1, DataType.U8, DataLayout.NHWC)
    roles = [DataLayoutDimension[name] for name in ("BATCHES", "HEIGHT", "WIDTH", "CHANNEL")]
    assert [info.dimension(role) for role in roles] == [2, 48, 64, 3]
    assert [armcl.get_data_layout_dimension_index(DataLayout.NCDHW, role) for role in roles] == [4, 1, 0, 3]
    with refused(ValueError, "NHWC has no DEPTH"):
        info.dimension(DataLayoutDimension.DEPTH)


def test_a_change_of_padding_is_noticed_in_tensors_and_infos():
    tensor, info = Tensor(), make_info((2, 2))
    tensor.allocator().init(info)
    seen = armcl.get_padding_info([tensor, None, info])
    assert not armcl.has_padding_changed(seen)
    tensor.info().extend_padding(PaddingSize(0, 1))
    assert armcl.has_padding_changed(seen)


def test_quantization_infos_compare_list_by_list_in_float32():
    assert QuantizationInfo(0.5) != QuantizationInfo(0.5, 0) == QuantizationInfo([0.5], np.zeros(1, int))
    assert QuantizationInfo(0.1).scale() == [float(np.float32(0.1))]
    assert (QuantizationInfo().empty(), QuantizationInfo([2, 3]).uniform()) == (True, (2, 0))


@given(
    st.floats(width=32, allow_nan=False) | st.integers(-600, 600).map(lambda n: n / 4), st.integers(-99, 99)
)
def test_quantize_rounds_as_exact_arithmetic_does_and_saturates(value, offset):
    exact = Fraction(min(max(value, -1000), 1000)) * 2
    away = math.trunc(exact + Fraction(1 if exact > 0 else -1, 2))
    for policy, rounded in zip(RoundingPolicy, (math.trunc(exact), away, round(exact)), strict=True):
        got = armcl.quantize_qasymm8_signed(value, QuantizationInfo(0.5, offset), policy)
        assert got == min(max(rounded + offset, -128), 127)


def test_a_window_converts_to_slices_and_back():
    window = make_window((1, 7, 2), (0, 3), (2, 4))
    assert window.to_numpy(4) == np.s_[0:1:1, 2:4:1, 0:3:1, 1:7:2]
    assert Window.from_numpy(np.s_[2:4, :3, 1:7:2]) == window
    with refused(ValueError, "more than 2 dimensions"):
        window.to_numpy(2)
    with refused(ValueError, "reaches into padding"):
        make_window((-1, 3)).to_numpy(1)
