"""The names that `armcl` exports from this package: all that are imported here."""

# mypy: implicit-reexport
# ruff: noqa: F401

from armcl._acl.allocator import ITensorAllocator, TensorAllocator
from armcl._acl.cl_kernels import CLPermute, ClPermuteKernel
from armcl._acl.cl_runtime import CLCompileContext, CLScheduler
from armcl._acl.cl_tensor import CLTensor, CLTensorAllocator
from armcl._acl.conversions import ConvertPolicy, NECast, NEDequantizationLayer, NEQuantizationLayer
from armcl._acl.datatypes import (
    DataLayout,
    DataLayoutDimension,
    DataType,
    data_size_from_type,
    get_data_layout_dimension_index,
)
from armcl._acl.dimensions import Coordinates, PermutationVector, Steps, Strides, TensorShape
from armcl._acl.functions import NECopy, NEPermute
from armcl._acl.info import ITensorInfo, TensorInfo
from armcl._acl.info_helpers import (
    auto_init_if_empty,
    compute_permutation_output_shape,
    get_padding_info,
    has_padding_changed,
)
from armcl._acl.iterator import Iterator, execute_window_kernel, execute_window_loop
from armcl._acl.kernels import CpuCopyKernel, CpuPermuteKernel
from armcl._acl.offsets import element_offsets
from armcl._acl.pack import ITensorPack, TensorType
from armcl._acl.printing import IOFormatInfo
from armcl._acl.quantization import (
    QuantizationInfo,
    RoundingPolicy,
    UniformQuantizationInfo,
    dequantize_qasymm8,
    dequantize_qasymm8_signed,
    dequantize_qasymm16,
    dequantize_qsymm8,
    dequantize_qsymm16,
    quantize_qasymm8,
    quantize_qasymm8_signed,
    quantize_qasymm16,
    quantize_qsymm8,
    quantize_qsymm16,
)
from armcl._acl.regions import BorderSize, PaddingSize, ValidRegion
from armcl._acl.shapes import coords2index, index2coords, permute_dimensions, permute_strides
from armcl._acl.status import ErrorCode, Status
from armcl._acl.sub_info import SubTensorInfo
from armcl._acl.tensor import IImage, ITensor, SubTensor, Tensor
from armcl._acl.window import Window, calculate_max_window

# Not a plain assignment, which type checkers would read as an empty list.
globals()["__all__"] = [name for name in dir() if not name.startswith("_")]
