"""Run plans on the CPU. Only `threads` may be imported without paying for Numba."""
