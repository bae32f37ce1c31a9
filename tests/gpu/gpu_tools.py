"""The same few operations on every kind of GPU array, done without armcl's help."""

import functools
import importlib.util
import re

import numpy as np
import pytest
import views


def refused(kind, *texts):
    return pytest.raises(kind, match="(?s)" + ".*".join(map(re.escape, texts)))


@functools.cache
def has_cuda(library):
    if not importlib.util.find_spec(library):
        return False
    return importlib.import_module(library).cuda.is_available()


def needs(library):
    return pytest.mark.skipif(not has_cuda(library), reason=f"needs {library} and an NVIDIA GPU")


class OpenCL:
    """Never skipped: without pyopencl or a device, its tests fail."""

    name = "opencl"

    @property
    def queue(self):
        import armcl

        return armcl.CLScheduler.get().queue()

    def put(self, array):
        import pyopencl.array

        return pyopencl.array.to_device(self.queue, np.array(array, order="C"))

    def empty(self, nbytes):
        import pyopencl.array

        return pyopencl.array.empty(self.queue, nbytes, np.uint8)

    def get(self, array):
        return array.get()

    def over(self, raw, view, dtype=None):
        import pyopencl.array

        dtype = dtype or f"V{view.itemsize}"
        where = {"data": raw.base_data, "offset": view.offset, "strides": view.strides, "events": raw.events}
        return pyopencl.array.Array(raw.queue, view.shape, dtype, **where)

    def write(self, raw, start, values):
        raw[start : start + len(values)].set(values)


class CuPy:
    name = "cupy"

    def put(self, array):
        import cupy

        return cupy.asarray(np.array(array, order="C"))

    def empty(self, nbytes):
        import cupy

        return cupy.empty(nbytes, np.uint8)

    def get(self, array):
        return array.get(order="A")

    def over(self, raw, view, dtype=None):
        import cupy

        return cupy.ndarray(view.shape, dtype or f"V{view.itemsize}", raw.data + view.offset, view.strides)

    def write(self, raw, start, values):
        raw[start : start + len(values)].set(values)


class Torch:
    name = "torch"

    def put(self, array):
        import torch

        return torch.from_numpy(np.array(array, order="C")).cuda()

    def get(self, array):
        return array.cpu().numpy()


OPENCL, CUPY, TORCH = OpenCL(), CuPy(), Torch()
RAW = [pytest.param(OPENCL, id="opencl"), pytest.param(CUPY, id="cupy", marks=needs("cupy"))]
ALL = [*RAW, pytest.param(TORCH, id="torch", marks=needs("torch"))]


def on(gpu, copy, src, dst):
    """`views.check` for a `copy(x, out)` on a device: both buffers travel whole, guard bytes and all."""
    before, expected = src.buffer(1), dst.buffer(2)
    x, out = gpu.put(before), gpu.put(expected)
    dst.over(expected)[...] = src.over(before)
    copy(gpu.over(x, src), gpu.over(out, dst))
    got = gpu.get(out)
    assert np.array_equal(got, expected), (
        f"bytes differ at {np.flatnonzero(got != expected)[:8] - dst.offset}"
    )
    assert np.array_equal(gpu.get(x), before)


def transposition(shape, axes, itemsize, src_shift=0, dst_shift=0):
    """Dense views of a source and of its permuted copy, both in the result's order of axes."""
    result = [shape[axis] for axis in axes]
    src = views.view(result, itemsize, order=list(np.argsort(axes)), shift=src_shift)
    return src, views.view(result, itemsize, shift=dst_shift)


def bare(view):
    """Without guard bytes, so that the elements touch both ends of the buffer."""
    low = sum((n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True) if stride < 0)
    high = sum((n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True) if stride > 0)
    shift = (view.offset + low) % 16
    return view._replace(offset=shift - low, nbytes=shift + high - low + view.itemsize)
