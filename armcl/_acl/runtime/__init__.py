"""Tensors, their allocators and packs, on the host and on OpenCL."""
