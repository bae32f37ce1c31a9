"""Meta tensors get what real ones do: the same shapes, dtypes and strides, or the same refusal."""

import warnings

import pytest
import random_calls
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl

torch = pytest.importorskip("torch")


def outcome(name, arguments, device):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            results = random_calls.call(
                name,
                arguments,
                lambda shape, dtype: torch.ones(shape, dtype=getattr(torch, dtype), device=device),
            )
    except (TypeError, ValueError) as error:
        return type(error), str(error).partition(":")[0]
    results = results if isinstance(results, tuple) else (results,)
    assert all(one.device.type == device and str(one) for one in results)
    return [(one.shape, one.dtype, one.numel() > 1 and one.is_contiguous()) for one in results]


@pytest.mark.parametrize("name", random_calls.NAMES)
@settings(max_examples=settings().max_examples // 2)
@given(st.data())
def test_random_calls(name, data):
    arguments = data.draw(random_calls.calls(name))
    real = outcome(name, arguments, "cpu")
    if isinstance(real, list) and name != "quantize_dynamic" and data.draw(st.booleans()):
        ((shape, dtype, _),) = real
        shapes = st.just(shape) | random_calls.shapes
        arguments["out"] = data.draw(
            random_calls.arrays(shapes, [str(dtype).removeprefix("torch."), "int16"])
        )
        real = outcome(name, arguments, "cpu")
    assert outcome(name, arguments, "meta") == real


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2", "float4_e2m1fn"])
def test_narrow_results_lie_in_bytes(dtype):
    x = torch.arange(12, dtype=torch.uint8).reshape(2, 2, 3)
    expected = armcl.convert(x, dtype, axes=(2, 0, 1))
    assert expected.dtype in (torch.int8, torch.uint8)
    for found in (armcl.rearrange(x, "h w c -> c h w", dtype=dtype), armcl.preprocess(x, dtype=dtype)):
        assert str(found) == str(expected)


def test_a_constant_with_no_values_is_refused_beside_a_real_tensor():
    x, scale = torch.ones(2, 3), torch.ones(3, device="meta")
    with pytest.raises(ValueError, match="a constant is on the meta device"):
        armcl.convert(x, "float32", scale=scale, channel_axis=1)
    assert armcl.convert(x.to("meta"), "float32", scale=torch.ones(3), channel_axis=1).is_meta
