"""The quantized checkpoints of Hugging Face's hub. Reading their files is the `safetensors` package's job."""

from armcl._checkpoints.entry import dequantize

__all__ = ["dequantize"]
