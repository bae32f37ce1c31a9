"""From a `quantization_config` to the `Method` that reads its layers."""

from collections.abc import Callable

from armcl._checkpoints import floats, integers
from armcl._checkpoints.compressed import compressed_tensors
from armcl._checkpoints.layers import Config, Method, setting

_METHODS: dict[object, Callable[[Config], Method]] = {
    "awq": integers.awq,
    "gptq": integers.gptq,
    "mlx": integers.mlx,
    "compressed-tensors": compressed_tensors,
    "bitsandbytes": floats.bitsandbytes,
    "fp8": floats.block_fp8,
    "mxfp4": floats.gpt_oss,
}


def method_of(config: Config) -> Method:
    is_mlx = {"bits", "group_size"} <= config.keys() and "desc_act" not in config  # It names no method.
    return _METHODS[setting(config, "quant_method", *_METHODS, default="mlx" if is_mlx else None)](config)
