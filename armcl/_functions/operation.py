"""What makes a public function of one that only describes its call."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numpy import ndarray

from armcl._jobs.results import deliver

_Function = TypeVar("_Function", bound=Callable[..., Any])

DYNAMO, XARRAY, loaded = "torch._dynamo", "xarray", sys.modules
_BY_NAME = "permute", "convert", "quantize", "dequantize"  # These take the dimensions of a DataArray.
DESCRIPTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}  # By public function, for `prepare`.


def operation(describe: _Function) -> _Function:
    """`describe` checks the form of its arguments and returns a `Request`. The function carries that out."""

    takes_names = describe.__module__.startswith("armcl._functions") and describe.__name__ in _BY_NAME

    @wraps(describe)
    def function(*args: Any, **kwargs: Any) -> Any:
        if DYNAMO in loaded and is_compiling():
            return eagerly(function)(*args, **kwargs)
        try:
            if (
                XARRAY in loaded
                and takes_names
                and type(x := args[0] if args else kwargs.get("x")) is not ndarray
                and _is_labelled(x)
            ):
                from armcl._functions import dimensions

                kwargs, args = dimensions.arguments_of(describe, args, kwargs), ()
                if dimensions.has_names(kwargs):
                    return dimensions.by_name(function, **kwargs)
            request = describe(*args, **kwargs)
            if request[0].lazy and request[2] is None:
                from armcl._functions.chunks import lazily

                return lazily(*request)
            return deliver(*request)
        except Exception as error:
            name_call(describe.__name__, error)
            raise

    DESCRIPTIONS[function] = describe
    return cast(_Function, function)


def _is_labelled(x: Any) -> bool:
    return isinstance(x, getattr(loaded[XARRAY], "DataArray", ()))


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this call, or would trace the frames below it."""
    torch = loaded["torch"]
    return bool(torch.compiler.is_dynamo_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback())


def eagerly(function: _Function) -> _Function:
    """A break in the graph, within which tensors have memory."""
    return cast(_Function, loaded["torch"].compiler.disable(function))


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    if type(error) in (TypeError, ValueError) and not str(error).startswith(f"{call}("):
        error.args = (f"{call}: {error}",)
