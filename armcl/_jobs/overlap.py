"""Whether two operands share memory."""

from armcl._arrays.operand import Operand
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, reach

_BASE = 1 << 60  # An offset in a device's buffer may be 0, which NumPy takes for no address at all.


def overlaps(a: Operand, b: Operand) -> bool:
    """Whether two operands on one device may share a byte."""
    (a_low, a_high), (b_low, b_high), distance = reach(a.layout), reach(b.layout), b.address - a.address
    if a.space != b.space or not a_low - b_high < distance < a_high - b_low:
        return False
    return overlap(Layout(*a.layout), _BASE + a.address, Layout(*b.layout), _BASE + b.address)
