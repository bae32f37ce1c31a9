"""What every function does with its source and its `out`."""

from typing import Any

from armcl import _arrays
from armcl._arrays.operand import Operand
from armcl._cpu.transfer import job_to_new, transfer
from armcl._plan.axes import Axes


def move(src: Operand, axes: Axes | None, out: Any, order: str = "C") -> Any:
    """Copy `src` with its axes reordered into `out`, or else into a new array that is dense in `order`."""
    if out is None:
        shape, job = job_to_new(src.layout, axes, order)
        out, address = src.allocate(shape, order)
        job.run(src.address, address)
        return out

    dst = _arrays.destination(out, src)
    check_dtype(src, dst)
    transfer(src.layout, src.address, axes, dst.layout, dst.address)
    dst.written()
    return out


def check_dtype(src: Operand, dst: Operand) -> None:
    if src.dtype is not dst.dtype and (
        src.dtype != dst.dtype if type(src) is type(dst) else src.dtype_name() != dst.dtype_name()
    ):
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but x has {src.dtype_name()}; "
            "nothing is cast, so allocate out with x's dtype"
        )


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    if type(error) in (TypeError, ValueError):
        error.args = (f"{call}: {error}",)
