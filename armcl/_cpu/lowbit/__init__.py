"""Codes in blocks on the CPU.

`coder` cuts an array into tiles that never overlap, and `tiles` walks them. The kernels of `rows`, `scales`
and `ggml` see only dense rows of whole vectors, and are specialised on types, never on shapes.
"""
