"""Joins, pads and patterns on each kind of GPU array, against the CPU's references."""

import joins
import numpy as np
import pytest
from gpu_tools import ALL, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl

pytestmark = pytest.mark.parametrize("gpu", ALL)


@settings(max_examples=150)
@given(st.one_of(joins.joins(plain=True), joins.pads(plain=True)))
def test_joins_and_pads_match_numpy(gpu, case):
    name, x, options, expected = case
    found = gpu.get(
        getattr(armcl, name)(list(map(gpu.put, x)) if isinstance(x, list) else gpu.put(x), **options)
    )
    assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())


@settings(max_examples=60)
@given(st.data())
def test_patterns_match_einops(gpu, data):
    x, pattern, sizes, expected = data.draw(joins.patterns(plain=True))
    found = gpu.get(
        armcl.rearrange(list(map(gpu.put, x)) if isinstance(x, list) else gpu.put(x), pattern, **sizes)
    )
    assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())


def test_many_small_views_are_joined_over_themselves(gpu):
    x = np.arange(300 * 7, dtype="i2").reshape(300, 7)
    own = gpu.put(x)
    armcl.concatenate([own[i : i + 1] for i in reversed(range(300))], out=own)
    assert np.array_equal(gpu.get(own), x[::-1])
    large = np.arange(200 * 300, dtype="f4").reshape(200, 300)
    turned = gpu.put(large).T
    assert np.array_equal(gpu.get(armcl.pad(turned, 1, "wrap")), np.pad(large.T, 1, "wrap"))
    assert np.array_equal(gpu.get(armcl.pad(turned, 1)), np.pad(large.T, 1))


def test_arrays_on_two_devices_are_refused(gpu):
    plane = np.zeros((2, 2), "u1")
    with refused(ValueError, "arrays[0] is on the CPU, but arrays[1] is on"):
        armcl.stack([plane, gpu.put(plane)])
    with refused(ValueError, "plane 0 is on", "but plane 1 is on the CPU"):
        armcl.Frame("NV12", gpu.put(plane), plane[:1, None])


def test_a_format_or_a_type_with_no_reader_raises(gpu, monkeypatch):
    import test_declarations as declared

    monkeypatch.setitem(declared.FORMATS, "gray9le", declared.GRAY9)
    monkeypatch.setitem(declared.TYPES, "Q8_1", declared.Q8_1)
    with pytest.raises(NotImplementedError, match=r"gray9le is declared, but .* has no reader"):
        armcl.preprocess(armcl.Frame("gray9le", gpu.put(np.zeros((4, 4), "i2"))))
    with pytest.raises(NotImplementedError, match=r"Q8_1 is declared, but .* has no reader"):
        armcl.gguf.dequantize(gpu.put(np.zeros(36, "u1")), "Q8_1")
