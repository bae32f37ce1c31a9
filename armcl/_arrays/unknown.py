"""Arguments whose values PyTorch knows only when its graph runs."""

from armcl._arrays.standins import StandIn
from armcl._plan.extents import Shape, is_symbol
from armcl._process.imported import is_instance
from armcl._process.loading import importing


def is_unknown(value: object) -> bool:
    """Whether it is a symbol or a stand-in, or a list with one."""
    if isinstance(value, (list, tuple)):
        return any(map(is_unknown, value))
    return isinstance(value, StandIn) or is_symbol(value)


def shape_of(value: object) -> Shape:
    if isinstance(value, (list, tuple)):
        return (len(value), *shape_of(value[0])) if value else (0,)
    return tuple(getattr(value, "shape", ()))


def check_readable(name: str, value: object) -> None:
    """Raise `NeedsOperator` for a tensor whose values are not there to be read."""
    if is_instance(value, "torch", "Tensor"):
        with importing:
            from armcl._arrays import torches
        torches.check_readable(name, value)
