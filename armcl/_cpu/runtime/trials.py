"""Learn which of several ways to the same bytes is quickest, from the work that has to be done anyway.

No table of prices suits every processor. So successive calls each take one **choice**, and are timed. A
**tournament** tries the variations of the best choice so far, round by round. Then the winner is kept, and
tournaments become ever rarer: they put right one that a busy machine or untouched memory misled.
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

# In seconds, on 2 Emerald Rapids cores. A choice runs for `TURN`, which is twice what it takes to plan one.
# It also runs twice, since the first run finds the caches as another choice left them; but a `LONG_RUN`
# outlasts them. A kernel takes about `COMPILING`, so none is compiled for a trial until a plan has run that
# long.
TURN, LONG_RUN, COMPILING = 1e-3, 4e-3, 2.0
HOPELESS, CLOSE = 1.5, 1.2  # Times the best time: a turn is cut short; a choice reaches the final.
FINALISTS, FINAL_TURNS = 3, 2
REST = 10  # After a tournament, the winner runs so many times as often as all has run until then.


class Made(NamedTuple):
    """A choice that is ready to run."""

    launches: Sequence[Launch]
    signature: Hashable  # The same for choices that come to the same.
    nbytes: int  # Of its tables.
    suits_any_phase: bool = True  # Or only destinations that begin as far into a line as it was made for.


Maker = Callable[[Choice, int], Made | None]  # From a choice and a phase. None if it does not suit the plan.


def tournament(best: Choice, rounds: Sequence[Round[Choice]]) -> Generator[Choice, float | None, Choice]:
    """Yield each choice to run, and be sent its seconds, or None if it cannot run. It returns the winner."""
    times: dict[Choice, float] = {}
    yield from _turn(best, times)
    for variations in rounds:
        for choice in variations(min(times, key=times.__getitem__)):
            if choice not in times:
                yield from _turn(choice, times)
    # The machine's own speed drifts, so those that are close are timed afresh, in turns.
    ranked, finals = sorted(times, key=times.__getitem__), dict[Choice, float]()
    finalists = [choice for choice in ranked[:FINALISTS] if times[choice] < CLOSE * times[ranked[0]]]
    finalists += [best] * (best not in finalists and bool(finalists))
    for choice in finalists * FINAL_TURNS * (len(finalists) > 1):
        yield from _turn(choice, finals)
    return min(finals or times, key=(finals or times).__getitem__)


def _turn(choice: Choice, times: dict[Choice, float]) -> Generator[Choice, float | None, None]:
    runs, spent, to_beat = 0, 0.0, min(times.values(), default=inf)
    times.setdefault(choice, inf)
    while runs < 2 or spent < TURN:
        seconds = yield choice
        if seconds is None:
            return
        runs, spent, times[choice] = runs + 1, spent + seconds, min(times[choice], seconds)
        if (runs > 1 or seconds > LONG_RUN) and times[choice] > HOPELESS * to_beat:
            return


class Ready(Generic[Choice]):
    """The launches of one plan, for the last few choices. It calls `grew` with their bytes."""

    __slots__ = ("_fallback", "_grew", "_made", "_make", "nbytes")

    def __init__(self, make: Maker[Choice], fallback: Choice, grew: Callable[[int], None]) -> None:
        """The `fallback` always suits."""
        self._make, self._fallback, self._grew, self.nbytes = make, fallback, grew, 0
        self._made: dict[tuple[Choice, int | None], Made | None] = {}

    def get(self, choice: Choice, phase: int) -> Made | None:
        made = self._made
        found = made.get((choice, None))
        if found or (choice, phase) in made:
            return found or made[choice, phase]
        found = self._make(choice, phase)
        key = choice, None if found and found.suits_any_phase else phase
        latest = [*made.items(), (key, found)][-FINALISTS - 2 :]
        self._made = made = dict(latest)  # A new one, since other threads may be reading.
        nbytes = sum([one.nbytes for one in made.values() if one])
        if nbytes > self.nbytes:
            self._grew(nbytes - self.nbytes)
            self.nbytes = nbytes
        return found

    def launches(self, choice: Choice, phase: int) -> Sequence[Launch]:
        made = self.get(choice, phase) or self.get(self._fallback, phase)
        return made.launches if made else ()


class Trials(Generic[Choice]):
    """Threads may share one. While one of them is timing a choice, the others run the best."""

    __slots__ = (
        "_calls",
        "_lock",
        "_next",
        "_rounds",
        "_seconds",
        "_seen",
        "_tournament",
        "best",
        "may_compile",
        "rest",
    )

    def __init__(self, first: Choice, rounds: Sequence[Round[Choice]]) -> None:
        self.best, self._next, self._rounds, self.may_compile = first, first, rounds, True
        self.rest = 0  # The calls until the next tournament.
        self._calls, self._seconds = 0, 0.0  # That have run, and the time of one.
        self._lock, self._seen = threading.Lock(), dict[Hashable, Choice]()
        self._tournament: Generator[Choice, float | None, Choice] | None = None

    def first_round(self) -> Iterable[Choice]:
        return self._rounds[0](self.best)

    def run(self, ready: Ready[Choice], src: int, dst: int, constants: Bound) -> None:
        self._calls += 1
        if self.rest > 0 or not self._lock.acquire(blocking=False):
            self.rest -= 1
            for launch in ready.launches(self.best, dst % LINE):
                launch.run(src, dst, constants)
            return
        try:
            self._try(ready, src, dst, constants)
        except BaseException:  # As by Ctrl-C, perhaps within the generator.
            self._tournament = None
            raise
        finally:
            self._lock.release()

    def _try(self, ready: Ready[Choice], src: int, dst: int, constants: Bound) -> None:
        if self._tournament is None:
            self._tournament, self._seen = tournament(self.best, self._rounds), {}
            self._next = next(self._tournament)
        while not (launches := self._launches(ready, dst % LINE)):
            self._report(None)
        start = perf_counter()
        for launch in launches:
            launch.run(src, dst, constants)
        seconds = perf_counter() - start
        self._seconds = min(self._seconds or inf, seconds)
        self._report(seconds)

    def _launches(self, ready: Ready[Choice], phase: int) -> Sequence[Launch]:
        """Those of the next choice, or none if it is not worth a trial. The best always is."""
        choice = self._next
        if choice == self.best:
            launches, made = ready.launches(choice, phase), ready.get(choice, phase)
            self._seen.setdefault(made and made.signature, choice)
            return launches
        try:
            with jit.compiling(self.may_compile and self._calls * self._seconds > COMPILING):
                made = ready.get(choice, phase)
        except jit.NotCompiled:
            return ()
        return made.launches if made and self._seen.setdefault(made.signature, choice) == choice else ()

    def _report(self, seconds: float | None) -> None:
        try:
            if self._tournament is not None:
                self._next = self._tournament.send(seconds)
        except StopIteration as end:
            self.best = self._next = end.value
            self._tournament, self.rest = None, REST * self._calls
