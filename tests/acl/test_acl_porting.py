"""C++ ported line by line, and the slips that a C++ compiler would have caught."""

import re
from ctypes import c_bool
from enum import IntEnum

import numpy as np
import pytest
from acl_tools import declared, make_info, make_tensor, make_window, pack, refused

import armcl
from armcl import (
    BorderSize,
    Coordinates,
    CpuCopyKernel,
    CpuPermuteKernel,
    DataLayout,
    DataLayoutDimension,
    DataType,
    ITensorPack,
    Iterator,
    PermutationVector,
    QuantizationInfo,
    Steps,
    Strides,
    SubTensor,
    Tensor,
    TensorInfo,
    TensorShape,
    TensorType,
    Window,
    armnn,
    calculate_max_window,
    capi,
)

WIDTH = DataLayoutDimension.WIDTH


@pytest.mark.parametrize(
    "call",
    [
        lambda: TensorInfo(TensorShape(2), DataType.F32, 1),
        lambda: TensorInfo(DataType.F32, 1),
        lambda: TensorInfo().init(TensorShape(2), DataType.F32, 1),
        lambda: TensorInfo().set_num_channels(DataType.F32),
        lambda: armcl.auto_init_if_empty(TensorInfo(), TensorShape(2), DataType.F32, 1),
        lambda: Tensor().allocator().init(make_info((2,)), DataLayout.NHWC),
        lambda: QuantizationInfo(DataType.QASYMM8),
        lambda: TensorShape.from_numpy(iter([2, DataType.F32])),
        lambda: armnn.TensorShape([2, armnn.DataType.Float32]),
        lambda: armnn.TensorInfo([2], 1, armnn.DataType.Signed32),
        lambda: armnn.Transpose([2], [0], bytes(8), bytearray(8), armnn.DataType.Float32),
    ],
)
def test_an_enum_is_not_taken_for_a_number(call):
    with refused(TypeError, "not the enum Data", "order of the arguments", ".value"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: TensorShape(5, 4, 3)[WIDTH],
        lambda: TensorShape(5, 4, 3).set(WIDTH, 2),
        lambda: Window()[WIDTH],
        lambda: PermutationVector(WIDTH, 0, 1),
        lambda: PermutationVector.from_numpy((WIDTH, 0, 1)),
        lambda: armnn.TensorShape([5, 4, 3])[WIDTH],
    ],
)
def test_the_role_of_a_dimension_is_not_taken_for_its_index(call):
    with refused(TypeError, "get_data_layout_dimension_index(layout, DataLayoutDimension.WIDTH)"):
        call()


def test_ids_and_codes_are_their_numbers():
    tensor, Slot = Tensor(), IntEnum("Slot", {"Weights": 7})
    tensors = ITensorPack({TensorType.ACL_DST: tensor, Slot.Weights: tensor})
    assert tensors.get_tensor(30) is tensors.get_tensor(7) is tensor
    statuses = [capi.AclCreateContext(target)[0] for target in (capi.AclCpu, 0, capi.AclDataTypeUnknown)]
    assert statuses == [capi.AclSuccess, capi.AclSuccess, capi.AclInvalidArgument]


def advice(call, pattern, **names):
    """The value of the expression that a TypeError suggests."""
    with pytest.raises(TypeError) as caught:
        call()
    return eval(
        re.search(pattern, str(caught.value))[1], {name: getattr(armcl, name) for name in dir(armcl)}, names
    )


@pytest.mark.parametrize("perm", [PermutationVector(2, 0, 1), Strides(2, 0, 1)])
def test_the_advice_for_a_permutation_in_acl_s_order_works(perm):
    x = np.zeros((2, 3, 4, 5))
    assert advice(lambda: armcl.permute(x, perm), "pass (.*), and", x=x) == (0, 2, 3, 1)
    assert advice(lambda: armnn.Permuted(x.shape, perm), "pass (.*), and", shape=x.shape) == (0, 2, 3, 1)


@pytest.mark.parametrize(
    "call",
    [
        PermutationVector,
        PermutationVector.from_numpy,
        lambda perm: armcl.permute_dimensions(TensorShape(5, 4, 3), perm),
    ],
)
def test_the_advice_for_a_vector_of_another_kind_works(call):
    assert advice(lambda: call(Strides(2, 0, 1)), "write (.*)") == PermutationVector(2, 0, 1)


def test_an_info_without_channels_names_the_setter():
    info = TensorInfo().set_data_type(DataType.F32).set_tensor_shape(TensorShape(5, 3))
    tensor, whole = declared(info), make_tensor((5, 3))
    tensor.allocator().allocate()
    for call in (
        lambda: CpuPermuteKernel().configure(info, TensorInfo(), PermutationVector(1, 0)),
        lambda: CpuCopyKernel().configure(whole.info(), info),
        lambda: armcl.auto_init_if_empty(TensorInfo(), info),
        lambda: np.asarray(tensor),
        lambda: whole.copy_from(tensor),
    ):
        with refused(ValueError, "0 channels", "set_num_channels(1)"):
            call()
    assert CpuCopyKernel.validate(whole.info(), info.set_num_channels(1))


def test_collapse_if_possible_gives_a_window_and_sets_a_flag():
    full, part, flag = make_window((0, 5), (0, 4), (0, 3)), make_window((0, 5), (0, 4), (1, 3)), c_bool()
    assert full.collapse_if_possible(full, Window.DimY).first_slice_window_2D() == make_window(
        (0, 5), (0, 12)
    )
    assert (full.collapse_if_possible(full, 0, 2, flag), bool(flag)) == (
        make_window((0, 20), (0, 1), (0, 3)),
        True,
    )
    same = part.collapse_if_possible(full, Window.DimY, flag)
    assert (same == part, same is part, bool(flag)) == (True, False, False)
    for arguments in ([False], [[False]], [6, True]):
        with refused(TypeError, "ctypes.c_bool()"):
            full.collapse_if_possible(full, 1, *arguments)


def test_an_elementwise_kernel_walks_rows_of_a_collapsed_window():
    src, dst = Tensor.from_numpy(np.arange(120, dtype="f4").reshape(2, 3, 4, 5)), Tensor()
    armcl.auto_init_if_empty(dst.info(), src.info().clone().set_data_type(DataType.S32))
    dst.info().auto_padding()
    dst.allocator().allocate()
    window = calculate_max_window(src.info(), Steps())
    start, end = window.x().start(), window.x().end()
    win = window.collapse_if_possible(window, Window.DimZ)
    win.set(Window.DimX, Window.Dimension(0, 1, 1))
    input, output = Iterator(src, win), Iterator(dst, win)

    def row(_):
        output.ptr().view("i4")[start:end] = 2 * input.ptr().view("f4")[start:end]

    armcl.execute_window_loop(win, row, input, output)
    assert np.array_equal(dst, 2 * np.asarray(src))


@pytest.mark.parametrize("kind", [CpuCopyKernel, CpuPermuteKernel, armcl.ClPermuteKernel])
def test_kernels_can_be_split_and_have_no_border(kind):
    assert (kind().is_parallelisable(), kind().border_size()) == (True, BorderSize(0))


def test_a_sub_tensor_stands_in_for_a_padding_list():
    src, parent, kernel = (
        make_tensor((2, 1), "U8", value=7),
        make_tensor((5, 1), "U8", value=0),
        CpuCopyKernel(),
    )
    for padding in ([(1, 2)], (0, 0), 1):
        assert "SubTensor" in kernel.validate(src.info(), parent.info(), padding).error_description()
    dst = SubTensor(parent, TensorShape(2, 1), Coordinates(1, 0))
    kernel.configure(src.info(), dst.info(), [(0, 0)])
    kernel.run_op(pack(src, dst), kernel.window())
    assert parent.buffer().tolist() == [0, 7, 7, 0, 0]


def test_a_border_is_scaled_and_not_repeated_like_a_tuple():
    border = BorderSize(1, 2, 3, 4)
    assert (border * 2, 2 * border, border * 1.5) == ((2, 4, 6, 8), (2, 4, 6, 8), (1, 3, 4, 6))
    with refused(TypeError, "cannot be added"):
        border + border


def test_coordinates_are_incremented_within_their_rank():
    anchor = armcl.ValidRegion(Coordinates(1), TensorShape(4, 3), 3).anchor
    anchor.increment(0)
    anchor.increment(2, 5)
    assert anchor == Coordinates(2, 0, 5)
    with refused(IndexError, "from 0 to 2"):
        anchor.increment(3)
