"""PyTorch's operations that change a stand-in's values or its device."""

from collections.abc import Callable
from math import prod

import torch
from torch import Tensor

from armcl._fuse.affines import AS_FLOAT, Affine, Numbers, affine_of, numbers_of
from armcl._fuse.tensors.deferred import Deferred, function, method
from armcl._fuse.tensors.uploads import uploaded


@method("to")
def _to(x: Deferred, *args: object, **named: object) -> Deferred | None:
    for target in (*args, *named.values()):
        if target is None or target is False or target is x.dtype:
            continue
        if target is torch.float32:
            new = x.converted(AS_FLOAT)
        elif isinstance(target, (str, torch.device)) or type(target) is int:
            content = uploaded(x.content, torch.device(target))
            new = x if content is x.content else Deferred(content, x.shape) if content else None
        else:
            return None
        if new is None:
            return None
        x = new
    return x


@method("float")
def _float(x: Deferred) -> Deferred | None:
    return _to(x, torch.float32)


def normalized(x: Deferred, mean: object, std: object) -> Deferred | None:
    is_image = x.dtype is torch.float32 and x.ndim >= 3
    return x.converted(affine_of(numbers_of(mean), std=numbers_of(std))) if is_image else None


def _by_channel(x: Deferred, operand: Tensor) -> Numbers:
    """One number, or one for each channel; or else none."""
    if type(operand) is not Tensor:
        return numbers_of(operand) if isinstance(operand, (int, float)) else ()
    is_by_channel = operand.ndim <= x.ndim and operand.numel() == prod(operand.shape[-3:-2])
    return numbers_of(operand.flatten()) if is_by_channel and operand.dtype is torch.float32 else ()


def _operator(name: str, special: str, affine_by: Callable[[Numbers], Affine | None]) -> None:
    @method(name, f"__{special}__")
    def anew(x: Deferred, other: object, **named: object) -> Deferred | None:
        numbers = () if named else _by_channel(x, other)
        stays_integer = x.dtype is torch.uint8 and type(other) is int and name != "div"
        return None if stays_integer else x.converted(affine_by(numbers))

    @method(f"{name}_", f"__i{special}__")
    def in_place(x: Deferred, other: object, **named: object) -> Deferred | None:
        new = anew(x, other, **named) if x.dtype is torch.float32 and not x.is_shared else None
        if new is None:
            return None
        x.content = new.content
        return x


_operator("mul", "mul", lambda factors: affine_of(scale=factors))
_operator("div", "truediv", lambda divisors: affine_of(std=divisors))
_operator("sub", "sub", affine_of)
_operator("add", "add", lambda terms: affine_of(tuple([-one for one in terms])))


@function(torch.nn.functional.interpolate)
def _interpolate(
    x: Deferred, size: object = None, *, mode: str = "nearest", antialias: bool = False, **rest: object
) -> Deferred | None:
    is_plain = x.ndim == 4 and isinstance(size, (list, tuple)) and [*map(type, size)] == [int, int]
    return x.resized(tuple(size), mode, antialias) if is_plain and not any(rest.values()) else None  # type: ignore[arg-type]
