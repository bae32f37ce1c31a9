"""GGUF beside libggml, and checkpoints beside their own readers, on 4096 x 4096. All allocate their result.

`python -m asv_benchmarks.checkpoints [pattern]` prints them.
"""

from functools import cache, partial

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times

from . import libggml
from .conversions import device_times
from .gpu_contenders import cuda_torch_module
from .tracks import lead, report, requires
from .weights import LOW_READS, SHAPE, blocks_of, weights

SEARCHED = "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"
GROUP = 128


@cache
def real_weights():
    """Every eighth row of each of GPT-2's matrices, with a made-up importance for each."""
    path = requires("huggingface_hub").hf_hub_download("openai-community/gpt2", "model.safetensors")
    tensors, draw = requires("safetensors.numpy").load_file(path), np.random.default_rng(0)
    found = [one if name[0] == "w" else one.T for name, one in tensors.items() if one.ndim == 2]
    return [
        (np.ascontiguousarray(one[::8]), draw.lognormal(0, 1.2, one.shape[1]).astype("f4")) for one in found
    ]


class GgufWriting:
    params, param_names = (list(SEARCHED), [False, True]), ("type", "importance")
    unit, timeout = "times libggml", 600

    def track_lead(self, name, has_importance):
        x, importance = weights(), np.linspace(0.1, 1, SHAPE[1], dtype="f4") if has_importance else None
        calls = [
            partial(one, x, name, importance=importance) for one in (armcl.gguf.quantize, libggml.quantize)
        ]
        return lead(*calls, timer=partial(best_times, rounds=4))

    def track_error(self, name, has_importance):
        """The worst matrix's root of the weighted sum of squares."""

        def error(quantize, x, importance):
            back = libggml.dequantize(
                quantize(x, name, importance=importance if has_importance else None), name
            )
            return np.linalg.norm((back - x) * np.sqrt(importance if has_importance else 1))

        return max(error(armcl.gguf.quantize, *one) / error(libggml.quantize, *one) for one in real_weights())

    track_error.unit = "of libggml's error"


class GgufWritingCuda:
    params, param_names, unit = (list(SEARCHED),), ("type",), "ms"

    def track_time(self, name):
        x = weights()
        there = cuda_torch_module().from_numpy(x).cuda()
        if not np.array_equal(armcl.gguf.quantize(there, name).cpu(), armcl.gguf.quantize(x, name)):
            raise RuntimeError(f"{name} differs between the device and the CPU")
        return 1e3 * device_times([partial(armcl.gguf.quantize, there, name)])[0]


class GgufReading:
    params, param_names, unit = (list(LOW_READS),), ("type",), "times libggml"

    def track_lead(self, name):
        ours, theirs = (
            partial(one, blocks_of(name), name) for one in (armcl.gguf.dequantize, libggml.dequantize)
        )
        if not np.array_equal(ours(), theirs()):
            raise RuntimeError(f"armcl and libggml disagree on {name}")
        return lead(ours, theirs)


def _words(*shape):
    torch = requires("torch")
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, generator=torch.manual_seed(0))


def _nibbles(words, axis):
    """As AutoAWQ's and AutoGPTQ's readers for PyTorch find them."""
    torch = requires("torch")
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=words.device)
    if axis == 0:
        return ((words[:, None] >> shifts[:, None]).to(torch.int8) & 15).flatten(0, 1)
    return ((words[..., None] >> shifts).to(torch.int8) & 15).flatten(1)


def _groups():
    torch, (outputs, inputs) = requires("torch"), SHAPE
    return {
        "qzeros": _words(inputs // GROUP, outputs // 8),
        "scales": torch.rand(inputs // GROUP, outputs).half(),
    }


def awq():
    def peer(qweight, qzeros, scales):
        order = (
            requires("torch").arange(SHAPE[0], device=scales.device).view(-1, 2, 4).transpose(1, 2).flatten()
        )
        codes, zeros = (_nibbles(words, 1)[:, order] for words in (qweight, qzeros))
        return (
            ((codes.view(-1, GROUP, SHAPE[0]) - zeros[:, None]) * scales[:, None])
            .flatten(0, 1)
            .T.contiguous()
        )

    return {"qweight": _words(SHAPE[1], SHAPE[0] // 8), **_groups()}, {"quant_method": "awq"}, peer


def gptq(is_shuffled):
    def peer(qweight, qzeros, scales, g_idx):
        return ((_nibbles(qweight, 0) - (_nibbles(qzeros, 1) + 1)[g_idx]) * scales[g_idx]).T.contiguous()

    torch = requires("torch")
    groups = (torch.randperm if is_shuffled else torch.arange)(SHAPE[1]).int() // GROUP
    tensors = {"qweight": _words(SHAPE[1] // 8, SHAPE[0]), **_groups(), "g_idx": groups}
    return tensors, {"quant_method": "gptq", "bits": 4}, peer


def nf4(is_nested):
    torch, bnb = requires("torch"), requires("bitsandbytes.functional")
    q, state = bnb.quantize_4bit(
        torch.from_numpy(weights()).half(), quant_type="nf4", compress_statistics=is_nested
    )
    tensors = {"weight": q, **{f"weight.{name}": one for name, one in state.as_dict(packed=True).items()}}
    return tensors, {"quant_method": "bitsandbytes"}, lambda **_: bnb.dequantize_4bit(q, state)


LAYERS = {
    "AWQ": awq,
    "GPTQ": partial(gptq, False),
    "GPTQ with desc_act": partial(gptq, True),
    "NF4": partial(nf4, False),
    "NF4, nested": partial(nf4, True),
}


def _lead(name, device):
    tensors, config, peer = LAYERS[name]()
    tensors = {key: one.to(device) for key, one in tensors.items()}
    layer = {f"layer.{key}": one for key, one in tensors.items()}

    def ours():
        return next(armcl.checkpoints.dequantize(layer, config, "float16"))[1]

    requires("torch").testing.assert_close(ours(), peer(**tensors), rtol=1e-3, atol=0)
    if device == "cpu":
        return lead(ours, partial(peer, **tensors))
    return lead(*[lambda call=call: call()[0, 0].item() for call in (ours, partial(peer, **tensors))])


class Checkpoints:
    """To float16, as their own readers give it."""

    params, param_names, unit = (list(LAYERS),), ("format",), "times its own reader"

    def track_lead(self, name):
        return _lead(name, "cpu")


class CheckpointsCuda(Checkpoints):
    params = (list(LAYERS)[:3],)

    def track_lead(self, name):
        cuda_torch_module()
        return _lead(name, "cuda")


if __name__ == "__main__":
    report(GgufWriting, GgufWritingCuda, GgufReading, Checkpoints, CheckpointsCuda)
