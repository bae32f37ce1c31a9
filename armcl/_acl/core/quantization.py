"""Quantization parameters, and ACL's conversions of single values."""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from armcl._acl.core.arguments import expect, integer, is_many, member, refuse_enum


class RoundingPolicy(IntEnum):
    """How a quotient becomes an integer. With `TO_NEAREST_UP`, ties go away from zero."""

    TO_ZERO = 0
    TO_NEAREST_UP = 1
    TO_NEAREST_EVEN = 2


class UniformQuantizationInfo(NamedTuple):
    """One scale and one offset for a whole tensor."""

    scale: float = 0.0
    offset: int = 0

    def empty(self) -> bool:
        return self.scale == 0 and self.offset == 0


class QuantizationInfo:
    """Float32 scales and 32-bit offsets: one of each, or a list with one for each channel.

    >>> QuantizationInfo(0.5, 3).uniform()
    UniformQuantizationInfo(scale=0.5, offset=3)
    """

    __slots__ = ("_offsets", "_scales")

    def __init__(self, scale: float | Iterable[float] = (), offset: int | Iterable[int] = ()) -> None:
        self._scales = tuple(float(float32(value, "scale")) for value in _each(scale))
        self._offsets = tuple(integer(value, "offset") for value in _each(offset))
        if not all(-(2**31) <= value < 2**31 for value in self._offsets):
            raise ValueError(f"offset {offset} does not fit 32 bits")

    def scale(self) -> list[float]:
        return list(self._scales)

    def offset(self) -> list[int]:
        return list(self._offsets)

    def empty(self) -> bool:
        return not self._scales and not self._offsets

    def uniform(self) -> UniformQuantizationInfo:
        """The first scale and the first offset, or 0 for one that is missing."""
        return UniformQuantizationInfo((self._scales or (0.0,))[0], (self._offsets or (0,))[0])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, QuantizationInfo):
            return NotImplemented
        return self._scales == other._scales and self._offsets == other._offsets

    def __hash__(self) -> int:
        return hash((self._scales, self._offsets))

    def __repr__(self) -> str:
        return f"QuantizationInfo({self.scale()}, {self.offset()})"


Parameters = QuantizationInfo | UniformQuantizationInfo
_DEFAULT = RoundingPolicy.TO_NEAREST_UP


def quantize_qasymm8(value: float, qinfo: Parameters, rounding_policy: RoundingPolicy = _DEFAULT) -> int:
    """`round(value / scale) + offset`, divided in float32 and clamped to 0..255. NaN counts as 0.

    >>> [quantize_qasymm8(x, QuantizationInfo(0.5, 10)) for x in (1.25, -1.25, 3e9)]
    [13, 7, 255]
    """
    return _quantize(value, *_uniform(qinfo), rounding_policy, 0, 255)


def quantize_qasymm8_signed(
    value: float, qinfo: Parameters, rounding_policy: RoundingPolicy = _DEFAULT
) -> int:
    """As `quantize_qasymm8`, clamped to -128..127."""
    return _quantize(value, *_uniform(qinfo), rounding_policy, -128, 127)


def quantize_qasymm16(value: float, qinfo: Parameters, rounding_policy: RoundingPolicy = _DEFAULT) -> int:
    """As `quantize_qasymm8`, clamped to 0..65535."""
    return _quantize(value, *_uniform(qinfo), rounding_policy, 0, 65535)


def quantize_qsymm8(value: float, qinfo: Parameters, rounding_policy: RoundingPolicy = _DEFAULT) -> int:
    """As `quantize_qasymm8_signed`, with no offset."""
    return _quantize(value, _uniform(qinfo)[0], 0, rounding_policy, -128, 127)


def quantize_qsymm16(value: float, qinfo: Parameters, rounding_policy: RoundingPolicy = _DEFAULT) -> int:
    """As `quantize_qsymm8`, clamped to -32768..32767."""
    return _quantize(value, _uniform(qinfo)[0], 0, rounding_policy, -32768, 32767)


def dequantize_qasymm8(value: int, qinfo: Parameters) -> float:
    """`(value - offset) * scale`, in float32."""
    return _dequantize(value, *_uniform(qinfo))


def dequantize_qsymm8(value: int, qinfo: Parameters) -> float:
    """`value * scale`, in float32."""
    return _dequantize(value, _uniform(qinfo)[0], 0)


dequantize_qasymm8_signed = dequantize_qasymm16 = dequantize_qasymm8
dequantize_qsymm16 = dequantize_qsymm8


def float32(value: Any, name: str) -> np.float32:
    """The nearest float32, or an infinity."""
    refuse_enum(value, name)
    if not hasattr(value, "__float__") or np.ndim(value):
        raise TypeError(f"{name} must be a number, not {value!r}")
    with np.errstate(over="ignore"):
        return np.float32(float(value))


def _each(values: Any) -> Any:
    return values if is_many(values) else [values]


def _uniform(qinfo: Parameters) -> tuple[np.float32, int]:
    if not isinstance(qinfo, UniformQuantizationInfo):
        qinfo = expect(qinfo, QuantizationInfo, "qinfo").uniform()
    return float32(qinfo.scale, "scale"), integer(qinfo.offset, "offset")


def _quantize(value: float, scale: np.float32, offset: int, policy: Any, low: int, high: int) -> int:
    policy = member(policy, RoundingPolicy, "rounding_policy")
    if scale == 0 or not math.isfinite(scale):
        raise ValueError(f"cannot quantize with scale {scale}; it must be finite and not 0")
    with np.errstate(all="ignore"):
        quotient = float(float32(value, "value") / scale)
    quotient = 0.0 if math.isnan(quotient) else min(max(quotient, low - offset), high - offset)
    if policy is RoundingPolicy.TO_NEAREST_UP:
        quotient += math.copysign(0.5, quotient)
    rounded = round(quotient) if policy is RoundingPolicy.TO_NEAREST_EVEN else int(quotient)
    return min(max(rounded + offset, low), high)


def _dequantize(value: int, scale: np.float32, offset: int) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(integer(value, "value") - offset) * scale)
