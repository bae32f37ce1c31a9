"""What armcl learns of a processor, and how first choices follow it. The machines here are made up."""

import struct

import pytest

from armcl._cpu import caches
from armcl._cpu.caches import Caches
from armcl._cpu.machine import HOST, Machine
from armcl._cpu.schedule.candidates import first_choice
from armcl._cpu.walk.loops import volume
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

KB, MB = 1 << 10, 1 << 20


def plan_of(shape, itemsize, axes):
    src = Layout.dense(shape, itemsize).transposed(axes)
    return plan_copy(src, Layout.dense(src.shape, itemsize))


def write_cpu(folder, levels, **facts):
    files = {name.replace("__", "/"): value for name, value in facts.items()}
    for i, (level, size, line, sharers) in enumerate(levels):
        own = {"level": level, "size": size, "coherency_line_size": line, "shared_cpu_map": sharers}
        files |= {f"cache/index{i}/{name}": value for name, value in own.items() if value}
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([(1, "64K", 64, "1"), (2, "512K", 64, "1"), (3, "2048K", 64, "f")], (512 * KB, 2 * MB, 64)),
        ([(1, "32K", 64, "1"), (2, "1024K", 128, "00000000,0000000f")], (256 * KB, MB, 128)),
        ([(1, None, None, None), (2, None, None, None)], Caches()),
        ([], Caches()),
    ],
    ids=["three levels", "a shared second level", "no sizes", "no caches"],
)
def test_caches_are_read_as_linux_lists_them(tmp_path, levels, expected):
    write_cpu(tmp_path / "cpu0", levels)
    assert caches.on_linux(tmp_path) == expected


@pytest.mark.parametrize("strength", ["cpu_capacity", "cpufreq__cpuinfo_max_freq"])
def test_linux_gives_those_of_a_big_core_whose_two_threads_count_once(tmp_path, strength):
    third = 3, "3072K", 64, "7"
    write_cpu(tmp_path / "cpu0", [(2, "128K", 64, "1"), third], **{strength: 400})
    write_cpu(
        tmp_path / "cpu1", [(2, "512K", 64, "6"), third], topology__thread_siblings=6, **{strength: 1024}
    )
    assert caches.on_linux(tmp_path) == (512 * KB, 3 * MB, 64)


def test_macos_gives_those_of_its_performance_cores():
    apple = {"hw.cachelinesize": 128, "hw.l2cachesize": 4 * MB, "hw.perflevel0.l2cachesize": 12 * MB}
    apple |= {f"hw.perflevel0.{name}": 4 for name in ("logicalcpu", "physicalcpu", "cpusperl2")}
    intel = {"hw.cachelinesize": 64, "hw.l2cachesize": 256 * KB, "hw.l3cachesize": 8 * MB}
    found = [caches.on_macos(lambda name, known=known: known.get(name, 0)) for known in (apple, intel, {})]
    assert found == [(3 * MB, 12 * MB, 128), (256 * KB, 8 * MB, 64), Caches()]


def test_windows_gives_those_of_its_highest_class_of_core():
    def core(efficiency, mask):
        return struct.pack("<IIBB20xHQH6x", 0, 48, 0, efficiency, 1, mask, 0)

    def cache(level, size, mask):
        return struct.pack("<IIBBHII18xHQH6x", 2, 56, level, 8, 64, size, 0, 1, mask, 0)

    little = core(0, 1) + core(0, 2) + cache(2, 2 * MB, 3)
    big = core(1, 12) + cache(1, 48 * KB, 12) + cache(2, 1280 * KB, 12)
    assert caches.on_windows(little + big + cache(3, 18 * MB, 15)) == (1280 * KB, 18 * MB, 64)
    assert caches.on_windows(little) == (MB, 2 * MB, 64)
    assert caches.on_windows(b"") == Caches()


def test_this_system_gives_sizes_that_a_processor_could_have():
    assert 32 * KB <= HOST.private_cache <= HOST.shared_cache <= 4096 * MB
    assert HOST.line in (32, 64, 128, 256)


def chosen(shape, itemsize, axes, *facts, threads=1):
    return first_choice(plan_of(shape, itemsize, axes), Machine(*facts, threads=threads), 16)[1]


def streams(schedule):
    return bool(schedule.run or schedule.from_registers)


def test_a_result_streams_only_if_it_is_large_for_the_shared_cache():
    frame = (720, 1280, 3), 1, (2, 0, 1)
    assert streams(chosen(*frame, 16, 512 * KB, 2 * MB))
    assert not streams(chosen(*frame, 16, 512 * KB, 32 * MB))


def test_a_result_far_beyond_the_caches_streams():
    assert streams(chosen((7001, 7003), 4, (1, 0), 32, MB, 32 * MB))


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
    few, many = (chosen((2000, 2000), 4, (1, 0), 64, 2 * MB, 105 * MB, threads=n) for n in (2, 16))
    assert (streams(few), streams(many)) == (True, False)
    assert volume(many.walk) >= 4 * 16
