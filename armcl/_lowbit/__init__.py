"""Quantization in blocks: how quants are stored, and where blocks lie. It knows no compiler and no device.

As in ggml, a *quant* is the small integer or float that stands for one value.
"""
