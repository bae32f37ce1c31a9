"""From a public call to the operator.

`torch.compile` traces `enter`, which makes plain data of the arguments. It puts `_apply` in its graph whole,
and its later stages trace that with fake tensors, as `torch.export` does.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from operator import index
from typing import Any

import numpy as np
import torch
from torch import Tensor

from armcl._arrays.dtypes import dtype_name
from armcl._arrays.frames import Frame, leaves
from armcl._arrays.torches import has_gradient
from armcl._images.placement import Placement
from armcl._jobs.constants import warn_of_gradient
from armcl._jobs.definitions import DEFINITIONS, Definition, Takes, name_call
from armcl._plan.axes import InnermostFirst, as_axes
from armcl._process import torch_private as private
from armcl._torch.operator import apply
from armcl._torch.options import encoded, fields_of
from armcl._torch.standins import Like


def is_static(
    names: tuple[str, ...], data: tuple[str, ...], args: Sequence[object], kwargs: Mapping[str, object]
) -> bool:
    """Whether the compiler knows the axes and sizes. To it, even NumPy's integers are data of a later run."""
    for name, value in [*zip(names, args), *kwargs.items()]:  # noqa: B905
        if name not in (names[0], "out", *data):
            for leaf in leaves(list(value.values()) if isinstance(value, dict) else value):
                if isinstance(leaf, (Tensor, np.ndarray, np.generic)):
                    return False
    return True


def enter(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Tensor | tuple[Tensor, ...]:
    if torch.compiler.is_dynamo_compiling():
        _allow()
    return _apply(name, _plain(args), _plain(kwargs))


def _plain(value: object) -> Any:
    """The compiler makes tensors of NumPy's arrays by itself."""
    if isinstance(value, InnermostFirst):
        return value
    if isinstance(value, (list, tuple, range, Iterator)):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (Frame, Placement)):
        return fields_of(value)
    if isinstance(value, (np.dtype, type, Enum)):
        return _named(value)
    if isinstance(value, (np.ndarray, np.generic)) and not torch.compiler.is_dynamo_compiling():
        return value.tolist()
    return value


@private.constant_when_compiled
def _named(kind: object) -> object:
    """A dtype by its name, and any other enum, such as GGUF's types, by its value."""
    if isinstance(kind, Enum) and not hasattr(kind, "_storage_name"):
        return kind.value
    return dtype_name(kind)


@private.constant_when_compiled
def _allow() -> bool:
    """Not at import, since that would load the compiler for those who only want gradients."""
    return bool(torch.compiler.allow_in_graph(_apply))


def _apply(name: str, args: list[object], kwargs: dict[str, object]) -> Tensor | tuple[Tensor, ...]:
    definition = DEFINITIONS[name]
    try:
        given = definition.signature.bind(*args, **kwargs).arguments
        out = given.pop("out", None)
        arguments = {key: _settled(definition, key, value) for key, value in given.items()}
        if out is not None:
            arguments["out"] = Like(_unwrapped(out).shape, out.dtype)
        call = encoded(definition, arguments)
        if out is not None:
            _check_out(out, call.arrays)
        result, *further = apply(call)
        if out is not None:  # A graph knows of a write only if PyTorch makes it.
            _unwrapped(out).copy_(result)
            return out
        return (result, *further) if further else result
    except Exception as error:
        name_call(name, error)
        raise


def _settled(definition: Definition, name: str, value: object) -> object:
    """An argument whose tensors are plain, and are only those that a graph must hold."""
    if isinstance(value, InnermostFirst):
        as_axes(value, name)  # It refuses them, and says how to convert them.
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, dict, set, frozenset, Tensor)):
        return [_settled(definition._replace(takes=Takes.ARRAY), name, _plain(item)) for item in value]
    if isinstance(value, dict):
        return {key: _settled(definition, name, item) for key, item in value.items()}
    if not isinstance(value, Tensor):
        is_index = hasattr(value, "__index__") and not isinstance(value, (int, torch.SymInt))
        return index(value) if is_index else value  # type: ignore[arg-type]
    tensor = _unwrapped(value)
    if name == definition.first:
        return list(tensor) if definition.takes is Takes.LIST and tensor.dim() else tensor
    if name not in definition.data:  # `torch.jit.trace` makes a tensor of each extent.
        return tensor if torch.jit.is_tracing() else tensor.tolist()
    if has_gradient(tensor):
        warn_of_gradient(name)
        return tensor.detach()
    return tensor


def _unwrapped(tensor: Tensor) -> Tensor:
    """A subclass may override `shape`. One that dispatches in Python must see the call itself."""
    if type(tensor) in (Tensor, torch.nn.Parameter) or private.dispatches_in_python(tensor):
        return tensor
    return private.as_plain(tensor)


def _check_out(out: Tensor, arrays: list[Tensor]) -> None:
    if any(map(has_gradient, [out, *arrays])):
        raise ValueError(
            "out is set, but it or the input carries a gradient, which would be lost; leave out unset, "
            "or pass x.detach() and out.detach()"
        )
    if out.device != arrays[0].device:
        raise ValueError(f"x is on {arrays[0].device}, but out is on {out.device}; allocate it beside x")
