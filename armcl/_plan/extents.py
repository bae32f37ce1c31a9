"""Arithmetic on extents. Under PyTorch's compiler an extent may be a symbol, which these keep as one."""

import sys
from collections.abc import Sequence
from functools import reduce

from armcl._process.imported import is_instance

Shape = tuple[int, ...]


def ceil_div(count: int, by: int) -> int:
    return (count + by - 1) // by


def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def is_symbol(value: object) -> bool:
    """A symbol takes arithmetic and comparisons. It has no hash, and `int` would fix its value."""
    return type(value) is not int and is_instance(value, "torch", "SymInt")


def largest(extents: Sequence[int]) -> int:
    if set(map(type, extents)) == {int}:
        return max(extents)
    found: int = reduce(sys.modules["torch"].sym_max, extents)
    return found


def surely(condition: object) -> bool:
    """Whether a condition is known to hold. What cannot be proved of symbols is checked at run time."""
    if type(condition) is not bool and is_instance(condition, "torch", "SymBool"):
        symbolic_shapes = sys.modules["torch.fx.experimental.symbolic_shapes"]
        return bool(symbolic_shapes.statically_known_true(condition))
    return bool(condition)


def differ(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes surely do."""
    return len(a) != len(b) or any(surely(x != y) for x, y in zip(a, b, strict=True))
