"""Tell the types of other libraries without importing them."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` with no import: a module that nobody has imported made none of the caller's values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
