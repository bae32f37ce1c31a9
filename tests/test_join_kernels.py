"""`stack`, `concatenate`, `pad` and `rearrange` against NumPy and einops, with any strides on both sides."""

from functools import partial

import joins
import numpy as np
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st
from views import beside_a_page

import armcl
from armcl._cpu.concat import program


def check(call, expected, data):
    """As a new array, and into a view whose gaps must stay."""
    found = call()
    assert (found.shape, found.dtype, found.flags.c_contiguous) == (expected.shape, expected.dtype, True)
    assert found.tobytes() == expected.tobytes()
    out = data.draw(joins.arrays(expected.shape, expected.dtype))
    assert call(out=out) is out
    assert out.tobytes() == expected.tobytes()
    if out.base is not None:
        out[...] = 111
        assert (out.base == 111).all()


@given(st.one_of(joins.joins(), joins.pads()), st.data())
def test_joins_and_pads_match_numpy(case, data):
    name, x, options, expected = case
    check(lambda **out: getattr(armcl, name)(x, **options, **out), expected, data)


@given(st.data())
def test_patterns_match_einops(data):
    pytest.importorskip("einops")
    x, pattern, sizes, expected = data.draw(joins.patterns())
    cast = {"dtype": "float64"} if expected.dtype == "i2" else {}
    check(
        lambda **out: armcl.rearrange(x, pattern, **sizes, **cast, **out),
        expected.astype(cast.get("dtype", expected.dtype)),
        data,
    )


@given(st.one_of(joins.joins(plain=True), joins.pads(plain=True)), st.booleans())
def test_no_page_beside_an_array_is_touched(case, at_end):
    name, x, options, expected = case
    x = [beside_a_page(one, at_end) for one in x] if isinstance(x, list) else beside_a_page(x, at_end)
    out = beside_a_page(np.zeros(expected.shape, expected.dtype), at_end)
    assert getattr(armcl, name)(x, **options, out=out).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_planes_are_interleaved_at_every_length(dtype, count):
    for width in (1, 7, 16, 17, 63, 64, 65, 5471):
        planes = np.random.default_rng(width).integers(0, 255, (count, 9, width + 3)).astype(dtype)
        for own in (list(planes), list(planes[..., :width]), list(planes[..., None].repeat(2, -1))):
            assert np.array_equal(armcl.stack(own, 2), np.stack(own, 2))


@pytest.mark.parametrize("shift", [0, 1, 37])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("shape", [(2999, 2003, 3), (41, 900, 7, 70), (18_000_001,)])
def test_a_result_beyond_the_caches_is_whole_at_any_alignment(shape, mode, shift, monkeypatch):
    monkeypatch.setattr(program, "HOST", program.HOST._replace(shared_cache=8 << 20))
    schedules.forget_plans(monkeypatch)
    x = np.resize(np.arange(251, dtype="u1"), shape)
    widths = [(0, 0) if n == 3 else (2, 1) for n in shape]
    expected = np.pad(x, widths, mode)
    room = np.full(expected.size + 128, 255, "u1")
    out = room[shift : shift + expected.size].reshape(expected.shape)
    assert "past the caches" in str(armcl.prepare(armcl.pad, x, widths, mode, out=out))
    assert np.array_equal(armcl.pad(x, widths, mode, out=out), expected)
    assert room[:shift].tolist() + room[shift + expected.size :].tolist() == [255] * 128


def test_large_transposed_pieces_take_copies_of_their_own():
    images = [
        np.random.default_rng(n).integers(0, 255, (150, n, 3), "u1").transpose(2, 0, 1) for n in (5, 99, 131)
    ]
    assert "2 inputs are strided" in str(armcl.prepare(armcl.stack, images, fill=9))
    expected = [np.pad(one, [(0, 0), (0, 0), (0, 131 - one.shape[2])], constant_values=9) for one in images]
    assert np.array_equal(armcl.stack(images, fill=9), expected)
    assert np.array_equal(armcl.concatenate(images[1:], 2), np.concatenate(images[1:], 2))
    for mode in joins.MODES:
        assert np.array_equal(armcl.pad(images[2], 2, mode), np.pad(images[2], 2, mode))


def in_every_tiling(monkeypatch, call, expected):
    """Each call is one trial, so that a few dozen go through all."""
    schedules.hurry_trials(monkeypatch)
    room, seen = np.empty(expected.nbytes + 64, "u1"), set()
    made = program._made
    monkeypatch.setattr(program, "_made", lambda *given: seen.add(given[3]) or made(*given))
    for turn in range(14):
        room[...] = 251
        out = np.ndarray(expected.shape, expected.dtype, room, turn % 2 * 24)
        assert np.array_equal(call(out=out), expected)
        assert (room[turn % 2 * 24 + expected.nbytes :] == 251).all()
    assert len(seen) > 2


@pytest.mark.parametrize(
    ("count", "shape", "dtype", "axis"),
    [
        (500, (90, 110), "u1", 0),
        (300, (70, 41), "f4", 1),
        (301, (33, 250), "i2", 2),
        (7, (700, 1001), "u1", 2),
        (19, (150, 200), "f8", 2),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_a_stack_is_right_in_every_tiling(monkeypatch, count, shape, dtype, axis, order):
    values = np.random.default_rng(count).integers(0, 250, (count, *shape)).astype(dtype)
    arrays = [one.copy(order) for one in values]
    in_every_tiling(monkeypatch, partial(armcl.stack, arrays, axis), np.stack(arrays, axis))


@pytest.mark.parametrize("mode", joins.MODES)
@pytest.mark.parametrize(
    ("shape", "axes", "widths"),
    [
        ((1100, 1300), (1, 0), [(2, 2), (40, 1)]),
        ((50, 130, 170), (2, 0, 1), [(0, 1), (3, 0), (2, 2)]),
        ((3, 5), (0, 1), [(700, 300), (1001, 500)]),
        ((7,), (0,), [(600_000, 700_001)]),
    ],
)
def test_transposed_and_periodic_pads_are_right_in_every_tiling(monkeypatch, shape, axes, widths, mode):
    x = np.random.default_rng(0).integers(1, 250, shape).astype("f4").transpose(axes)
    in_every_tiling(monkeypatch, partial(armcl.pad, x, widths, mode), joins.padded(x, widths, mode))


@given(st.lists(joins.shapes(0, 3000), min_size=1, max_size=9), joins.dtypes, st.data())
def test_arrays_of_any_ranks_are_joined_end_to_end(shapes, dtype, data):
    arrays = [data.draw(joins.arrays(shape, dtype)) for shape in shapes]
    check(partial(armcl.concatenate, arrays, None), np.concatenate(arrays, None), data)
