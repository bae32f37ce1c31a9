"""The choice of an adapter. There is one module for each array library."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol, cast

from numpy import ndarray

from armcl._arrays import foreign, ndarrays, viewables
from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand
from armcl._process.loading import importing


class Adapter(Protocol):
    """A module of this folder."""

    def source(self, x: object, /) -> Operand: ...

    def destination(self, out: object, src: Operand, /) -> Operand: ...


def source(x: object) -> Operand:
    """`x`, to be read."""
    if type(x) is ndarray:
        return NumpyOperand(x, "x")
    return _adapter(type(x)).source(x)


def destination(out: object, src: Operand) -> Operand:
    """`out`, to be written from `src`."""
    if type(out) is ndarray:
        return ndarrays.destination(out, src)
    return _adapter(type(out)).destination(out, src)


class _AsItIs:
    """For what is already an operand."""

    def source(self, x: Operand) -> Operand:
        return x

    def destination(self, out: Operand, src: Operand) -> Operand:
        return out


def _find_adapter(kind: type) -> object:
    def is_from(library: str, name: str) -> bool:
        """A library that the caller has not imported made none of the arrays."""
        return issubclass(kind, getattr(sys.modules.get(library), name, ()))

    with importing:
        if is_from("torch", "Tensor"):
            from armcl._arrays import torches

            return torches
        if is_from("cupy", "ndarray"):
            from armcl._arrays import cupys

            return cupys
        if is_from("pyopencl.array", "Array"):
            from armcl._arrays import clarrays

            return clarrays
        if is_from("dask.array", "Array"):
            from armcl._arrays import dasks

            return dasks.DaskAdapter(source)
        if is_from("av.video.plane", "VideoPlane"):
            from armcl._arrays import planes

            return planes
    if issubclass(kind, Operand):
        return _AsItIs()
    return viewables if issubclass(kind, viewables.Viewable) else foreign


_adapter = cast(Callable[[type], Adapter], lru_cache(maxsize=64)(_find_adapter))
