"""Sources that are neither NumPy's nor PyTorch's."""

import array

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from views import noise, same_bits

import armcl


def test_a_pillow_image_goes_in():
    pixels = noise((30, 50, 3), "u1")
    assert same_bits(armcl.to_layout(Image.fromarray(pixels), "HWC", "CHW"), pixels.transpose(2, 0, 1))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_a_jax_array_goes_in_but_is_no_destination(dtype):
    jax = pytest.importorskip("jax")
    values = np.arange(12).reshape(3, 4).astype(dtype)
    x = jax.device_put(values, jax.devices("cpu")[0])
    assert same_bits(armcl.permute(x), values.T)
    with pytest.raises((TypeError, ValueError), match=r"read-only|writable"):
        armcl.copy(values, out=x)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda data: array.array("B", data)])
def test_a_buffer_is_a_row_of_its_items(kind):
    assert same_bits(armcl.copy(kind(b"abc")), np.array([97, 98, 99], np.uint8))


def test_a_writable_buffer_is_a_destination():
    raw = bytearray(6)
    out = memoryview(raw).cast("B", (3, 2))
    assert armcl.permute(np.arange(6, dtype=np.uint8).reshape(2, 3), out=out) is out
    assert list(raw) == [0, 3, 1, 4, 2, 5]


class Exported:
    def __init__(self, values, device):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def test_dlpack_alone_is_enough():
    values = noise((4, 5), "f4")
    assert same_bits(armcl.permute(Exported(values, 1)), values.T)


def test_data_on_another_device_is_not_fetched_unasked():
    with pytest.raises(TypeError, match="device's memory"):
        armcl.permute(Exported(np.zeros(3), 10))
