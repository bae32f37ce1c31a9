"""The CPU's conversions against the NumPy model, on every path that a block can take."""

import model
import numpy as np
import pytest
import schedules
from hypothesis import given
from model import assert_same, hard_values

import armcl
from armcl._plan.layout import Layout
from armcl._plan.op import Op, Rule, Scalar, Step
from armcl._plan.plan import plan_copy

KINDS = [
    ("convert", "u1", "f4", True),
    ("convert", "f4", "f2", False),
    ("convert", "f8", "f4", True),
    ("convert", "f4", "f4", False),
    ("quantize", "f4", "i1", True),
    ("dequantize", "u1", "f4", True),
]
# Between them, these take every branch of the arithmetic.
CASTS = model.pairs(
    *("f2 f4", "b2 f4", "f4 f2", "f4 b2", "f8 f2", "f8 b2", "f8 f4", "f2 f8", "u1 f4", "i2 f2", "u8 f4"),
    *("i4 b2", "i8 b2", "u8 b2", "f4 u1", "f8 i2", "f4 i4", "f8 u8", "f4 ?", "? f4", "i2 ?"),
    *("i2 u1", "u4 i4", "i1 u8", "i8 i4", ">u2 f4", ">f8 f8", "f4 >f2"),
)


@pytest.fixture(params=schedules.WAYS[:-1])
def way(request, monkeypatch):
    schedules.force_public_calls(monkeypatch, request.param)


def test_any_conversion_matches_the_model_and_writes_nothing_else(way):
    @given(model.jobs(KINDS, 1 << 16))
    def check(case):
        name, (src, src_type), (dst, dst_type), arguments = case
        before, got, expected = model.buffers(*case)
        getattr(armcl, name)(src.over(before).view(src_type), out=dst.over(got).view(dst_type), **arguments)
        assert np.array_equal(got, expected)

    check()


@pytest.mark.parametrize(("src", "dst"), CASTS)
def test_hard_values_are_cast_alike_in_vectors_and_singly(src, dst):
    x = hard_values(model.native(src)).astype(src)
    expected = model.convert(x, dst)
    assert_same(armcl.convert(x, dst), expected)
    apart = np.zeros((len(x), 2), dst)[:, 0]
    assert_same(armcl.convert(x, dst, out=apart), expected)
    for start in range(0, len(x), max(len(x) // 300, 3)):
        assert_same(armcl.convert(x[start : start + 3], dst), expected[start : start + 3])


@pytest.mark.parametrize(("src", "dst"), model.pairs("u1 f4", "f8 f4", "u1 f2", "f4 u1", "i4 i4"))
def test_hard_values_are_scaled_without_a_fused_multiply_add(src, dst):
    x, constants = hard_values(src), {"mean": 0.3, "scale": -1.7}
    assert_same(armcl.convert(x, dst, **constants), model.convert(x, dst, **constants))


@pytest.mark.parametrize(
    ("src", "dst"), [("f4", "i1"), ("f2", "u1"), ("f4", "u2"), ("f8", "i2"), ("f4", "i4"), ("f8", "i4")]
)
def test_hard_values_are_quantized_by_true_division(src, dst):
    for scale, zero_point in ((0.5, 3), (0.1, 0), (-3, 127), (1e-30, 1), (1e30, 1)):
        with np.errstate(over="ignore"):
            x = np.r_[hard_values(src), ((np.arange(-300, 300) + 0.5) * scale).astype(src)]
        assert_same(armcl.quantize(x, dst, scale, zero_point), model.quantize(x, dst, scale, zero_point))


@pytest.mark.parametrize("channels", [2, 3, 4, 63, 1000, 70001])
@pytest.mark.parametrize("inner", [1, 2, 9, 16, 200])
def test_every_channel_meets_its_own_constants(way, channels, inner):
    x = np.random.default_rng(0).integers(0, 256, (2 + 9000 // (channels * inner), channels, inner), np.uint8)
    x = x[:, :, : 1 + 300_000 // channels]
    constants = {"mean": np.arange(channels) % 251, "scale": 1 + np.arange(channels) / 8}
    for axes in ((0, 1, 2), (0, 2, 1), (1, 0, 2)):
        where = {"axes": axes, "channel_axis": axes.index(1), **constants}
        expected = model.convert(x, "f4", **where)
        assert_same(armcl.convert(x, "f4", out=np.empty_like(expected), **where), expected)


def test_a_schedule_that_reads_past_its_constants_never_runs():
    op = Op(Rule(Scalar("uint8"), Scalar("float32"), Step.AFFINE), (), 0)
    plan = plan_copy(Layout.dense((3, 100), 1), Layout.dense((3, 100), 4), op)
    schedule = schedules.forced(plan, "cached", None)
    (stage,) = schedule.stages
    stage.places = [loop._replace(src=2) for loop in stage.places]
    with pytest.raises(ValueError, match="a kernel's constants reaches"):
        schedules.launches(plan, schedule)
