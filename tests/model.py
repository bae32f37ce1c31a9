"""The arithmetic of conversions, in NumPy and Python's integers, and jobs to hold against it."""

import itertools
import os

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from views import noise, shapes, views

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu"]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
QUANTIZED = INTEGERS[:4]
MINIFLOATS = [
    np.dtype(f"float{name}") for name in ("8_e4m3fn", "8_e5m2", "8_e4m3fnuz", "8_e5m2fnuz", "4_e2m1fn")
]
NARROW = [np.dtype(name) for name in ("int4", "uint4", "int2", "uint2")]
POWER = np.dtype(ml_dtypes.float8_e8m0fnu)
SMALL = [*MINIFLOATS, *NARROW, POWER]


def native(dtype):
    return np.dtype(dtype) if np.dtype(dtype).isnative else np.dtype(dtype).newbyteorder()


def work_type(*dtypes):
    return np.float64 if np.float64 in [native(dtype) for dtype in dtypes] else np.float32


def nearest_bfloat16(values):
    """ml_dtypes rounds wide types to float32 first, and so twice."""
    if values.dtype.kind in "iu":

        def rounded(n):
            drop = max(abs(n).bit_length() - 8, 0)
            whole, rest = divmod(n, 1 << drop)
            return float(whole + (2 * rest + whole % 2 > 1 << drop) << drop)

        return np.array([rounded(n) for n in values.ravel().tolist()]).reshape(values.shape).astype(BFLOAT16)
    values = values.astype(np.float64)
    last_bit = np.maximum(np.frexp(values)[1], -125) - 8
    return np.ldexp(np.rint(np.ldexp(values, -last_bit)), last_bit).astype(BFLOAT16)


def limits(dtype):
    info = ml_dtypes.finfo(dtype) if dtype in MINIFLOATS else ml_dtypes.iinfo(dtype)
    return float(info.min), float(info.max)


def nearest_small(values, kind, saturate):
    """ml_dtypes has the last word, on values that it would not round twice, truncate or let overflow."""
    values = values.astype(np.float64)
    if kind in NARROW:
        return np.nan_to_num(np.rint(values)).clip(*limits(kind)).astype(np.int8).astype(kind)
    if kind == POWER:
        fraction, exponent = np.frexp(np.abs(values).clip(2.0**-127, 2.0**127))
        return np.where(values >= 0, exponent + 126 + (fraction >= 0.75), 255).astype(np.uint8).view(kind)
    info = ml_dtypes.finfo(kind)
    last_bit = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
    values = np.where(np.isnan(values), np.nan, np.ldexp(np.rint(np.ldexp(values, -last_bit)), last_bit))
    return (values.clip(*limits(kind)) if saturate or kind != MINIFLOATS[1] else values).astype(kind)


@np.errstate(all="ignore")
def cast(values, dtype, rounding=np.rint, saturate=False):
    values, kind = np.asarray(values), native(dtype)
    if values.dtype in SMALL:
        values = values.astype(np.int8 if values.dtype in NARROW else np.float32)
    if kind in SMALL:
        return nearest_small(values, kind, saturate)
    values = values.view(np.uint8) != 0 if values.dtype == bool else values.astype(native(values.dtype))
    if kind == BFLOAT16:
        return nearest_bfloat16(values)
    if values.dtype == BFLOAT16:
        values = values.astype(np.float32)
    if kind in INTEGERS and values.dtype != bool:
        low, high = int(np.iinfo(kind).min), int(np.iinfo(kind).max)
        if values.dtype in INTEGERS:
            limits = np.iinfo(values.dtype)
            return values.clip(max(low, limits.min), min(high, limits.max)).astype(dtype)
        whole = rounding(values.astype(np.float64))
        inside = np.where((whole > low) & (whole < float(high + 1)), whole, 0).astype(kind)
        values = np.where(
            whole <= low, kind.type(low), np.where(whole >= float(high + 1), kind.type(high), inside)
        )
    return np.asarray(values).astype(dtype)


def _operands(x, dtype, axes, flip, channel_axis, *constants):
    x = np.flip(x, flip).transpose(range(x.ndim) if axes is None else axes)
    work, shape = work_type(x.dtype, dtype), [1] * x.ndim
    if channel_axis is not None:
        shape[channel_axis] = -1
    return x, cast(x, work), *[np.asarray(value, work).reshape(shape) for value in constants]


@np.errstate(all="ignore")
def convert(x, dtype, *, axes=None, flip=(), mean=None, scale=None, channel_axis=None):
    constants = 0 if mean is None else mean, 1 if scale is None else scale
    x, wide, a, b = _operands(x, dtype, axes, flip, channel_axis, *constants)
    return cast(x if mean is None and scale is None else (wide - a) * b, dtype)


@np.errstate(all="ignore")
def quantize(x, dtype, scale, zero_point=0, *, axes=None, channel_axis=None):
    _, wide, scale, shaped = _operands(x, dtype, axes, (), channel_axis, scale, zero_point)
    return coded(wide / scale, np.asarray(zero_point, np.float64).reshape(shaped.shape), dtype)


def coded(quotient, zero_point, dtype):
    if np.dtype(dtype) in MINIFLOATS:
        return cast(quotient, dtype, saturate=True)
    quotient = np.rint(quotient).astype(np.float64)
    return cast(np.where(np.isnan(quotient), 0, quotient) + zero_point, dtype)


def dequantize(x, scale, zero_point=0, *, dtype="float32", **where):
    return convert(x, dtype, mean=zero_point, scale=scale, **where)


@np.errstate(all="ignore")
def hard_values(dtype):
    """Every pattern of a narrow type. Of a wide one: limits, ties, their neighbours, and noise."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.arange(200) % 3 == 0
    if dtype in SMALL:
        bits = (ml_dtypes.iinfo if dtype in NARROW else ml_dtypes.finfo)(dtype).bits
        return (np.arange(256) % 2**bits).astype(np.uint8).view(dtype)
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    if dtype.kind == "f":
        steps = [
            1,
            1.5,
            2 - 2**-8,
            2 - 2**-11,
            2 - 2**-24,
            *[1 + k * 2.0**-e for k in (1, 3) for e in (1, 2, 3, 4, 8, 11, 24)],
        ]
        marks = np.outer(2.0 ** np.arange(-152, 130), steps).ravel()
        marks = np.r_[0, np.inf, np.nan, marks, np.arange(300) / 2, 32767.5, 65534.5, 65535.5].astype(dtype)
        marks = np.r_[marks, np.nextafter(marks, dtype.type(0)), np.nextafter(marks, dtype.type(np.inf))]
        return np.concatenate([marks, -marks, noise((2000,), dtype)])
    marks = {
        sign * ((1 << top) + (k << top >> down) + off)
        for top in range(65)
        for down in (8, 11, 24, 53)
        for k in (0, 1, 3)
        for off in (-1, 0, 1)
        for sign in (1, -1)
    }
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.concatenate(
        [np.array(sorted(n for n in marks if low <= n <= high), dtype), noise((2000,), dtype)]
    )


def assert_same(got, expected):
    """Bit for bit, but for what a NaN carries."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    bits = [np.ascontiguousarray(side).reshape(-1).view(f"u{side.itemsize}") for side in (got, expected)]
    with np.errstate(invalid="ignore"):
        wrong = (bits[0] != bits[1]) & ~((got != got) & (expected != expected)).reshape(-1)
    assert not wrong.any(), (np.flatnonzero(wrong)[:5], got.ravel()[wrong][:5], expected.ravel()[wrong][:5])


def pairs(*quick):
    """Each pair of types compiles a kernel, so only a longer search takes them all."""
    every = itertools.product(TYPES, TYPES) if "ARMCL_TEST_EXAMPLES" in os.environ else []
    named = [[BFLOAT16 if code == "b2" else np.dtype(code) for code in pair.split()] for pair in quick]
    return [
        pytest.param(src, dst, id=f"{src}-{dst}") for src, dst in dict.fromkeys(map(tuple, [*named, *every]))
    ]


@st.composite
def jobs(draw, kinds, elements):
    """A function's name, views of `x` and `out` with their dtypes, and its other arguments."""
    name, src, dst, scaled = draw(st.sampled_from(kinds))
    src, dst, shape = np.dtype(src), np.dtype(dst), draw(shapes(elements))
    axes = draw(st.permutations(range(len(shape))))
    result, rng = tuple(shape[axis] for axis in axes), np.random.default_rng(draw(st.integers(0, 9)))
    arguments = {"axes": axes, "dtype": dst}
    if name == "convert":
        arguments["flip"] = tuple(draw(st.sets(st.sampled_from(range(len(shape))))))
    if scaled:
        axis = arguments["channel_axis"] = draw(st.sampled_from([*range(len(shape)), None]))
        count = 1 if axis is None else result[axis]
        arguments["scale"] = rng.uniform(0.25, 4, count)
        arguments["mean" if name == "convert" else "zero_point"] = rng.integers(0, 100, count)
    x, out = draw(views(shape, src.itemsize, True)), draw(views(result, dst.itemsize, False))
    if draw(st.integers(0, 3)):  # Most real arrays are aligned.
        x, out = (side._replace(offset=side.offset - side.offset % side.itemsize) for side in (x, out))
    return name, (x, src), (out, dst), arguments


def buffers(name, src, dst, arguments):
    """For one of `jobs`: the buffer of `x`, and that of `out` before and after."""
    before, expected = src[0].buffer(1), dst[0].buffer(2)
    x = src[0].over(before).view(src[1])
    if native(src[1]) in FLOATS:  # Random bits would mostly saturate, or be NaN.
        x[...] = np.random.default_rng(0).uniform(-150, 150, x.shape)
    dst[0].over(expected).view(dst[1])[...] = globals()[name](x, **arguments)
    return before, dst[0].buffer(2), expected
