"""The facts about this processor that schedules and kernels depend on."""

from typing import NamedTuple

from armcl._cpu.caches import caches
from armcl._cpu.isa import ISA
from armcl._cpu.isa.portable import LANE as LANE
from armcl._plan.extents import round_up

LINE = 64  # The bytes that kernels align and stream together: a cache line, or half of one of Apple's.
APART = 128  # Words that different threads write lie this far apart. Intel's cores fetch lines in such pairs.
QUICK_CACHE = 32 << 20  # A server's last cache is larger, but on Emerald Rapids streaming past it is quicker.
PAGE = 4096  # Lines this far apart share a set of the nearest cache.
NEAREST_CACHE, WAYS = 32 << 10, 8  # Its bytes, and the lines in one set, at the least on current cores.


def whole_lines(nbytes: int) -> int:
    return round_up(nbytes, LINE)


class Machine(NamedTuple):
    """Sizes in bytes. Any values give right results; the true ones give speed."""

    vector: int
    private_cache: int
    shared_cache: int
    line: int = LINE
    threads: int = 1  # That a copy may use, each with a private cache.

    def holds(self, nbytes: int) -> bool:
        """Whether so many bytes, read and written again and again, probably stay in the caches.

        On Zen 5, streaming what would have stayed takes twice as long, and the other mistake a quarter
        longer.
        """
        return nbytes <= max(min(self.shared_cache, QUICK_CACHE) * 7 // 8, self.private_cache * self.threads)


HOST = Machine(ISA.register_bytes, *caches())
