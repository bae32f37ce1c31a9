"""Tell when PyTorch must see a call: for gradients, a graph, or tensors with no memory."""

import sys
from collections.abc import Callable
from typing import TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])

loaded = sys.modules


class NeedsOperator(Exception):
    """Only a call that PyTorch sees can take a tensor. Where there is no such call, this is the refusal."""


class Unseen(NeedsOperator, TypeError):
    """A graph would leave the call out, or the tensor has no memory of its own."""


class GradientLost(NeedsOperator, ValueError):
    pass


def eagerly(function: _Function) -> _Function:
    """A break in the graph, within which tensors have memory."""
    return cast(_Function, loaded["torch"].compiler.disable(function))
