"""The rules of permuting and copying tensors, the same on every device.

`check_*` judge infos when a kernel is configured. `resolve*` judge the tensors and the window of one
run, and say what to copy.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple

from armcl._acl.core.arguments import expect, is_many
from armcl._acl.core.datatypes import DataType, is_quantized
from armcl._acl.core.dimensions import PermutationVector, Slots, TensorShape
from armcl._acl.core.geometry import IDENTITY, Geometry, Placement, Ranges, boxes, place, whole
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.info_helpers import as_info, auto_init_if_empty, compute_permutation_output_shape
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Span

_RUNS = 1024  # Kept in each cache: as many as there are jobs.
_NEVER = Span(0, 0)

PARTS_OVERLAP = (
    "src and dst share memory, so one part of the window could overwrite what another has yet "
    "to read; run the whole window at once"
)


class Run(NamedTuple):
    """One copy, shown to stay within both buffers."""

    placement: Placement
    src: Geometry
    dst: Geometry
    # For a part of a window, the distances from source buffer to destination buffer at which the whole
    # tensors may overlap: then one part could overwrite what another has yet to read.
    risky: Span


def check_permute(src: ITensorInfo, dst: ITensorInfo, perm: PermutationVector) -> None:
    expect(perm, PermutationVector, "perm")._complete()
    _check_result(result_of(src, perm), dst, is_quantized(src.data_type()))


def check_copy(src: ITensorInfo, dst: ITensorInfo, padding: Sequence[tuple[int, int]]) -> None:
    if not is_many(padding) or not all(is_many(pair) and tuple(pair) == (0, 0) for pair in padding):
        raise ValueError(
            f"padding is {padding!r}, but only pairs of zeros are supported; to copy into part of a larger "
            "tensor, make dst a SubTensor of it, with the shape of src"
        )
    _check_result(result_of(src, PermutationVector()), dst, False)


def result_of(src: ITensorInfo, perm: PermutationVector) -> TensorInfo:
    """The info with which to fill an empty destination."""
    if as_info(src, "src").data_type() is DataType.UNKNOWN:
        raise ValueError("src has data type UNKNOWN; initialise it first")
    src._geometry().check_channels("src")
    result = TensorInfo(src)
    result.init(compute_permutation_output_shape(src, perm), src.num_channels(), src.data_type())
    result._dtype = src._root._dtype
    return result


@lru_cache(maxsize=_RUNS)
def resolve(
    shape: Slots, perm: Slots, src: Geometry, src_bytes: int, dst: Geometry, dst_bytes: int, ranges: Ranges
) -> tuple[Run, ...]:
    """A run for each box of a window, for a kernel that permutes a tensor of `shape`."""
    for name, geometry, wanted in (("src", src, shape), ("dst", dst, tuple(shape[d] for d in perm))):
        if geometry.shape != wanted:
            raise ValueError(
                f"{name} is {TensorShape(*geometry.shape)!r}, but the kernel was configured "
                f"for {TensorShape(*wanted)!r}"
            )
    check_elements(src, dst)
    runs = [(box, _checked(src, src_bytes, dst, dst_bytes, perm, box)) for box in boxes(shape, ranges)]
    risky = src.span().meets(dst.span())
    return tuple(
        run if box == whole(shape) or run.placement.src.empty else run._replace(risky=risky)
        for box, run in runs
    )


@lru_cache(maxsize=_RUNS)
def resolve_corner(src: Geometry, src_bytes: int, dst: Geometry, dst_bytes: int) -> Run:
    """All of `src` into the corner of `dst` at the origin."""
    if DataType.UNKNOWN in (src.data_type, dst.data_type):
        name = "src" if src.data_type is DataType.UNKNOWN else "dst"
        raise ValueError(f"copy_from: {name} has data type UNKNOWN; initialise it first")
    src.check_channels("copy_from: src")
    dst.check_channels("copy_from: dst")
    if (src.itemsize, src.channels) != (dst.itemsize, dst.channels):
        raise ValueError(
            f"copy_from: src has elements of {_element(src)} and dst of {_element(dst)}; "
            "channels and element size must be equal"
        )
    if any(have > room for have, room in zip(src.shape, dst.shape, strict=True)):
        raise ValueError(
            f"copy_from: src, {TensorShape(*src.shape)!r}, does not fit in dst, {TensorShape(*dst.shape)!r}"
        )
    return _checked(src, src_bytes, dst, dst_bytes, IDENTITY, whole(src.shape))


def _checked(src: Geometry, src_bytes: int, dst: Geometry, dst_bytes: int, perm: Slots, part: Ranges) -> Run:
    src.check_fits("src", src_bytes)
    dst.check_fits("dst", dst_bytes)
    check_distinct("dst", dst.layout())
    return Run(place(src, dst, perm, part), src, dst, _NEVER)


def filled(empty: ITensorInfo, result: TensorInfo) -> ITensorInfo:
    """What `auto_init_if_empty` would make of an info, which stays as it is."""
    info = deepcopy(empty)  # Unlike a clone, this has its own parent and knows of the original's memory.
    auto_init_if_empty(info, result)
    return info


def check_shape(name: str, info: ITensorInfo, result: ITensorInfo) -> None:
    have, want = info._shape, result._shape
    if have._slots != want._slots:
        hint = ""
        if tuple(have) == want.to_numpy() or have.to_numpy() == tuple(want):
            hint = (
                ". That is the same shape reversed: TensorShape lists the innermost dimension first; "
                f"use TensorShape.from_numpy({want.to_numpy()})"
            )
        raise ValueError(f"{name} is {have!r} but must be {want!r}{hint}")


def _check_result(result: TensorInfo, dst: ITensorInfo, same_quantization: bool) -> None:
    if not as_info(dst, "dst")._shape.total_size():
        dst = filled(dst, result)
    check_shape("dst", dst, result)
    check_elements(result._geometry(), dst._geometry())
    if same_quantization:
        check_quantization(result, dst)
    check_distinct("dst", dst._geometry().layout())


def check_quantization(src: ITensorInfo, dst: ITensorInfo, src_name: str = "src", name: str = "dst") -> None:
    if dst.quantization_info() != src.quantization_info():
        raise ValueError(
            f"{name} has {dst.quantization_info()!r} but {src_name} has {src.quantization_info()!r}; "
            "nothing is requantized, so they must be equal"
        )


def check_elements(src: Geometry, dst: Geometry, src_name: str = "src", name: str = "dst") -> None:
    dst.check_channels(name)
    if (src.data_type, src.channels) != (dst.data_type, dst.channels):
        raise ValueError(
            f"{name} has elements of {_element(dst)} but {src_name} has {_element(src)}; "
            "nothing is cast, so they must be equal"
        )


def _element(geometry: Geometry) -> str:
    return f"{geometry.channels} x {geometry.data_type.name}"
