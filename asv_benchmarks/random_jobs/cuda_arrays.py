"""Random jobs of the functions that take arrays, on CUDA tensors of 8 to 256 MB."""

from functools import partial

import numpy as np

import armcl

from ..gpu_contenders import cuda_torch_module
from ..tracks import requires
from .arrays import another_order, pattern_of
from .drawing import CudaJob, between, cuda_noise, shape_of

DTYPES = "uint8", "bfloat16", "float32"
VIEWS = "dense", "dense", "cropped", "transposed"
PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def elements(draw, dtype):
    return between(draw, 8 << 20, 256 << 20) // getattr(cuda_torch_module(), dtype).itemsize


def rounded(draw, shape):
    """Half of all shapes have the extents of models, which are multiples of 8 unless they are short."""
    return [-(-n // 8) * 8 if n > 8 else n for n in shape] if draw.random() < 0.5 else shape


def viewer(draw, shape, dtype, view):
    """A function that makes such tensors."""
    order = draw.sample(range(len(shape)), len(shape))
    if view == "transposed":
        return lambda: cuda_noise([shape[i] for i in order], dtype).permute(*np.argsort(order).tolist())
    if view == "cropped":
        return lambda: cuda_noise([n + 3 for n in shape], dtype)[tuple(map(slice, shape))]
    return lambda: cuda_noise(shape, dtype)


def tensor(draw, dtype, least_rank, most_rank):
    """A description, and a tensor."""
    view, rank = draw.choice(VIEWS), draw.randint(least_rank, most_rank)
    shape = rounded(draw, shape_of(draw, elements(draw, dtype), rank))
    return f"{view} {dtype} {shape}", viewer(draw, shape, dtype, view)()


def joins(draw):
    torch, dtype, view = cuda_torch_module(), draw.choice(DTYPES), draw.choice(VIEWS)
    name, count = draw.choice(["stack", "concatenate"]), between(draw, 2, 256)
    shape = rounded(draw, shape_of(draw, elements(draw, dtype) / count, draw.randint(1, 4)))
    axis, is_uneven = draw.choice([0, 0, -1, len(shape) // 2]), name == "concatenate" and draw.random() < 0.4
    make, tensors = viewer(draw, shape, dtype, view), []
    for _ in range(count):
        if is_uneven:
            own = list(shape)
            own[axis] = draw.randint(1, 2 * shape[axis])
            make = viewer(draw, own, dtype, view)
        tensors.append(make())
    return CudaJob(
        f"{name} {count} {'uneven ' * is_uneven}{view} {dtype} {shape} on {axis}",
        partial(getattr(armcl, name), tensors, axis),
        lambda: (torch.stack if name == "stack" else torch.cat)(tensors, axis).contiguous(),
        sum(one.nbytes for one in tensors),
    )


def batches(draw):
    """Sequences or pictures of several sizes, padded to the largest."""
    torch, dtype, count = cuda_torch_module(), draw.choice(DTYPES), between(draw, 2, 128)
    shape = rounded(draw, shape_of(draw, 2 * elements(draw, dtype) / count, draw.randint(1, 3)))
    uneven = draw.sample(range(len(shape)), draw.randint(1, min(2, len(shape))))
    tensors = [
        cuda_noise([draw.randint(n // 2, n) if i in uneven else n for i, n in enumerate(shape)], dtype)
        for _ in range(count)
    ]
    largest = np.max([one.shape for one in tensors], 0).tolist()

    def eager():
        if uneven == [0]:
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
        batch = tensors[0].new_zeros(count, *largest)
        for i, one in enumerate(tensors):
            batch[(i, *map(slice, one.shape))] = one
        return batch

    text = f"{count} {dtype} within {largest}, uneven along {sorted(uneven)}"
    return CudaJob(text, partial(armcl.stack, tensors, fill=0), eager, sum(one.nbytes for one in tensors))


def pads(draw):
    """PyTorch repeats values along all axes but the first two, once it has moved any channels there."""
    pad, mode = cuda_torch_module().nn.functional.pad, draw.choice(list(PAD_MODES))
    text, x = tensor(draw, draw.choice(DTYPES), 3, 5)
    moved = x.movedim(-1, 1) if draw.random() < 0.3 else x
    most = [min(n - 1, draw.choice([1, 4, 4, 32])) for n in moved.shape[2:]]
    pairs = [(draw.randint(0, n), draw.randint(1, n)) for n in most]
    widths = [(0, 0), (0, 0), *pairs] if moved is x else [(0, 0), *pairs, (0, 0)]

    def eager():
        padded = pad(moved, [width for pair in pairs[::-1] for width in pair], PAD_MODES[mode])
        return (padded if moved is x else padded.movedim(1, -1)).contiguous()

    return CudaJob(f"{text} {mode} {widths}", partial(armcl.pad, x, widths, mode), eager, x.nbytes)


def repeats(draw):
    """Pads that are wider than their arrays, as when a texture or a short clip is tiled."""
    dtype, rank = draw.choice(DTYPES), draw.randint(1, 3)
    padded = shape_of(draw, elements(draw, dtype), rank)
    x = cuda_noise([min(n, between(draw, 2, 64)) for n in padded], dtype)
    times = [n // own for n, own in zip(padded, x.shape, strict=True)]
    widths = [(0, own * (each - 1)) for own, each in zip(x.shape, times, strict=True)]
    ours = partial(armcl.pad, x, widths, "wrap")
    return CudaJob(f"{dtype} {list(x.shape)} {times} times", ours, lambda: x.repeat(times), x.nbytes)


def permutations(draw):
    text, x = tensor(draw, draw.choice([*DTYPES, "float64"]), 2, 5)
    axes, contiguous = another_order(draw, x.ndim), cuda_torch_module().contiguous_format
    return CudaJob(
        f"{text} by {axes}",
        partial(armcl.permute, x, axes),
        lambda: x.permute(axes).clone(memory_format=contiguous),
        x.nbytes,
    )


def conversions(draw):
    torch = cuda_torch_module()
    source, target = draw.choice(
        [("uint8", "float32"), ("uint8", "float16"), ("float32", "bfloat16"), ("bfloat16", "float32")]
    )
    text, x = tensor(draw, source, 1, 4)
    axes, scale = tuple(draw.sample(range(x.ndim), x.ndim)), draw.choice([None, 0.5])
    dtype = getattr(torch, target)

    def eager():
        result = x.permute(axes).to(dtype, memory_format=torch.contiguous_format)
        return result if scale is None else result.mul_(scale)

    ours = partial(armcl.convert, x, dtype, axes=axes, scale=scale)
    return CudaJob(f"{text} by {axes} to {target}, scale {scale}", ours, eager, x.nbytes)


def patterns(draw):
    einops, dtype = requires("einops"), draw.choice(DTYPES)
    pattern, shape, sizes = pattern_of(draw, partial(elements, draw, dtype))
    x = cuda_noise(shape, dtype)
    return CudaJob(
        f"{dtype} {shape} {pattern}, {sizes}",
        partial(armcl.rearrange, x, pattern, **sizes),
        lambda: einops.rearrange(x, pattern, **sizes).contiguous(),
        x.nbytes,
    )


def weights(draw):
    torch, dtype = cuda_torch_module(), draw.choice(["bfloat16", "bfloat16", "float32"])
    columns = 128 * between(draw, 4, 128)
    rows = 128 * -(-elements(draw, dtype) // (128 * columns))
    block = draw.choice([(1, 32), (1, 128), (1, 128), (128, 128), (1, columns), (rows, 1), (128, 1)])
    way = draw.choice(["quantize", "dequantize", "dynamic", "dynamic"])
    code, most = draw.choice([("int8", 127), ("int4", 7), ("float8_e4m3fn", 448)])
    is_turned, is_packed = way != "dequantize" and draw.random() < 0.3, code == "int4"
    x = torch.randn((columns, rows) if is_turned else (rows, columns), device="cuda").to(
        getattr(torch, dtype)
    )
    x = x.T if is_turned else x
    codes, scale, _ = armcl.quantize_dynamic(x, code, block=block, packed=is_packed)
    split = rows // block[0], block[0], columns // block[1], block[1]
    each, most = scale[:, None, :, None], torch.full((), float(most), device="cuda")

    def quantized(each):
        quotients = x.view(split) / each
        q = quotients.to(codes.dtype) if code == "float8_e4m3fn" else quotients.round_().char()
        q = q.reshape(rows, columns)
        return (q[:, ::2] & 15 | q[:, 1::2] << 4 if is_packed else q).contiguous()

    def dequantized():
        q = codes.view(torch.int8) if is_packed else codes
        q = torch.stack([q << 4 >> 4, q >> 4], -1) if is_packed else q
        return q.view(split).float().mul_(each).to(x.dtype).view(rows, columns)

    text = f"{way} {'transposed ' * is_turned}{dtype} {rows} x {columns}, {code} in blocks of {block}"
    if way == "dequantize":
        how = {"block": block, "dtype": x.dtype, "packed": code if is_packed else None}
        return CudaJob(text, partial(armcl.dequantize, codes, scale, **how), dequantized, codes.nbytes)
    if way == "quantize":
        ours = partial(armcl.quantize, x, code, scale, block=block, packed=is_packed)
        return CudaJob(text, ours, lambda: quantized(each), x.nbytes)
    return CudaJob(
        text,
        lambda: armcl.quantize_dynamic(x, code, block=block, packed=is_packed)[0],
        lambda: quantized(x.view(split).abs().amax((1, 3), keepdim=True).float() / most),
        x.nbytes,
    )


FAMILIES = joins, batches, pads, repeats, permutations, conversions, patterns, weights
