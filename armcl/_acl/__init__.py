"""Arm Compute Library's tensor model, with its names and call forms. Dimension 0 is the innermost."""

import sys
from importlib import import_module
from types import ModuleType

# Pickles name a class by its module, so those of release 0.1.0 look for these one folder up.
_MOVED = {
    "core": "datatypes dimensions geometry info quantization regions status sub_info window",
    "runtime": "allocator iterator pack printing tensor cl_tensor",
    "operators": "kernels functions conversions cl_kernels",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("_cast", "_quantize", "_dequantize"):  # What a function kept then, and ignores now.
            return None
        return getattr(import_module(f"{__name__}.public" if name == "NECopy" else self.__name__), name)


for _folder, _modules in _MOVED.items():
    for _module in _modules.split():
        sys.modules[f"{__name__}.{_module}"] = _Moved(f"{__name__}.{_folder}.{_module}")
