"""Build ACL's objects from plain values, and see their memory without armcl's help."""

import re

import numpy as np
import pytest
from hypothesis import strategies as st

from armcl import (
    Coordinates,
    DataType,
    ITensorPack,
    PaddingSize,
    QuantizationInfo,
    Tensor,
    TensorInfo,
    TensorShape,
    TensorType,
    ValidRegion,
    Window,
)

SIZES = {"U8": 1, "F16": 2, "BFLOAT16": 2, "F32": 4, "F64": 8}


def refused(kind, *texts):
    return pytest.raises(kind, match=".*".join(map(re.escape, texts)))


def make_info(shape, dtype="F32", channels=1, padding=None, quant=None, valid_region=None):
    info = TensorInfo(TensorShape(*shape), channels, DataType[dtype])
    if padding:
        info.extend_padding(PaddingSize(*padding))
    if quant:
        info.set_quantization_info(QuantizationInfo(*quant))
    if valid_region:
        info.set_valid_region(make_region(**valid_region))
    return info


def make_region(anchor, shape):
    return ValidRegion(Coordinates(*anchor), TensorShape(*shape))


def make_window(*ranges):
    window = Window()
    for d, values in enumerate(ranges):
        window.set(d, Window.Dimension(*values))
    return window


def ranges_of(window):
    ranges = [[part.start(), part.end(), part.step()] for part in window]
    while len(ranges) > 1 and ranges[-1] == [0, 1, 1]:
        ranges.pop()
    return ranges


def filled(tensor, value=None):
    """Allocate, and set every byte to `value`, or byte k to k % 251."""
    tensor.allocator().allocate()
    if tensor.buffer() is not None:
        tensor.buffer()[:] = np.arange(tensor.buffer().size) % 251 if value is None else value
    return tensor


def declared(info):
    tensor = Tensor()
    tensor.allocator().init(info)
    return tensor


def make_tensor(*description, value=None, **more):
    return filled(declared(make_info(*description, **more)), value)


def pack(src, dst):
    return ITensorPack({TensorType.ACL_SRC: src, TensorType.ACL_DST: dst})


def elements(buffer, shape, size, padding):
    """The elements of a padded buffer by slicing alone: six axes in NumPy order, then the bytes of each."""
    width, height, *outer = (*shape, 1, 1, 1, 1, 1, 1)[:6]
    top, right, bottom, left = padding
    planes = buffer.reshape(*outer[::-1], top + height + bottom, left + width + right, size)
    return planes[..., top : top + height, left : left + width, :]


def numpy_axes(perm, rank):
    entries = [*perm, *range(len(perm), rank)]
    return [rank - 1 - entries[rank - 1 - k] for k in range(rank)]


shapes = st.lists(st.integers(1, 5), min_size=1, max_size=6)
paddings = st.tuples(*[st.integers(0, 3)] * 4)
perms = st.integers(0, 6).flatmap(lambda n: st.permutations(range(n)))
