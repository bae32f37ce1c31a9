"""Tensors that lend a view of their own memory: ACL's."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from armcl._arrays import ndarrays
from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand

if TYPE_CHECKING:
    from armcl._arrays.clarrays import OpenclOperand


class Viewable(ABC):
    """A tensor whose outer axes of extent 1 may come and go."""

    __slots__ = ()

    @abstractmethod
    def _view(self, name: str, rank: int | None = None) -> np.ndarray[Any, Any]:
        """The elements where they lie, with `rank` axes if they allow it. `name` is for messages."""

    @abstractmethod
    def _on_device(self, name: str, rank: int | None = None) -> "OpenclOperand | None":
        """The same on a device, or None if the elements are on the host."""

    @abstractmethod
    def _meaning_of_codes(self) -> object:
        """Its `QuantizationInfo`, or None unless its type is quantized."""


def source(x: Viewable) -> Operand:
    on_device = x._on_device("x")
    operand = on_device.for_reading() if on_device else _TensorOperand(x._view("x"), "x")
    operand.quantization = x._meaning_of_codes()
    return operand


def destination(out: Viewable, src: Operand) -> Operand:
    rank = len(src.shape)
    on_device = out._on_device("out", rank)
    operand: Operand
    if on_device:
        operand = on_device.for_writing()
    else:
        operand = _TensorOperand(ndarrays.destination(out._view("out", rank), src).array, "out")
    operand.quantization = out._meaning_of_codes()
    return operand


class _TensorOperand(NumpyOperand):
    def place(self) -> str:
        return "the CPU, as a Tensor or a mapped CLTensor is"

    def dtype_name(self) -> str:
        """Without ml_dtypes, NumPy sees a tensor's BFLOAT16 elements only as pairs of bytes."""
        name = super().dtype_name()
        return "bfloat16" if name == "|V2" else name
