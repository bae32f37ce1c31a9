"""The facts about this processor that schedules and kernels depend on."""

import platform
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm
from numba import config

from armcl._cpu.tuning import INTEL, ZEN, Tuning

LINE = 64  # Bytes in a cache line.
PAGE = 4096  # Lines this far apart share a set of the nearest cache.
NEAREST_CACHE, WAYS = 32 << 10, 8  # Its bytes, and the lines in one set, at the least on current cores.
LANE = 16  # Bytes within which x86 shuffles are cheap, and the width of SSE2 and NEON registers.


def whole_lines(nbytes: int) -> int:
    return -(-nbytes // LINE) * LINE


class Machine(NamedTuple):
    """Sizes in bytes. Any values give right results; the true ones give speed."""

    vector: int
    private_cache: int
    shared_cache: int
    threads: int = 1  # That a copy may use, each with a private cache.
    tuning: Tuning = ZEN


def target() -> tuple[str, str]:
    """The processor name and the features that Numba compiles for."""
    name = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    features = llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return name, features


def has_half_floats() -> bool:
    """Whether the processor converts between float16 and float32 itself."""
    return platform.machine().lower() in ("aarch64", "arm64") or "+f16c" in target()[1].split(",")


@cache
def has_byte_permutes() -> bool:
    return "+avx512vbmi" in target()[1].split(",")


def _vector_bytes() -> int:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return LANE
    name, features = target()
    if not features:  # A processor chosen by name alone.
        return LANE if name == "generic" else 32
    flags = features.split(",")
    return 64 if "+avx512bw" in flags else 32 if "+avx2" in flags else LANE


def _cache_bytes(caches: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> tuple[int, int]:
    """The second and the last cache level, where Linux tells; otherwise those of a typical laptop."""
    sizes = {
        int(path.with_name("level").read_text()): int(path.read_text().rstrip("K\n")) << 10
        for path in caches.glob("index*/size")
    }
    return (sizes[2], sizes[max(sizes)]) if 2 in sizes else (1 << 20, 16 << 20)


def _tuning(features: Mapping[str, bool]) -> Tuning:
    """Of x86 processors, only AMD's have SSE4a."""
    return INTEL if features.get("sse2") and not features.get("sse4a") else ZEN


HOST = Machine(_vector_bytes(), *_cache_bytes(), tuning=_tuning(llvm.get_host_cpu_features()))
