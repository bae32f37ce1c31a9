"""`preprocess`, joins, pads and patterns on each kind of GPU array, against the CPU's references."""

import joins
import numpy as np
import pictures
import pytest
from gpu_tools import ALL, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl

pytestmark = pytest.mark.parametrize("gpu", ALL)


@pytest.mark.parametrize(("interpolation", "antialias"), pictures.METHODS)
@settings(max_examples=60)
@given(data=st.data())
def test_frames_have_the_bits_of_the_cpu(gpu, interpolation, antialias, data):
    format, planes, crop, options, expected = data.draw(pictures.jobs(interpolation, antialias))
    frame = armcl.Frame(format, *map(gpu.put, planes))[crop]
    assert gpu.get(armcl.preprocess(frame, **options)).tobytes() == expected.tobytes()


def test_a_long_list_of_frames_takes_a_few_launches(gpu):
    listed = [pictures.made("I420", 5 + i, 60 - i // 2, i)[0] for i in range(70)]
    options = {
        "size": (33, 40),
        "fit": "letterbox",
        "fill": 9,
        "dtype": "float16",
        "mean": (1, 2, 3),
        "scale": 0.1,
    }
    expected = armcl.preprocess([armcl.Frame("I420", *planes) for planes in listed], **options)
    frames = [armcl.Frame("I420", *map(gpu.put, planes)) for planes in listed]
    job = armcl.prepare(armcl.preprocess, frames, **options)
    assert f"{7 if gpu.name == 'opencl' else 3} launches" in str(job)
    assert np.array_equal(gpu.get(job(frames)), expected)
    out = gpu.put(np.zeros((71, 3, 33, 40), "f2"))
    armcl.preprocess(frames, out=out[1:], **options)
    assert np.array_equal(gpu.get(out), [expected[0] * 0, *expected])


def test_a_batch_may_be_drawn_over_itself(gpu):
    x = np.random.default_rng(0).integers(0, 255, (3, 90, 70, 3), "u1")
    own = gpu.put(x)
    armcl.preprocess(
        own,
        channels="BGR",
        layout="HWC",
        dtype="uint8",
        fit=armcl.Placement((90, 70), (90, 70), (5, 0)),
        out=own,
    )
    assert np.array_equal(gpu.get(own)[:, 5:], x[:, :-5, :, ::-1])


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


@pytest.mark.parametrize("height", [2, 6, 9, 48])
def test_interlaced_chroma(gpu, height):
    """Only PyAV's frames bring the flag, and those are on the host."""
    planes, (y, u, v) = pictures.made("NV12", height, 37)
    frame = armcl.Frame("NV12", *map(gpu.put, planes))
    frame._colours, frame._seen = (*frame._colours, True), (None, None)
    expected = pictures.fixed_colours(y, pictures.by_fields(u), pictures.by_fields(v))
    assert np.array_equal(gpu.get(armcl.preprocess(frame, layout="HWC", dtype="uint8")), expected)


def test_a_format_or_a_type_with_no_reader_raises(gpu, monkeypatch):
    import test_declarations as declared

    monkeypatch.setitem(declared.FORMATS, "gray10le", declared.GRAY10)
    monkeypatch.setitem(declared.TYPES, "Q8_1", declared.Q8_1)
    with pytest.raises(NotImplementedError, match=r"gray10le is declared, but .* has no reader"):
        armcl.preprocess(armcl.Frame("gray10le", gpu.put(np.zeros((4, 4), "i2"))))
    with pytest.raises(NotImplementedError, match=r"Q8_1 is declared, but .* has no reader"):
        armcl.gguf.dequantize(gpu.put(np.zeros(36, "u1")), "Q8_1")
