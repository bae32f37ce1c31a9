"""Joins and pads between awkward views on each kind of GPU array, through each of their kernels."""

import codes
import joins
import numpy as np
import pytest
import views
from gpu_tools import RAW, bare
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl
from armcl._gpu import concat_parts, concat_walks
from armcl._jobs import cache, joining

pytestmark = pytest.mark.parametrize("gpu", RAW)


@st.composite
def placings(draw, shape, itemsize):
    """Most have dense rows, which begin at any byte."""
    if draw(st.integers(0, 3)) == 0:
        return draw(views.views(shape, itemsize, False))
    gaps = [draw(st.sampled_from([0, 0, 0, 1, 16])) * (i + 1 < len(shape)) for i in range(len(shape))]
    return views.view(shape, itemsize, gaps=gaps, shift=draw(st.sampled_from([0, 0, 0, 1, 2, 4, 8, 15])))


def check(gpu, case, place):
    """`place(shape, itemsize)` gives a view. Nothing lies beyond an input, and `out` is watched all round."""
    name, x, options, expected = case

    def placed(array):
        view = place(array.shape, array.itemsize)
        return codes.placed(gpu, array, bare(view) if array.size else view)

    inputs = list(map(placed, x)) if isinstance(x, list) else placed(x)
    view = place(expected.shape, expected.itemsize)
    found = codes.written(
        gpu, lambda out: getattr(armcl, name)(inputs, **options, out=out), view, expected.dtype
    )
    assert views.same_bits(found, expected)


@pytest.mark.parametrize("changed", ["nothing", "rows", "copies", "counts"])
@settings(max_examples=settings().max_examples // 2)
@given(case=st.one_of(joins.joins(plain=True), joins.pads(plain=True)), data=st.data())
def test_any_views_match_numpy_and_nothing_else_is_written(gpu, changed, case, data):
    """Small arrays also go the ways of large ones."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("recent", "older", "keep"):
            patch.setattr(cache, name, lambda *_: None)
        if changed == "rows" or (changed != "nothing" and data.draw(st.booleans())):
            patch.setattr(concat_walks, "LONG_ROW", 1)
            patch.setattr(concat_walks, "NARROW_WORD", 16)
        if changed == "copies":
            patch.setattr(joining, "SEPARATE_ELEMENTS", 16)
        if changed == "counts":
            patch.setattr(concat_parts, "LARGE", 1)
        check(gpu, case, lambda shape, itemsize: data.draw(placings(shape, itemsize)))


@pytest.mark.parametrize("mode", joins.MODES)
@pytest.mark.parametrize("shape", [(9, 3001, 3), (70, 33, 16)])
def test_pixels_are_padded_whole(gpu, shape, mode):
    x, widths = views.noise(shape, "u1"), [(2, 11), (5, 16), (0, 0)]
    values = {"constant_values": [(1, 2), (3, 4), (5, 6)]} if mode == "constant" else {}
    options = {"pad_width": widths, "mode": mode, **values}
    check(gpu, ("pad", x, options, joins.padded(x, widths, mode, **values)), views.view)


@pytest.mark.parametrize("mode", joins.MODES[1:])
@pytest.mark.parametrize("shape", [(5,), (1, 3), (3, 7, 2)])
def test_a_small_array_is_repeated_many_times(gpu, shape, mode):
    x, widths = views.noise(shape, "i2"), [(31, 90)] + [(0, 37)] * (len(shape) - 1)
    widths[0] = (310, 9000) if len(shape) == 1 else widths[0]
    check(gpu, ("pad", x, {"pad_width": widths, "mode": mode}, joins.padded(x, widths, mode)), views.view)


@pytest.mark.parametrize(("least", "most"), [(0, 3), (5, 5), (0, 2000), (1001, 1001)])
def test_more_inputs_than_one_launch_takes_are_joined(gpu, least, most):
    widths = np.random.default_rng(0).integers(least, most + 1, 130).tolist()
    x = [views.noise((3, width), "u1", seed) for seed, width in enumerate(widths)]
    check(gpu, ("concatenate", x, {"axis": 1}, np.concatenate(x, 1)), views.view)
