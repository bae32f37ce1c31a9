"""Tests of ACL's functions that the NE and the CL classes both pass. Each takes a `device` fixture."""

import numpy as np
import pytest
from acl_tools import make_info, make_window, refused
from movements import Device

from armcl import (
    Coordinates,
    DataType,
    PaddingMode,
    PixelValue,
    QuantizationInfo,
    SubTensor,
    TensorShape,
)


def part(tensor, start, count):
    return SubTensor(tensor, TensorShape(count), Coordinates(start))


class OnEitherDevice:
    device: Device

    @pytest.mark.parametrize(
        ("values", "widths", "mode", "expected"),
        [
            ([1, 2, 3], (1, 7), "REFLECT", [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]),
            ([1, 2, 3], (1, 7), "SYMMETRIC", [1, 1, 2, 3, 3, 2, 1, 1, 2, 3, 3]),
            ([9], (2, 2), "REFLECT", [9] * 5),
            ([9], (2, 2), "SYMMETRIC", [9] * 5),
        ],
    )
    def test_a_mirror_may_be_wider_than_the_input(self, values, widths, mode, expected):
        src = self.device.holding(values)
        assert (
            self.device.result("PadLayer", src, [widths], PixelValue(), PaddingMode[mode]).tolist()
            == expected
        )

    @pytest.mark.parametrize(
        ("given", "code"),
        [
            ((), 128),
            ((PixelValue(),), 128),
            ((PixelValue(0),), 0),
            ((PixelValue(1.0, DataType.QASYMM8, QuantizationInfo(0.5, 128)),), 130),
        ],
    )
    def test_quantized_data_is_padded_with_the_code_for_zero_by_default(self, given, code):
        src = self.device.holding([130], "QASYMM8", quant=(0.5, 128))
        assert self.device.result("PadLayer", src, [(1, 1)], *given).tolist() == [code, 130, code]

    def test_joined_inputs_are_requantized_for_the_output(self):
        device = self.device
        inputs = [device.holding([10, 20], "QASYMM8", quant=quant) for quant in ((1, 0), (0.5, 0))]
        assert device.result("ConcatenateLayer", inputs, 0).tolist() == [10, 20, 5, 10]
        device.run(
            "StackLayer", inputs, 0, output := device.holding([[0, 0]] * 2, "QASYMM8", quant=(0.25, 3))
        )
        assert device.values(output).tolist() == [[43, 23], [83, 43]]

    def test_an_input_without_elements_is_joined_or_padded(self):
        nothing = self.device.declare(make_info((0,), "U8"))
        assert self.device.result("ConcatenateLayer", [nothing, self.device.holding([4])], 0).tolist() == [4]
        assert self.device.result("PadLayer", nothing, [(1, 1)], 5).tolist() == [5, 5]
        assert self.device.result("Tile", nothing, [2]).size == 0

    @pytest.mark.parametrize(
        ("name", "arguments", "expected"),
        [
            ("ConcatenateLayer", lambda x: ([part(x, 4, 2), part(x, 0, 4)], x, 0), [4, 5, 0, 1, 2, 3]),
            ("Split", lambda x: (x, [part(x, 4, 2), part(x, 0, 4)], 0), [2, 3, 4, 5, 0, 1]),
            ("PadLayer", lambda x: (part(x, 0, 4), x, [(1, 1)], 9), [9, 0, 1, 2, 3, 9]),
            ("PadLayer", lambda x: (part(x, 3, 3), x, [(2, 1)], 0, 1), [5, 4, 3, 4, 5, 4]),
            ("Tile", lambda x: (part(x, 2, 3), x, [2]), [2, 3, 4, 2, 3, 4]),
            ("Copy", lambda x: (part(x, 0, 5), x, make_window((1, 6))), [0, 0, 1, 2, 3, 4]),
            ("Fill", lambda x: (x, 7, make_window((1, 3))), [0, 7, 7, 3, 4, 5]),
        ],
    )
    def test_inputs_that_overlap_an_output_are_read_first(self, name, arguments, expected):
        self.device.run(name, *arguments(x := self.device.holding(range(6))))
        assert self.device.values(x).tolist() == expected

    def test_each_run_reads_the_axes_to_reverse(self):
        device, a = self.device, np.arange(6).reshape(2, 3)
        src, dst, axis = device.holding(a), device.holding(a), device.holding([0], "S32")
        function = device.run("Reverse", src, dst, axis)
        assert np.array_equal(device.values(dst), a[:, ::-1])
        device.bytes_of(axis, np.int32([1]).view(np.uint8))
        function.run()
        device.bytes_of(axis, np.int32([-3]).view(np.uint8))
        with refused(ValueError, "axis holds [-3]"):
            function.run()
        assert np.array_equal(device.values(dst), a[::-1])

    def test_an_input_without_memory_is_named_and_nothing_is_written(self):
        inputs, output = [self.device.holding([1]), self.device.declare(make_info((1,), "U8"))], [7, 7]
        with refused(RuntimeError, "inputs_vector[1] has no memory"):
            self.device.run("ConcatenateLayer", inputs, output := self.device.holding(output), 0)
        assert self.device.values(output).tolist() == [7, 7]

    def test_each_channel_of_an_element_is_filled(self):
        tensor = self.device.declare(make_info((2,), "S16", channels=3))
        self.device.run("Fill", tensor, PixelValue(-2), empty=[tensor])
        assert self.device.values(tensor).tolist() == [[-2] * 3] * 2

    def test_scales_for_many_channels_go_there_and_back(self):
        device, scales = self.device, np.arange(1, 81) / 4
        codes = (np.arange(480) % 200 - 100).reshape(80, 2, 3)
        src = device.holding(codes, "QSYMM8_PER_CHANNEL", quant=(scales,), padding=(1, 0, 0, 1))
        real = device.result("DequantizationLayer", src)
        assert np.array_equal(real, codes * scales[:, None, None])
        back = device.holding(codes * 0, "QSYMM8_PER_CHANNEL", quant=(scales,))
        device.run("QuantizationLayer", device.holding(real, "F32"), back)
        assert np.array_equal(device.values(back), codes)

    def test_a_saturating_cast_clamps(self):
        self.device.run(
            "Cast", self.device.holding([-5, 5, 300], "S16"), dst := self.device.holding([1] * 3), 1
        )
        assert self.device.values(dst).tolist() == [0, 5, 255]

    @pytest.mark.parametrize(
        ("have", "values", "want", "expected"),
        [
            ("F32", [1.9, -1.9, 127.9, 300, -300, np.nan, np.inf], "S8", [1, -1, 127, 127, -128, 0, 127]),
            ("S32", [-1, 256, 300], "U8", [255, 0, 44]),
            ("S8", [-1, 5], "U64", [2**64 - 1, 5]),
        ],
    )
    def test_a_wrapping_cast_keeps_low_bits_and_truncates_floats(self, have, values, want, expected):
        dst = self.device.holding([3] * len(values), want)
        self.device.run("Cast", self.device.holding(values, have), dst, 0)
        assert self.device.values(dst).tolist() == expected
