"""Every kernel family against NumPy, with small arrays sent down the paths of large ones."""

import itertools
import math
import sys

import numpy as np
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st
from schedules import every_way, runner
from views import check, copies, guarded, shapes, view, views

from armcl._cpu.isa import ISA
from armcl._plan.layout import Layout

protects_pages = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


@pytest.fixture
def shuffles(monkeypatch):
    schedules.prefer_shuffles(monkeypatch)


def permuted(shape, itemsize, axes, shift=16, **source):
    return view(shape, itemsize, **source), view(shape, itemsize, order=axes, shift=shift)


@every_way
@given(copies(), st.sampled_from([1, 2]))
def test_any_copy_matches_numpy_and_writes_nothing_else(way, pair, threads):
    check(runner(way, threads), *pair)


@every_way
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("size", range(1, 9))
def test_tiles_cover_sides_around_every_register_length(shuffles, way, threads, size):
    seen = set()
    for rows in (16, 17, 31, 63, 64, 65, 130, 301):
        for columns in (16, 19, 64, 65, 129, 300):
            check(runner(way, threads, seen), *permuted((3, rows, columns), size, (0, 2, 1)))
    assert "transpose" in seen


@every_way
@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_are_woven_and_unwoven_at_every_length(shuffles, way, size, channels):
    packing, unpacking = set(), set()
    for pixels in (16, 17, 63, 64, 65, 200, 4099, 20001):
        for threads in (1, 2):
            check(runner(way, threads, packing), *permuted((5, channels, pixels), size, (0, 2, 1)))
            check(runner(way, threads, unpacking), *permuted((5, pixels, channels), size, (0, 2, 1)))
        check(runner(way, 1), *permuted((5, pixels, channels), size, (0, 2, 1), signs=(1, 1, -1)))
    assert "interleave" in packing
    assert "deinterleave" in unpacking


@every_way
@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_three_channels_of_four_are_unwoven_at_every_length(shuffles, way, size):
    seen = set()
    for pixels, sign in itertools.product((16, 17, 18, 64, 65, 66, 129, 513, 683, 2049, 20001), (1, -1)):
        shape = (2 + 3000 // pixels, pixels, 3)
        pair = permuted(shape, size, (0, 2, 1), gaps=(24, size, 0), signs=(1, 1, sign))
        check(runner(way, 2, seen), *pair)
    assert "deinterleave" in seen


@every_way
@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("step", [-1, 0, 2, 3, 4])
def test_stepped_reversed_and_broadcast_rows_are_packed_at_every_length(shuffles, way, size, step):
    seen = set()
    for count in (16, 17, 18, 33, 64, 65, 66, 777, 1153, 30001):
        shape = (2 + 9000 // count, count)
        src = view(shape, size, gaps=(24, max(step - 1, 0) * size), signs=(1, min(step, 1)))
        check(runner(way, 2, seen), src, view(shape, size, gaps=(count % 2, 0)))
    assert "pick" in seen


@every_way
@pytest.mark.parametrize("threads", [1, 2])
def test_shared_runs_of_every_length_are_moved_whole(way, threads):
    seen = set()
    for run in (*range(9, 70), 127, 128, 129, 191, 192, 1000, 2047, 2048, 2049, 9000):
        check(runner(way, threads, seen), *permuted((23, 11, run), 1, (1, 0, 2), shift=run % 64))
    assert "runs" in seen


@every_way
@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_many_tiny_axes_are_shuffled_in_registers(way, size):
    rng, seen = np.random.default_rng(size), set()
    for shape in [(2,) * 16, (3,) * 10, (2, 3, 4, 5, 2, 3, 4, 5, 2)] * 8:
        check(runner(way, 2, seen), *permuted(shape, size, rng.permutation(len(shape)).tolist()))
    assert "transpose" in seen
    assert size > 2 or {"transpose+transpose", "shuffle"} & seen


@pytest.mark.skipif(not ISA.permutes_bytes, reason="needs AVX-512 VBMI")
@every_way
@pytest.mark.parametrize("size", [1, 2, 3])
def test_short_axes_and_odd_channels_go_through_byte_permutes(shuffles, way, size):
    seen = set()
    for shape, axes in [
        ((31, 41, 7, 3), (1, 0, 3, 2)),
        ((9, 50, 3, 5, 2), (1, 0, 4, 3, 2)),
        ((3, 5, 4001), (0, 2, 1)),
        ((3, 4001, 7), (0, 2, 1)),
    ]:
        for sign in (1, -1):
            pair = permuted(shape, size, axes, signs=(1,) * (len(shape) - 1) + (sign,))
            check(runner(way, 2, seen), *pair)
            if sys.platform != "win32":
                check_beside_pages(runner(way, 1), pair, at_end=sign > 0)
    assert "shuffle" in seen


@every_way
@pytest.mark.parametrize("shift", range(0, 64, 7))
def test_pitched_rows_keep_their_gaps_at_every_alignment(way, shift):
    for width in (15, 16, 17, 40, 333):
        src, dst = view((90, width), 4, order=(1, 0)), view((90, width), 4, gaps=(5, 0), shift=shift)
        check(runner(way, 2), src, dst)


def check_beside_pages(run, pair, at_end):
    """Guard bytes cannot see a stray read. A page that allows no access can."""
    arrays = []
    for side in pair:
        low, high = Layout(side.shape, side.strides, side.itemsize).span()
        pages = guarded(high - low)
        pages[:] = np.random.default_rng(len(arrays)).integers(0, 256, pages.size, np.uint8)
        arrays.append(side._replace(offset=pages.size - high if at_end else -low).over(pages))
    run(*arrays)
    assert arrays[0].tobytes() == arrays[1].tobytes()


@protects_pages
@every_way
@given(copies(1 << 16), st.booleans())
def test_no_kernel_touches_the_page_beside_an_array(way, pair, at_end):
    check_beside_pages(runner(way, 2), pair, at_end)


@protects_pages
@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("step", [-1, 0, 2, 3, 4])
def test_a_picked_row_is_read_only_from_its_first_element_to_its_last(shuffles, size, step):
    seen = set()
    for count in (*range(2, 20), 31, 32, 33, 34, 63, 64, 65, 66, 128, 129):
        shape = (2 + 5000 // count, count)
        src = view(shape, size, gaps=(24, max(step - 1, 0) * size), signs=(1, min(step, 1)))
        for at_end in (False, True):
            check_beside_pages(runner("cached", 1, seen), (src, view(shape, size, gaps=(8, 0))), at_end)
    assert "pick" in seen


@every_way
def test_a_schedule_that_reaches_too_far_never_runs(way):
    plan = schedules.plan_of(np.zeros((640, 500), np.float32).T, np.empty((500, 640), np.float32))
    schedule = schedules.forced(plan, way, 0)
    assert way == "guessed" or schedules.way_of(schedule) == way
    longer = [schedule.walk[0]._replace(extent=schedule.walk[0].extent + 1), *schedule.walk[1:]]
    with pytest.raises(ValueError, match="reaches bytes"):
        schedules.launches(plan, schedule._replace(walk=longer))


@given(st.data(), st.sampled_from([1, 2, 4, 4, 8, 16, 48, 64, 192]), st.sampled_from([1, 2]))
def test_lines_streamed_from_registers_land_right_at_every_alignment(data, size, threads):
    """Dense results whose rows are whole lines; the source is any view."""
    inner = data.draw(st.integers(1, 5)) * 64 // math.gcd(64, size)
    shape = (*data.draw(shapes((1 << 19) // (size * inner))), inner)
    shift = data.draw(st.integers(0, 63)) // min(size, 16) * min(size, 16)
    check(runner("registers", threads), data.draw(views(shape, size, True)), view(shape, size, shift=shift))


@pytest.mark.parametrize("shift", [0, 16, 32, 48])
@pytest.mark.parametrize("size", [4, 8, 16, 80])
def test_every_order_of_four_axes_carries_the_right_rows(shift, size):
    seen = set()
    for axes in itertools.permutations(range(4)):
        for signs in (None, (1, -1, 1, -1)):
            pair = permuted((48, 3, 16, 32), size, axes, shift=shift, signs=signs)
            check(runner("registers", 2, seen), *pair)
    assert "streamed transpose" in seen


@pytest.mark.parametrize("way", ["cached", "prefetched", "scratch"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_rows_that_share_a_cache_set_are_gathered_first(way, size):
    seen = set()
    for rows, signs in itertools.product(range(601, 607), (None, (-1, 1), (1, -1))):
        check(runner(way, 2, seen), *permuted((rows, 4096 // size), size, (1, 0), signs=signs))
    assert "runs+transpose" in seen
