"""Whether two operands share memory."""

from functools import lru_cache

from armcl._arrays.operand import Operand
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, RawLayout, reach

_BASE = 1 << 60  # An offset in a device's buffer may be 0, which NumPy takes for no address at all.


def overlaps(a: Operand, b: Operand) -> bool:
    """Whether two operands on one device may share a byte."""
    near, far = _recent_distances(a.layout, b.layout)
    if a.space != b.space or not near < b.address - a.address < far:
        return False
    return overlap(Layout(*a.layout), _BASE + a.address, Layout(*b.layout), _BASE + b.address)


def distances(a: RawLayout, b: RawLayout) -> tuple[int, int]:
    """Those from the one to the other between which they may overlap."""
    (a_low, a_high), (b_low, b_high) = reach(a), reach(b)
    return a_low - b_high, a_high - b_low


_recent_distances = lru_cache(maxsize=64)(distances)  # A look-up takes a third of the time.
