"""What armcl learns of a processor, and how schedules follow it. The machines here are made up."""

import pytest

from armcl._cpu import machine
from armcl._cpu.machine import Machine
from armcl._cpu.schedule import make_schedule, streams
from armcl._cpu.steps import volume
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
