"""What a kernel's `configure` does with tensor infos."""

from collections.abc import Iterable
from typing import Any

from armcl._acl.core.arguments import expect, integer, member
from armcl._acl.core.datatypes import DataType
from armcl._acl.core.dimensions import PermutationVector, TensorShape
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.quantization import QuantizationInfo
from armcl._acl.core.regions import PaddingSize
from armcl._acl.core.shapes import permute_dimensions


def as_info(value: Any, name: str) -> ITensorInfo:
    return expect(value, ITensorInfo, name)  # type: ignore[type-abstract]


def compute_permutation_output_shape(input: ITensorInfo, perm: PermutationVector) -> TensorShape:
    """The shape that permuting a tensor gives."""
    return permute_dimensions(as_info(input, "input").tensor_shape(), perm)


def auto_init_if_empty(
    info: ITensorInfo,
    source: TensorShape | ITensorInfo,
    num_channels: int | None = None,
    data_type: DataType | None = None,
    quantization_info: QuantizationInfo | None = None,
) -> bool:
    """Fill `info` if it has no elements, and return whether it was filled.

    `source` is a shape, followed by channels and type; or another info, whose layout label and constness
    are then copied too. Its padding and strides are not.

    >>> info = TensorInfo()
    >>> auto_init_if_empty(info, TensorShape(2, 3), 1, DataType.U16), info.total_size()
    (True, 12)
    """
    if as_info(info, "info")._shape.total_size():
        return False
    if isinstance(source, ITensorInfo):
        like = source
        like._geometry().check_channels("source")
    else:
        like = TensorInfo(source, integer(num_channels, "num_channels"), member(data_type, DataType, "type"))
        like.set_quantization_info(quantization_info or QuantizationInfo())
        like.set_data_layout(info.data_layout()).set_are_values_constant(info.are_values_constant())
    if isinstance(info, TensorInfo):
        info.init(like._shape, like.num_channels(), like.data_type())
    else:
        info.set_data_type(like.data_type()).set_num_channels(like.num_channels())
        info.set_tensor_shape(like._shape)
    info.set_quantization_info(like.quantization_info()).set_data_layout(like.data_layout())
    info.set_are_values_constant(like.are_values_constant())
    info._root._dtype = like._root._dtype
    return True


def get_padding_info(tensors: Iterable[Any]) -> list[tuple[ITensorInfo, PaddingSize]]:
    """The present padding of these tensors or infos, for `has_padding_changed`. None is skipped."""
    infos = [item.info() if hasattr(item, "info") else item for item in tensors if item is not None]
    return [(info, as_info(info, "an item of tensors").padding()) for info in infos]


def has_padding_changed(padding_map: Iterable[tuple[ITensorInfo, PaddingSize]]) -> bool:
    """Whether any padding differs from what `get_padding_info` saw."""
    return any(info.padding() != padding for info, padding in padding_map)
