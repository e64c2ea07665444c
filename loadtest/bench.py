"""`make bench`: every published figure, side by side with its yardstick, in one run."""

import argparse
import itertools
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from loadtest import at_scale, cycle

REPORTS = Path("reports")
HEADER = "| Measure | tabu-extender | Against | Ratio | Target |\n|---|--:|---|--:|---|"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def is_met(figure):
    return figure.target is None or figure.ratio >= figure.target


def row(figure):
    target = (
        f"{figure.target:g}, {'met' if is_met(figure) else '**missed**'}" if figure.target else ""
    )
    ours, other = (f"{number(value)} {figure.unit}" for value in (figure.ours, figure.other))
    return (
        f"| {figure.measure} | {ours} | {other}, {figure.against} | {figure.ratio:.1f} | {target} |"
    )


def plot(figures, path):
    figures = [figure for figure in reversed(figures) if figure.target]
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
    parser.add_argument("--nodes", type=int, default=5000, help="with 30 pods each; at least 500")
    parser.add_argument("--only", choices=["scale", "cycle"])
    options = parser.parse_args()
    parts = {"scale": at_scale.measure(max(options.nodes, 500)), "cycle": cycle.measure()}

    print(HEADER, flush=True)
    figures = []
    for figure in parts[options.only] if options.only else itertools.chain(*parts.values()):
        figures.append(figure)
        print(row(figure), flush=True)
    REPORTS.mkdir(exist_ok=True)
    (REPORTS / "bench.md").write_text("\n".join([HEADER, *map(row, figures), ""]))
    plot(figures, REPORTS / "bench.png")
    print(f"\nWrote {REPORTS}/bench.md and {REPORTS}/bench.png")


if __name__ == "__main__":
    main()
