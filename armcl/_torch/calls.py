"""From a public call to the operator.

`torch.compile` traces `enter`, which makes plain data of the arguments. It puts `_apply` in its graph whole,
and its later stages trace that with fake tensors, as `torch.export` does.
"""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from armcl._arrays.frames import Frame
from armcl._arrays.torches import has_gradient
from armcl._arrays.tracing import leaves
from armcl._functions.conversions import dtype_name
from armcl._functions.operation import name_call
from armcl._images.placement import Placement
from armcl._plan.axes import InnermostFirst
from armcl._torch import conversions, frames, joins, lowbit
from armcl._torch.operator import Tensor

# Each takes the arguments of the public function but `out`, with its defaults filled in.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "permute": conversions.permute,
    "to_layout": conversions.to_layout,
    "copy": conversions.copy,
    "convert": conversions.convert,
    "rearrange": joins.rearrange,
    "stack": joins.stack,
    "concatenate": joins.concatenate,
    "pad": joins.pad,
    "preprocess": frames.preprocess,
    "quantize": lowbit.quantize,
    "dequantize": lowbit.dequantize,
    "quantize_dynamic": lowbit.quantize_dynamic,
    "gguf.quantize": lowbit.write_gguf,
    "gguf.dequantize": lowbit.read_gguf,
}
_DATA = "mean", "scale", "zero_point", "fill", "out"  # No shape depends on their values.
_CALLER = 4  # How many frames above a warning the user's call is.


def is_static(names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the compiler knows the axes and sizes. To it, even NumPy's integers are data of a later run."""
    for name, value in [*zip(names, args), *kwargs.items()]:  # noqa: B905
        if name != names[0] and name not in _DATA:
            for leaf in leaves(list(value.values()) if isinstance(value, dict) else value):
                if isinstance(leaf, (torch.Tensor, np.ndarray, np.generic)):
                    return False
    return True


def enter(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.compiler.is_dynamo_compiling():
        _allow()
    return _apply(name, _plain(args), _plain(kwargs))


def _plain(value: Any) -> Any:
    """The compiler makes tensors of NumPy's arrays by itself."""
    if isinstance(value, InnermostFirst):
        return value
    if isinstance(value, (list, tuple, range, Iterator)):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (Frame, Placement)):
        return frames.described(value)
    if isinstance(value, (np.dtype, type, Enum)):
        return _name(value)
    if isinstance(value, (np.ndarray, np.generic)) and not torch.compiler.is_dynamo_compiling():
        return value.tolist()
    return value


def _name(kind: Any) -> str:
    """Of a dtype, or of one of GGUF's types."""
    return (
        kind.name if isinstance(kind, Enum) and type(kind).__module__.startswith("gguf") else dtype_name(kind)
    )


def _allow() -> bool:
    """Not at import, since that would load the compiler for those who only want gradients."""
    return bool(sys.modules["torch._dynamo"].allow_in_graph(_apply))


# What `torch.compiler.assume_constant_result` does, without loading the compiler.
_name._dynamo_marked_constant = _allow._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(attrgetter(name)(sys.modules["armcl"]))


def _apply(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        bound = _signature(name).bind(*args, **kwargs)
        bound.apply_defaults()
        (_, arrays), *others = bound.arguments.items()
        options = dict(others)
        out = options.pop("out", None)
        for key, value in options.items():
            if any(map(has_gradient, filter(torch.is_tensor, leaves(value)))):
                warnings.warn(
                    f"{key} needs a gradient, but is used as a constant and will get none; "
                    f"pass {key}.detach(), or use torch.Tensor's own methods",
                    stacklevel=_CALLER,
                )
                options[key] = tree_map_only(torch.Tensor, torch.Tensor.detach, value)
        if out is not None and any(map(has_gradient, [out, *filter(torch.is_tensor, leaves(arrays))])):
            raise ValueError(
                "out is set, but it or the input carries a gradient, which would be lost; leave out unset, "
                "or pass x.detach() and out.detach()"
            )
        if out is not None and name == "dequantize":
            options["out_shape"] = out.shape
        result = FUNCTIONS[name](arrays, **options)
        return result if out is None else _written(out, result)
    except Exception as error:
        name_call(name.removeprefix("gguf."), error)
        raise


def _written(out: Tensor, result: Tensor) -> Tensor:
    """A graph knows of a write only if PyTorch makes it."""
    for what, kind in (("dtype", TypeError), ("device", ValueError), ("shape", ValueError)):
        have, want = getattr(out, what), getattr(result, what)
        if have != want:
            raise kind(f"out has {what} {have}, but the result has {want}; allocate it so, or leave it unset")
    out.copy_(result)
    return out
