"""Draw docs/speed.svg, the README's chart, from the tables of the manual: `python -m tools.chart`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
PANELS = {"performance.md": "2 Intel Ice Lake cores", "gpu.md": "NVIDIA H100"}
COLOURS = {"armcl": "#0969da", "NumPy": "#c9ced4", "CuPy": "#c9ced4", "PyTorch": "#9aa2ab", "XLA": "#656d76"}


def means(page):
    """Each group's mean for each contender, from the first table of geometric means on a page."""
    table = re.search(r"^\| Geometric mean.*?\n\n", (DOCS / page).read_text(), re.M | re.S)[0]
    (_, *names), _, *rows = (line.strip("|").split("|") for line in table.strip().splitlines())
    return {
        group.split("`")[1]: {n.strip(): float(cell.split()[0]) for n, cell in zip(names, cells, strict=True)}
        for group, *cells in rows
    }


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "armcl", "font.family": "sans-serif"})
    tables = [means(page) for page in PANELS]
    widths = [len(table) for table in tables]
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, width_ratios=widths, layout="tight")
    for panel, title, table in zip(panels, PANELS.values(), tables, strict=True):
        names = list(next(iter(table.values())))
        for k, name in enumerate(names):
            places = [i + 0.22 * (k - (len(names) - 1) / 2) for i in range(len(table))]
            bars = panel.bar(places, [row[name] for row in table.values()], 0.2, color=COLOURS[name])
            bars.set_label(name)
            panel.bar_label(bars, fmt="%.2f", fontsize=8)
        panel.axhline(1, color="black", linestyle=":", linewidth=1)
        panel.set(title=title, xticks=range(len(table)), xticklabels=list(table), ylim=(0, 1.25))
        panel.legend(ncols=len(names), loc="upper center", frameon=False, fontsize=8, columnspacing=1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="Share of a plain copy's speed", yticks=[0, 0.25, 0.5, 0.75, 1])
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
