"""Blocks, packing and found scales in NumPy, and the checks that hold every device to them and to `gguf`."""

import math
from typing import NamedTuple

import gguf
import ml_dtypes
import model
import numpy as np
import views
from hypothesis import strategies as st
from model import POWER, assert_same, cast

import armcl

WRITTEN = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"]
READ = sorted(armcl.gguf.READS)
SEARCHED = "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"


class Host:
    """The face of `gpu_tools`' devices."""

    def put(self, array):
        return array

    get = put

    def over(self, raw, view, dtype):
        return view.over(raw).view(dtype)


def bits_of(dtype):
    return (ml_dtypes.finfo if "float" in np.dtype(dtype).name else ml_dtypes.iinfo)(dtype).bits


def pack(q):
    planes = np.unpackbits(q[..., None].view(np.uint8), axis=-1, count=bits_of(q.dtype), bitorder="little")
    return np.packbits(planes.reshape(*q.shape[:-1], -1), axis=-1, bitorder="little")


def spread(values, block, shape):
    for axis, extent in enumerate(shape if np.ndim(values) else ()):
        values = np.take(values, np.arange(extent) // block[axis], axis)
    return values


@np.errstate(all="ignore")
def quantize(x, dtype, scale, zero_point, block):
    work = model.work_type(x.dtype)
    scale, zero_point = (spread(one, block, x.shape) for one in (cast(scale, work), cast(zero_point, "f8")))
    return model.coded(cast(x, work) / scale, zero_point, dtype)


@np.errstate(all="ignore")
def dequantize(q, scale, zero_point, dtype, block):
    work = model.work_type(dtype)
    scale, zero_point = (spread(cast(one, work), block, q.shape) for one in (scale, zero_point))
    return cast((cast(q, work) - zero_point) * scale, dtype)


@np.errstate(all="ignore")
def find(x, dtype, block, symmetric=True, scale_dtype="f4"):
    """Scales, and zero points as floats."""
    high = low = cast(x, "f4")
    for axis, each in enumerate(block):
        starts = np.arange(0, x.shape[axis], each)
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
    high, low, (least, most) = (
        np.maximum(high, 0),
        np.minimum(low, 0),
        np.float32(model.limits(np.dtype(dtype))),
    )
    size, info = np.maximum(high, -low), ml_dtypes.finfo(scale_dtype)
    if np.dtype(scale_dtype) == POWER:
        scale = np.ldexp(1.0, np.frexp(size)[1] - np.frexp(most)[1]) * (size > 0)
    else:
        scale = np.where(size == 0, 1, size / most if symmetric else (high - low) / (most - least))
        scale = scale.clip(float(info.smallest_subnormal), float(info.max))
    scale = cast(np.where(np.isfinite(size), scale, np.nan), scale_dtype)
    zero_point = np.nan_to_num(np.rint((least - low / scale.astype("f4")).clip(least, most)))
    return scale, zero_point * (not symmetric)


class Case(NamedTuple):
    """`views` are those of the plain side, the coded side, scales and zero points, in the order of the
    codes.
    """

    plain: np.dtype
    code: np.dtype
    packed: bool
    scale: np.dtype
    symmetric: bool
    block: tuple
    axes: tuple
    views: tuple


@st.composite
def cases(draw, kinds, elements):
    plain, code, packed, scale, symmetric = draw(st.sampled_from(kinds))
    plain, code, scale, rank = np.dtype(plain), np.dtype(code), np.dtype(scale), draw(st.integers(1, 4))
    shape = []
    for _ in range(rank):
        extent = draw(st.sampled_from([1, 2, 3, 5, 16, 33, 64, 100, 128, 256, 300, 1024, 4099, 9000]))
        shape.insert(0, min(extent, elements // math.prod(shape)))
    choices = [1, 1, 2, 3, 8, 16, 32, 48, 100, 128, 5000, 10**6]
    block = [draw(st.sampled_from(choices)) if draw(st.booleans()) else 1 for _ in shape[1:]]
    block = *block, draw(st.sampled_from(choices))
    counts = [-(-extent // each) for extent, each in zip(shape, block, strict=True)]
    coded = [*shape[:-1], -(-shape[-1] * bits_of(code) // 8)] if packed else shape
    sides = [(shape, plain), (coded, code), (counts, scale), (counts, code)]
    found = [
        draw(views.views(own, dtype.itemsize, False))
        if draw(st.booleans())
        else views.view(own, dtype.itemsize)
        for own, dtype in sides
    ]
    return Case(
        plain, code, packed, scale, symmetric, block, tuple(draw(st.permutations(range(rank)))), tuple(found)
    )


def reordered(view, axes):
    return view._replace(
        shape=tuple(view.shape[a] for a in axes), strides=tuple(view.strides[a] for a in axes)
    )


def placed(device, values, view=None, axes=None):
    """An array of `values` on a device, seen with its axes reordered."""
    view = view or views.view(values.shape, values.itemsize)
    raw = view.buffer(1)
    view.over(raw).view(values.dtype)[...] = values
    return device.over(device.put(raw), view if axes is None else reordered(view, axes), values.dtype)


def written(device, call, view, dtype, axes=None):
    """What `call(out)` writes, once it is known to have written nothing else."""
    before, raw = view.buffer(2), device.put(view.buffer(2))
    call(device.over(raw, view if axes is None else reordered(view, axes), dtype))
    after = device.get(raw)
    view.over(before)[...] = view.over(after)
    assert np.array_equal(before, after)
    return view.over(after).view(dtype)


def weights(shape, dtype):
    rng = np.random.default_rng(0)
    return (rng.standard_normal(shape) * rng.choice([0, 0.1, 1, 9], shape)).astype(dtype)


def check_given(device, case):
    plain, code, packed, scale_type, symmetric, block, axes, (x_view, q_view, scale_view, zero_view) = case
    x, rng, back = weights(x_view.shape, plain), np.random.default_rng(1), np.argsort(axes)
    scale = rng.uniform(0.1, 2, scale_view.shape).astype(scale_type)
    zero = 0 if symmetric else cast(rng.integers(-9, 9, zero_view.shape), code)
    q = quantize(x, code, scale, zero, block)
    stored = pack(q) if packed else q

    def constants(order):
        return placed(device, scale, scale_view, order), 0 if symmetric else placed(
            device, zero, zero_view, order
        )

    def encode(out):
        given = placed(device, x, x_view, back), code, *constants(None)
        armcl.quantize(*given, axes=axes, block=block, packed=packed, out=out)

    def decode(out):
        how = {"axes": axes, "block": [block[axis] for axis in axes], "packed": code if packed else None}
        armcl.dequantize(placed(device, stored, q_view), *constants(axes), dtype=plain, **how, out=out)

    assert_same(written(device, encode, q_view, stored.dtype), stored)
    assert_same(written(device, decode, x_view, plain, axes), dequantize(q, scale, zero, plain, block))


def check_fractional_zero_points(device, dtype):
    """Quarters, so that ties show whether a zero point came before the rounding or after it."""
    rng, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    x, zero = rng.integers(-40, 40, (5, 96)).astype("f4") / 4, rng.integers(0, 28, (5, 24)).astype("f4") / 4
    each = np.repeat(zero, 4, 1)
    expected = np.where(each % 1, np.rint(x + each), np.rint(x) + each).clip(limits.min, limits.max)
    for kind in ("f4", "f2"):
        constants = device.put(np.ones_like(zero)), device.put(zero.astype(kind))
        got = device.get(armcl.quantize(device.put(x), dtype, *constants, block=4))
        assert np.array_equal(got.astype("f4"), expected)


def check_found(device, case, x=None):
    plain, code, packed, scale_type, symmetric, block, axes, (x_view, *_) = case
    x = weights(x_view.shape, plain) if x is None else x
    how = {"axes": axes, "block": block, "packed": packed, "symmetric": symmetric, "scale_dtype": scale_type}
    got = armcl.quantize_dynamic(placed(device, x, x_view, np.argsort(axes)), code, **how)
    q, scale, zero = map(device.get, got)
    expected = find(x, code, block, symmetric, scale_type)
    assert_same(scale, expected[0])
    assert np.array_equal(zero.astype("f4"), expected[1])
    codes = quantize(x, code, *expected, block)
    assert_same(q, pack(codes) if packed else codes)


def check_hard_blocks(device, kind):
    """Blocks of neighbouring magnitudes, from subnormal to infinite, and of NaN."""
    plain, code, packed, scale, symmetric = kind
    x = model.hard_values("f4")
    with np.errstate(all="ignore"):
        x = np.r_[x[np.argsort(abs(x))], np.zeros(32), -np.zeros(32)].astype(plain)
    sides = (views.view(x.shape, x.itemsize),)
    check_found(
        device, Case(x.dtype, np.dtype(code), packed, np.dtype(scale), symmetric, (16,), (0,), sides), x
    )


def hard_rows(name):
    """Ties of codes and of peaks, blocks that are flat, tiny or huge, and peaks just below powers of two."""
    rng = np.random.default_rng(0)
    sizes = 2.0 ** rng.integers(-120 if name == "MXFP4" else -149, 125, (2000, 1))
    halves = rng.integers(-32, 33, (2000, 32)) / 4
    halves[::2, 5], halves[::4, 9] = 127, -16
    peaks = np.float32(2.0 ** np.arange(-120, 128)).view("u4")[:, None] - np.arange(50, dtype="u4")
    below = peaks.view("f4").reshape(-1, 1) * np.linspace(-0.9, 1, 32)
    flat = np.tile([[0], [1], [-3], [1e-8]], 32)
    return np.concatenate([rng.standard_normal((2000, 32)) * sizes, halves + 0.0, below, flat]).astype("f4")


@np.errstate(all="ignore")
def by_gguf(function, array, name):
    return getattr(gguf, function)(np.ascontiguousarray(array), gguf.GGMLQuantizationType[name])


def check_gguf_written(device, name):
    x = hard_rows(name)
    if name != "MXFP4":  # Where 1 / d overflows, what NumPy casts to a byte depends on the processor.
        x = x[(abs(x).max(1) > 1e-35) | (abs(x).max(1) == 0)]
    got = device.get(armcl.gguf.quantize(placed(device, x), name))
    assert_same(got, by_gguf("quantize", x, name))


def check_gguf_read(device, name):
    nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][1]
    data = views.noise((67, 37 * nbytes), np.uint8)
    assert_same(
        device.get(armcl.gguf.dequantize(placed(device, data), name)), by_gguf("dequantize", data, name)
    )


@st.composite
def gguf_cases(draw, names):
    name = draw(st.sampled_from(names))
    elements, nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    *outer, blocks = draw(
        st.lists(st.sampled_from([1, 2, 3, 9, 140]), min_size=1, max_size=3).filter(
            lambda shape: math.prod(shape) < 2000
        )
    )
    sides = [
        draw(views.views((*outer, blocks * count), size, False))
        for count, size in ((elements, 2), (nbytes, 1))
    ]
    return name, *sides, tuple(draw(st.permutations(range(len(outer) + 1))))


def check_gguf_views(device, case):
    name, x_view, q_view, axes = case
    data = views.noise(q_view.shape, np.uint8)
    if name in WRITTEN:
        x = weights(x_view.shape, "f2") + np.float16(0)
        data, given = by_gguf("quantize", x.astype("f4"), name), placed(device, x, x_view, np.argsort(axes))
        got = written(device, lambda out: armcl.gguf.quantize(given, name, axes=axes, out=out), q_view, "u1")
        assert_same(got, data)
    elif name in armcl.gguf.WRITES:  # Whatever its strides and its device, as a dense one on the CPU.
        x, how = weights(x_view.shape, "f2"), {"importance": np.arange(x_view.shape[-1]) % 7}
        data, given = (
            armcl.gguf.quantize(x, name, **how).view("u1"),
            placed(device, x, x_view, np.argsort(axes)),
        )
        how["axes"] = axes
        assert_same(
            written(device, lambda out: armcl.gguf.quantize(given, name, **how, out=out), q_view, "u1"), data
        )
    how, given = {"dtype": "f2", "axes": axes}, placed(device, data, q_view)
    got = written(device, lambda out: armcl.gguf.dequantize(given, name, **how, out=out), x_view, "f2", axes)
    assert_same(got, cast(by_gguf("dequantize", data, name), "f2"))


NF4 = np.float32(
    [
        *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
    ]
)


def check_nf4(device):
    x = np.random.default_rng(0).standard_normal((33, 192)).astype("f4")
    x[3], x[4, :15] = 0, (NF4[1:] + NF4[:-1]) / 2 * 8
    x[4, 15] = 8
    q, scale, _ = armcl.quantize_dynamic(placed(device, x), "NF4", block=64, packed=True)
    amax = abs(x).reshape(33, 3, 64).max(-1)
    amax[3] = 1
    expected = np.searchsorted((NF4[1:] + NF4[:-1]) / 2, x / amax.repeat(64, 1)).astype("u1")
    assert_same(device.get(scale), amax)
    assert_same(device.get(q), expected[:, ::2] | expected[:, 1::2] << 4)
    assert_same(
        device.get(armcl.dequantize(q, scale, block=64, packed="nf4")), NF4[expected] * amax.repeat(64, 1)
    )


def check_signed_rule(device, block):
    """Of two that are as large, the negative one counts, as in ONNX Runtime."""
    x = np.random.default_rng(0).standard_normal((64, 128)).astype("f4")
    x[0], x[1, :2], x[2, :2] = 0, (9, -9), (-9, 9)
    q, scale, zero_point = map(
        device.get, armcl.quantize_dynamic(placed(device, x), "int4", block=block, packed=True, rule="signed")
    )
    blocks = x.reshape(64 // block[0], block[0], -1, block[1])
    high, low = blocks.max((1, 3)), blocks.min((1, 3))
    peak = np.where(high > -low, high, low)
    assert_same(scale, np.where(peak == 0, np.float32(1), peak / -8))
    whole = np.rint(x / spread(scale, block, x.shape)).clip(-8, 7).astype("i1").view("u1") & 15
    assert_same(q, whole[:, ::2] | whole[:, 1::2] << 4)
    assert not zero_point.any()
