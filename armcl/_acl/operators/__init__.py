"""Kernels and function objects: validated, configured once, and run many times."""
