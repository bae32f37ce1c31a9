"""Learn which of several ways to the same bytes is quickest, from the work that has to be done anyway.

No table of prices suits every processor. So a plan keeps its best **choice** so far, and now and then gives
a few calls to a **challenger**, which takes its place if it is quicker. Challengers come in rounds, each of
which varies one thing. When all have had their turn they come again, ever more rarely: that puts right a
result that a busy machine or untouched memory misled.
"""

import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from math import inf
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from armcl._cpu.machine import LINE
from armcl._cpu.runtime import jit
from armcl._cpu.runtime.launch import Bound, Launch

Choice = TypeVar("Choice", bound=Hashable)
Round = Callable[[Choice], Iterable[Choice]]

# Measured on 2 cores of Emerald Rapids and of Zen 5, with times in seconds. A choice finds the caches as
# another left them, and may take ten runs to settle. So its turn lasts until it has been no quicker, by
# `MARGIN`, for `PATIENCE` runs and for `TURN`; or for `LONG_TURN`; or for two runs if it is `HOPELESS` times
# as slow.
MARGIN, PATIENCE, TURN, LONG_TURN, HOPELESS = 0.97, 2, 1e-3, 6e-3, 2.0
# The part of a plan's time that the first challengers may waste, and how many times less the next ones may.
ALLOWANCE, RARER = 0.15, 6
# A kernel takes about so long, so none is compiled for a trial until a plan has run that long.
COMPILING = 2.0
_KEPT = 8  # Launches: the best's and a challenger's, for the four phases that NumPy's arrays begin at.


class Made(NamedTuple):
    """A choice that is ready to run."""

    launches: Sequence[Launch]
    signature: Hashable  # The same for choices that come to the same.
    nbytes: int  # Of its tables.
    suits_any_phase: bool = True  # Or only destinations that begin as far into a line as it was made for.


Maker = Callable[[Choice, int], Made | None]  # From a choice and a phase. None if it does not suit the plan.


class Ready(Generic[Choice]):
    """The launches of one plan, for the last few choices. It calls `grew` with their bytes."""

    __slots__ = ("_fallback", "_grew", "_made", "_make", "nbytes")

    def __init__(self, make: Maker[Choice], fallback: Choice, grew: Callable[[int], None]) -> None:
        """The `fallback` always suits."""
        self._make, self._fallback, self._grew, self.nbytes = make, fallback, grew, 0
        self._made: dict[tuple[Choice, int | None], Made | None] = {}

    def get(self, choice: Choice, phase: int) -> Made | None:
        made = self._made
        key = choice, None if (choice, None) in made else phase
        found = made[key] if key in made else self._make(choice, phase)
        key = choice, None if found and found.suits_any_phase else phase
        unsuited = [(other, own) for other, own in made.items() if not own]
        suited = [(other, own) for other, own in made.items() if own and other != key]
        suited = suited[bool(found) - _KEPT :]
        # A new one, since other threads may be reading the old.
        self._made = made = dict([*unsuited, *suited, (key, found)])
        nbytes = sum([one.nbytes for one in made.values() if one])
        if nbytes > self.nbytes:
            self._grew(nbytes - self.nbytes)
            self.nbytes = nbytes
        return found

    def launches(self, choice: Choice, phase: int) -> Sequence[Launch]:
        made = self.get(choice, phase) or self.get(self._fallback, phase)
        return made.launches if made else ()


class Trials(Generic[Choice]):
    """Threads may share one. While one of them is timing a choice, the others run the best.

    Nobody waits for its lock, so a forked child that finds it held merely learns no more.
    """

    def __init__(self, first: Choice, rounds: Sequence[Round[Choice]], time: float) -> None:
        """One run takes roughly `time` nanoseconds."""
        self.best, self._next, self._rounds, self.may_compile = first, first, rounds, True
        # The runs until the next challenger. What the first may waste is earned beforehand.
        self.rest = TURN / ALLOWANCE / (1e-9 * time)
        self._runs, self._seconds = 0, 0.0  # So far, and the time of one of the best.
        self._wasted = 0.0  # Since the last rest: on planning, and on the runs of a slower challenger.
        self._lock, self._seen = threading.Lock(), dict[Hashable, Choice]()
        self._turns: Generator[Choice, float | None, None] | None = None
        # The launches that were found last, which saves a microsecond.
        self._last: tuple[Ready[Choice] | None, Choice, int, Sequence[Launch]] = None, first, 0, ()

    def first_round(self) -> Iterable[Choice]:
        return self._rounds[0](self.best)

    def run(self, ready: Ready[Choice], src: int, dst: int, constants: Bound, runs: int = 1) -> None:
        """While it rests, it may be given the work of several `runs` at once."""
        self._runs += runs
        if self.rest > 0 or runs > 1 or not self._lock.acquire(blocking=False):
            self.rest -= runs
            for launch in self._launches(ready, self.best, dst % LINE):
                launch.run(src, dst, constants)
            return
        try:
            self._try(ready, src, dst, constants)
        except BaseException:  # As by Ctrl-C, perhaps within the generator.
            self._turns = None
            raise
        finally:
            self._lock.release()

    def _try(self, ready: Ready[Choice], src: int, dst: int, constants: Bound) -> None:
        begun, phase = perf_counter(), dst % LINE
        if self._turns is None:
            self._turns = self._every_turn()
            self._next = next(self._turns)
        while self._next != self.best and not self._is_worth_a_turn(ready, phase):
            self._next = self._turns.send(None)
        self._wasted += perf_counter() - begun
        launches, start = self._launches(ready, self._next, phase), perf_counter()
        for launch in launches:
            launch.run(src, dst, constants)
        seconds = perf_counter() - start
        self._wasted += (seconds - self._seconds) * (self._next != self.best)
        self._next = self._turns.send(seconds)

    def _launches(self, ready: Ready[Choice], choice: Choice, phase: int) -> Sequence[Launch]:
        last_ready, last_choice, last_phase, launches = self._last
        if last_ready is not ready or last_choice is not choice or last_phase != phase:
            launches = ready.launches(choice, phase)
            self._last = ready, choice, phase, launches
        return launches

    def _is_worth_a_turn(self, ready: Ready[Choice], phase: int) -> bool:
        """Whether the challenger suits the plan, has its kernels, and differs from those before it."""
        choice, (last_ready, last_choice, last_phase, _) = self._next, self._last
        if last_ready is ready and last_choice is choice and last_phase == phase:
            return True
        if best := ready.get(self.best, phase):
            self._seen.setdefault(best.signature, self.best)
        try:
            with jit.compiling(self.may_compile and self._runs * self._seconds > COMPILING):
                made = ready.get(choice, phase)
        except jit.NotCompiled:
            return False
        return made is not None and self._seen.setdefault(made.signature, choice) == choice

    def _every_turn(self) -> Generator[Choice, float | None, None]:
        """Yield each choice to run, and be sent its seconds, or None if it cannot run."""
        allowance = ALLOWANCE
        while True:
            self._seen, tried = {}, {self.best}
            self._seconds = yield from _turn(self.best)
            for variations in self._rounds:
                for choice in variations(self.best):
                    if choice not in tried:
                        tried.add(choice)
                        yield from self._challenge(choice, allowance)
            allowance /= RARER
            self.rest = max(self.rest, self._runs)

    def _challenge(self, choice: Choice, allowance: float) -> Generator[Choice, float | None, None]:
        """A machine's speed drifts, so a challenger must beat the best both before and after its turn."""
        seconds = yield from _turn(choice, self._seconds)
        if seconds == inf:
            return
        if seconds < MARGIN * self._seconds:
            self._seconds = yield from _turn(self.best, seconds)
            if seconds < MARGIN * self._seconds:
                self.best, self._seconds = choice, seconds
        self.rest, self._wasted = max(self._wasted / allowance - 2 * TURN, 0) / self._seconds, 0.0
        self._seconds = yield from _turn(self.best)


def _turn(choice: Choice, to_beat: float = inf) -> Generator[Choice, float | None, float]:
    """It returns the least time."""
    least, spent, stale_runs, stale_time = inf, 0.0, 0, 0.0
    while (stale_runs < PATIENCE or stale_time < TURN) and spent < LONG_TURN:
        seconds = yield choice
        if seconds is None:
            break
        stale_runs, stale_time = (
            (0, 0.0) if seconds < MARGIN * least else (stale_runs + 1, stale_time + seconds)
        )
        if spent and min(least, seconds) > HOPELESS * to_beat:
            spent = inf
        least, spent = min(least, max(seconds, 1e-7)), spent + seconds
    return least
