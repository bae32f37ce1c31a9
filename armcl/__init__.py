"""Permute, convert, join, resize and quantize tensors at the speed of a plain memory copy."""

import importlib as _importlib
import typing as _typing

from armcl import checkpoints as checkpoints
from armcl import gguf as gguf
from armcl._arrays.frames import Frame as Frame
from armcl._cpu.runtime.threads import get_num_threads as get_num_threads
from armcl._cpu.runtime.threads import set_num_threads as set_num_threads
from armcl._functions.conversions import convert as convert
from armcl._functions.copies import copy as copy
from armcl._functions.copies import permute as permute
from armcl._functions.copies import to_layout as to_layout
from armcl._functions.frames import preprocess as preprocess
from armcl._functions.frames import warp as warp
from armcl._functions.inplace import permute_inplace as permute_inplace
from armcl._functions.joins import concatenate as concatenate
from armcl._functions.joins import pad as pad
from armcl._functions.joins import stack as stack
from armcl._functions.patterns import rearrange as rearrange
from armcl._functions.prepare import explain as explain
from armcl._functions.prepare import prepare as prepare
from armcl._functions.quantization import dequantize as dequantize
from armcl._functions.quantization import quantize as quantize
from armcl._functions.quantization import quantize_dynamic as quantize_dynamic
from armcl._fuse.entry import fuse as fuse
from armcl._images.placement import Placement as Placement
from armcl._process.loading import importing as _importing
from armcl._version import VERSION as _VERSION

__version__ = _VERSION

_OWN = [name for name in dir() if not name.startswith("_") and name not in ("checkpoints", "gguf")]

if _typing.TYPE_CHECKING:
    from armcl import armnn as armnn
    from armcl import capi as capi
    from armcl._acl.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """ACL's classes, `capi` and `armnn` load on first use, which keeps `import armcl` quick."""
        if not name.startswith("_") or name == "__all__":
            with _importing:
                if name in ("armnn", "capi"):
                    return _importlib.import_module(f"{__name__}.{name}")
                public = _importlib.import_module(f"{__name__}._acl.public")
            exports = {key: getattr(public, key) for key in public.__all__}
            globals().update(exports, __all__=sorted([*exports, *_OWN]))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "armnn", "capi", "checkpoints", "gguf"]
