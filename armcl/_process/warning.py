"""Warnings that point at the user's own line."""

import sys
import warnings
from types import FrameType

_BETWEEN = "armcl.", "torch."  # PyTorch's frames lie between ours when a call goes through the operator.


def warn(message: str) -> None:
    level = 1
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
