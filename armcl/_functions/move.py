"""What every function does with its source and its `out`."""

from typing import Any

from armcl import _arrays
from armcl._arrays.operand import Operand
from armcl._cpu.transfer import job_to_new, transfer
from armcl._gpu import transfer as gpu
from armcl._plan.axes import Axes
from armcl._plan.conversion import Conversion


def move(src: Operand, axes: Axes | None, out: Any, order: str = "C") -> Any:
    """Copy `src` with its axes reordered into `out`, or else into a new array that is dense in `order`."""
    if out is None:
        if not src.on_host:
            if src.lazy:
                from armcl._functions.chunks import move_lazily

                return move_lazily(src, axes, order)
            check_allocates(src)
            return gpu.transfer_to_new(src, axes, order, src.dtype).array  # type: ignore[arg-type]
        shape, job = job_to_new(src.layout, axes, order)
        out, address = src.allocate(shape, order, src.dtype)
        job.run(src.address, address)
        return out

    dst = _arrays.destination(out, src)
    check_dtype(src, dst)
    if src.on_host and dst.on_host:
        transfer(src.layout, src.address, axes, dst.layout, dst.address)
    else:
        check_device(src, dst)
        gpu.transfer(src, axes, dst)  # type: ignore[arg-type]
    dst.written()
    return out


def move_converted(src: Operand, axes: Axes, out: Any, conversion: Conversion, constants: bytes) -> Any:
    """As `move`, for elements that change on the way."""
    if out is None:
        dtype = src.dtype_named(conversion.dtype)
        if not src.on_host:
            check_allocates(src)
            return gpu.convert_to_new(src, axes, dtype, conversion, constants).array  # type: ignore[arg-type]
        shape, job = job_to_new(src.layout, axes, "C", conversion)
        out, address = src.allocate(shape, "C", dtype)
        job.run(src.address, address, constants)
        return out

    dst = _arrays.destination(out, src)
    if dst.dtype_name() != conversion.dtype:
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but dtype is {conversion.dtype}; pass the same for both"
        )
    if src.on_host and dst.on_host:
        transfer(src.layout, src.address, axes, dst.layout, dst.address, conversion, constants)
    else:
        check_device(src, dst)
        gpu.convert(src, axes, dst, conversion, constants)  # type: ignore[arg-type]
    dst.written()
    return out


def check_allocates(src: Operand) -> None:
    if not src.allocates:
        raise TypeError(
            f"x, of shape {src.layout[0]}, is a CUDA array of a kind that armcl cannot make; "
            "pass a PyTorch tensor or a CuPy array on the same device as out"
        )


def check_device(src: Any, dst: Any) -> None:
    if src.lazy:
        raise TypeError(
            f"x is a Dask array of shape {src.layout[0]}, and its result is lazy; "
            "leave out unset, and call store(out) on the result"
        )
    if src.on_host == dst.on_host:
        if not (src.allocates or src.address):  # An empty foreign array has no address to tell its device by.
            src.device = dst.device
        if src.on_host or src.device is dst.device:
            return
    raise ValueError(
        f"x is on {src.place()}, but out is on {dst.place()}; "
        "data never changes device, so move one of them with its own library first"
    )


def check_dtype(src: Operand, dst: Operand) -> None:
    if src.dtype is dst.dtype or (type(src.dtype) is type(dst.dtype) and src.dtype == dst.dtype):
        return
    if src.dtype_name() != dst.dtype_name():
        raise TypeError(
            f"out has dtype {dst.dtype_name()}, but x has {src.dtype_name()}; "
            "nothing is cast, so allocate out with x's dtype"
        )


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    if type(error) in (TypeError, ValueError):
        error.args = (f"{call}: {error}",)
