"""The stand-in for a PyTorch tensor. Importing these modules gives it their operations."""

from armcl._fuse.tensors import arithmetic, canvases, shaping  # noqa: F401
