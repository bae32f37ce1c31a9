"""Tensors that lend a NumPy view of their own memory: ACL's."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from armcl._arrays import ndarrays
from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand


class Viewable(ABC):
    """A tensor whose outer axes of extent 1 may come and go."""

    __slots__ = ()

    @abstractmethod
    def _view(self, name: str, rank: int | None = None) -> np.ndarray[Any, Any]:
        """The elements where they lie, with `rank` axes if they allow it. `name` is for messages."""


def source(x: Viewable) -> NumpyOperand:
    return NumpyOperand(x._view("x"), "x")


def destination(out: Viewable, src: Operand) -> NumpyOperand:
    view = out._view("out", len(src.layout[0]))
    if view.dtype.kind == "V" and view.itemsize == 2 and src.dtype_name() == "bfloat16":
        return _Bfloat16Operand(ndarrays.destination(view, src).array, "out")
    return ndarrays.destination(view, src)


class _Bfloat16Operand(NumpyOperand):
    """Without ml_dtypes, NumPy sees these elements only as pairs of bytes."""

    __slots__ = ()

    def dtype_name(self) -> str:
        return "bfloat16"
