"""Arrays with awkward strides inside buffers whose every other byte is watched."""

import ctypes
import math
import mmap
import sys
from ctypes import CDLL, c_size_t
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

GUARD = 192


class View(NamedTuple):
    """Where an array lies in a buffer. `offset` is that of its first element."""

    shape: tuple
    strides: tuple
    itemsize: int
    offset: int
    nbytes: int

    def buffer(self, seed):
        """Random bytes that begin on a cache line, so that `offset` alone decides alignment."""
        raw = np.empty(self.nbytes + 64, np.uint8)
        aligned = raw[-raw.ctypes.data % 64 :][: self.nbytes]
        aligned[:] = noise(aligned.shape, np.uint8, seed)
        return aligned

    def over(self, buffer):
        return np.ndarray(self.shape, f"V{self.itemsize}", buffer, self.offset, self.strides)


def view(shape, itemsize, order=None, gaps=None, signs=None, shift=0):
    """Axes lie in `order`, outermost first, with `gaps` bytes after each step. `signs` flip or zero them."""
    rank = len(shape)
    order, gaps, signs = order or range(rank), gaps or [0] * rank, signs or [1] * rank
    strides, step, offset = [0] * rank, itemsize, GUARD + shift
    for axis in reversed(order):
        if signs[axis]:
            step += gaps[axis]
            strides[axis] = step * signs[axis]
            offset += step * max(shape[axis] - 1, 0) * (signs[axis] < 0)
            step *= max(shape[axis], 1)
    return View(tuple(shape), tuple(strides), itemsize, offset, step + 2 * GUARD + shift)


itemsizes = st.sampled_from([1, 1, 1, 2, 2, 3, 4, 4, 4, 5, 6, 7, 8, 8, 12, 16, 24, 33, 64, 100, 200])
_extents = st.one_of(
    st.integers(1, 4),
    st.integers(2, 20),
    st.sampled_from([15, 16, 17, 31, 32, 33, 49, 63, 64, 65, 127, 128, 129]),
    st.integers(20, 700),
)


@st.composite
def shapes(draw, elements):
    """Up to 14 axes, as near to `elements` in all as the draws allow."""
    tiny = draw(st.integers(0, 5)) == 0
    rank = draw(st.integers(6, 14) if tiny else st.integers(2, 6))
    shape = []
    for _ in range(rank):
        shape.append(min(draw(st.integers(2, 4) if tiny else _extents), elements // math.prod(shape)))
    if draw(st.booleans()):
        shape[0] *= elements // math.prod(shape)
    return tuple(draw(st.permutations(shape)))


@st.composite
def views(draw, shape, itemsize, broadcast):
    def each(*values):
        return [draw(st.sampled_from(values)) for _ in shape] if draw(st.integers(0, 2)) == 2 else None

    return view(
        shape,
        itemsize,
        order=draw(st.permutations(range(len(shape)))),
        gaps=each(0, 0, 0, 1, itemsize, 3 * itemsize, 24),
        signs=each(1, 1, 1, -1, -1, 0 if broadcast else 1),
        shift=draw(st.integers(0, 63)),
    )


@st.composite
def copies(draw, nbytes=1 << 18):
    """A source and a destination of one shape."""
    itemsize = draw(itemsizes)
    shape = draw(shapes(nbytes // itemsize))
    return draw(views(shape, itemsize, True)), draw(views(shape, itemsize, False))


def check(copy, src, dst):
    """`copy(x, out)` must leave both buffers as NumPy's assignment does."""
    before, got, expected = src.buffer(1), dst.buffer(2), dst.buffer(2)
    dst.over(expected)[...] = src.over(before)
    copy(src.over(before), dst.over(got))
    assert np.array_equal(got, expected), (
        f"bytes differ at {np.flatnonzero(got != expected)[:8] - dst.offset}"
    )
    assert np.array_equal(before, src.buffer(1))


def noise(shape, dtype, seed=0):
    """Random bits, NaN payloads and all."""
    dtype = np.dtype(dtype)
    nbytes = math.prod(shape) * dtype.itemsize
    words = np.random.PCG64(seed).random_raw(nbytes // 8 + 1)
    return words.view(np.uint8)[:nbytes].view(dtype).reshape(shape)


def same_bits(got, expected):
    return got.shape == expected.shape and got.dtype == expected.dtype and got.tobytes() == expected.tobytes()


def shifted(export, offset):
    """A `__dlpack__` whose array begins `offset` bytes on, by way of DLPack's `byte_offset`."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)

    def shifting(max_version=None, **options):
        capsule = export(**options)
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint64.from_address(tensor + 40).value += offset
        return capsule

    return shifting


def guarded(nbytes):
    """Whole pages that hold `nbytes`, between two that allow no access."""
    usable = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + usable):
        assert CDLL(None).mprotect(c_size_t(pages.ctypes.data + start), c_size_t(mmap.PAGESIZE), 0) == 0
    return pages[mmap.PAGESIZE : mmap.PAGESIZE + usable]


def beside_a_page(array, at_end):
    """A dense copy that ends where a page that allows no access begins, or begins where one ends."""
    if sys.platform == "win32":
        return array.copy()
    pages = guarded(array.nbytes)
    copy = np.ndarray(array.shape, array.dtype, pages, (pages.size - array.nbytes) * at_end)
    copy[...] = array
    return copy
