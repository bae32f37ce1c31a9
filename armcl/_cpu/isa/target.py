"""The processor that Numba compiles for."""

from typing import NamedTuple

import llvmlite.binding as llvm
from numba import config


class Target(NamedTuple):
    architecture: str  # As in LLVM's triples, such as x86_64 or aarch64.
    cpu: str
    features: tuple[str, ...]  # LLVM's names for those that it has.


def numba_target() -> Target:
    """LLVM is asked, since the `platform` module names the machine: under emulation, that is not our own."""
    architecture = llvm.get_process_triple().partition("-")[0]
    cpu = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    flags = llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return Target(architecture, cpu, tuple(sorted(flag[1:] for flag in flags.split(",") if flag[:1] == "+")))
