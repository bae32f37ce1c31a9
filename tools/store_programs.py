"""Save programs that hold the operator as this release writes it: `python -m tools.store_programs`.

Run it when the format of the operator's options changes. The tests load every program in `tests/stored`.
"""

import io
import runpy
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import torch

import armcl

TESTS = Path(__file__).parents[1] / "tests"


def main():
    calls, stem = runpy.run_path(str(TESTS / "torch_calls.py")), TESTS / "stored" / armcl.__version__
    x, smooth = calls["example"](3, 3, 64).requires_grad_(), len(calls["SMOOTH"])
    results = calls["everything"](x)
    (gradient,) = torch.autograd.grad(sum((one**2).sum() for one in results[:smooth]), x)
    x, named = x.detach(), {name: one.detach() for name, one in zip(calls["CALLS"], results, strict=True)}
    expected = {"x": x, "results": named, "smooth": smooth, "gradient": gradient}
    keep(partial(torch.save, expected), f"{stem}-results.pt")

    any_batch = {"x": {0: torch.export.Dim.DYNAMIC}}
    exported = torch.export.export(calls["Module"](), (x,), dynamic_shapes=any_batch)
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)  # It has the paths of this machine.
    keep(partial(torch.export.save, exported), f"{stem}-exported.pt2")
    keep(partial(torch.jit.save, torch.jit.trace(calls["everything"], x)), f"{stem}-traced.pt")


def keep(save, path):
    """Compressed, and without TorchScript's notes on its source, which have paths too."""
    save(whole := io.BytesIO())
    with ZipFile(whole) as saved, ZipFile(path, "w", ZIP_DEFLATED) as kept:
        for name in saved.namelist():
            if not name.endswith(".debug_pkl"):
                kept.writestr(name, saved.read(name))


if __name__ == "__main__":
    main()
