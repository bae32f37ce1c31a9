"""Low-bit weights, 64 MB as float32, beside the copy limit and the fastest of other libraries.

`python -m asv_benchmarks.weights [pattern]` prints them. `Cuda` is the pattern for the shares of a GPU.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .conversions import device_times
from .gpu_contenders import cuda_copy, cuda_share, cuda_torch_module
from .tracks import report, requires

SHAPE, FP8 = (4096, 4096), "float8_e4m3fn"
LOW_READS = "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "IQ3_S"


class Job(NamedTuple):
    """`call(*arrays)` is armcl's. `peers(*arrays)` gives others' ways to the same bytes."""

    arrays: tuple
    call: object
    peers: object = None


def weights():
    return np.random.default_rng(0).standard_normal(SHAPE, np.float32)


def by_gguf(function, name, array):
    gguf = requires("gguf")
    return [partial(getattr(gguf, function), array, gguf.GGMLQuantizationType[name])]


def gguf_written(name):
    return Job((weights(),), partial(armcl.gguf.quantize, type=name), partial(by_gguf, "quantize", name))


def gguf_read(name):
    return Job(
        (blocks_of(name),), partial(armcl.gguf.dequantize, type=name), partial(by_gguf, "dequantize", name)
    )


def blocks_of(name):
    """If armcl does not write the type, bytes below 60 make blocks of ordinary numbers."""
    if name in armcl.gguf.WRITES:
        return armcl.gguf.quantize(weights(), name)
    gguf = requires("gguf")
    shape = gguf.quant_shape_to_byte_shape(SHAPE, gguf.GGMLQuantizationType[name])
    return np.random.default_rng(0).integers(16, 60, shape, np.uint8)


def tensor(array):
    torch = requires("torch")
    return torch.from_numpy(array.view(np.uint8)).view(getattr(torch, array.dtype.name))


def by_onnx_runtime(operator, inputs, result, **attributes):
    onnx, runtime = requires("onnx"), requires("onnxruntime")
    helper, feed = onnx.helper, {f"in{i}": array for i, array in enumerate(inputs)}
    values = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    out = helper.make_tensor_value_info("out", helper.np_dtype_to_tensor_dtype(np.dtype(result)), SHAPE)
    graph = helper.make_graph(
        [helper.make_node(operator, list(feed), ["out"], **attributes)], operator, values, [out]
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = armcl.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return runtime.InferenceSession(model.SerializeToString(), options)


def fp8_blocks():
    def peers(q, scale):
        blocks, scales = tensor(q).view(32, 128, 32, 128), tensor(scale)[:, None, :, None]
        return [
            lambda: blocks.float().mul_(scales).bfloat16().view(SHAPE),
            lambda: (
                (q.reshape(blocks.shape).astype("f4") * scale[:, None, :, None])
                .astype("bfloat16")
                .reshape(SHAPE)
            ),
        ]

    arrays = armcl.quantize_dynamic(weights(), FP8, block=(128, 128))[:2]
    return Job(arrays, partial(armcl.dequantize, block=(128, 128), dtype="bfloat16"), peers)


def groups(dtype, most):
    """Scales are found for groups of 128."""

    def peers(x):
        blocks = tensor(x).view(SHAPE[0], -1, 128)
        session = by_onnx_runtime("QuantizeLinear", (x, x[:, ::128]), "int8", block_size=128, output_dtype=3)

        def scales():
            return blocks.abs().amax(-1, keepdim=True) / most

        def packed(q):
            return q if dtype == "int8" else q[:, ::2] & 15 | q[:, 1::2] << 4

        return [
            lambda: packed((blocks / scales()).round_().char().view(SHAPE)),
            lambda: packed(tensor(session.run(None, {"in0": x, "in1": scales()[..., 0].numpy()})[0])),
        ]

    return Job(
        (weights(),), partial(armcl.quantize_dynamic, dtype=dtype, block=128, packed=dtype == "int4"), peers
    )


def fp8_cast():
    def peers(x):
        return [partial(tensor(x).to, requires("torch").float8_e4m3fn), partial(x.astype, FP8)]

    return Job((weights(),), partial(armcl.convert, dtype=FP8), peers)


def found(dtype, **how):
    return Job((weights(),), partial(armcl.quantize_dynamic, dtype=dtype, **how))


def int4_read(**how):
    arrays = armcl.quantize_dynamic(weights(), "int4", block=128, packed=True)[:2]
    return Job(
        (arrays[0], arrays[1].T.copy()) if how else arrays,
        partial(armcl.dequantize, packed="int4", dtype="bfloat16", **{"block": 128, **how}),
    )


WITH_PEERS = {
    **{f"quantize-{name}": partial(gguf_written, name) for name in ("Q8_0", "Q4_0")},
    **{f"dequantize-{name}": partial(gguf_read, name) for name in ("Q8_0", "Q4_0")},
    "dequantize-Q4_K": partial(gguf_read, "Q4_K"),
    "fp8-blocks-to-bf16": fp8_blocks,
    "int8-groups": partial(groups, "int8", 127),
    "int4-groups": partial(groups, "int4", 7),
    "fp8-cast": fp8_cast,
}
JOBS = WITH_PEERS | {
    "quantize-Q5_1": partial(gguf_written, "Q5_1"),
    "quantize-MXFP4": partial(gguf_written, "MXFP4"),
    **{
        f"dequantize-{name}": partial(gguf_read, name)
        for name in ("Q6_K", *LOW_READS, "IQ2_XS", "IQ1_M", "TQ1_0")
    },
    "nf4": partial(found, "nf4", block=64, packed=True),
    "int4-groups-signed": partial(found, "int4", block=128, packed=True, rule="signed"),
    "mxfp4": partial(found, "float4_e2m1fn", block=32, scale_dtype="float8_e8m0fnu", packed=True),
    "fp8-blocks": partial(found, FP8, block=(128, 128)),
    "int8-rows": partial(found, "int8", channel_axis=0),
    "int8-columns": partial(found, "int8", channel_axis=1),
    "uint8-tensor": partial(found, "uint8", symmetric=False),
    "int4-groups-transposed": partial(found, "int4", axes=(1, 0), block=128, packed=True),
    "int4-to-bf16": int4_read,
    "int4-to-bf16-transposed": partial(int4_read, axes=(1, 0), block=(128, 1)),
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


def raw(result):
    result = first(result)
    return (
        result if isinstance(result, np.ndarray) else result.cpu().view(requires("torch").uint8).numpy()
    ).tobytes()


def share(name, place, timer, plain):
    """The time of a plain copy that reads and writes as many bytes in all, over that of a job with `out`."""
    requires("ml_dtypes")
    arrays, call, _ = JOBS[name]()
    x, *constants = map(place, arrays)
    job = armcl.prepare(call.func, x, *constants, **call.keywords, **_out(call, call(x, *constants)))
    results = job(x)
    if raw(results) != raw(call(*arrays)):
        raise RuntimeError(f"{name} differs between a job on the device and a call on the CPU")
    nbytes = sum(array.nbytes for array in (*arrays, *(results if isinstance(results, tuple) else [results])))
    ours, *limits = timer([partial(job, x, first(results)), *plain(nbytes // 2)])
    return min(limits) / ours


def _out(call, result):
    return {} if call.func is armcl.quantize_dynamic else {"out": result}


class Weights:
    params = (list(JOBS),)
    param_names = ("job",)
    unit = "share of the copy limit"

    def track_share(self, name):
        return share(
            name,
            np.asarray,
            partial(best_times, rounds=15),
            lambda n: plain_copies(np.ones(n, "u1"), np.ones(n, "u1")),
        )


class WeightsCuda(Weights):
    def track_share(self, name):
        cuda_torch_module()
        return share(name, lambda array: tensor(array).cuda(), device_times, lambda n: [cuda_copy(n)])


class LargeWeightsCuda:
    """8192 x 8192 bfloat16, whose scales are found. Calls allocate, and are queued."""

    params, param_names = (["int4-groups", "int4-groups-transposed", "int8-columns"],), ("job",)
    unit = "share of a device copy"

    def track_share(self, name):
        torch, call = cuda_torch_module(), JOBS[name]().call
        x = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
        results = call(x)
        if list(map(raw, results)) != list(map(raw, call(x.cpu()))):
            raise RuntimeError(f"{name} differs between the device and the CPU")
        return cuda_share(partial(call, x), x.nbytes + sum(result.nbytes for result in results))


class WeightsPeers:
    params = (list(WITH_PEERS),)
    param_names = ("job",)
    unit = "times the fastest peer"

    def track_lead(self, name):
        """All allocate their result, and all give the same bytes."""
        requires("ml_dtypes")
        arrays, call, peers = WITH_PEERS[name]()
        contenders = [partial(call, *arrays), *peers(*arrays)]
        if len({raw(contender()) for contender in contenders}) > 1:
            raise RuntimeError(f"armcl and its peers disagree on {name}")
        ours, *theirs = best_times(contenders)
        return min(theirs) / ours


if __name__ == "__main__":
    report(Weights, WeightsPeers, WeightsCuda, LargeWeightsCuda)
