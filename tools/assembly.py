"""Compile the kernels, save their assembly, and count what their vector blocks are made of.

    tools/python-for neon -m tools.assembly build/neon 'pick|streamed'

A block is a stretch of code without a branch: one tile, or one step along a row. `stack` counts the
instructions that move a vector register to or from the stack. `single` counts those that move one element
of 1, 2 or 4 bytes, which is what the compiler falls back on when it finds no shuffle.
"""

import argparse
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from numba import config

from armcl._cpu.codegen.tiles import TILE_SIZES
from armcl._cpu.isa import ISA
from armcl._cpu.kernels import convert, pick, runs, streamed, transpose, weave
from armcl._cpu.machine import HOST
from armcl._cpu.runtime import jit
from armcl._plan.op import Rule, Scalar, Step

RULES = [
    ("uint8", "float32", Step.AFFINE),
    ("uint8", "float16", Step.AFFINE),
    ("float32", "int8", Step.QUANTIZE),
    ("float32", "float16", Step.CAST),
    ("float16", "float32", Step.CAST),
    ("float32", "bfloat16", Step.CAST),
    ("float32", "uint8", Step.CAST),
    ("float64", "float32", Step.CAST),
]
BRANCH, VECTOR, STACK, SINGLE = map(
    re.compile,
    {
        "x86_64": (
            r"^(j|call|ret)",
            r"%[xyz]mm",
            r"\(%rsp",
            r"^v?(pinsr[bwd]|pextr[bwd]|insertps|extractps)",
        ),
        "aarch64": (
            r"^(b|bl|b\.\w+|br|cbn?z|tbn?z|ret)\b",
            r"\b[vqd]\d+\b",
            r"\[(sp|x29)\b",
            r"^(mov|[us]mov|ld1|st1)\s.*\.[bhs]( })?\[",
        ),
    }[ISA.target.architecture],
)


def variants() -> Iterator[tuple[str, Callable[[], int]]]:
    """Each kernel's name, and the call that compiles it."""
    width = HOST.vector
    yield "runs", runs._kernel
    for size in TILE_SIZES:
        yield f"transpose-{size}", partial(transpose._kernel, size, width)
    for size in streamed.SIZES:
        yield f"streamed-{size}", partial(streamed._kernel, size, width)
    for size in weave.SIZES:
        yield f"interleave-{size}", partial(weave._kernel, size, width, 1)
        yield f"deinterleave-{size}", partial(weave._kernel, size, width, 0)
        yield f"pick-{size}", partial(pick._kernel, size, width)
    for src, dst, step in RULES:
        yield f"convert-{src}-{dst}", partial(convert._kernel, Rule(Scalar(src), Scalar(dst), step))


def blocks(assembly: str) -> Iterator[list[str]]:
    block: list[str] = []
    for line in map(str.strip, assembly.splitlines()):
        if line.endswith(":") or BRANCH.match(line):
            yield block
            block = []
        elif line[:1].isalpha():
            block.append(line)


def counts(block: list[str]) -> tuple[int, int, int, int]:
    vectors = list(filter(VECTOR.search, block))
    stack, single = (len(list(filter(pattern.search, vectors))) for pattern in (STACK, SINGLE))
    return len(block), len(vectors), stack, single


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the assembly goes")
    parser.add_argument("pattern", nargs="?", default="", help="only kernels whose names match this")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(f"{'kernel':<26}blocks as all/vector/stack/single: the longest, most stack, most single")
    with tempfile.TemporaryDirectory() as config.CACHE_DIR:  # Code from the cache has no assembly.
        for name, compile_kernel in variants():
            if re.search(arguments.pattern, name):
                address = compile_kernel()
                (routine,) = (found for found in jit._compiled.values() if found.address == address)
                assembly = routine._library.get_asm_str()
                (arguments.folder / f"{name}.s").write_text(assembly, encoding="utf-8")
                found = [row for row in map(counts, blocks(assembly)) if row[1]]
                worst = [max(found, key=lambda row: (row[i], row)) for i in (0, 2, 3)]
                print(f"{name:<26}" + "".join(f"{'/'.join(map(str, row)):>20}" for row in worst), flush=True)


if __name__ == "__main__":
    main()
