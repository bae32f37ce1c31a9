"""The block formats of GGUF files. Reading and writing the files is the `gguf` package's job."""

from armcl._functions.ggml import dequantize, quantize

__all__ = ["dequantize", "quantize"]
