"""What makes a public function of one that only describes its call."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from armcl._jobs.results import deliver

_Function = TypeVar("_Function", bound=Callable[..., Any])

DYNAMO, loaded = "torch._dynamo", sys.modules
DESCRIPTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}  # By public function, for `prepare`.


def operation(describe: _Function) -> _Function:
    """`describe` checks the form of its arguments and returns a `Request`. The function carries that out."""

    @wraps(describe)
    def function(*args: Any, **kwargs: Any) -> Any:
        if DYNAMO in loaded and is_compiling():
            return eagerly(function)(*args, **kwargs)
        try:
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
