"""One adapter for each array library: where an array lies, and how to make another like it."""

import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

from numpy import ndarray

from armcl._arrays import examples, foreign, ndarrays, viewables
from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand
from armcl._process.loading import importing

# (library, its array class, our module). A library that the caller has not imported made none of the arrays.
_ADAPTERS = [
    ("torch", "Tensor", "torches"),
    ("cupy", "ndarray", "cupys"),
    ("pyopencl.array", "Array", "clarrays"),
    ("dask.array", "Array", "dasks"),
    ("av.video.plane", "VideoPlane", "planes"),
]


def source(x: Any) -> Operand:
    """`x`, to be read."""
    if type(x) is ndarray:
        return NumpyOperand(x, "x")
    operand: Operand = _adapter(type(x)).source(x)
    return operand


def destination(out: Any, src: Operand) -> Operand:
    """`out`, to be written from `src`."""
    if type(out) is ndarray:
        return ndarrays.destination(out, src)
    operand: Operand = _adapter(type(out)).destination(out, src)
    return operand


def _find_adapter(kind: type) -> Any:
    if kind is examples.Unread:
        return examples
    for library, base, module in _ADAPTERS:
        if issubclass(kind, getattr(sys.modules.get(library), base, ())):
            with importing:
                return import_module(f"{__name__}.{module}")
    return viewables if issubclass(kind, viewables.Viewable) else foreign


_adapter: Callable[[type], Any] = lru_cache(maxsize=64)(_find_adapter)
