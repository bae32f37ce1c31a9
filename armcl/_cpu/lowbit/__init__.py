"""Quantization in blocks on the CPU.

`program` cuts an array into tiles that never overlap, and `tiles` walks them. The kernels of `rows`,
`scales`, `ggml_read`, `ggml_write` and `ggml_search` see only dense rows of whole vectors, and are
specialised on types, never on shapes.
"""
