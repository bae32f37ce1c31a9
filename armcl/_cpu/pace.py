"""Notice when the pool is slower than one thread, and stay off it for a while.

Every thread of the pool must run before a call returns. If other programs hold the cores, that takes a few
of the system's time slices, however small the copy: 8 ms for one of 0.2 ms, on 2 Zen 5 cores with one busy.
"""

from math import inf

STALL = 0.002  # Seconds beyond the time of one thread. Linux's time slices are 3 to 4 ms.
GUESS = 4e9  # Bytes a second for one thread, until it has been timed: about the slowest shapes on Zen 5.
LARGE = 32 << 20  # Bytes that take one thread longer than a stall does.
# The pool rests for this many stalls, so that trying it again takes a small part of the time, but for no
# more than this many seconds.
REST, LONGEST_REST = 8, 0.1


class Pace:
    """The times of one program. Threads may share it: a lost update costs only speed."""

    def __init__(self, nbytes: int) -> None:
        self.alone_until = 0.0  # By `time.perf_counter`.
        self._alone, self._stalled = nbytes / GUESS if nbytes < LARGE else inf, False

    def note(self, threads: int, begun: float, ended: float) -> None:
        """One slow run may have started the pool or met new pages, so it takes two in a row."""
        if threads == 1:
            self._alone = ended - begun
            return
        lost = ended - begun - self._alone
        if lost > STALL and self._stalled:
            self.alone_until = ended + min(REST * lost, LONGEST_REST)
        self._stalled = lost > STALL
