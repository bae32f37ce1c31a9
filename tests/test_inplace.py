"""`permute_inplace`: every method against NumPy, its memory, interruptions and refusals."""

import array
import gc
import math
import signal
import time
import timeit
import tracemalloc
from contextlib import ExitStack
from itertools import permutations
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from views import itemsizes, noise, same_bits, shapes, view

import armcl
from armcl._cpu.inplace import pages as inplace_pages
from armcl._cpu.inplace import reordering as inplace
from armcl._cpu.inplace import shapes as inplace_shapes
from armcl._cpu.runtime import threads
from armcl._functions.inplace import _copy
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

# (the method that it takes, shape, element size, axes)
LARGE = [
    ("orbits", (1501, 1501), 4, (1, 0)),
    ("orbits", (181, 181, 181), 1, (2, 1, 0)),
    ("orbits", (29, 29, 29, 29), 8, (1, 3, 0, 2)),
    ("orbits", (700, 50, 61, 3), 1, (0, 3, 1, 2)),
    ("orbits", (1301, 1301, 3), 1, (1, 0, 2)),
    ("runs", (97, 211, 80), 4, (1, 0, 2)),
    ("runs", (3,) * 9, 256, (4, 1, 2, 0, 6, 8, 5, 3, 7)),
    ("sweep", (1009, 2003), 4, (1, 0)),
    ("sweep", (2_000_003, 3), 1, (1, 0)),
    ("sweep", (2, 700_001), 4, (1, 0)),
    ("sweep", (131, 257, 199), 1, (2, 1, 0)),
    ("sweep", (11, 13, 17, 19, 23), 8, (3, 0, 4, 2, 1)),
    ("orbits", (3, 2), 1_000_003, (1, 0)),
]


def check(shape, itemsize, axes, order="C", shift=0):
    """The array's bytes must become those of NumPy's copy, and no byte around them may change."""
    where = view(shape, itemsize, range(len(shape))[:: 1 if order == "C" else -1], shift=shift)
    got, expected = where.buffer(1), where.buffer(1)
    x = where.over(got)
    moved = x.transpose(axes).tobytes()
    expected[where.offset :][: x.nbytes] = np.frombuffer(moved, np.uint8)
    result = armcl.permute_inplace(x, axes)
    assert np.array_equal(got, expected)
    assert (result.shape, result.dtype) == (x.transpose(axes).shape, x.dtype)
    assert result.flags.c_contiguous
    assert result.ctypes.data == x.ctypes.data


def prepared(x, axes):
    have = Layout(x.shape, x.strides, x.itemsize).transposed(axes)
    return inplace.Reordering(plan_copy(have, Layout.dense(have.shape, x.itemsize)), x.ctypes.data, _copy)


def on_threads(count):
    """Share the work as a machine with `count` cores would."""
    return mock.patch.object(threads, "usable", lambda wanted: min(wanted, count))


@pytest.mark.parametrize(("method", "shape", "itemsize", "axes"), LARGE)
def test_each_method_matches_numpy(method, shape, itemsize, axes):
    assert prepared(np.zeros(shape, f"V{itemsize}"), axes).method == method
    check(shape, itemsize, axes, shift=17)


@st.composite
def jobs(draw):
    itemsize = draw(itemsizes)
    shape = draw(shapes((1 << 17) // itemsize))
    if draw(st.booleans()):  # Equal extents, which make orbits.
        side = max(2, int(math.prod(shape) ** (1 / len(shape))))
        shape = tuple(draw(st.sampled_from([side, side, side, 3])) for _ in shape[:8])
    axes = draw(st.permutations(range(len(shape))))
    return shape, itemsize, axes, draw(st.sampled_from("CF")), draw(st.integers(0, 63))


@given(jobs(), st.sampled_from([512, 4096, 16384]), st.sampled_from([1, 2, 5]))
def test_any_shape_with_tiles_and_pages_scaled_down(job, tile, cores):
    sizes = {"ORBIT_TILE": tile, "LARGEST_ORBIT_TILE": 8 * tile, "SWEPT_TILE": tile, "LEAST_MEAN_TILE": 64}
    with ExitStack() as patches:
        patches.enter_context(
            mock.patch.multiple(inplace, SMALL=tile, RUN_PAGES=(24, 200), SWEPT_PAGES=(64, 256))
        )
        patches.enter_context(mock.patch.multiple(inplace_shapes, ORBIT_RUN=8, **sizes))
        patches.enter_context(mock.patch.object(inplace_pages, "CUT", 16))
        patches.enter_context(on_threads(cores))
        check(*job)


@pytest.mark.parametrize("order", "CF")
def test_every_permutation_of_a_small_array(order):
    for axes in permutations(range(4)):
        check((2, 3, 5, 7), 2, axes, order, shift=1)


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (1, 4, 1), (4, 0, 2)])
def test_arrays_with_nothing_to_move(shape):
    x = noise(shape, "f4")
    assert same_bits(armcl.permute_inplace(x, None), noise(shape, "f4").T.copy())


@pytest.mark.parametrize("dtype", [">i4", "M8[s]", "U3", "c16", [("a", "u1"), ("b", ">f8")]])
def test_dtypes_are_kept(dtype):
    result = armcl.permute_inplace(noise((4, 5, 6), dtype), np.array([-1, 0, 1], np.int8))
    assert same_bits(result, noise((4, 5, 6), dtype).transpose(2, 0, 1))


def test_a_buffer_gives_an_array_over_it():
    buffer = array.array("h", range(6))
    result = armcl.permute_inplace(memoryview(buffer).cast("B").cast("h", (2, 3)), (1, 0))
    assert buffer.tolist() == result.ravel().tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_is_rewritten(tmp_path, order):
    path, data = tmp_path / "volume.raw", noise((101, 211, 127), "u2")
    path.write_bytes(b"header!" + data.tobytes(order))
    result = armcl.permute_inplace(np.memmap(path, "u2", "r+", 7, data.shape, order), (1, 2, 0))
    result.flush()
    assert path.read_bytes() == b"header!" + data.transpose(1, 2, 0).tobytes()


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    whole = torch.arange(3 * 120).to(torch.bfloat16).reshape(3, 4, 5, 6)
    before = whole.clone()
    result = armcl.permute_inplace(whole[1].permute(2, 1, 0), (1, 2, 0))
    assert torch.equal(result, before[1].permute(1, 0, 2))
    assert result.is_contiguous()
    assert result.data_ptr() == whole[1].data_ptr()
    assert torch.equal(whole[::2], before[::2])
    assert whole._version > 0
    with pytest.raises(ValueError, match="gradient"):
        armcl.permute_inplace(torch.ones(2, 3, requires_grad=True), (1, 0))
    with pytest.raises(ValueError, match="x is a lazily conjugated"):
        armcl.permute_inplace(torch.ones(2, 3, dtype=torch.complex64).conj(), (1, 0))


@pytest.mark.parametrize("cores", [1, 64])
@pytest.mark.parametrize(
    ("shape", "itemsize", "axes"),
    [
        ((2, 160_000_001), 1, (1, 0)),
        ((106_666_661, 3), 1, (1, 0)),
        ((10_978, 9_945), 3, (1, 0)),
        ((18_000, 18_000), 1, (1, 0)),
        ((1117, 1119), 256, (1, 0)),
        ((1001, 1003, 997), 2, (2, 1, 0)),
        ((2,) * 21, 128, (*range(1, 21, 2), *range(0, 21, 2))),
        ((3,) * 12, 251, (2, 7, 6, 10, 0, 9, 11, 1, 4, 8, 5, 3)),
        ((2,) * 9 + (3,) + (2,) * 14 + (3, 2, 2), 1, range(26, -1, -1)),  # No room for many threads.
        ((5, 7), 9_000_011, (1, 0)),
    ],
)
def test_extra_memory_is_within_the_promise(shape, itemsize, axes, cores):
    x = np.zeros(shape, f"V{itemsize}")  # Never written, so it takes no memory itself.
    with on_threads(cores):
        prepared(x, axes)  # Loads the kernels.
        tracemalloc.start()
        prepared(x, axes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= max(16e6, 0.05 * x.nbytes)


@pytest.mark.parametrize(("shape", "axes"), [((30, 40), (1, 0)), *[(row[1], row[3]) for row in LARGE[::5]]])
def test_all_memory_is_taken_before_a_byte_moves(shape, axes):
    x = noise(shape, "u4")
    armcl.permute_inplace(x.copy(), axes)
    reordering = prepared(x, axes)
    assert same_bits(x, noise(shape, "u4"))
    tracemalloc.start()
    reordering.run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2048  # A few of Python's own objects.
    assert x.tobytes() == noise(shape, "u4").transpose(axes).tobytes()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize(("shape", "axes"), [((2003, 2011), (1, 0)), ((2003, 2003), (1, 0))])
def test_an_interrupt_finds_the_data_untouched_or_finished(shape, axes):
    before = noise(shape, "u4")
    after, x = before.transpose(axes).copy(), before.copy()
    whole, told = min(timeit.repeat(lambda: armcl.permute_inplace(x, axes), number=1, repeat=5)), 0
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # A finalizer or a callback of the collector would swallow the interrupt.
    try:
        for delay in np.geomspace(whole / 200, whole, 24):
            x[...], note = before, ""
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                armcl.permute_inplace(x, axes)
                time.sleep(10)
            except KeyboardInterrupt as interrupt:
                note = str(interrupt)
            finished = np.array_equal(x.reshape(after.shape), after)
            assert finished or (np.array_equal(x, before) and not note)
            told += f"x.reshape({after.shape})" in note
    finally:
        gc.enable()
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert told


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("make", "axes", "error", "message"),
    [
        (lambda x: x[:, ::2], (2, 1, 0), ValueError, r"strides \(120, 48, 4\), is contiguous in neither"),
        (lambda x: x[::-1], (2, 1, 0), ValueError, "contiguous in neither"),
        (lambda x: x.transpose(1, 0, 2), (1, 0, 2), ValueError, "contiguous in neither"),
        (read_only, (2, 1, 0), ValueError, "read-only"),
        (lambda x: x, (0, 1, 1), ValueError, "repeats 1 and omits 2"),
        (lambda x: x, "CHW", TypeError, "sequence of integers"),
        (lambda x: x.tolist(), (2, 1, 0), TypeError, "x, of type list, lends no memory"),
        (lambda x: x[0, 0, 0], (), TypeError, "x is the scalar"),
        (lambda x: x.astype(object), (2, 1, 0), TypeError, "references"),
        (np.ma.masked_array, (2, 1, 0), TypeError, "mask"),
    ],
)
def test_refusals_leave_the_data_unchanged(make, axes, error, message):
    x = noise((4, 5, 6), "u4").copy()
    with pytest.raises(error, match=f"^permute_inplace: .*{message}"):
        armcl.permute_inplace(make(x), axes)
    assert same_bits(x, noise((4, 5, 6), "u4"))


def test_a_device_array_is_refused():
    cl, arrays = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    x = arrays.to_device(cl.CommandQueue(cl.create_some_context(interactive=False)), noise((3, 4), "u4"))
    with pytest.raises(TypeError, match="only the CPU permutes in place"):
        armcl.permute_inplace(x, (1, 0))
    assert same_bits(x.get(), noise((3, 4), "u4"))


def test_the_guard_refuses_a_page_outside_the_array():
    where, holes = np.array([-1, 2, 1, 4], np.int32), np.zeros(1, np.int32)
    with pytest.raises(ValueError, match="a page reaches"):
        inplace_pages.PageMap(256, 0, where, holes, 1).check(4 * 256)
