"""A call of every function on a float64 tensor of shape (n, 3, 32 * m), for PyTorch's modes on any device."""

import warnings

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import armcl


def example(*shape):
    return torch.randn(shape or (2, 3, 32), dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def levels(x):
    return (x * 50).clamp(0, 255).to(torch.uint8)


def in_a_row(*tensors):
    return torch.cat([one.flatten().float() for one in tensors])


SMOOTH = {
    "permute": lambda x: armcl.permute(x, (-1, 0, 1)),
    "to_layout": lambda x: armcl.to_layout(x, "NCW", "NWC"),
    "copy": lambda x: armcl.copy(x, order="F"),
    "convert": lambda x: armcl.convert(
        x, torch.float64, axes=(1, 2, 0), flip=(1, -1), mean=2, scale=(1, 2, 4), channel_axis=0
    ),
    "scale_tensor": lambda x: armcl.convert(
        x, "f8", flip=1, scale=torch.arange(1, 4, device=x.device)[:, None], channel_axis=-2
    ),
    "rearrange": lambda x: armcl.rearrange(x, "n c (w p) -> (n w) (p c)", p=2),
    "repeat": lambda x: armcl.rearrange(
        [x, x * 2], "k n ... -> r (k s n) ...", r=2, s=x.shape[1], dtype="float64"
    ),
    "stack": lambda x: armcl.stack([x, x.flip(0)], -2),
    "stack_filled": lambda x: armcl.stack([x[:, 1:], x[..., :-1]], fill=7),
    "concatenate": lambda x: armcl.concatenate([x, x[:, :2] * 2], 1),
    "flattened": lambda x: armcl.concatenate([x, x[0]], None),
    "pad": lambda x: armcl.pad(x, ((0, x.shape[0]), (1, 2), (0, 0)), constant_values=(3, 4)),
    **{
        mode: lambda x, mode=mode: armcl.pad(x, {1: (7, 2), -1: 1}, mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    },
}
CALLS = {
    **SMOOTH,
    "to_integers": lambda x: armcl.convert(x, "int16", scale=100),
    "quantize": lambda x: armcl.quantize(x, "int8", (0.1, 0.2, 0.3), 3, axes=(2, 0, 1), channel_axis=2),
    "dequantize": lambda x: armcl.dequantize(levels(x), 0.5, 3, dtype="bfloat16", axes=(1, 0, 2)),
    "nibbles": lambda x: armcl.convert(x, "int4", scale=3),
    "packed": lambda x: armcl.quantize(
        x, "int4", x.detach()[:, 0, ::16, None].abs(), axes=(0, 2, 1), block=(1, 16, 3), packed=True
    ),
    "unpacked": lambda x: armcl.dequantize(levels(x), 0.5, axes=(2, 1, 0), packed="uint2"),
    "shorter": lambda x: armcl.dequantize(
        levels(x), 2, packed="int4", out=x.detach().new_empty(*x.shape[:2], 2 * x.shape[2] - 1), dtype="f8"
    ),
    "found": lambda x: in_a_row(
        *armcl.quantize_dynamic(x.detach(), "uint4", block=(2, 3, 5), symmetric=False, packed=True)
    ),
    "by_channel": lambda x: in_a_row(
        *armcl.quantize_dynamic(x.detach(), "float8_e4m3fn", channel_axis=-1, scale_dtype="bfloat16")
    ),
    "to_gguf": lambda x: armcl.gguf.quantize(x, "q4_0", axes=(1, 0, 2)),
    "from_gguf": lambda x: armcl.gguf.dequantize(
        armcl.gguf.quantize(x, 8), "Q8_0", dtype="float16", axes=(2, 0, 1)
    ),
    "preprocess": lambda x: armcl.preprocess(
        levels(x).transpose(1, 2), (6, 8), fit="letterbox", mean=(1, 2, 3)
    ),
    "frame": lambda x: armcl.preprocess(armcl.Frame("NV12", levels(x), matrix="BT709")),
    "cropped": lambda x: armcl.preprocess(armcl.Frame("BGR", levels(x).permute(2, 0, 1)[:8, :2])[1:], 4),
    "batch": lambda x: armcl.preprocess(
        [levels(x)[0], levels(x)[..., None]], fit="pad", channels="gray", layout="hwc"
    ),
    "boxes": lambda x: armcl.preprocess(
        armcl.Frame("GRAY", levels(x)[0], orientation=6),
        (5, 4),
        boxes=x.detach()[:, 0, :4].abs() + torch.arange(4, device=x.device) // 2 * 3,
        flip=x[:, 0, 0] > 0,
        normalize=(0.5, (0.2, 0.3, 0.4)),
        fit="letterbox",
        pad_value=0,
    ),
    "bands": lambda x: armcl.preprocess(
        armcl.Frame("CHW", x.detach().float().transpose(0, 1)[:2]), (2, 9), interpolation="lanczos", flip=True
    ),
    "warp": lambda x: armcl.warp(levels(x)[..., None], x.detach()[:, :2, :3], 6, fill=9, channels="gray"),
    "matrix": lambda x: armcl.warp(levels(x)[0], [[1, 0.5, 0], [0, 2, 1]], (4, 20)),
}


def everything(x):
    return tuple([call(x) for call in CALLS.values()])


class Module(torch.nn.Module):
    def forward(self, x):
        return everything(x)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args, kwargs=None):
        self.seen.append((str(function), args))
        return function(*args, **(kwargs or {}))


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def check_operator(name, x):
    """`opcheck` of the last operator that a call makes."""
    with Recorder() as recorder:
        CALLS[name](x)
    function, arrays, *others = [args for op, args in recorder.seen if op == "armcl.call.default"][-1]
    arrays = [one.clone().requires_grad_(name in SMOOTH) for one in arrays]
    with warnings.catch_warnings():
        # PyTorch 2.14's own check looks at the `grad` of the copies that it makes, for any operator.
        warnings.filterwarnings("ignore", "The .grad attribute of a Tensor that is not a leaf")
        found = torch.library.opcheck(torch.ops.armcl.call.default, (function, arrays, *others))
    assert set(found.values()) == {"SUCCESS"}
