"""What armcl learns of a processor, and how schedules follow it. The machines here are made up."""

import pytest

from armcl._cpu import machine
from armcl._cpu.machine import Machine
from armcl._cpu.schedule.costs import choose
from armcl._cpu.tuning import INTEL, ZEN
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
        (tmp_path / f"index{i}" / "level").write_text(f"{level}\n", encoding="utf-8")
        if size:
            (tmp_path / f"index{i}" / "size").write_text(f"{size}\n", encoding="utf-8")
    assert machine._cache_bytes(tmp_path) == expected


def chosen(shape, itemsize, axes, *facts):
    return choose(plan_of(shape, itemsize, axes), Machine(*facts), 16)[0]


def streams(schedule):
    return bool(schedule.run or schedule.from_registers)


def test_only_intels_cores_get_intels_tuning():
    intel, amd, arm = {"sse2": True, "sse4a": False}, {"sse2": True, "sse4a": True}, {"neon": True}
    assert [machine._tuning(features) for features in (intel, amd, arm)] == [INTEL, ZEN, ZEN]


def test_a_result_streams_only_if_it_is_large_for_the_shared_cache():
    frame = (720, 1280, 3), 1, (2, 0, 1)
    assert streams(chosen(*frame, 16, 512 * KB, 2 * MB))
    assert not streams(chosen(*frame, 16, 512 * KB, 32 * MB))


@pytest.mark.parametrize("tuning", [ZEN, INTEL], ids=["zen", "intel"])
def test_a_result_far_beyond_the_caches_streams(tuning):
    assert streams(chosen((7001, 7003), 4, (1, 0), 32, MB, 32 * MB, 2, tuning))


@pytest.mark.parametrize("private", [64 * KB, 128 * KB, 256 * KB, 512 * KB])
@pytest.mark.parametrize("shared", [2 * MB, 32 * MB], ids=["streamed", "cached"])
@pytest.mark.parametrize(
    ("shape", "itemsize", "axes"), [((720, 1280, 3), 1, (2, 0, 1)), ((1001, 999), 4, (1, 0))]
)
def test_a_block_takes_a_small_part_of_the_private_cache(shape, itemsize, axes, shared, private):
    assert 4 * KB <= volume(chosen(shape, itemsize, axes, 16, private, shared).block) <= private // 3


@pytest.mark.parametrize("width", [16, 32, 64])
def test_a_tile_is_as_wide_as_a_register(width):
    (stage,) = chosen((333, 555), 2, (1, 0), width, MB, 32 * MB).stages
    assert (stage.name, stage.lanes) == ("transpose", (width // 16, width // 16))


def test_what_fits_the_private_caches_of_all_threads_stays_there():
    few, many = (chosen((1500, 1500), 4, (1, 0), 64, 2 * MB, 105 * MB, n, INTEL) for n in (2, 16))
    assert (streams(few), streams(many)) == (True, False)
    assert volume(many.walk) >= 4 * 16


def test_columns_that_share_a_cache_set_stream_sooner():
    zen = 64, MB, 32 * MB, 2
    assert streams(chosen((1024, 1000), 4, (1, 0), *zen))
    assert not streams(chosen((1000, 1001), 4, (1, 0), *zen))
    assert not streams(chosen((1024, 200), 4, (1, 0), *zen))
