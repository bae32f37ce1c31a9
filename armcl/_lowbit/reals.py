"""Arithmetic in float32 that is written once, in Python, and that each back end turns into its own code.

Each lane works on one sub-block, and a team of lanes on one block. Every operation is rounded by itself, and
every sum has one order, so all devices give the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

# `half` rounds to float16, and `team_greatest` is over a team's numbers, of which none may be negative.
Operation = Literal["+", "-", "*", "/", "<", "pick", "half", "team_greatest"]
Handles = Sequence[object]  # A back end's names for numbers. A Python float stands for itself.
_LARGE = 1.5 * 2.0**23  # Beside it, floats are whole numbers.


class Backend(Protocol):
    def operate(self, operation: Operation, operands: Handles) -> object: ...

    def repeat(self, stop: int, start: Handles, step: Callable[[object, Handles], Handles]) -> Handles:
        """`step(i, state)` gives the next state, for each `i` from 0.0 up to `stop`."""

    def each_value(self, start: Handles, step: Callable[[object, object, Handles], Handles]) -> Handles:
        """The same with `step(value, weight, state)`, through a sub-block. With no weights, each is 1.0."""


@dataclass(frozen=True)
class Real:
    """A number in each lane."""

    backend: Backend
    handle: object

    def _with(self, operation: Operation, *operands: "Real | float") -> "Real":
        return Real(self.backend, self.backend.operate(operation, _handles(operands)))

    def __add__(self, other: "Real | float") -> "Real":
        return self if _is_number(other, 0) else self._with("+", self, other)

    def __sub__(self, other: "Real | float") -> "Real":
        return self._with("-", self, other)

    def __mul__(self, other: "Real | float") -> "Real":
        return self if _is_number(other, 1) else self._with("*", self, other)

    def __truediv__(self, other: "Real | float") -> "Real":
        return self._with("/", self, other)

    def __rtruediv__(self, other: float) -> "Real":
        return self._with("/", other, self)

    def __neg__(self) -> "Real":
        return self._with("-", 0.0, self)

    def __lt__(self, other: "Real | float") -> "Real":
        return self._with("<", self, other)

    def __gt__(self, other: "Real | float") -> "Real":
        return self._with("<", other, self)

    def pick(self, yes: "Real | float", no: "Real | float") -> "Real":
        """Of the result of a comparison."""
        return self._with("pick", self, yes, no)

    def at_least(self, other: "Real | float") -> "Real":
        return (self > other).pick(self, other)

    def at_most(self, other: "Real | float") -> "Real":
        return (self < other).pick(self, other)

    def __abs__(self) -> "Real":
        return self.at_least(-self)

    def rounded(self, least: float, most: float) -> "Real":
        """To the nearest whole number in that range."""
        return self.at_least(least).at_most(most) + _LARGE - _LARGE

    def as_half(self) -> "Real":
        return self._with("half", self)

    def team_greatest(self) -> "Real":
        """Or 0."""
        return self._with("team_greatest", self.at_least(0))


def repeat(
    backend: Backend, stop: int, start: Sequence[Real | float], step: Callable[..., Sequence[Real]]
) -> list[Real]:
    """`step(i, *state)` gives the next state."""

    def next_state(i: object, state: Handles) -> Handles:
        return _handles(step(*_reals(backend, [i, *state])))

    return _reals(backend, backend.repeat(stop, _handles(start), next_state))


def each_value(
    backend: Backend, start: Sequence[Real | float], step: Callable[..., Sequence[Real]]
) -> list[Real]:
    """`step(value, weight, *state)` gives the next state."""

    def next_state(value: object, weight: object, state: Handles) -> Handles:
        return _handles(step(*_reals(backend, [value, weight, *state])))

    return _reals(backend, backend.each_value(_handles(start), next_state))


def _is_number(operand: Real | float, number: float) -> bool:
    (handle,) = _handles([operand])
    return type(handle) is float and handle == number


def _handles(operands: Sequence[Real | float]) -> Handles:
    return [one.handle if isinstance(one, Real) else float(one) for one in operands]


def _reals(backend: Backend, handles: Handles) -> list[Real]:
    return [Real(backend, handle) for handle in handles]
