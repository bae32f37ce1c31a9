"""What armcl learns of a processor, and how schedules follow it. The machines here are made up."""

import pytest

from armcl._cpu import machine
from armcl._cpu.machine import Machine
from armcl._cpu.pace import Pace
from armcl._cpu.schedule import make_schedule, streams
from armcl._cpu.tuning import COARSE, FINE
from armcl._cpu.walk.loops import volume
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

KB, MB = 1 << 10, 1 << 20


def plan_of(shape, itemsize, axes):
    src = Layout.dense(shape, itemsize).transposed(axes)
    return plan_copy(src, Layout.dense(src.shape, itemsize))


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([(1, "64K"), (1, "64K"), (2, "512K"), (3, "2048K")], (512 * KB, 2 * MB)),
        ([(1, "32K"), (1, "48K"), (2, "1024K")], (MB, MB)),
        ([(1, None), (1, None), (2, None)], (MB, 16 * MB)),
    ],
    ids=["three levels", "two levels", "no sizes"],
)
def test_cache_sizes_are_read_as_linux_lists_them(tmp_path, levels, expected):
    for i, (level, size) in enumerate(levels):
        (tmp_path / f"index{i}").mkdir()
        (tmp_path / f"index{i}" / "level").write_text(f"{level}\n")
        if size:
            (tmp_path / f"index{i}" / "size").write_text(f"{size}\n")
    assert machine._cache_bytes(tmp_path) == expected


def test_only_intels_cores_keep_scratch_in_the_nearest_cache():
    intel, amd, arm = {"sse2": True, "sse4a": False}, {"sse2": True, "sse4a": True}, {"neon": True}
    assert [machine._grain(features) for features in (intel, amd, arm)] == [FINE, COARSE, COARSE]
    schedule = make_schedule(plan_of((2160, 3840, 3), 1, (2, 0, 1)), Machine(64, MB, 48 * MB, 2, FINE), None)
    assert schedule.run
    assert 3 * volume(schedule.block) <= 32 * KB


def test_a_result_streams_only_if_it_is_large_for_the_shared_cache():
    plan = plan_of((720, 1280, 3), 1, (2, 0, 1))
    assert streams(plan, Machine(16, 512 * KB, 2 * MB))
    assert not streams(plan, Machine(16, 512 * KB, 32 * MB))


@pytest.mark.parametrize("private", [64 * KB, 128 * KB, 256 * KB, 512 * KB])
@pytest.mark.parametrize("shared", [2 * MB, 32 * MB], ids=["streamed", "cached"])
@pytest.mark.parametrize(
    ("shape", "itemsize", "axes"), [((720, 1280, 3), 1, (2, 0, 1)), ((1001, 999), 4, (1, 0))]
)
def test_a_block_takes_a_small_part_of_the_private_cache(shape, itemsize, axes, shared, private):
    schedule = make_schedule(plan_of(shape, itemsize, axes), Machine(16, private, shared), None)
    assert private // 16 <= volume(schedule.block) <= private // 3


@pytest.mark.parametrize("width", [16, 32, 64])
def test_a_tile_is_as_wide_as_a_register(width):
    (stage,) = make_schedule(plan_of((333, 555), 2, (1, 0)), Machine(width, MB, 32 * MB), None).stages
    assert (stage.family, stage.lanes) == ("transpose", (width // 16, width // 16))


def test_what_fits_the_private_caches_of_all_threads_stays_there():
    plan = plan_of((1500, 1500), 4, (1, 0))
    few, many = (make_schedule(plan, Machine(64, 2 * MB, 105 * MB, threads), None) for threads in (2, 16))
    assert (few.resident, few.run > 0) == (False, True)
    assert (many.resident, many.run, many.fetch) == (True, 0, (False, False))
    assert volume(many.walk) >= 4 * 16


def test_columns_that_share_a_cache_set_stream_sooner():
    zen = Machine(64, MB, 32 * MB, 2)
    assert streams(plan_of((1024, 1000), 4, (1, 0)), zen)
    assert not streams(plan_of((1000, 1024), 4, (1, 0)), zen)
    assert not streams(plan_of((1024, 200), 4, (1, 0)), zen)


def test_a_pool_that_stalls_twice_in_a_row_rests():
    pace = Pace(MB)
    for begun, seconds in enumerate((0.5, 0.0001, 0.008)):
        pace.note(2, begun, begun + seconds)
        assert not pace.alone_until
    pace.note(2, 3, 3.008)
    assert 3.05 < pace.alone_until <= 3.108


def test_a_pool_that_is_slow_but_beats_one_thread_never_rests():
    pace = Pace(MB)
    pace.note(1, 0, 0.01)
    for begun in (1, 2, 3):
        pace.note(2, begun, begun + 0.008)
    assert not pace.alone_until
