"""Arm NN's tensors, tensor handles and permutations. Shapes list the outermost dimension first, as in NumPy.

Where C++ takes a pointer, these take a dense array or a buffer, and check its length.
"""

from armcl.armnn._handles import (
    ConstPassthroughTensorHandle,
    ConstTensorHandle,
    ManagedConstTensorHandle,
    PassthroughTensorHandle,
    ScopedTensorHandle,
    TensorHandle,
)
from armcl.armnn._permute import PermutationVector, Permute, Permuted, Transpose, TransposeTensorShape
from armcl.armnn._tensors import (
    ConstTensor,
    DataType,
    Dimensionality,
    GetDataTypeSize,
    GetUnpaddedTensorStrides,
    InvalidArgumentException,
    Tensor,
    TensorInfo,
    TensorShape,
)

__all__ = [
    "ConstPassthroughTensorHandle",
    "ConstTensor",
    "ConstTensorHandle",
    "DataType",
    "Dimensionality",
    "GetDataTypeSize",
    "GetUnpaddedTensorStrides",
    "InvalidArgumentException",
    "ManagedConstTensorHandle",
    "PassthroughTensorHandle",
    "PermutationVector",
    "Permute",
    "Permuted",
    "ScopedTensorHandle",
    "Tensor",
    "TensorHandle",
    "TensorInfo",
    "TensorShape",
    "Transpose",
    "TransposeTensorShape",
]
