"""Write docs/api.md from the docstrings, with griffe2md: `python -m tools.reference`."""

import importlib
import inspect
import re
from enum import Enum
from pathlib import Path

import griffe
import griffe2md

ROOT = Path(__file__).parent.parent
MODULES = "armcl", "armcl.gguf", "armcl.checkpoints", "armcl.capi", "armcl.armnn"
STYLE = griffe2md.default_config | {
    "heading_level": 3,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_bases": False,
    "summary": False,
    "members_order": "source",
    "show_if_no_docstring": True,
    "filters": ["!^_"],
    "line_length": 110,
}
MEMBER = re.compile(r"(?s)`(\w+)`\s*(?:```python\n(.*?)\n```)?\s*(.*)")
HEAD = """# API reference

Generated from the docstrings by `python -m tools.reference`. Modules that begin with `_` are private.

Arrays, plain tuples and `armcl.armnn` list the **outermost** dimension first, as NumPy does. ACL's classes
and `armcl.capi` list the **innermost** first. `from_numpy` and `to_numpy` cross between the two.
"""


def entry(package, thing):
    """griffe2md gives each member a heading and a block of code. Here it is an item of a list."""
    found = package[f"{thing.__module__}.{thing.__name__}".removeprefix("armcl.")]
    found = found.final_target if found.is_alias else found
    head, *members = griffe2md.render_object_docs(found, STYLE).split("\n#### ")
    head = re.sub(r"(?m)^>>> (?:.+\n?)+", "", re.sub(r"(?ms)^```pycon.*?^```", "", head))
    items = []
    for member in members:
        name, signature, text = MEMBER.match(member).groups()
        if (
            inspect.isfunction(method := getattr(thing, name, None))
            and "(" not in (signature or "").partition("=")[0]
        ):
            signature, text = None, inspect.getdoc(method) or ""  # It is another class's, by assignment.
            name += f"({', '.join(inspect.signature(method).parameters)})"
        call = signature if signature and signature.startswith(f"{name}(") else name
        summary = " ".join(text.split("\n\n")[0].split("\n#")[0].split())
        items.append(f"- `{' '.join(call.split())}`" + f": {summary}" * bool(summary))
    return "\n".join([head, *items])


def main():
    package, page = griffe.load("armcl", search_paths=[ROOT]), [HEAD]
    for name in MODULES:
        module = importlib.import_module(name)
        things = [thing for key in module.__all__ if callable(thing := getattr(module, key))]
        sets = [
            (key, thing) for key in module.__all__ if isinstance(thing := getattr(module, key), frozenset)
        ]
        things.sort(key=lambda thing: "._acl." in thing.__module__)  # The functions on arrays come first.
        page += f"## `{name}`", *[entry(package, thing) for thing in things if not isinstance(thing, Enum)]
        page += [f"### `{key}`\n\nA frozenset of names: {', '.join(sorted(names))}." for key, names in sets]
    (ROOT / "docs" / "api.md").write_text(
        re.sub(r"\n{3,}", "\n\n", "\n\n".join(page)).rstrip() + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
