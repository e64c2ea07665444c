"""`make bench`: every published figure, side by side with its yardstick, in one run."""

import argparse
import math
import sys
import time
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from loadtest import at_scale, cycle, release, routing, storm

REPORTS = Path("reports")
HEADER = "| Measure | tabu-extender | Against | Ratio | Target | Notes |\n|---|--:|---|--:|---|---|"
PARTS = (cycle, routing, release, at_scale, storm)
"""Each has a cluster of its own, the names of its ROWS, and `measure(rows, options)`."""


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def is_met(figure):
    return figure.target is None or figure.ratio >= figure.target


def row(figure):
    target = ratio = ""
    if figure.target:
        wanted = "none" if figure.target == math.inf else f"{figure.target:.2g}"
        target = f"{wanted}, {'met' if is_met(figure) else '**missed**'}"
    if 0 < figure.ratio < math.inf:
        ratio = f"{figure.ratio:.2f}" if figure.ratio < 10 else f"{figure.ratio:.0f}"
    ours, other = (f"{number(value)} {figure.unit}" for value in (figure.ours, figure.other))
    cells = (figure.measure, ours, f"{other}, {figure.against}", ratio, target, figure.note)
    return f"| {' | '.join(cells)} |"


def plot(figures, path):
    figures = [f for f in reversed(figures) if f.target and max(f.target, f.ratio) < math.inf]
    canvas = Canvas(figsize=(9, 0.32 * len(figures) + 1.2), layout="constrained")
    axes = canvas.subplots()
    labels = [f"{figure.measure} (vs {figure.against})".replace("`", "") for figure in figures]
    colours = ["#9cc3e6" if is_met(figure) else "#e6a19c" for figure in figures]
    axes.barh(labels, [figure.ratio for figure in figures], color=colours, log=True)
    for place, figure in enumerate(figures):
        # At the bar's foot, where no target's mark can cross it.
        axes.text(0.27, place, f"{figure.ratio:.1f}", va="center", fontsize=8)
    axes.plot([figure.target for figure in figures], labels, "k|", markersize=12, label="target")
    axes.set_xlabel("times better than the yardstick")
    axes.set_xlim(0.25, 200)
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
    axes.tick_params(labelsize=8)
    axes.legend(loc="upper right")
    canvas.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for part in PARTS for name in part.ROWS]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(names)}")
    parser.add_argument("--nodes", type=int, help="of the large cluster; default 5000, least 100")
    parser.add_argument("--rounds", type=int, help="of `storm`, `priority` and each cycle row")
    parser.add_argument("--repeat", type=int, default=1, help="run it all this many times")
    parser.add_argument("--tiny", action="store_true", help="only to see that the rows work")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in names]:
        parser.error(f"no row {unknown[0]!r}; there are: {' '.join(names)}")

    print(HEADER, flush=True)
    figures = []
    for part in PARTS * options.repeat:
        if rows := [name for name in part.ROWS if name in (options.rows or names)]:
            began = time.monotonic()
            for figure in part.measure(rows, options):
                figures.append(figure)
                print(row(figure), flush=True)
            print(f"{' '.join(rows)}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    REPORTS.mkdir(exist_ok=True)
    (REPORTS / "bench.md").write_text("\n".join([HEADER, *map(row, figures), ""]))
    plot(figures, REPORTS / "bench.png")
    print(f"\nWrote {REPORTS}/bench.md and {REPORTS}/bench.png")


if __name__ == "__main__":
    main()
