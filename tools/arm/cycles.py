"""Count the instructions of traces, and model their cycles with llvm-mca: no load or branch ever misses.

A trace is cut into windows of instructions. Those with the same busiest block are one loop, and a few of each
loop's are simulated. LLVM models a Cortex-A76 as an A57 and Apple's cores as an A7, so use Neoverse's for
them.
"""

import argparse
import re
import struct
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

CORES = "neoverse-n1", "neoverse-v2"
WINDOW, SAMPLES = 2000, 60  # Instructions, and the windows of a trace that are simulated.
SEPARATOR, SEPARATOR_TEXT = "0x40 0x06 0x20 0xd4", "brk\t#0x32"  # An instruction that no program has.
UNMODELLED = re.compile(r"^(bl|blr|ret|bti|paciasp|autiasp)\b.*")


class Block(NamedTuple):
    """Instructions with no branch among them."""

    address: int
    count: int
    code: bytes


class Loop(NamedTuple):
    block: int
    instructions: int
    cycles: list[float]  # On each core.


def llvm(tool, text, *options):
    command = [f"/usr/lib/llvm-22/bin/{tool}", *options]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


class Trace:
    def __init__(self, path):
        data, at, self.blocks = path.read_bytes(), 4, []
        for _ in range(struct.unpack_from("I", data)[0]):
            address, count, nbytes = struct.unpack_from("QII", data, at)
            self.blocks.append(Block(address, count, data[at + 16 : at + 16 + nbytes]))
            at += 16 + nbytes
        self.order = np.frombuffer(data[at:], np.uint32)  # The blocks that ran.
        self.sizes = np.array([block.count for block in self.blocks])
        self.runs = np.bincount(self.order, minlength=len(self.blocks))
        self.total = int(self.sizes @ self.runs)

    def assembly(self, numbers):
        """The lines of those blocks."""
        text = "".join(" ".join(map(hex, self.blocks[i].code)) + f"\n{SEPARATOR}\n" for i in numbers)
        parts = llvm("llvm-mc", text, "--disassemble", "-triple=aarch64", "-mattr=+all").split(SEPARATOR_TEXT)
        found = {}
        for i, part in zip(numbers, parts[:-1], strict=True):
            lines = [re.sub(r"\s+//.*", "", line).strip() for line in part.splitlines()]
            found[i] = [line for line in lines if line[:1].isalpha()]
        return found

    def loops(self):
        """The dearest come first."""
        sizes, windows, generator = self.sizes, defaultdict(list), np.random.default_rng(0)
        cuts = np.searchsorted(np.cumsum(sizes[self.order]), range(WINDOW, self.total - WINDOW // 2, WINDOW))
        for window in np.split(self.order, cuts):
            windows[int(np.bincount(window, sizes[window]).argmax())].append(window)
        instructions = {block: int(sizes[np.concatenate(own)].sum()) for block, own in windows.items()}
        owners, sampled = [], []
        for block, own in windows.items():
            count = min(len(own), round(SAMPLES * instructions[block] / self.total + 0.45))
            owners += [block] * count
            sampled += [own[i] for i in generator.choice(len(own), count, replace=False)]
        lines = self.assembly(np.unique(np.concatenate(sampled)).tolist())
        regions = [[line for block in window for line in lines[block]] for window in sampled]
        cycles, lengths = (
            np.array([simulated(regions, core) for core in CORES]),
            np.array([*map(len, regions)]),
        )
        found = []
        for block, count in instructions.items():
            own = np.equal(owners, block) if block in owners else slice(None)
            found.append(Loop(block, count, list(count * cycles[:, own].sum(1) / lengths[own].sum())))
        return sorted(found, key=lambda loop: -loop.cycles[0])

    def save_busiest(self, path):
        shares = self.runs * self.sizes / self.total
        busiest = [i for i in np.argsort(-shares).tolist() if shares[i] > 0.01]
        with path.open("w", encoding="utf-8") as file:
            for i, lines in self.assembly(busiest).items():
                heading = f"// block {i}: {self.sizes[i]} instructions x {self.runs[i]} = {shares[i]:.1%}"
                print(heading, *lines, sep="\n    ", file=file)


def simulated(regions, core):
    text = ""
    for lines in regions:
        text += "\n".join(
            ["# LLVM-MCA-BEGIN", *[UNMODELLED.sub("nop", s) for s in lines], "# LLVM-MCA-END\n"]
        )
    options = "-iterations=1", "-all-views=false", "-summary-view", "-skip-unsupported-instructions=any"
    printed = llvm("llvm-mca", text, "-mtriple=aarch64", f"-mcpu={core}", *options)
    return [int(count) for count in re.findall(r"Total Cycles:\s+(\d+)", printed)]


def show(name, *counts, leads=()):
    print(f"{name:<42}", *[f"{n / 1e6:12.3f}" for n in counts], *[f"{n:5.2f}" for n in leads], flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, help="named job@contender, with armcl's first")
    parser.add_argument("--loops", type=int, default=0, help="also show so many of the dearest loops")
    parser.add_argument("--asm", type=Path, help="save the assembly of the busiest blocks in this folder")
    arguments = parser.parse_args()
    print(f"{'millions of':<42}", *[f"{name:>12}" for name in ("instructions", *CORES)], "armcl's leads")
    for path in arguments.traces:
        trace = Trace(path)
        loops = trace.loops()
        cycles = np.sum([loop.cycles for loop in loops], 0)
        if is_ours := path.stem.endswith("@armcl"):
            ours = cycles
        show(path.stem, trace.total, *cycles, leads=() if is_ours else cycles / ours)
        for block, instructions, own in loops[: arguments.loops]:
            show(f"    block {block}: {trace.sizes[block]} x {trace.runs[block]}", instructions, *own)
        if arguments.asm:
            arguments.asm.mkdir(parents=True, exist_ok=True)
            trace.save_busiest(arguments.asm / f"{path.stem}.s")


if __name__ == "__main__":
    main()
