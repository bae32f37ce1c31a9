"""Random joins, pads and patterns, each as `call(module, arrays, **more)` for armcl and for the reference."""

import math

import numpy as np
from hypothesis import strategies as st

MODES = "constant", "edge", "reflect", "symmetric", "wrap"
dtypes = st.sampled_from(["u1", "i2", "f4", "f8", "c16"])
extents = st.one_of(st.integers(1, 5), st.integers(0, 3), st.integers(1, 40))


@st.composite
def shapes(draw, least=0, most=20000):
    shape = draw(st.lists(extents, min_size=least, max_size=5))
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(60, 3000))
    while math.prod(n or 1 for n in shape) > most:
        i = draw(st.sampled_from([i for i, n in enumerate(shape) if n > 1]))
        shape[i] //= 2
    return tuple(shape)


@st.composite
def arrays(draw, shape, dtype, plain=False):
    """Distinct values, dense or with their axes permuted, stepped and flipped."""
    values = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 100, shape).astype(dtype)
    if plain or not shape or draw(st.booleans()):
        return values
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    room = np.full([2 * shape[axis] + 1 for axis in order], 111, dtype).transpose(np.argsort(order))
    view = room[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    view[...] = values
    return view


@st.composite
def joins(draw, plain=False):
    """The function's name, its arrays, its other arguments, and NumPy's result."""
    name = draw(st.sampled_from(["stack", "concatenate", "ragged"]))
    shape, dtype, count = draw(shapes(name == "concatenate", 6000)), draw(dtypes), draw(st.integers(1, 6))
    rank = len(shape) + (name != "concatenate")
    axis = draw(st.integers(-rank, rank - 1))
    own = [list(shape) for _ in range(count)]
    for one in own:
        for i in {"stack": [], "concatenate": [axis], "ragged": range(len(shape))}[name]:
            one[i] = draw(st.one_of(st.just(one[i]), st.integers(0, one[i])))
    given = [draw(arrays(tuple(one), dtype, plain)) for one in own]
    if name != "ragged":
        return name, given, {"axis": axis}, getattr(np, name)(given, axis)
    padded = np.full((count, *np.max(own, 0).astype(int)), 77, dtype)
    for i, one in enumerate(given):
        padded[(i, *map(slice, one.shape))] = one
    return "stack", given, {"axis": axis, "fill": 77}, np.moveaxis(padded, 0, axis)


def padded(x, widths, mode, **values):
    """NumPy's, by indices: before version 2, its wide reflections were not periodic."""
    if mode == "constant":
        return np.pad(x, widths, **values)
    for axis, (n, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        up = np.arange(n)
        period = {"wrap": up, "symmetric": np.r_[up, up[::-1]], "reflect": np.r_[up, up[-2:0:-1]]}.get(mode)
        at = np.arange(-before, n + after)
        x = x.take(at.clip(0, n - 1) if mode == "edge" or not n else period[at % len(period)], axis)
    return x


@st.composite
def pads(draw, plain=False):
    x, mode = draw(arrays(draw(shapes(1, 6000)), draw(dtypes), plain)), draw(st.sampled_from(MODES))
    most = 12 if x.ndim < 4 else 3
    pairs = st.one_of(st.just((0, 0)), st.tuples(st.integers(0, most), st.integers(0, most)))
    widths = [draw(pairs) if n or mode == "constant" else (0, 0) for n in x.shape]
    values = {}
    if mode == "constant":
        values = {
            "constant_values": draw(st.sampled_from([0, 5, (7, 8), [(i, 50 + i) for i in range(x.ndim)]]))
        }
    return "pad", x, {"pad_width": widths, "mode": mode, **values}, padded(x, widths, mode, **values)


@st.composite
def patterns(draw, plain=False):
    """An array or a list, a pattern, its sizes, and what einops makes of them."""
    import einops

    sizes = dict(zip("abcde", draw(shapes(1, 4000)), strict=False))
    new = dict(zip("rs", draw(st.lists(st.integers(1, 3), max_size=2)), strict=False))

    def grouped(names):
        groups = []
        for name in names:
            if groups and draw(st.booleans()):
                groups[-1].append(name)
            else:
                groups.append([name])
        if draw(st.booleans()):
            groups.insert(draw(st.integers(0, len(groups))), [])
        return groups

    left, right = grouped(sizes), grouped(draw(st.permutations([*sizes, *new])))
    pattern = " -> ".join(" ".join(f"({' '.join(group)})" for group in side) for side in (left, right))
    shape, dtype = tuple(math.prod(sizes[name] for name in group) for group in left), draw(dtypes)
    if 0 < shape[0] < 13 and draw(st.booleans()):
        x = [draw(arrays(shape[1:], dtype, plain)) for _ in range(shape[0])]
    else:
        x = draw(arrays(shape, dtype, plain))
    return x, pattern, sizes | new, einops.repeat(np.array(x), pattern, **sizes, **new)
