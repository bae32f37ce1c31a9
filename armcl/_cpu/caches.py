"""The caches of this machine's biggest kind of core, as Linux, macOS or Windows tells them."""

import ctypes
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Caches(NamedTuple):
    """In bytes. The defaults are a typical laptop's, for a system that does not tell."""

    private: int = 1 << 20  # One core's part of the second level.
    shared: int = 16 << 20  # The last level.
    line: int = 64


class Level(NamedTuple):
    size: int
    line: int
    cores: int  # That share it.


def _of_levels(levels: dict[int, Level]) -> Caches:
    if 2 not in levels or not levels[2].size:
        return Caches()
    second, last = levels[2], levels[max(levels)]
    return Caches(second.size // max(second.cores, 1), last.size or second.size, second.line or Caches().line)


def on_linux(cpus: Path = Path("/sys/devices/system/cpu")) -> Caches:
    def text(path: Path) -> str:
        """Sandboxes hide some of these files, and a processor that is offline refuses others."""
        try:
            return path.read_text(encoding="ascii", errors="replace").strip()
        except OSError:
            return ""

    def number(path: Path) -> int:
        digits = text(path).rstrip("K")
        return int(digits) if digits.isdecimal() else 0

    def count(path: Path) -> int:
        """Of the processors in a mask."""
        return int(text(path).replace(",", "") or "1", 16).bit_count()

    def strength(cpu: Path) -> tuple[int, int]:
        return number(cpu / "cpu_capacity"), number(cpu / "cpufreq/cpuinfo_max_freq")

    cpu = max(
        sorted(path.parent for path in cpus.glob("cpu[0-9]*/cache")), key=strength, default=cpus / "cpu0"
    )
    threads = count(cpu / "topology/thread_siblings")
    return _of_levels(
        {
            number(index / "level"): Level(
                number(index / "size") << 10,
                number(index / "coherency_line_size"),
                count(index / "shared_cpu_map") // threads,
            )
            for index in cpus.glob(f"{cpu.name}/cache/index*")
        }
    )


def on_macos(sysctl: Callable[[str], int]) -> Caches:
    """`perflevel0` is the performance cores. Older systems have only the plain names."""
    line, third = sysctl("hw.cachelinesize"), sysctl("hw.l3cachesize")
    second = sysctl("hw.perflevel0.l2cachesize") or sysctl("hw.l2cachesize")
    threads = max(sysctl("hw.perflevel0.logicalcpu") // max(sysctl("hw.perflevel0.physicalcpu"), 1), 1)
    cores = sysctl("hw.perflevel0.cpusperl2") // threads
    return _of_levels({2: Level(second, line, cores), 3: Level(third, line, 1)})


def _sysctl(name: str) -> int:
    """0 for a name that the system lacks. A 32-bit value fills the low half."""
    value, size = ctypes.c_int64(0), ctypes.c_size_t(8)
    ctypes.CDLL(None).sysctlbyname(
        name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return value.value


# From `SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX`: its relationship and size; a core's efficiency class, mask
# and group; and a cache's level, line, size, mask and group.
_HEAD, _CORE, _CACHE = struct.Struct("<II"), struct.Struct("<9xB22xQH"), struct.Struct("<8xBxHI24xQH")
_RELATION_CORE, _RELATION_CACHE, _RELATION_ALL = 0, 2, 0xFFFF


def on_windows(information: bytes) -> Caches:
    """From what `GetLogicalProcessorInformationEx` gives. The higher its class, the bigger a core."""
    cores, caches, at = [], [], 0
    while at < len(information):
        relationship, size = _HEAD.unpack_from(information, at)
        if relationship == _RELATION_CORE:
            cores.append(_CORE.unpack_from(information, at))
        elif relationship == _RELATION_CACHE:
            caches.append(_CACHE.unpack_from(information, at))
        at += size
    _, own_mask, own_group = max(cores, default=(0, 0, 0))
    return _of_levels(
        {
            level: Level(
                size, line, sum(group == other and mask & threads > 0 for _, threads, other in cores)
            )
            for level, line, size, mask, group in caches
            if group == own_group and mask & own_mask
        }
    )


def caches() -> Caches:
    if sys.platform == "win32":
        ask, size = ctypes.windll.kernel32.GetLogicalProcessorInformationEx, ctypes.c_uint32(0)
        ask(_RELATION_ALL, None, ctypes.byref(size))
        information = ctypes.create_string_buffer(size.value)
        return on_windows(information.raw if ask(_RELATION_ALL, information, ctypes.byref(size)) else b"")
    return on_macos(_sysctl) if sys.platform == "darwin" else on_linux()
