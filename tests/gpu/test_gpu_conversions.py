"""Conversions on devices, against the model that the CPU's are held to."""

import pickle

import model
import numpy as np
import pytest
import views
from gpu_tools import ALL, OPENCL, RAW, TORCH, needs, refused
from hypothesis import given
from model import assert_same, hard_values

import armcl
from armcl._arrays.adapters import source
from armcl._gpu import opencl
from armcl._gpu.launch import encode
from armcl._gpu.schedule import Limits, make_schedule
from armcl._plan.layout import Layout
from armcl._plan.op import Op, Rule, Scalar, Step
from armcl._plan.plan import plan_copy

KINDS = [("convert", "u1", "f4", True), ("quantize", "f4", "i1", True), ("convert", "f8", "f2", False)]
CASTS = model.pairs(
    *("f2 f4", "b2 f8", "f4 f2", "f4 b2", "f8 f2", "f8 b2", "u8 f4", "i8 b2", "f4 u1", "f8 u8", "f4 i4"),
    *("f4 ?", "i2 u1", "u4 i4", "i1 u8", ">u2 f4"),
)


def run(gpu, name, x, dtype, *constants, **arguments):
    """Through buffers of bytes, since a device's library may lack the types."""
    src, dst = (views.view(x.shape, np.dtype(kind).itemsize) for kind in (x.dtype, dtype))
    before = src.buffer(1)
    src.over(before).view(x.dtype)[...] = x
    raw = gpu.put(dst.buffer(2))
    arrays = gpu.over(gpu.put(before), src, x.dtype), gpu.over(raw, dst, dtype)
    getattr(armcl, name)(arrays[0], dtype, *constants, out=arrays[1], **arguments)
    return dst.over(gpu.get(raw)).view(dtype)


@pytest.mark.parametrize("gpu", RAW)
@given(case=model.jobs(KINDS, 1 << 16))
def test_any_conversion_matches_the_model_and_writes_nothing_else(gpu, case):
    name, src, dst, arguments = case
    before, got, expected = model.buffers(*case)
    got = gpu.put(got)
    getattr(armcl, name)(gpu.over(gpu.put(before), *src), out=gpu.over(got, *dst), **arguments)
    assert np.array_equal(gpu.get(got), expected)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize(("src", "dst"), CASTS)
def test_hard_values_are_cast_to_the_bits_of_the_model(gpu, src, dst):
    x = hard_values(model.native(src)).astype(src)
    assert_same(run(gpu, "convert", x, dst), model.convert(x, dst))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize(("src", "dst"), [("u1", "f4"), ("f4", "u1"), ("f8", "f4")])
def test_hard_values_are_scaled_without_a_fused_multiply_add(gpu, src, dst):
    x, constants = hard_values(src), {"mean": 0.3, "scale": -1.7}
    assert_same(run(gpu, "convert", x, dst, **constants), model.convert(x, dst, **constants))


def check_ties(gpu):
    for scale in (0.5, 0.1, -3, 0.0123, 1e-30, 1e33, 2 - 2**-23, 3e-42):
        ties = ((np.arange(-32768, 32768) + 0.5) * scale).astype("f4")
        x = np.r_[hard_values("f4"), ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties)]
        assert_same(run(gpu, "quantize", x, "i2", scale, 5), model.quantize(x, "i2", scale, 5))


@pytest.mark.parametrize("gpu", RAW)
def test_values_beside_ties_are_quantized_by_true_division(gpu):
    check_ties(gpu)


def test_a_device_that_divides_loosely_gives_the_same_bits(monkeypatch):
    import pyopencl as cl

    queue, text = cl.CommandQueue(cl.Context([OPENCL.queue.device])), opencl.source
    monkeypatch.setattr(type(OPENCL), "queue", queue)
    monkeypatch.setattr(opencl, "source", lambda rule: text(rule).replace("x / by", "x / by * 1.0000002f"))
    opencl.device(queue.context, queue.device).options[0] = "-DLOOSE_DIVISION"
    check_ties(OPENCL)


@pytest.mark.parametrize("gpu", ALL)
def test_a_frame_becomes_a_new_array_of_its_own_library(gpu):
    frame = views.noise((270, 480, 3), np.uint8)
    x = gpu.put(frame)
    for mean in ((1, 2, 3), (4, 5, 6)):
        where = {"axes": (2, 0, 1), "flip": 2, "mean": mean, "scale": 1 / 255, "channel_axis": 0}
        result = armcl.convert(x, "float32", **where)
        assert type(result) is type(x)
        assert_same(gpu.get(result), model.convert(frame, "f4", **where))
    assert_same(gpu.get(armcl.convert(x, "uint8", flip=(0, 2))), frame[::-1, :, ::-1])
    assert armcl.convert(gpu.put(frame[:0]), "float32").shape == (0, 480, 3)


@pytest.mark.parametrize("gpu", ALL)
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_ties_go_to_even_before_the_zero_point_is_added(gpu, dtype):
    x = gpu.put(np.array([0.25, 0.75, 1.25, -0.25, 0.9] * 7, dtype))
    assert gpu.get(armcl.quantize(x, "uint8", 0.5, 3)).tolist() == [3, 5, 5, 3, 5] * 7


@pytest.mark.parametrize("gpu", ALL)
@pytest.mark.parametrize("channels", [64, 65, 256, 257, 1000, 5003])
def test_more_channels_than_a_launch_carries_each_meet_their_constants(gpu, channels):
    x = views.noise((3, channels, 50), np.uint8)
    constants = 1 + np.arange(channels) / 8, np.arange(channels) % 251
    for axes in ((0, 1, 2), (0, 2, 1)):
        where = {"axes": axes, "channel_axis": axes.index(1)}
        got = armcl.dequantize(gpu.put(x), *constants, **where)
        assert_same(gpu.get(got), model.dequantize(x, *constants, **where))


@pytest.mark.parametrize("gpu", ALL)
@pytest.mark.parametrize("channels", [3, 700])
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
def test_constants_on_the_device_are_read_there(gpu, channels, dtype):
    x, scales = views.noise((channels, 50), np.uint8), (1 + np.arange(2 * channels) / 8).astype(dtype)
    zeros = (np.arange(channels) % 251).astype("u1")
    beside = gpu.put(scales)[::2], gpu.put(zeros)
    expected = model.dequantize(x, scales[::2], zeros, channel_axis=0)
    assert_same(gpu.get(armcl.dequantize(gpu.put(x), *beside, channel_axis=0)), expected)
    job = armcl.prepare(armcl.dequantize, gpu.put(x), *beside, channel_axis=0)
    armcl.copy(gpu.put(np.zeros_like(zeros)), out=beside[1])
    assert_same(gpu.get(job(gpu.put(x))), expected)
    one = gpu.put(scales[5:6])
    assert_same(
        gpu.get(armcl.convert(gpu.put(x), "float32", scale=one)), model.convert(x, "f4", scale=scales[5])
    )


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("channels", [3, 700])
def test_constants_follow_an_out_that_runs_backwards(gpu, channels):
    x, scales = views.noise((channels, 20), np.uint8), np.arange(channels, dtype="f4")
    view = views.view(x.shape, 4, signs=(-1, 1))
    for scale in (scales, gpu.put(scales)):
        raw = gpu.put(view.buffer(1))
        armcl.convert(gpu.put(x), "f4", scale=scale, channel_axis=0, out=gpu.over(raw, view, "f4"))
        assert_same(view.over(gpu.get(raw)).view("f4"), x * scales[:, None])


@pytest.mark.parametrize("gpu", ALL)
def test_quantizing_to_int32_divides_exactly_and_keeps_a_large_zero_point(gpu):
    x = np.r_[hard_values("f4"), np.random.default_rng(0).uniform(-3e6, 3e6, 5000).astype("f4")]
    for scale, zero_point in ((2**-12, 0), (0.0013, 2**30 + 1), (-3, -7)):
        got = armcl.quantize(gpu.put(x), "int32", scale, zero_point)
        assert_same(gpu.get(got), model.quantize(x, "i4", scale, zero_point))


@pytest.mark.parametrize("gpu", ALL)
def test_a_prepared_job_takes_other_arrays_on_its_device_only(gpu):
    frames = views.noise((2, 27, 48, 3), np.uint8)
    where = {"axes": (2, 0, 1), "mean": (1, 2, 3), "scale": 0.5, "channel_axis": 0}
    job = armcl.prepare(armcl.convert, gpu.put(frames[0]), "float32", **where)
    assert_same(gpu.get(job(gpu.put(frames[1]))), model.convert(frames[1], "f4", **where))
    assert "tile of" in str(job)
    with refused(ValueError, "x is on the CPU, but the job was prepared for one on"):
        job(frames[1])
    with refused(TypeError, "cannot be pickled"):
        pickle.dumps(job)


@pytest.mark.parametrize("gpu", RAW)
def test_an_out_that_overlaps_x_gets_what_x_held(gpu):
    src, dst = views.view((300, 200), 1), views.view((200, 300), 4)
    raw = gpu.put(before := dst.buffer(1))
    armcl.convert(gpu.over(raw, src, "u1"), "f4", axes=(1, 0), scale=3, out=gpu.over(raw, dst, "f4"))
    assert_same(dst.over(gpu.get(raw)).view("f4"), src.over(before).view("u1").T * np.float32(3))


def test_a_device_without_float64_says_so(monkeypatch):
    x = OPENCL.put(np.zeros((7, 11), "u1"))
    monkeypatch.setattr(source(x).device, "has_float64", False)
    with refused(TypeError, "has no float64", "uint8 to float64"):
        armcl.convert(x, "float64")
    with refused(TypeError, "has no float64", "cannot read boxes"):
        armcl.preprocess(x, (3, 17), dtype="uint8", boxes=OPENCL.put(np.float32([[0, 0, 5, 5]])))


@needs("torch")
def test_a_captured_graph_keeps_its_own_constants():
    import torch

    x, graph = TORCH.put(views.noise((64, 3), np.uint8)), torch.cuda.CUDAGraph()
    out = armcl.convert(x, torch.bfloat16, mean=0)
    with torch.cuda.graph(graph):
        armcl.convert(x, torch.bfloat16, mean=(1, 2, 3), channel_axis=1, out=out)
    armcl.convert(x, torch.bfloat16, mean=(7, 8, 9), channel_axis=1, out=out)
    graph.replay()
    assert torch.equal(out, (x - torch.tensor([1.0, 2, 3], device="cuda")).bfloat16())


def plan_of(name, src, dst, arguments):
    rule = Rule(Scalar(src[1].name), Scalar(dst[1].name), Step.AFFINE)
    have, want = (Layout.dense(side[0].shape, side[0].itemsize) for side in (src, dst))
    op = Op(rule, (), arguments.get("channel_axis"))
    return plan_copy(have.transposed(arguments["axes"]), want, op)


@given(model.jobs([(*kind[:3], True) for kind in KINDS], 1 << 16))
def test_the_least_local_memory_that_opencl_allows_is_enough(case):
    plan, limits = plan_of(*case), Limits(1, 1 << 10, 1)
    assert encode(plan, make_schedule(plan, limits, 0, 0), limits).local_bytes <= 1 << 10


def test_the_guard_stops_a_tile_with_too_few_constants():
    sides = [(views.view((100, 3), size), np.dtype(code)) for size, code in ((1, "u1"), (4, "f4"))]
    plan = plan_of("convert", *sides, {"axes": (0, 1), "channel_axis": 1})
    schedule = make_schedule(plan, limits := Limits(256, 48 << 10, 132), 0, 0)
    with pytest.raises(ValueError, match="a tile's constants reaches"):
        encode(plan, schedule._replace(tile=schedule.tile._replace(constants=16)), limits)
