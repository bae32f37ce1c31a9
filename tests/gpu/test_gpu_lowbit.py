"""Low-bit tensors on devices, against what the CPU's are held to."""

import os

import checkpoints
import codes
import model
import numpy as np
import pytest
import views
from gpu_tools import ALL, OPENCL, RAW, TORCH, needs, refused
from hypothesis import given, settings
from model import assert_same, hard_values

import armcl
from armcl._gpu import opencl, quant_tiling

KINDS = [
    ("f4", "int4", True, "f4", True),
    ("bfloat16", "uint2", True, "f2", False),
    ("f4", "float8_e4m3fn", False, "float8_e8m0fnu", True),
    ("f8", "i2", False, "f4", False),
]
LONGER = "ARMCL_TEST_EXAMPLES" in os.environ  # Each program takes PoCL most of a second to build.
few = settings() if LONGER else settings(max_examples=5)


def some(every, *quick):
    return every if LONGER else quick


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("dtype", some(model.SMALL, model.MINIFLOATS[3]), ids=str)
def test_small_types_are_read_and_written_with_the_bits_of_the_model(gpu, dtype):
    for x, to in ((hard_values(dtype), "f4"), (hard_values("f4"), dtype)):
        view, src = views.view(x.shape, np.dtype(to).itemsize), codes.placed(gpu, x)
        got = codes.written(gpu, lambda out, src=src, to=to: armcl.convert(src, to, out=out), view, to)
        assert_same(got, model.convert(x, to))


@pytest.mark.parametrize("gpu", RAW)
@few
@given(case=codes.cases(KINDS, 1 << 16))
def test_any_blocks_match_the_model_and_write_nothing_else(gpu, case):
    codes.check_given(gpu, case)
    codes.check_found(gpu, case)


def dense(kind, shape, block, axes):
    plain, code, packed, scale, symmetric = kind
    plain, code, scale = map(np.dtype, (plain, code, scale))
    counts = [-(-extent // each) for extent, each in zip(shape, block, strict=True)]
    coded = [*shape[:-1], -(-shape[-1] * codes.bits_of(code) // 8)] if packed else shape
    sides = [(coded, code.itemsize), (counts, scale.itemsize), (counts, code.itemsize)]
    found = (
        views.view(shape, plain.itemsize, order=list(np.argsort(axes))),
        *[views.view(*side) for side in sides],
    )
    return codes.Case(plain, code, packed, scale, symmetric, block, axes, found)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize(
    ("kind", "shape", "block", "axes"),
    [
        (KINDS[0], (70, 384), (1, 128), (0, 1)),
        (KINDS[0], (300, 264), (128, 128), (0, 1)),
        (KINDS[0], (45, 101), (45, 1), (1, 0)),
        (KINDS[0], (200, 264), (200, 1), (0, 1)),
        (KINDS[1], (2, 300, 101), (1, 70, 1), (0, 1, 2)),
        (KINDS[1], (3, 2, 3, 2, 3, 5, 21), (2, 1, 2, 1, 2, 2, 3), tuple(range(7))),
    ],
)
def test_each_way_through_the_kernels_matches_the_model(gpu, kind, shape, block, axes):
    codes.check_given(gpu, dense(kind, shape, block, axes))
    codes.check_found(gpu, dense(kind, shape, block, axes))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("block", [128, 10**6])
def test_an_axis_too_long_for_one_launch_takes_several(gpu, block, monkeypatch):
    monkeypatch.setattr(quant_tiling, "LONGEST", 1 << 14)
    codes.check_found(gpu, dense(KINDS[0], (200_000,), (block,), (0,)))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("kind", some(KINDS, *KINDS[1:3]), ids=str)
def test_scales_are_found_for_blocks_of_any_magnitude(gpu, kind):
    codes.check_hard_blocks(gpu, kind)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("dtype", some(["int8", "int32", "float8_e5m2"], "float8_e5m2"))
def test_scales_that_are_zero_or_not_finite_divide_as_on_the_cpu(gpu, dtype):
    values = np.float32([0, -0.0, 1, -3, 1e-42, 1e38, np.inf, np.nan])
    x, scale = np.tile(values, (8, 1)), values[:, None]
    got = armcl.quantize(gpu.put(x), dtype, gpu.put(scale), gpu.put(np.zeros((8, 1))), block=8)
    assert gpu.get(got).tobytes() == armcl.quantize(x, dtype, scale, block=8).tobytes()


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("dtype", some(["int8", "uint16", "float8_e4m3fn", "float8_e5m2"], "uint16"))
def test_quotients_beside_a_tie_round_as_on_the_cpu(gpu, dtype):
    """Kernels multiply by a scale's inverse, unless the scale or the quotient is extreme."""
    rng = np.random.default_rng(0)
    scale = np.float32(rng.uniform(1, 2, (2048, 1)) * 2.0 ** rng.integers(-70, 70, (2048, 1)))
    scale.view("u4")[::8] |= 0x7FFFFF  # These have the worst inverses.
    halves = rng.integers(-(1 << 20), 1 << 20, (2048, 256)) >> rng.integers(2, 19, (2048, 1))
    ties = halves / 2 * (2.0 ** rng.integers(-18, 1, (2048, 1)) if "float" in dtype else 1)
    x = (np.float32(ties * scale).view("i4") + rng.integers(-1, 2, ties.shape, "i4") * (ties != 0)).view("f4")
    zero_point = np.float32(rng.integers(0, 99, scale.shape) * ("float" not in dtype))
    got = armcl.quantize(gpu.put(x), dtype, gpu.put(scale), gpu.put(zero_point), block=256)
    assert gpu.get(got).tobytes() == armcl.quantize(x, dtype, scale, zero_point, block=256).tobytes()


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("name", some(codes.WRITTEN, "Q8_0", "Q4_0", "Q5_1", "MXFP4"))
def test_gguf_blocks_are_written_byte_for_byte(gpu, name):
    codes.check_gguf_written(gpu, name)
    x = np.random.default_rng(0).permutation(np.resize(hard_values("f4"), 1 << 15))
    x = np.r_[x, x[np.argsort(abs(x))]]
    assert_same(gpu.get(armcl.gguf.quantize(gpu.put(x), name)), armcl.gguf.quantize(x, name))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("name", codes.READ)
def test_any_gguf_bytes_are_read_bit_for_bit(gpu, name):
    codes.check_gguf_read(gpu, name)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("dtype", some(["float16", "bfloat16", "float8_e4m3fn"], "float16"))
@pytest.mark.parametrize("name", some(codes.WRITTEN, "Q8_0", "Q4_0"))
def test_gguf_scales_of_narrow_floats_are_those_of_the_cpu(gpu, name, dtype):
    x = codes.weights((64, 256), dtype)
    assert_same(gpu.get(armcl.gguf.quantize(codes.placed(gpu, x), name)), armcl.gguf.quantize(x, name))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("dtype", some(["uint8", "int4", "int16"], "uint8"))
def test_a_zero_point_between_whole_numbers_is_added_before_rounding(gpu, dtype):
    codes.check_fractional_zero_points(gpu, dtype)


@pytest.mark.parametrize("gpu", RAW)
def test_gguf_transposes_on_the_way_and_takes_bytes_that_lie_apart(gpu):
    sides = views.view((9, 96), 2, order=(1, 0)), views.view((9, 60), 1, gaps=(0, 1))
    codes.check_gguf_views(gpu, ("Q4_1", *sides, (1, 0)))


@pytest.mark.parametrize("gpu", RAW)
@few
@given(case=codes.gguf_cases(["Q4_1", "Q4_K", "F16"]))
def test_gguf_takes_any_strides_and_writes_nothing_else(gpu, case):
    codes.check_gguf_views(gpu, case)


def test_a_device_that_divides_loosely_finds_the_same_scales(monkeypatch):
    import pyopencl as cl

    queue, text = cl.CommandQueue(cl.Context([OPENCL.queue.device])), opencl.source
    monkeypatch.setattr(type(OPENCL), "queue", queue)
    monkeypatch.setattr(opencl, "source", lambda rule: text(rule).replace("x / by", "x / by * 1.0000002f"))
    opencl.device(queue.context, queue.device).options[0] = "-DLOOSE_DIVISION"
    codes.check_found(OPENCL, dense(KINDS[0], (70, 384), (1, 128), (0, 1)))


@pytest.mark.parametrize("gpu", ALL)
def test_four_bits_are_held_in_int8_and_constants_may_be_lists(gpu):
    x = gpu.put(np.float32([[-9, -2, 30, 99], [1, 2, 3, 4]]))
    assert gpu.get(armcl.quantize(x, "int4", 1)).tolist() == [[-8, -2, 7, 7], [1, 2, 3, 4]]
    q = armcl.quantize(x, "int4", [[1, 10], [1, 1]], block=2, packed=True)
    assert gpu.get(q).tobytes().hex() == "e8732143"
    back = armcl.dequantize(q, [1, 2], 1, channel_axis=0, packed="int4")
    assert gpu.get(back).tolist() == [[-9, -3, 2, 6], [0, 2, 4, 6]]


@pytest.mark.parametrize("gpu", ALL)
def test_a_prepared_job_keeps_its_scales_and_the_hosts_are_refused(gpu):
    x, scale = codes.weights((70, 384), "f4"), np.linspace(0.1, 2, 210, dtype="f4").reshape(70, 3)
    beside, how = gpu.put(scale), {"block": 128, "packed": True}
    job = armcl.prepare(armcl.quantize, gpu.put(x), "int4", beside, **how)
    armcl.copy(gpu.put(scale * 2), out=beside)
    assert_same(gpu.get(job(gpu.put(x))), armcl.quantize(x, "int4", scale, **how))
    assert "work-groups" in str(job)
    with refused(ValueError, "but scale is on the CPU"):
        armcl.quantize(gpu.put(x), "int4", scale, **how)


@pytest.mark.parametrize("gpu", ALL)
def test_an_empty_tensor_has_scale_one(gpu):
    q, scale, zero_point = armcl.quantize_dynamic(gpu.put(np.zeros((0, 4), "f4")), "int8")
    assert (q.shape, gpu.get(scale).tolist(), gpu.get(zero_point).tolist()) == ((0, 4), 1, 0)


@needs("torch")
def test_a_captured_graph_finds_new_scales_at_each_replay():
    import torch

    x, graph = TORCH.put(codes.weights((512, 512), "f4")), torch.cuda.CUDAGraph()
    armcl.quantize_dynamic(x, torch.float8_e4m3fn)
    with torch.cuda.graph(graph):
        q, scale, _ = armcl.quantize_dynamic(x, torch.float8_e4m3fn)
    for _ in range(2):
        x /= 3
        graph.replay()
        assert scale.item() == x.abs().max().cpu().numpy() / np.float32(448)
        assert torch.equal(q.float(), (x / scale).to(q.dtype).float())


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize(
    ("name", "has_importance"),
    some(
        [
            (name, weighed)
            for name in (*codes.SEARCHED, *codes.WRITTEN[1:5], "BF16")
            for weighed in (False, True)
        ],
        ("Q2_K", False),
        ("Q6_K", True),
        ("IQ4_XS", False),
    ),
)
def test_a_search_finds_the_bytes_that_it_does_on_the_cpu(gpu, name, has_importance):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((19, 768)) * 10.0 ** rng.integers(-9, 6, (19, 1))
    x = np.r_[x.astype("f4"), np.nan_to_num(rng.permutation(np.resize(hard_values("f4"), (4, 768))))]
    importance = rng.exponential(size=768).astype("f4") ** 4 if has_importance else None
    there = None if importance is None else gpu.put(importance)
    got = armcl.gguf.quantize(gpu.put(x), name, importance=there)
    assert_same(gpu.get(got), armcl.gguf.quantize(x, name, importance=importance))


@pytest.mark.parametrize("gpu", RAW)
def test_nf4_and_the_signed_rule(gpu):
    codes.check_nf4(gpu)
    for block in some([(1, 32), (64, 1), (64, 128)], (1, 32)):
        codes.check_signed_rule(gpu, block)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("name", some(checkpoints.EXAMPLES, "awq", "gptq in any order", "nf4, nested", "mlx"))
def test_a_checkpoint_is_read_on_its_device(gpu, name):
    tensors, config, expected = checkpoints.EXAMPLES[name]()
    there = {key: codes.placed(gpu, one) for key, one in tensors.items()}
    ((_, got),) = armcl.checkpoints.dequantize(there, config, "float32")
    assert_same(gpu.get(got), expected)
