"""ACL's functions that move data, on the CPU."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from acl_tools import declared, make_info, make_window, refused
from either_device import OnEitherDevice
from hypothesis import given, settings
from hypothesis import strategies as st
from movements import CASES, Device, check

import armcl
from armcl import Coordinates as At
from armcl import DataType, ITensorInfo, PaddingList, PixelValue, QuantizationInfo, Tensor, TensorInfo

NE = Device("NE")


class TestOnTheCpu(OnEitherDevice):
    device = NE


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_a_function_gives_what_numpy_gives(name, data):
    check(NE, name, data.draw)


def test_a_result_has_as_many_axes_as_numpy_would_give_it():
    x = Tensor.from_numpy(np.zeros((1, 1, 3), bool))
    assert NE.result("Tile", x, [2]).shape == (1, 1, 6)
    assert NE.result("StridedSlice", x, At(1), At(), At(), 0, 0, 1).shape == (1, 1)
    NE.run("StackLayer", [x, x], 3, stacked := Tensor(), empty=[stacked])
    assert (np.asarray(stacked).shape, np.asarray(stacked).dtype) == ((2, 1, 1, 3), bool)


def test_a_reversed_view_that_overlaps_the_output_is_read_first():
    x = np.arange(6)
    NE.run("ConcatenateLayer", [Tensor.from_numpy(v) for v in (x[::-2], x[4::-2])], Tensor.from_numpy(x), 0)
    assert x.tolist() == [5, 3, 1, 4, 2, 0]


def test_settings_are_kept_as_configure_saw_them():
    starts, dst, function = At(1), Tensor(), armcl.NESlice()
    function.configure(NE.holding([4, 5, 6]), ends=At(2), output=dst, starts=starts)
    starts.set(0, 0)
    dst.allocator().allocate()
    function.run()
    assert np.asarray(dst).tolist() == [5]


def test_a_run_follows_newly_imported_memory():
    src, dst = NE.holding([1, 2]), NE.holding([0] * 4)
    function = NE.run("Tile", src, dst, [2])
    src.allocator().import_memory(bytes([3, 4])).throw_if_error()
    function.run()
    assert np.asarray(dst).tolist() == [3, 4, 3, 4]


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_a_function_runs_on_the_copies_of_its_tensors(twin_of):
    src, dst = NE.holding([4], "QASYMM8", quant=(0.5, 0)), NE.holding([0], "F32")
    function, twin_src, twin_dst = twin_of((NE.run("DequantizationLayer", src, dst), src, dst))
    np.asarray(twin_src)[...] = 6
    function.run()
    assert (np.asarray(dst).tolist(), np.asarray(twin_dst).tolist()) == ([2], [3])


def test_a_wrong_call_is_told_the_parameters():
    assert list(inspect.signature(armcl.NEStackLayer.validate).parameters) == ["input", "axis", "output"]
    with refused(TypeError, "NETile.configure takes (input, output, multiples)"):
        armcl.NETile().configure(Tensor(), Tensor())


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("F32", 0.1, np.float32(0.1)),
        ("F16", 65510, np.float16(65504)),
        ("BFLOAT16", 1 + 2**-8, np.uint16(0x3F80)),
        ("BFLOAT16", 1 + 2**-8 + 2**-40, np.uint16(0x3F81)),
        ("BFLOAT16", -np.inf, np.uint16(0xFF80)),
        ("U64", 2**64 - 1, np.uint64(2**64 - 1)),
        ("S8", np.float32(-128), np.int8(-128)),
    ],
)
def test_a_value_is_rounded_once_for_a_float_and_exact_for_an_integer(dtype, value, stored):
    NE.run("Fill", tensor := declared(make_info((3,), dtype)), PixelValue(value), empty=[tensor])
    assert tensor.buffer().tobytes() == stored.tobytes() * 3


def test_values_and_widths_are_checked_as_they_are_made():
    assert PixelValue(9e9, DataType.QSYMM8, QuantizationInfo(1, 5)).get() == 127
    assert PaddingList.from_numpy(np.array([[1, 2], [3, 4]])) == [(3, 4), (1, 2)]
    with refused(ValueError, "U8 cannot hold the value -1"):
        PixelValue(-1, DataType.U8)
    with refused(TypeError, "one real number, not '1'"):
        PixelValue("1")


X, BYTES, NONE = make_info((4, 3)), make_info((4, 3), "U8"), TensorInfo()
CODES = make_info((4, 3), "QASYMM8", quant=(1, 0))
SCALED = [make_info((1, 1, 2), "QASYMM8", quant=(scales, [0, 1])) for scales in ([1, 2], [3, 4])]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ConcatenateLayer", ([], NONE, 0), "inputs_vector is empty"),
        ("ConcatenateLayer", (X, NONE, 0), "inputs_vector must be a list"),
        ("ConcatenateLayer", ([X, X, make_info((4, 2))], NONE, 0), "inputs_vector[2] is TensorShape(4, 2)"),
        ("ConcatenateLayer", ([X, BYTES], NONE, 0), "inputs_vector[1] has elements of 1 x U8"),
        ("ConcatenateLayer", ([X, NONE], NONE, 0), "inputs_vector[1] has data type UNKNOWN"),
        ("ConcatenateLayer", ([X, X], X, 0), "must be TensorShape(8, 3)"),
        ("ConcatenateLayer", ([X, X], NONE, 6), "axis 6 is out of range"),
        ("ConcatenateLayer", (SCALED, NONE, 0), "every input must have the same scales"),
        ("ConcatenateLayer", ([CODES], make_info((4, 3), "QASYMM8"), 0), "output has no scale"),
        ("StackLayer", ([X, make_info((4,))], 0, NONE), "input[1] is TensorShape(4)"),
        ("StackLayer", ([make_info((2,) * 6)] * 2, 0, NONE), "at most 6"),
        ("PadLayer", (X, NONE, [(0, 0), (1, -1)]), "padding[1] must be at least 0, not -1"),
        ("PadLayer", (X, NONE, [1, 1]), "pairs (before, after)"),
        ("PadLayer", (BYTES, NONE, [(1, 1)], 256), "U8 cannot hold the value 256"),
        ("PadLayer", (SCALED[0], NONE, [(1, 1)]), "no one value means zero"),
        ("PadLayer", (make_info((0,)), NONE, [(1, 1)], 0, 1), "no element to mirror"),
        ("Fill", (BYTES, PixelValue(0.5)), "U8 cannot hold the value 0.5"),
        ("Fill", (X, -1e39), "F32 cannot hold the value -1e+39"),
        ("Fill", (BYTES, np.nan), "U8 cannot hold the value nan"),
        ("Fill", (X, 0, make_window((0, 5))), "must lie within TensorShape(4, 3)"),
        ("Copy", (X, X, make_window((0, 4))), "must cover TensorShape(4, 3)"),
        ("Split", (X, [NONE] * 3, 0), "3 equal parts do not make up"),
        ("Split", (X, [make_info((1, 3))] * 2, 0), "extents [1, 1] do not make up"),
        ("Split", (X, [make_info((2, 3)), make_info((2, 3), "U8")], 0), "outputs[1] has elements of 1 x U8"),
        ("Unstack", (X, [NONE, X], 0), "output_vector[1] is TensorShape(4, 3)"),
        ("Unstack", (X, [NONE], -3), "from -2 to 5"),
        ("Slice", (X, NONE, At(-1), At(2)), "none may be negative"),
        ("Slice", (X, NONE, (0, 0), At(2)), "Coordinates.from_numpy"),
        ("Slice", (X, NONE, At(0, 3), At()), "no element in dimension 1"),
        ("StridedSlice", (X, NONE, At(), At(), At(0)), "none may be 0"),
        ("StridedSlice", (X, NONE, At(-5), At(), At(), 0, 0, 1), "no element in dimension 0"),
        ("ReshapeLayer", (X, make_info((11,))), "a shape of 12 elements"),
        ("ReshapeLayer", (CODES, make_info((12,), "QASYMM8", quant=(2, 0))), "nothing is requantized"),
        ("Reverse", (X, NONE, make_info((1,))), "must hold U32 or S32"),
        ("Reverse", (X, NONE, make_info((1, 2), "U32")), "must be 1-D"),
        ("Tile", (X, NONE, [1, 0]), "multiples[1] must be at least 1"),
        ("Tile", (X, NONE, 2), "a list of 1 to 6 counts"),
        ("Transpose", (X, X), "must be TensorShape(3, 4)"),
        ("SpaceToDepthLayer", (X, NONE, 2), "HEIGHT as NCHW is 3, but that must be a multiple of 2"),
        ("DepthToSpaceLayer", (make_info((1, 1, 6)), NONE, 2), "multiple of 4"),
        ("ChannelShuffleLayer", (make_info((1, 1, 6)), NONE, 4), "multiple of 4"),
    ],
)
def test_configure_raises_what_validate_reports_and_fills_nothing(name, arguments, message):
    made = []

    def tensors(value):
        if isinstance(value, ITensorInfo):
            made.append((declared(value), value))
            return made[-1][0]
        return [tensors(item) for item in value] if isinstance(value, list) else value

    description = NE.function(name).validate(*arguments).error_description()
    assert description.startswith(f"NE{name}.validate: ")
    assert message in description
    with refused((TypeError, ValueError), message):
        NE.function(name)().configure(*map(tensors, arguments))
    assert all(tensor.info() == info for tensor, info in made)
