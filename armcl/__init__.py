"""Permute and copy strided, padded tensors at the speed of a plain memory copy."""

from armcl._cpu.threads import get_num_threads, set_num_threads
from armcl._functions.copies import copy, permute, to_layout
from armcl._functions.explanation import explain

__version__ = "0.1.0"

__all__ = ["copy", "explain", "get_num_threads", "permute", "set_num_threads", "to_layout"]
