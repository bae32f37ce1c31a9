"""The hook through which an object is drawn by `display`, which knows the classes and not the reverse."""

from functools import singledispatch


@singledispatch
def draw(thing: object) -> str | None:
    """HTML for a notebook, or None where text will have to do."""
    return None
