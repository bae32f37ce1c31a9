"""The public names. `released.txt` has those of the last release, with their parameters."""

import ast
import inspect
import pickle
import re
from enum import Enum
from pathlib import Path

import pytest

import armcl
from armcl import armnn, capi, checkpoints, gguf

ROOT = Path(__file__).parent.parent
MODULES = {module.__name__: module for module in (armcl, capi, armnn, gguf, checkpoints)}
NEVER_CALLED = Enum, Exception, capi.AclContext, capi.AclTensor, capi.AclTensorPack


def callables():
    """Each public name, and each member of a public class."""
    for prefix, module in MODULES.items():
        for name in module.__all__:
            yield f"{prefix}.{name}", (thing := getattr(module, name))
            if inspect.isclass(thing):
                own = [base for base in thing.__mro__ if base.__module__.startswith("armcl")]
                for key in {key for base in own for key in vars(base) if not key.startswith("_")}:
                    yield f"{prefix}.{name}.{key}", getattr(thing, key, None)


def parameters(thing):
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, NEVER_CALLED)):
        return []
    return list(inspect.signature(thing).parameters.values())


def test_every_released_call_is_still_valid():
    found = dict(callables())
    for name, *released in map(
        str.split, (ROOT / "tests" / "released.txt").read_text(encoding="utf-8").splitlines()
    ):
        now = parameters(found[name])
        added = [p for p in now if p.name not in released]
        assert [p.name for p in now if p not in added] == released, name
        assert all(p.default is not p.empty for p in added), name
        assert all(p.kind is p.KEYWORD_ONLY or now.index(p) >= len(released) for p in added), name


def test_the_c_interface_exports_every_constant_by_itself():
    things = {name: getattr(capi, name) for name in capi.__all__}
    kinds = [thing for thing in things.values() if inspect.isclass(thing) and issubclass(thing, Enum)]
    constants = {name for kind in kinds for name in kind.__members__}
    assert constants == {name for name, thing in things.items() if isinstance(thing, Enum)}


def test_the_package_shows_no_other_name():
    assert {name for name in [*dir(armcl), *vars(armcl)] if name[0] != "_"} - {"torch"} == {
        *armcl.__all__,
        "armnn",
        "capi",
        "checkpoints",
        "gguf",
    }


PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs" / "api.md"})]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_every_example_that_needs_no_gpu_is_a_doctest(page):
    examples = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    scripts = [code for code in examples if not code.startswith(">>> ") and '"cuda"' not in code]
    # test_dask.py and test_torch_fuse_processors.py run these.
    assert len(scripts) == (page.name in ("large-arrays.md", "README.md"))


def test_no_file_is_read_or_written_in_the_locales_encoding():
    found = []
    for folder in ("armcl", "asv_benchmarks", "tests", "tools"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                name = isinstance(node, ast.Call) and ast.unparse(node.func)
                is_text = name and (name == "open" or name.endswith((".read_text", ".write_text")))
                if is_text and "encoding" not in [keyword.arg for keyword in node.keywords]:
                    found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert not found


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("_functions.copies", "permute to_layout copy"),
        ("_functions.conversions", "convert quantize dequantize quantize_dynamic"),
        ("_functions.joins", "rearrange stack concatenate pad"),
        ("_functions.frames", "preprocess"),
        ("_functions.inplace", "permute_inplace"),
        ("_functions.prepare", "prepare explain"),
        ("_arrays.frames", "Frame"),
        ("_images.placement", "Placement"),
    ],
)
def test_a_name_in_an_earlier_releases_pickle_is_found(module, names):
    for name in names.split():
        assert pickle.loads(f"carmcl.{module}\n{name}\n.".encode()) is getattr(armcl, name)
