"""The names that `armcl` exports from this package: all that are imported here."""

# mypy: implicit-reexport
# ruff: noqa: F401

from armcl._acl.core.datatypes import (
    DataLayout,
    DataLayoutDimension,
    DataType,
    data_size_from_type,
    get_data_layout_dimension_index,
)
from armcl._acl.core.dimensions import Coordinates, PermutationVector, Steps, Strides, TensorShape
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.info_helpers import (
    auto_init_if_empty,
    compute_permutation_output_shape,
    get_padding_info,
    has_padding_changed,
)
from armcl._acl.core.quantization import (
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
from armcl._acl.core.regions import BorderSize, PaddingSize, ValidRegion
from armcl._acl.core.shapes import coords2index, index2coords, permute_dimensions, permute_strides
from armcl._acl.core.status import ErrorCode, Status
from armcl._acl.core.sub_info import SubTensorInfo
from armcl._acl.core.values import PaddingList, PaddingMode, PixelValue
from armcl._acl.core.window import Window, calculate_max_window
from armcl._acl.display import pictures as _pictures  # Teaches the classes to draw themselves.
from armcl._acl.operators.assembling import NEConcatenateLayer, NEFill, NEPadLayer, NEStackLayer
from armcl._acl.operators.cl_functions import (
    CLCast,
    CLChannelShuffleLayer,
    CLConcatenateLayer,
    CLCopy,
    CLDepthToSpaceLayer,
    CLDequantizationLayer,
    CLFill,
    CLPadLayer,
    CLQuantizationLayer,
    CLReshapeLayer,
    CLReverse,
    CLSlice,
    CLSpaceToDepthLayer,
    CLSplit,
    CLStackLayer,
    CLStridedSlice,
    CLTile,
    CLTranspose,
    CLUnstack,
)
from armcl._acl.operators.cl_kernels import CLPermute, ClPermuteKernel
from armcl._acl.operators.conversions import ConvertPolicy, NECast, NEDequantizationLayer, NEQuantizationLayer
from armcl._acl.operators.functions import NEPermute
from armcl._acl.operators.kernels import CpuCopyKernel, CpuPermuteKernel
from armcl._acl.operators.reordering import (
    NEChannelShuffleLayer,
    NECopy,
    NEDepthToSpaceLayer,
    NEReshapeLayer,
    NEReverse,
    NESpaceToDepthLayer,
    NETile,
    NETranspose,
)
from armcl._acl.operators.slicing import NESlice, NESplit, NEStridedSlice, NEUnstack
from armcl._acl.runtime.allocator import ITensorAllocator, TensorAllocator
from armcl._acl.runtime.cl_runtime import CLCompileContext, CLScheduler
from armcl._acl.runtime.cl_tensor import CLTensor, CLTensorAllocator
from armcl._acl.runtime.iterator import Iterator, execute_window_kernel, execute_window_loop
from armcl._acl.runtime.offsets import element_offsets
from armcl._acl.runtime.pack import ITensorPack, TensorType
from armcl._acl.runtime.printing import IOFormatInfo
from armcl._acl.runtime.tensor import IImage, ITensor, SubTensor, Tensor

# Not a plain assignment, which type checkers would read as an empty list.
globals()["__all__"] = [name for name in dir() if not name.startswith("_")]
