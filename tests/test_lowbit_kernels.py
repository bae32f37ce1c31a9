"""The CPU's low-bit kernels against ml_dtypes, gguf and the NumPy model."""

import codes
import model
import numpy as np
import pytest
import views
from hypothesis import given, settings
from model import assert_same, hard_values

import armcl
from armcl._cpu.lowbit import program
from armcl._jobs import cache

HOST = codes.Host()
# The plain type, the code's, whether it is packed, the scale's, and whether zero points are 0.
KINDS = [
    ("f4", "int4", True, "f4", True),
    ("f4", "uint2", True, "f2", False),
    ("bfloat16", "float8_e4m3fn", False, "f4", True),
    ("f4", "float4_e2m1fn", True, "float8_e8m0fnu", True),
    ("f8", "i2", False, "f4", False),
]


@pytest.fixture(params=["usual tiles", "small tiles"])
def tiles(request, monkeypatch):
    """With small ones, little arrays have many tiles, and blocks that no tile holds."""
    if request.param == "small tiles":
        for name, value in {
            "TILE": 64,
            "DYNAMIC_TILE": 64,
            "TRANSPOSED_TILE": 512,
            "TRANSPOSED_ROWS": 8,
            "LARGEST_TILE": 600,
        }.items():
            monkeypatch.setattr(program, name, value)
        monkeypatch.setattr(program, "HOST", program.HOST._replace(shared_cache=0))
        monkeypatch.setattr(cache, "recent", lambda key: None)


@pytest.mark.parametrize("dtype", ["uint8", "int4", "int16"])
def test_a_zero_point_between_whole_numbers_is_added_before_rounding(dtype):
    codes.check_fractional_zero_points(HOST, dtype)


@pytest.mark.parametrize("dtype", model.SMALL, ids=str)
def test_every_bit_pattern_of_a_small_type_is_read_as_ml_dtypes_reads_it(dtype):
    x = hard_values(dtype)
    assert_same(armcl.convert(x, "f4"), x.astype("f4"))
    assert_same(armcl.convert(x.astype("f4"), dtype), x)


@pytest.mark.parametrize("dtype", model.SMALL, ids=str)
def test_hard_values_round_to_a_small_type_in_vectors_and_singly(dtype):
    x = np.r_[hard_values("f4"), model.cast(hard_values("f2"), "f4")]
    expected = model.convert(x, dtype)
    assert_same(armcl.convert(x, dtype), expected)
    for start in range(0, len(x), 397):
        assert_same(armcl.convert(x[start : start + 3], dtype), expected[start : start + 3])
    if dtype in model.MINIFLOATS:
        x = x[abs(x) <= model.limits(dtype)[1]]
        assert_same(armcl.convert(x, dtype), x.astype(dtype))


@pytest.mark.parametrize(
    ("src", "dst"),
    [("f8", "float8_e4m3fn"), ("i4", "float8_e8m0fnu"), ("i2", "int4"), ("int4", "uint2"), ("int2", "i4")],
)
def test_small_types_meet_other_types_than_float32(src, dst):
    x = hard_values(src)
    assert_same(armcl.convert(x, dst), model.convert(x, dst))


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float8_e4m3fnuz", "int4"])
def test_quantizing_to_a_small_type_divides_and_saturates(dtype):
    x = hard_values("f4")
    for scale in (1, -0.3):
        assert_same(armcl.quantize(x, dtype, scale), model.quantize(x, dtype, scale))


def test_every_fp8_code_under_any_scale_rounds_once_to_bfloat16():
    scale = hard_values("f4")[::7, None]
    q = np.tile(hard_values("float8_e4m3fn"), (len(scale), 1))
    got = armcl.dequantize(q, scale, block=256, dtype="bfloat16")
    assert_same(got, codes.dequantize(q, scale, 0, "bfloat16", (1, 256)))


def test_any_blocks_match_the_model_and_write_nothing_else(tiles):
    @settings(max_examples=settings().max_examples // 2)
    @given(codes.cases(KINDS, 1 << 15))
    def check(case):
        codes.check_given(HOST, case)
        codes.check_found(HOST, case)

    check()


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_scales_are_found_for_blocks_of_any_magnitude(kind):
    codes.check_hard_blocks(HOST, kind)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("width", "block"), [(33, 16), (48, 3), (64, 32)])
def test_no_byte_beside_an_array_is_read(width, block, at_end):
    x = codes.weights((3, width), "f4")
    q, scale, _ = armcl.quantize_dynamic(views.beside_a_page(x, at_end), "int4", block=block, packed=True)
    q, scale, out = (views.beside_a_page(one, at_end) for one in (q, scale, x))
    armcl.dequantize(q, scale, block=block, packed="int4", out=out)
    assert (abs(out - x) <= codes.spread(scale, (1, block), x.shape) * 0.501).all()


@pytest.mark.parametrize("name", codes.WRITTEN)
def test_gguf_blocks_are_written_byte_for_byte(name):
    codes.check_gguf_written(HOST, name)


@pytest.mark.parametrize("name", codes.READ)
def test_any_gguf_bytes_are_read_bit_for_bit(name):
    codes.check_gguf_read(HOST, name)


def test_gguf_takes_any_strides_and_writes_nothing_else(tiles):
    @settings(max_examples=settings().max_examples // 5)
    @given(codes.gguf_cases(["Q5_1", "Q4_K", "IQ4_NL", "F16"]))
    def check(case):
        codes.check_gguf_views(HOST, case)

    check()


def test_nf4_takes_the_nearest_of_its_values():
    codes.check_nf4(HOST)


@pytest.mark.parametrize("block", [(1, 32), (64, 1), (64, 128)])
def test_the_signed_rule_gives_the_peak_the_least_code(block):
    codes.check_signed_rule(HOST, block)
