"""Random jobs of the functions that take arrays, beside NumPy, PyTorch, einops and gguf."""

import pickle
from functools import partial

import numpy as np

import armcl

from ..tracks import requires
from .drawing import Job, between, noise, shape_of, viewed

DTYPES = "uint8", "int16", "float32"


def array(draw, dtype, least_rank=2, most_rank=5):
    """A description, and an array of 0.5 to 16 MB."""
    view, itemsize = draw.choice(["dense", "dense", "cropped", "transposed"]), np.dtype(dtype).itemsize
    shape = shape_of(draw, between(draw, 1 << 19, 1 << 24) / itemsize, draw.randint(least_rank, most_rank))
    return f"{view} {dtype} {shape}", viewed(draw, shape, dtype, view)


def another_order(draw, rank):
    axes = draw.sample(range(rank), rank)
    return tuple(axes[::-1] if axes == sorted(axes) else axes)


def joins(draw):
    torch, dtype, count = requires("torch"), np.dtype(draw.choice(DTYPES)), between(draw, 2, 1000)
    name, nbytes = draw.choice(["stack", "concatenate"]), max(count * 8192, between(draw, 1 << 20, 1 << 25))
    shape = shape_of(draw, nbytes / count / dtype.itemsize, draw.randint(1, 3))
    view = draw.choice(["dense", "unpickled", "tensor", "cropped", "transposed"])
    axis = draw.choice([0, 0, -1, len(shape) // 2])
    first = viewed(draw, shape, dtype, view)
    make = {
        "unpickled": lambda: pickle.loads(pickle.dumps(first)),
        "cropped": lambda: viewed(draw, shape, dtype, view),
        "tensor": lambda: torch.from_numpy(first.copy()),
    }.get(view, partial(first.copy, "K"))
    arrays = [make() for _ in range(count)]
    if name == "concatenate" and view != "tensor" and draw.random() < 0.15:
        axis = None

    def peer():
        if view == "tensor":
            return (torch.stack if name == "stack" else torch.cat)(arrays, axis).contiguous()
        return np.ascontiguousarray(getattr(np, name)(arrays, axis))

    return Job(
        f"{name} {count} {view} {dtype} {shape} on {axis}",
        partial(getattr(armcl, name), arrays, axis),
        [peer],
    )


def pads(draw):
    text, x = array(draw, draw.choice(DTYPES), 1, 4)
    mode = draw.choice(["constant", "edge", "reflect", "wrap"])
    widths = [(draw.randint(0, 4), draw.randint(0, 4)) if draw.random() < 0.6 else (0, 0) for _ in x.shape]

    def numpy():
        return np.ascontiguousarray(np.pad(x, widths, mode))

    return Job(f"{text} {mode} {widths}", partial(armcl.pad, x, widths, mode), [numpy])


def repeats(draw):
    """Pads that are wider than their arrays, as when a texture or a short clip is tiled."""
    dtype, mode, rank = (
        draw.choice(DTYPES),
        draw.choice(["wrap", "reflect", "symmetric", "edge"]),
        draw.randint(1, 3),
    )
    padded = shape_of(draw, between(draw, 1 << 19, 1 << 23) / np.dtype(dtype).itemsize, rank)
    x = noise([min(n, between(draw, 2, 64)) for n in padded], dtype)
    widths = [(0, n - own) for n, own in zip(padded, x.shape, strict=True)]
    ours, numpy = (partial(library.pad, x, widths, mode) for library in (armcl, np))
    return Job(f"{dtype} {x.shape} {mode} to {padded}", ours, [numpy])


def permutations(draw):
    text, x = array(draw, draw.choice([*DTYPES, "float64"]))
    axes, tensor = another_order(draw, x.ndim), requires("torch").from_numpy(x)
    source, target = ("".join("ABCDE"[axis] for axis in order) for order in (range(x.ndim), axes))
    name, ours = draw.choice(
        [
            ("permute", partial(armcl.permute, x, axes)),
            ("to_layout", partial(armcl.to_layout, x, source, target)),
            ("copy", partial(armcl.copy, x.transpose(axes))),
        ]
    )
    contiguous = requires("torch").contiguous_format
    peers = [lambda: x.transpose(axes).copy(), lambda: tensor.permute(axes).clone(memory_format=contiguous)]
    return Job(f"{name} {text} by {axes}", ours, peers)


def in_place(draw):
    """Beside a copy, which takes twice the memory. Each call goes there and back."""
    dtype = draw.choice(DTYPES)
    x = noise(
        shape_of(draw, between(draw, 1 << 20, 1 << 25) / np.dtype(dtype).itemsize, draw.randint(2, 4)), dtype
    )
    axes = another_order(draw, x.ndim)
    back = tuple(np.argsort(axes).tolist())

    def ours():
        return armcl.permute_inplace(armcl.permute_inplace(x, axes), back)

    return Job(
        f"{dtype} {x.shape} by {axes}", ours, [lambda: x.transpose(axes).copy().transpose(back).copy()]
    )


def conversions(draw):
    torch = requires("torch")
    source, target = draw.choice(
        [("uint8", "float32"), ("int16", "float32"), ("float32", "float16"), ("float64", "float32")]
    )
    text, x = array(draw, source, 1, 4)
    axes = tuple(draw.sample(range(x.ndim), x.ndim))
    scale = draw.choice([None, 0.5]) if source != "float32" else None
    tensor, dtype = torch.from_numpy(x), getattr(torch, target)

    def numpy():
        result = x.transpose(axes).astype(target, order="C")
        return result if scale is None else np.multiply(result, scale, out=result)

    def pytorch():
        result = tensor.permute(axes).to(dtype, memory_format=torch.contiguous_format)
        return result if scale is None else result.mul_(scale)

    ours = partial(armcl.convert, x, target, axes=axes, scale=scale)
    return Job(f"{text} by {axes} to {target}, scale {scale}", ours, [numpy, pytorch])


def pattern_of(draw, elements):
    """A pattern, the shape of its array and its sizes. `elements()` draws about how many that has."""
    p, c, h, w = (
        draw.choice([2, 4, 8, 14, 16]),
        draw.choice([1, 3, 4, 16]),
        between(draw, 4, 40),
        between(draw, 4, 40),
    )
    b = max(1, elements() // (c * h * w * p * p))
    return draw.choice(
        [
            ("b c (h p) (w q) -> b (h w) (p q c)", (b, c, h * p, w * p), {"p": p, "q": p}),
            ("b (h p) (w q) c -> b (h w) (c p q)", (b, h * p, w * p, c), {"p": p, "q": p}),
            ("b (c p q) h w -> b c (h p) (w q)", (b, c * p * p, h, w), {"p": p, "q": p}),
            ("b t (n d) -> b n t d", (b, h * w, c * p * p), {"n": p}),
        ]
    )


def patterns(draw):
    einops, dtype = requires("einops"), np.dtype(draw.choice(DTYPES))
    pattern, shape, sizes = pattern_of(draw, lambda: between(draw, 1 << 19, 1 << 24) // dtype.itemsize)
    x = noise(shape, dtype)
    tensor = requires("torch").from_numpy(x)
    peers = [
        lambda: np.ascontiguousarray(einops.rearrange(x, pattern, **sizes)),
        lambda: einops.rearrange(tensor, pattern, **sizes).contiguous(),
    ]
    return Job(f"{dtype} {shape} {pattern}, {sizes}", partial(armcl.rearrange, x, pattern, **sizes), peers)


def weights(draw):
    gguf, torch = requires("gguf"), requires("torch")
    rows, columns = between(draw, 64, 2048), 128 * between(draw, 2, 32)
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    way, block = (
        draw.choice(["quantize", "dequantize", "dynamic", "to", "from"]),
        draw.choice([32, 128, columns]),
    )
    text = f"{rows} x {columns}"
    if way in ("to", "from"):
        name = draw.choice(["Q4_0", "Q4_1", "Q5_0", "Q8_0"])
        kind, given = gguf.GGMLQuantizationType[name], x if way == "to" else armcl.gguf.quantize(x, name)
        function = "quantize" if way == "to" else "dequantize"
        ours, theirs = (
            partial(getattr(armcl.gguf, function), given, name),
            partial(getattr(gguf, function), given, kind),
        )
        return Job(f"{text} {way} {name}", ours, [theirs])
    codes, scale, _ = armcl.quantize_dynamic(x, "int8", block=block)
    groups, each = torch.from_numpy(x).view(-1, block), torch.from_numpy(scale).view(-1, 1)

    def quantized(each):
        return (groups / each).round_().to(torch.int8).view(x.shape)

    ours, theirs = {
        "quantize": (partial(armcl.quantize, x, "int8", scale, block=block), partial(quantized, each)),
        "dequantize": (
            partial(armcl.dequantize, codes, scale, block=block),
            lambda: (torch.from_numpy(codes).view(-1, block) * each).view(x.shape),
        ),
        "dynamic": (
            lambda: armcl.quantize_dynamic(x, "int8", block=block)[0],
            lambda: quantized(groups.abs().amax(1, keepdim=True) / 127),
        ),
    }[way]
    return Job(f"{way} {text}, int8 in blocks of {block}", ours, [theirs])


FAMILIES = joins, pads, repeats, permutations, in_place, conversions, patterns, weights
