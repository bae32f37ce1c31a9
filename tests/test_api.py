"""docs/api.md is the record of the public names and signatures. Changing one means changing that page."""

import inspect
import re
from enum import Enum
from pathlib import Path

import pytest

import armcl
from armcl import armnn, capi

ROOT = Path(__file__).parent.parent
MODULES = {module.__name__: module for module in (armcl, capi, armnn)}
EXPORTS = [getattr(module, name) for module in MODULES.values() for name in module.__all__]
NEVER_CALLED = Enum, Exception, capi.AclContext, capi.AclTensor, capi.AclTensorPack


def call_form(name, thing):
    """The name and its parameters, without annotations, which each Python and NumPy prints differently."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, NEVER_CALLED)):
        return name
    given = inspect.signature(thing).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in given if p.name != "self"])
    return name + re.sub(r"<\w+\.(\w+): \d+>", r"\1", str(bare)).replace("'", '"')


def members(thing):
    """The call forms that a class adds to its constructor's fields and to its exported bases."""
    if not inspect.isclass(thing):
        return []
    if issubclass(thing, Enum):
        return list(thing.__members__)
    own = [base for base in thing.__mro__ if base.__module__.startswith("armcl")]
    inherited = [form for base in own[1:] if any(base is e for e in EXPORTS) for form in members(base)]
    found = {name: getattr(thing, name) for base in own for name in vars(base) if not name.startswith("_")}
    fields = re.findall(r"\w+", call_form("", thing))
    forms = [
        call_form(name, member)
        for name, member in found.items()
        if not inspect.isclass(member) and (callable(member) or name not in fields)
    ]
    return [form for form in forms if form not in inherited]


def exported(module):
    things = {name: getattr(module, name) for name in module.__all__}
    for name, thing in list(things.items()):
        if isinstance(thing, Enum):  # The C interface's constants are listed under their enumerations.
            assert things[type(thing).__name__][name] is things.pop(name)
        elif inspect.isclass(thing):
            nested = {key: value for key, value in vars(thing).items() if inspect.isclass(value)}
            things |= {f"{name}.{key}": value for key, value in nested.items() if not key.startswith("_")}
    return {call_form(name, thing): sorted(members(thing)) for name, thing in things.items()}


def documented(module):
    """Each item of the module's section is "`call`, `call`: text", and the list within it is the members."""
    page = (ROOT / "docs" / "api.md").read_text()
    section = page.split(f"\n## `{module.__name__}`\n")[1].split("\n## ")[0]
    found = {}
    for item in re.findall(r"^- (.*(?:\n  .*)*)", section, re.MULTILINE):
        text, _, within = item.partition("\n  - ")
        calls, listed = (
            re.findall("`(.+?)`", " ".join(part.split())) for part in (text.split("`:")[0] + "`", within)
        )
        found |= dict.fromkeys(calls, sorted(listed))
    return found


@pytest.mark.parametrize("name", MODULES)
def test_the_reference_lists_exactly_the_public_names_and_signatures(name):
    assert exported(MODULES[name]) == documented(MODULES[name])


def test_the_c_interface_exports_every_constant_by_itself():
    things = {name: getattr(capi, name) for name in capi.__all__}
    kinds = [thing for thing in things.values() if inspect.isclass(thing) and issubclass(thing, Enum)]
    constants = {name for kind in kinds for name in kind.__members__}
    assert constants == {name for name, thing in things.items() if isinstance(thing, Enum)}


def test_the_package_shows_no_other_name():
    assert {name for name in [*dir(armcl), *vars(armcl)] if name[0] != "_"} == {
        *armcl.__all__,
        "armnn",
        "capi",
    }


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_every_example_that_needs_no_gpu_is_a_doctest(page):
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    scripts = [code for code in examples if not code.startswith(">>> ") and '"cuda"' not in code]
    recipes = ["import dask.array as da"] * (page.name == "large-arrays.md")  # test_dask.py runs it.
    assert [code.splitlines()[0] for code in scripts] == recipes
