"""Draw docs/speed.svg, the README's chart, from the tables of the manual: `python -m tools.chart`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
# Each bar's label, its page, and how its row and its column begin there.
BARS = [
    ("720p BGR to a 640 letterbox", "performance.md", "BGR", "720p"),
    ("1080p NV12 to a 640 letterbox", "performance.md", "NV12", "1080p"),
    ("Photograph to a classifier's crop", "performance.md", "375 x 500", "Times"),
    ("Ragged images to a float batch (Zen 3)", "performance.md", "32 ragged images, padded into", "Times"),
    ("Patchify", "performance.md", "Patchify, float32", "Times"),
    ("Pad 64 MB of planes", "performance.md", "Pad planes", "Times"),
    ("Weights to int4 groups", "weights.md", "Packed int4 in groups of 128", "Times"),
    ("fp8 blocks to bfloat16", "weights.md", "fp8 with 128", "Times"),
    ("GGUF's Q4_K to float32", "weights.md", "Dequantize Q4_K", "Times"),
]


def figure(page, row, column):
    """The first number in a cell of the first table that has such a row and such a column."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", (DOCS / page).read_text(encoding="utf-8")):
        head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for cells in rows:
            for name, cell in zip(head, cells, strict=True):
                if cells[0].startswith(row) and name.startswith(column):
                    return float(cell.split()[0])
    raise LookupError(f"{page} has no row {row!r} with a column {column!r}")


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "armcl", "font.family": "sans-serif"})
    _, ax = plt.subplots(figsize=(8, 3.2), layout="tight")
    bars = ax.barh([bar[0] for bar in BARS], [figure(*bar[1:]) for bar in BARS], color="#0969da")
    ax.bar_label(bars, fmt="%g", padding=3)
    ax.axvline(1, color="black", linestyle=":", linewidth=1)
    ax.set_xlabel("Times as fast as the best peer, on 2 AMD Zen 5 cores")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    plt.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
