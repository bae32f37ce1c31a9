"""Bad input gets a message that names the values, and no byte is written."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import armcl

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def refused(kind, text):
    return pytest.raises(kind, match=re.escape(text))


@pytest.mark.parametrize("call", [armcl.permute, armcl.explain])
@pytest.mark.parametrize(
    ("axes", "kind", "text"),
    [
        ((2, 0), ValueError, "axes (2, 0) has length 2, not 3; shape (2, 3, 4) needs each of 0..2 once"),
        ((0, 1, 3), ValueError, "axes (0, 1, 3) has 3 out of range"),
        ((0, 1, -4), ValueError, "axes (0, 1, -4) has -4 out of range"),
        ((0, 2, -1), ValueError, "axes (0, 2, -1) repeats 2 and omits 1"),
        ((2.0, 1.0, 0.0), TypeError, "axes must be a sequence of integers"),
        ({2, 1, 0}, TypeError, "axes must be a sequence of integers"),
        (np.array([2.0, 1.0, 0.0]), TypeError, "axes must be a sequence of integers"),
        (
            "CHW",
            TypeError,
            "axes must be a sequence of integers, such as (0, 2, 1), not 'CHW'; only to_layout",
        ),
    ],
)
def test_bad_axes_are_refused(call, axes, kind, text):
    out = armcl.permute(X, (2, 1, 0))  # Equal floats must not find this call in a cache.
    out[...] = 0
    with refused(kind, f"{call.__name__}: {text}"):
        call(X, axes, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("src", "dst", "kind", "text"),
    [
        ("HWC", "CHN", ValueError, "layouts 'HWC' and 'CHN' must have the same letters"),
        ("HHC", "CHH", ValueError, "each of them once"),
        ("NHWC", "NCHW", ValueError, "layout 'NHWC' names 4 axes, but x of shape (2, 3, 4) has 3"),
        ("H W", "W H", ValueError, "one letter for each axis"),
        ("HWC", (2, 0, 1), TypeError, "not (2, 0, 1)"),
    ],
)
def test_bad_layouts_are_refused(src, dst, kind, text):
    with refused(kind, text):
        armcl.to_layout(X, src, dst)


@pytest.mark.parametrize("order", ["K", "", None])
def test_an_unknown_order_is_refused(order):
    with refused(ValueError, f"copy: order must be 'C' or 'F', not {order!r}"):
        armcl.copy(X, order=order)


@pytest.mark.parametrize(
    ("make", "kind", "text"),
    [
        (lambda raw: raw[:24].reshape(2, 3, 4), ValueError, "needs an out of shape (4, 3, 2)"),
        (lambda raw: raw[:48].reshape(2, 4, 3, 2), ValueError, "out has shape (2, 4, 3, 2)"),
        (
            lambda raw: raw[:24].view("i4").reshape(4, 3, 2),
            TypeError,
            "out has dtype int32, but x has float32",
        ),
        (lambda raw: raw[:24].view(">f4").reshape(4, 3, 2), TypeError, "out has dtype >f4"),
        (lambda raw: np.broadcast_to(raw[:6].reshape(3, 2), (4, 3, 2)), ValueError, "is read-only"),
        (lambda raw: as_strided(raw, (4, 3, 2), (0, 8, 4)), ValueError, "strides (0, 8, 4)"),
        (lambda raw: as_strided(raw, (4, 3, 2), (24, 8, 2)), ValueError, "overlaps itself"),
        (lambda raw: as_strided(raw, (4, 3, 2), (400, 8, 4)), ValueError, "out reaches bytes 0 to 1224"),
        (lambda raw: np.ma.array(raw[:24].reshape(4, 3, 2)), TypeError, "out is a masked array"),
        (lambda raw: raw.tolist(), TypeError, "not a list"),
    ],
)
def test_a_wrong_out_is_refused_untouched(make, kind, text):
    raw = np.zeros(64, np.float32)
    with refused(kind, text):
        armcl.permute(X, out=make(raw))
    assert not raw.any()


@pytest.mark.parametrize("owner", [np.zeros(10, np.uint8), np.frombuffer(bytearray(10), np.uint8)])
@pytest.mark.parametrize(("strides", "text"), [((8, 1), "0 to 11"), ((-1, 1), "-1 to 3")])
def test_a_source_that_outruns_its_buffer_is_refused(owner, strides, text):
    with refused(ValueError, f"x reaches bytes {text} of a buffer that holds 10"):
        armcl.permute(as_strided(owner, (2, 3), strides)[:, :])


@pytest.mark.parametrize(
    "dtype", [object, [("id", "i4"), ("item", object)], *(["T"] * hasattr(np, "strings"))]
)
def test_references_are_never_moved_as_bytes(dtype):
    with refused(TypeError, "elements are references"):
        armcl.permute(np.empty((2, 3), dtype))


def test_a_masked_source_is_refused():
    with refused(TypeError, "x is a masked array of shape (2, 3, 4)"):
        armcl.copy(np.ma.array(X, mask=X > 3))


@pytest.mark.parametrize(
    ("n", "kind"), [(0, ValueError), (-2, ValueError), (1.5, TypeError), ("2", TypeError)]
)
def test_a_bad_thread_count_is_refused(n, kind):
    before = armcl.get_num_threads()
    with refused(kind, repr(n)):
        armcl.set_num_threads(n)
    assert armcl.get_num_threads() == before


def test_an_out_that_views_some_fields_is_refused():
    records = np.ones(4, [("a", "u1"), ("b", "u1"), ("c", "u2")])
    with refused(ValueError, "out is a view of fields ['a', 'c'] of ['a', 'b', 'c']"):
        armcl.copy(np.zeros_like(records)[["a", "c"]], out=records[["a", "c"]])
    assert records.tolist() == [(1, 1, 1)] * 4


@pytest.mark.parametrize("x", [None, {"image": X}])
def test_what_is_no_array_is_named(x):
    with refused(TypeError, f"x must be an array, a tensor or a buffer, not a {type(x).__name__}"):
        armcl.permute(x)
