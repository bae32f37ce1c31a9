"""One layer in each format of checkpoint, packed in NumPy: its tensors, its config and its float32 weight."""

import json
from functools import partial

import ml_dtypes
import numpy as np
from codes import NF4

FP4 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def whole(stop, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, stop, shape)


def scales(*shape, dtype="f2"):
    return (whole(2000, *shape) / 999 - 1).astype(dtype)


def packed(codes, bits, dtype="i4"):
    """Along the last axis, the first lowest."""
    each = 8 * np.dtype(dtype).itemsize // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (codes.reshape(*codes.shape[:-1], -1, each) << bits * np.arange(each)).sum(-1).astype(dtype)


def named(**tensors):
    return {f"layer.{name}": np.ascontiguousarray(one) for name, one in tensors.items()}


def affine(q, z, s, groups):
    return (q - z[:, groups]).astype("f4") * s[:, groups].astype("f4")


def awq(outputs=40, inputs=96, group=32):
    q, z, s = (
        whole(16, outputs, inputs),
        whole(16, outputs, -(-inputs // group)),
        scales(outputs, -(-inputs // group)),
    )
    order = np.arange(outputs).reshape(-1, 4, 2).transpose(0, 2, 1).ravel()
    tensors = named(qweight=packed(q[order].T, 4), qzeros=packed(z[order].T, 4), scales=s.T)
    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "GEMM", "zero_point": True}
    return tensors, config, affine(q, z, s, np.arange(inputs) // group)


def gptq(outputs=48, inputs=80, group=32, bits=4, order="plain", form="gptq"):
    count, groups = -(-inputs // group), np.arange(inputs) // group
    q, z, s = whole(1 << bits, outputs, inputs), whole(1 << bits, outputs, count), scales(outputs, count)
    groups = np.random.default_rng(0).permutation(groups) if order == "any" else groups
    tensors = named(qweight=packed(q, bits).T, qzeros=packed(z.T, bits), scales=s.T)
    tensors |= named(g_idx=groups.astype("i4")) if order else {}
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "checkpoint_format": form}
    return tensors, {**config, "desc_act": order == "any"}, affine(q, z + (form == "gptq"), s, groups)


def compressed(format, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


def packed_integers(outputs=21, inputs=70, group=32, bits=4, symmetric=True, order=None):
    count, groups = -(-inputs // group), np.arange(inputs) // group
    q, s = whole(1 << bits, outputs, inputs), scales(outputs, count, dtype="bfloat16")
    z = np.full(s.shape, 1 << bits - 1) if symmetric else whole(1 << bits, outputs, count)
    tensors = named(weight_packed=packed(q, bits), weight_scale=s, weight_shape=np.array(q.shape))
    tensors |= {} if symmetric else named(weight_zero_point=packed(z.T, bits).T)
    if order:
        groups = np.random.default_rng(0).permutation(groups)
        tensors |= named(weight_g_idx=groups.astype("i4"))
    config = compressed(
        "pack-quantized", num_bits=bits, strategy="group", group_size=group, symmetric=symmetric
    )
    return tensors, config, affine(q, z, s, groups)


def fp8_by_channel():
    q, s = scales(9, 50, dtype=ml_dtypes.float8_e4m3fn), scales(9, 1)
    config = compressed("float-quantized", num_bits=8, type="float", strategy="channel")
    return named(weight=q, weight_scale=s), config, q.astype("f4") * s


def nvfp4():
    q, s = whole(16, 9, 48), scales(9, 3, dtype="float8_e4m3fn")
    tensors = named(weight_packed=packed(q, 4, "u1"), weight_scale=s, weight_global_scale=np.float32([77]))
    config = compressed(
        "nvfp4-pack-quantized", num_bits=4, type="float", strategy="tensor_group", group_size=16
    )
    return tensors, config, FP4[q] * (s.astype("f4") / np.float32(77)).repeat(16, 1)


def bitsandbytes(outputs=31, inputs=45, nested=False):
    q, count = whole(16, outputs * inputs), -(-outputs * inputs // 64)
    s, state = scales(count, dtype="f4"), {"quant_type": "nf4", "blocksize": 64, "shape": [outputs, inputs]}
    own = {"absmax": s, "quant_map": NF4}
    if nested:
        picks, table, outer = (
            whole(256, count).astype("u1"),
            scales(256, dtype="f4"),
            scales(-(-count // 8), dtype="f4"),
        )
        own |= {"absmax": picks, "nested_quant_map": table, "nested_absmax": outer}
        state |= {"nested_blocksize": 8, "nested_offset": 0.3}
        s = table[picks] * outer.repeat(8)[:count] + np.float32(0.3)
    own["quant_state.bitsandbytes__nf4"] = np.frombuffer(json.dumps(state).encode(), "u1")
    codes = packed(np.pad(q, (0, len(q) % 2)).reshape(-1, 2)[:, ::-1], 4, "u1")
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    weight = (NF4[q] * s.repeat(64)[: len(q)]).reshape(outputs, inputs)
    return named(weight=codes, **{f"weight.{key}": one for key, one in own.items()}), config, weight


def block_fp8():
    q, s = scales(150, 200, dtype="float8_e4m3fn"), scales(2, 2, dtype="f4")
    weight = q.astype("f4") * s.repeat(128, 0).repeat(128, 1)[:150, :200]
    return (
        named(weight=q, weight_scale_inv=s),
        {"quant_method": "fp8", "weight_block_size": [128, 128]},
        weight,
    )


def gpt_oss():
    q, e = whole(16, 3, 10, 2, 32), whole(20, 3, 10, 2) + 115
    weight = np.ldexp(FP4[q], e[..., None] - 127).reshape(3, 10, 64).transpose(0, 2, 1)
    return (
        named(weight_blocks=packed(q, 4, "u1"), weight_scales=e.astype("u1")),
        {"quant_method": "mxfp4"},
        weight,
    )


def mlx(outputs=11, inputs=128, group=64, bits=4):
    q, s = whole(1 << bits, 2, outputs, inputs), scales(2, outputs, inputs // group)
    s[0, 0], biases = 0, -s[::-1]
    weight = q.astype("f4") * s.repeat(group, -1) + biases.repeat(group, -1)
    return (
        named(weight=packed(q, bits, "u4"), scales=s, biases=biases),
        {"bits": bits, "group_size": group},
        weight,
    )


EXAMPLES = {
    "awq": awq,
    "gptq": gptq,
    "gptq in any order": partial(gptq, order="any"),
    "gptq v2 of 8 bits": partial(gptq, bits=8, order="any", form="gptq_v2"),
    "gptq of 2 bits": partial(gptq, bits=2, order=None),
    "packed integers": packed_integers,
    "packed integers with zero points": partial(packed_integers, symmetric=False),
    "packed bytes in any order": partial(packed_integers, bits=8, order="any"),
    "fp8 by channel": fp8_by_channel,
    "nvfp4": nvfp4,
    "nf4": bitsandbytes,
    "nf4, nested": partial(bitsandbytes, nested=True),
    "block fp8": block_fp8,
    "gpt-oss": gpt_oss,
    "mlx": mlx,
    "mlx of 8 bits": partial(mlx, bits=8),
}
