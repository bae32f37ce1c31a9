"""LLVM IR for what Numba lacks: vectors, raw addresses and exact arithmetic."""
