"""Random calls of every function that makes a new result: good ones, near misses, and junk."""

import numpy as np
from hypothesis import strategies as st

import armcl

JUNK = [
    *(None, True, -1, 0, 7, 2**63, -(2**70), 1.5, float("nan"), 1j, "", "junk", "2", b"\0", ..., int),
    *(
        (),
        [],
        (None,),
        (1.5, 2),
        [[1], [2, 3]],
        ("x", "y"),
        {},
        {0: "a"},
        {"a": 1},
        {1, 2},
        range(2),
        slice(2),
    ),
    *(
        np.float32(2),
        np.array([1, 0]),
        np.zeros(0),
        np.zeros((2, 2)),
        np.array("a"),
        np.dtype("f4"),
        object(),
    ),
]
DTYPES = ["float32", "float16", "float64", "int8", "uint8", "int32", "int4", "uint2", "bfloat16", "bool"]
QUANTS = ["int8", "uint8", "int16", "int32", "int4", "uint4", "int2", "float8_e4m3fn", "float32"]

extents = st.sampled_from([0, 1, 2, 3, 3, 4, 4, 6, 32, 34, 64])
shapes = st.lists(extents, max_size=3).map(tuple)
axis = st.integers(-3, 3)
small = st.integers(-1, 4)


def some(*values):
    return st.sampled_from(values)


def maybe(strategy):
    return st.none() | strategy


class Array:
    """Stands for an array until a test says of which library."""

    def __init__(self, shape, dtype):
        self.shape, self.dtype = tuple(shape), dtype

    def __repr__(self):
        return f"Array({self.shape}, {self.dtype!r})"


class Framed:
    def __init__(self, format, plane, crop):
        self.format, self.plane, self.crop = format, plane, crop

    def __repr__(self):
        return f"Framed({self.format!r}, {self.plane}, {self.crop})"


def made(value, make):
    """With `make(shape, dtype)` in the place of each `Array`."""
    if isinstance(value, Array):
        return make(value.shape, value.dtype)
    if isinstance(value, Framed):
        frame = armcl.Frame(value.format, made(value.plane, make))
        return frame if value.crop is None else frame[value.crop :, : value.crop + 2]
    if type(value) is dict:
        return {key: made(item, make) for key, item in value.items()}
    return [made(item, make) for item in value] if type(value) is list else value


def arrays(shape=shapes, dtypes=("float32", "float16", "uint8", "int8", "int64")):
    return st.builds(Array, shape, st.sampled_from(dtypes))


def axes_for(x):
    return maybe(st.permutations(range(len(x.shape))).map(tuple) | st.lists(axis, max_size=3).map(tuple))


def constants(x, *numbers):
    counts = some(1, 2, *x.shape)
    per_channel = counts.map(lambda count: [numbers[0]] * count)
    return some(*numbers) | per_channel | arrays(st.tuples(counts), ["float32"])


def joined(x):
    near = st.tuples(*[some(extent, extent, extent, 1, 5) for extent in x.shape])
    return st.lists(arrays(near, [x.dtype]) | st.just(x) | arrays(), min_size=1, max_size=3)


def blocks(x):
    """`block`, and scales that may suit it."""

    def with_scales(block):
        each = (1,) * (len(x.shape) - 1) + (block,) if isinstance(block, int) else block
        counts = [-(-extent // max(one, 1)) for extent, one in zip(x.shape, each, strict=False)]
        scales = arrays(st.just(counts) | shapes, ["float32", "float16"])
        return st.fixed_dictionaries({"block": st.just(block), "scale": scales})

    return (some(0, 2, 32) | st.tuples(*[some(1, 2, 32)] * len(x.shape))).flatmap(with_scales)


def frames():
    sides = some(0, 2, 3, 6, 6, 12)
    bare = arrays(
        st.tuples(sides, sides, some(1, 2, 3, 3, 4)) | st.tuples(sides, sides) | shapes,
        ["uint8"] * 5 + ["int8"],
    )
    planes = arrays(st.tuples(sides, sides) | st.tuples(sides, sides, sides), ["uint8"])
    one = bare | st.builds(Framed, some("NV12", "I420", "GRAY", "YUYV", "BGR"), planes, maybe(small))
    return one | st.lists(one, min_size=1, max_size=4)


def arguments(name, x):
    """The strategies of those that are required, and of the others."""
    dtype, channel, axes = some(*DTYPES), maybe(axis), axes_for(x)
    given = {"axes": axes, "channel_axis": channel}
    ggml = some("Q8_0", "Q4_0", "Q4_K", "F16", "F32", 2, 99)
    pairs = st.tuples(small, small)
    return {
        "permute": ({"x": st.just(x)}, {"axes": axes}),
        "to_layout": ({"x": st.just(x), "src": some("HWC", "hw", "C"), "dst": some("CHW", "WH", "C")}, {}),
        "copy": ({"x": st.just(x)}, {"order": some("C", "F", "K")}),
        "convert": (
            {"x": st.just(x), "dtype": dtype},
            {
                **given,
                "flip": axis | st.tuples(axis, axis),
                "mean": constants(x, 1),
                "scale": constants(x, 0.5),
            },
        ),
        "quantize": (
            {"x": st.just(x), "dtype": some(*QUANTS), "scale": constants(x, 0.5, 0)},
            {**given, "zero_point": constants(x, 1, 0, 0.5, 300), "packed": st.booleans()},
        ),
        "dequantize": (
            {"x": st.just(x), "scale": constants(x, 0.5)},
            {**given, "zero_point": constants(x, 1, 300), "dtype": dtype, "packed": some(*QUANTS)},
        ),
        "quantize_dynamic": (
            {"x": st.just(x), "dtype": some(*QUANTS)},
            {
                **given,
                "block": some(0, 2, 32, (2, 2)),
                "symmetric": st.booleans(),
                "scale_dtype": some("float16", "float8_e8m0fnu", "int8"),
                "packed": st.booleans(),
            },
        ),
        "gguf.quantize": ({"x": st.just(x), "type": ggml}, {"axes": axes}),
        "gguf.dequantize": ({"data": st.just(x), "type": ggml}, {"axes": axes, "dtype": dtype}),
        "rearrange": (
            {
                "x": st.just(x) | joined(x),
                "pattern": some(
                    "a ... -> ... a", "(a p) b -> p (b a)", "a b c -> (c a) b", "... -> p ...", "a -> b"
                ),
            },
            {"p": small, "dtype": dtype},
        ),
        "stack": ({"arrays": joined(x)}, {"axis": axis, "fill": some(0, 3, -1, 1.5, 999)}),
        "concatenate": ({"arrays": joined(x)}, {"axis": maybe(axis)}),
        "pad": (
            {
                "x": st.just(x),
                "pad_width": small
                | pairs
                | st.lists(pairs, max_size=3)
                | st.dictionaries(axis, pairs, max_size=2),
            },
            {
                "mode": some("constant", "edge", "reflect", "wrap", "mean"),
                "constant_values": some(0, 3, -1, (1, 2)),
            },
        ),
        "preprocess": (
            {"frames": frames()},
            {
                "size": small | pairs,
                "fit": some("stretch", "letterbox", "center_crop", "pad", armcl.Placement((6, 6), 3, 1)),
                "short_side": some(0, 16),
                "interpolation": some("nearest", "bilinear", "bicubic"),
                "antialias": st.booleans(),
                "fill": some(0, 300, (1, 2, 3), (1, 2)),
                "channels": some("RGB", "gray"),
                "layout": some("CHW", "NHWC", "HW"),
                "dtype": dtype,
                "mean": constants(Array((3,), ""), 1),
                "scale": constants(Array((3,), ""), 0.5),
                "boxes": some([], [[0, 1, 4, 5]], [[0, 0, 1, 3, 3]] * 2)
                | arrays(st.tuples(some(0, 1, 2), some(3, 4)), ["float32", "int64"]),
                "flip": some(True, [True], [False, True]),
                "normalize": some((0.5, 0.25), ((1, 2, 3), 0), 1),
                "pad_value": some(0, (1, 2)),
                "background": some(255, -1),
            },
        ),
        "warp": (
            {
                "frames": frames(),
                "matrices": some([[1, 0, 1], [0, 2, 0]])
                | arrays(some((2, 3), (3, 3), (2, 2, 3), (0, 3, 3), (3, 2)), ["float32", "int64"]),
                "size": small | pairs,
            },
            {
                "interpolation": some("nearest", "bilinear", "bicubic"),
                "fill": some(0, 300, (1, 2, 3)),
                "layout": some("CHW", "NHWC", "HW"),
                "normalize": some((0.5, 0.25), 1),
            },
        ),
    }[name]


NAMES = [
    *("permute", "to_layout", "copy", "convert", "quantize", "dequantize", "quantize_dynamic"),
    *("gguf.quantize", "gguf.dequantize", "rearrange", "stack", "concatenate", "pad", "preprocess", "warp"),
]


@st.composite
def calls(draw, name):
    """Arguments by name. Most are left at their defaults, so that many calls are good."""
    x = draw(arrays())
    required, optional = arguments(name, x)
    found = {key: draw(strategy) for key, strategy in required.items()}
    for key in draw(st.lists(st.sampled_from(sorted(optional)), max_size=3)) if optional else ():
        found[key] = draw(optional[key])
    if name in ("quantize", "dequantize") and draw(st.booleans()):
        found |= draw(blocks(x))
    return found


def call(name, arguments, make):
    function, given = (
        getattr(armcl.gguf if "." in name else armcl, name.split(".")[-1]),
        made(arguments, make),
    )
    positional = [given.pop(key) for key in ("x", "pattern") if name == "rearrange"]
    return function(*positional, **given)
