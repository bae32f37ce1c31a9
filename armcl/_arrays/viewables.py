"""Tensors that lend a view of their own memory: ACL's."""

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

    @abstractmethod
    def _on_device(self, name: str, rank: int | None = None) -> Any:
        """The same as an `OpenclOperand`, or None if the elements are on the host."""


def source(x: Viewable) -> Operand:
    operand = x._on_device("x")
    return operand.for_reading() if operand else _TensorOperand(x._view("x"), "x")


def destination(out: Viewable, src: Operand) -> Operand:
    operand = out._on_device("out", len(src.layout[0]))
    if operand:
        return operand.for_writing()  # type: ignore[no-any-return]
    view = out._view("out", len(src.layout[0]))
    return _TensorOperand(ndarrays.destination(view, src).array, "out")


class _TensorOperand(NumpyOperand):
    __slots__ = ()

    def place(self) -> str:
        return "the CPU, as a Tensor or a mapped CLTensor is"

    def dtype_name(self) -> str:
        """Without ml_dtypes, NumPy sees a tensor's BFLOAT16 elements only as pairs of bytes."""
        name = super().dtype_name()
        return "bfloat16" if name == "|V2" else name
