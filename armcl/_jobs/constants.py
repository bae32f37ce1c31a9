"""The constants of a conversion: from whatever the caller passed to values that a kernel reads in place."""

from array import array
from math import inf, prod
from typing import Any

import numpy as np

from armcl import _arrays
from armcl._arrays.ndarrays import address_of, refuse_masks_within
from armcl._arrays.operand import Operand
from armcl._plan.op import CONSTANT_NAMES, Constant, Rule, Shape, Step
from armcl._process.warning import warn

# A number; a tuple of at most `FEW`; a one-dimensional NumPy array; or an operand on the device of `x`.
Values = Any

FEW = 32  # Up to here, Python checks and packs values sooner than NumPy does. Estimated on Zen 3.
PLAIN = frozenset((float, int, bool))
_CODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q"}
_ON_DEVICES = "torch", "cupy", "pyopencl"


def given(name: str, value: Any, src: Operand) -> tuple[Values, Shape]:
    """From a number, a sequence, or an array of any library. `name` is the argument's."""
    kind = type(value)
    if kind is float or kind is int:
        return value, ()
    if (kind is tuple or kind is list) and len(value) <= FEW and PLAIN.issuperset(map(type, value)):
        return tuple(value), (len(value),)
    if kind is not np.ndarray:
        if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
            raise TypeError(f"{name} is lazy, but its values are needed now; pass {name}.compute()")
        value = _detached(name, value)
        operand = None if src.on_host else _beside(value, src)
        if operand:
            return operand, operand.layout[0]
    found = _numbers(name, value)
    flat = found if found.ndim == 1 else found.reshape(-1)
    return tuple(flat.tolist()) if len(flat) <= FEW else flat, found.shape


def table(name: str, value: Any, src: Operand) -> tuple[Values, Shape]:
    """A constant for each block. An array is data, which is read where it lies."""
    if type(value) in PLAIN or isinstance(value, (list, tuple, range, np.generic)):
        return given(name, value, src)
    if not hasattr(value, "shape"):
        raise TypeError(f"{name} must be an array with a value for each block, not {value!r}")
    operand = _arrays.source(_detached(name, value))
    if operand.lazy and not src.lazy:
        raise TypeError(f"{name} is lazy, but its values are needed now; pass {name}.compute()")
    if operand.device is src.device:
        return operand, operand.layout[0]
    if operand.on_host and prod(operand.layout[0]) == 1:
        return given(name, value, src)
    raise ValueError(
        f"x is on {src.place()}, but {name} is on {operand.place()}; "
        "data never changes device, so move one of them with its own library first"
    )


def _detached(name: str, value: Any) -> Any:
    items = value if isinstance(value, (list, tuple)) else [value]
    if PLAIN.issuperset(map(type, items)):
        return value
    refuse_masks_within(items, name)
    needy = [item for item in items if getattr(item, "requires_grad", False) is True]
    if needy and needy[0].view_as(needy[0]).grad_fn is not None:  # Not so under `no_grad`.
        warn(
            f"{name} needs a gradient, but is used as a constant and will get none; "
            f"pass {name}.detach(), or use torch.Tensor's own methods"
        )
    if items is value:
        return [item.tolist() if hasattr(item, "tolist") else item for item in items]
    return value.detach() if needy else value


def _beside(value: Any, src: Operand) -> Operand | None:
    """An array on the device of `x`."""
    if (
        not src.lazy
        and not getattr(value, "is_cpu", False)
        and type(value).__module__.startswith(_ON_DEVICES)
    ):
        operand = _arrays.source(value)
        if operand.device is src.device:
            return operand
    return None


def _numbers(name: str, value: Any) -> np.ndarray[Any, Any]:
    plain = value
    if getattr(value, "is_cpu", False) and not value.is_complex():  # NumPy lacks some of PyTorch's floats.
        plain = (value.float() if value.dtype.itemsize < 4 else value).numpy(force=True)
    elif hasattr(value, "tolist") and not isinstance(value, np.ndarray):
        plain = value.tolist()
    try:
        found = np.asarray(plain)
    except (TypeError, ValueError):  # It is ragged, or on a device.
        found = np.empty(0, object)
    if found.dtype.type.__module__ == "ml_dtypes":
        return found.astype(np.float32)
    if found.dtype.kind not in "fiub":
        raise TypeError(
            f"{name} must be a number, or one for each channel, on the host or beside x; not {value!r}"
        )
    return found


def located(step: Step, rule: Rule, side: int, values: Values) -> Constant:
    """`a` (side 0) or `b` (side 1) on the host, checked, and in the type that the kernel reads."""
    name, dtype = CONSTANT_NAMES[step][side], rule.constant_types[side]
    if isinstance(values, np.ndarray):
        if name == "zero_point":
            _check_zero_points(step, rule, _suspect_zero_points(values))
        if values.dtype != dtype:
            with np.errstate(over="ignore"):
                values = values.astype(dtype)
        constant = Constant(address_of(values), values.strides[0], values)
        if name == "scale" and step is not Step.AFFINE and not 0 < values.min() <= values.max() < inf:
            _check_scales(step, rule, values[~np.isfinite(values) | (values == 0)].tolist())
        return constant
    values = values if type(values) is tuple else (values,)
    if name == "zero_point":
        _check_zero_points(step, rule, values)
    try:
        packed = array(_CODES[dtype], map(int, values) if dtype[0] == "i" else values)
    except OverflowError:
        raise TypeError(f"{name} holds an integer that no float can; pass float('inf')") from None
    if name == "scale" and step is not Step.AFFINE:
        _check_scales(step, rule, packed)
    return Constant(packed.buffer_info()[0], packed.itemsize * (len(packed) > 1), packed)


def _check_scales(step: Step, rule: Rule, scales: Any) -> None:
    """A pruned channel has scale 0, which can multiply but not divide."""
    divides = step is Step.QUANTIZE
    for scale in scales:
        if not -inf < scale < inf or (divides and not scale):
            raise ValueError(
                f"scale is {scale} as {rule.work.name}; it must be finite{' and not 0' * divides}"
            )


def _suspect_zero_points(values: np.ndarray[Any, Any]) -> list[float]:
    """A few that are all right only if all are."""
    broken = values[values != np.rint(values)][:1].tolist() if values.dtype.kind == "f" else []
    return [*broken, values.min().item(), values.max().item()]


def _check_zero_points(step: Step, rule: Rule, zeros: Any) -> None:
    stored = rule.dst if step is Step.QUANTIZE else rule.src
    low, high = (0, 0) if stored.floating else stored.limits
    for zero in zeros:
        if not low <= zero <= high or zero % 1:
            allowed = f"a whole number from {low} to {high}" if high else "0"
            raise ValueError(f"zero_point is {zero:.12g}; for {stored.name} it must be {allowed}")
