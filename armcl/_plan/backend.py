"""What every back end's programs offer, whichever work they do: the CPU's and the GPUs' alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from armcl._plan.layout import RawLayout

if TYPE_CHECKING:
    from array import array

Rows = list[tuple[str, str]]  # Labelled lines, for people.


class Side(Protocol):
    """An array that has been shown to lie in memory that it keeps alive."""

    layout: RawLayout
    address: int
    grain: int  # Programs look at `address` modulo this, to choose their kernels.


class Source(Side, Protocol):
    """What a program reads: one array, or several."""

    @property
    def addresses(self) -> "array[int]": ...

    @property
    def arrays(self) -> Sequence[Side]: ...

    @property
    def representative(self) -> Side | None:
        """One of several arrays, if all are known to be of its library, so that `addresses` tell the rest."""


class Phases(NamedTuple):
    """All that a schedule depends on of two addresses: each one modulo its grain, and those grains."""

    src: int
    dst: int
    src_grain: int
    dst_grain: int


class Constant(NamedTuple):
    """`a` or `b` where it lies: one value for each channel, `step` bytes apart, or one for all."""

    address: int
    step: int
    owner: object  # A `Side` beside the result, or a buffer on the host that holds just these values.

    def from_last(self, channels: int) -> "Constant":
        return Constant(self.address + (channels - 1) * self.step, -self.step, self.owner)


NO_CONSTANT = Constant(0, 0, b"")


class Located(NamedTuple):
    """The data that a call brings besides its arrays, checked and in the form that kernels read."""

    a: Constant = NO_CONSTANT
    b: Constant = NO_CONSTANT
    pictures: object = None  # For `preprocess`, the `Pictures` of its frames.


class Misaligned(Exception):
    """A program cannot take an array where it lies. It has written nothing."""


_Side = TypeVar("_Side", bound=Side)
_Bound = TypeVar("_Bound")


class Program(Generic[_Side, _Bound]):
    """A plan, ready for any addresses. Threads may share one, and making one compiles nothing."""

    __slots__ = ()

    nbytes: int  # What it takes of the cache of plans.

    def bind(self, located: Located, dst: _Side, kept: bool) -> _Bound:
        """What `run` takes. If it is `kept`, it serves many runs, and so may lie on the device."""
        raise NotImplementedError

    def run(self, src: Source, dst: _Side, bound: _Bound | None) -> None:
        """Fill `dst`, which overlaps nothing that is read. `bound` is None if the call brought no data."""
        raise NotImplementedError

    def load(self, phases: Phases) -> None:
        """Plan in full and compile, ahead of the first run."""
        raise NotImplementedError

    def describe(self, phases: Phases, bound: _Bound | None) -> Rows:
        raise NotImplementedError
