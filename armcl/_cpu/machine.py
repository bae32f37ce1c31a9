"""The facts about this processor that schedules and kernels depend on."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from armcl._cpu.isa import ISA
from armcl._cpu.isa.portable import LANE as LANE
from armcl._cpu.tuning import INTEL, ZEN, Tuning
from armcl._plan.extents import round_up

LINE = 64  # Bytes in a cache line.
PAGE = 4096  # Lines this far apart share a set of the nearest cache.
NEAREST_CACHE, WAYS = 32 << 10, 8  # Its bytes, and the lines in one set, at the least on current cores.


def whole_lines(nbytes: int) -> int:
    return round_up(nbytes, LINE)


class Machine(NamedTuple):
    """Sizes in bytes. Any values give right results; the true ones give speed."""

    vector: int
    private_cache: int
    shared_cache: int
    threads: int = 1  # That a copy may use, each with a private cache.
    tuning: Tuning = ZEN


def _cache_bytes(caches: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> tuple[int, int]:
    """The second and the last cache level, where Linux tells; otherwise those of a typical laptop."""
    sizes = {
        int(path.with_name("level").read_bytes()): int(path.read_bytes().rstrip(b"K\n")) << 10
        for path in caches.glob("index*/size")
    }
    return (sizes[2], sizes[max(sizes)]) if 2 in sizes else (1 << 20, 16 << 20)


def _tuning(features: Mapping[str, bool]) -> Tuning:
    """Of x86 processors, only AMD's have SSE4a."""
    return INTEL if features.get("sse2") and not features.get("sse4a") else ZEN


HOST = Machine(ISA.register_bytes, *_cache_bytes(), tuning=_tuning(llvm.get_host_cpu_features()))
