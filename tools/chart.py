"""Draw docs/speed.svg, the README's chart, from the table of random jobs: `python -m tools.chart`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
SERIES = {"AVX2": "#0969da", "AVX-512": "#bf5700"}  # The columns that are drawn.
CELL = re.compile(r"([\d.]+) \(([\d.]+) to ([\d.]+)\)")


def families():
    """By family and column: the mean, the least and the greatest lead."""
    text = (DOCS / "performance.md").read_text(encoding="utf-8")
    (table,) = re.findall(r"(?m)^\| Family \|.*\n(?:\|.*\n)+", text)
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {
        row[0].partition(" (`")[0]: {name: CELL.fullmatch(row[head.index(name)]).groups() for name in SERIES}
        for row in rows
    }


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "armcl", "font.family": "sans-serif"})
    leads = families()
    _, ax = plt.subplots(figsize=(8, 1 + 0.36 * len(leads)), layout="tight")
    ax.axvspan(0, 1, color="0.92")
    for shift, (name, colour) in zip((-0.2, 0.2), SERIES.items(), strict=True):
        means, least, most = zip(*[map(float, family[name]) for family in leads.values()], strict=True)
        places = [i + shift for i in range(len(leads))]
        ax.hlines(places, least, most, colour, linewidth=1.5, alpha=0.5)
        ax.plot(means, places, "o", color=colour, markersize=5, label=name)
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_yticks(range(len(leads)), leads)
    ax.set(xlim=(0.18, 80), ylim=(len(leads) - 0.5, -0.5))
    ax.set_xlabel("Times as fast as the best peer: mean and range over random jobs, on 2 Zen 5 cores")
    ax.minorticks_off()
    ax.legend(frameon=False, loc="upper right")
    ax.spines[["top", "right"]].set_visible(False)
    plt.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
