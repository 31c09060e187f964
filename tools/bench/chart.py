"""The README's chart: graphrt's speed over the fastest peer's, for each group of detectors."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from bench.timing import THREADS, Group

_COLOURS = ("#9ecae1", "#4292c6")
_BAR_HEIGHT = 0.38


def draw(groups: Sequence[Group], path: Path) -> None:
    """A bar is a geometric mean. Its dots are the single detectors, so that the mean hides no slow one."""
    figure = Figure(figsize=(8.5, 1 + 0.68 * len(groups)), layout="constrained")
    axes = figure.add_subplot()
    for place, (threads, colour) in enumerate(zip(THREADS, _COLOURS, strict=True)):
        rows = [row + (place - 0.5) * _BAR_HEIGHT for row in range(len(groups))]
        means = [geometric_mean(group.speeds[threads]) for group in groups]
        label = "1 thread" if threads == 1 else f"{threads} threads"
        axes.barh(rows, means, _BAR_HEIGHT, color=colour, label=label)
        for row, mean, group in zip(rows, means, groups):
            speeds = group.speeds[threads]
            axes.text(0.05, row, f"{mean:.2f} x", verticalalignment="center", fontsize=9)
            axes.scatter(speeds, [row] * len(speeds), s=8, color="black")
    axes.scatter([], [], s=8, color="black", label="one detector")
    axes.axvline(1, color="#cb181d", linewidth=1, label="the fastest peer")

    names = [f"{group.title}\nagainst {', '.join(group.peers)}" for group in groups]
    axes.set_yticks(range(len(groups)), names, fontsize=9)
    axes.invert_yaxis()
    axes.set_xlabel("the fastest peer's time over graphrt's; longer is faster")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "graphrt"}):
        figure.savefig(path, metadata={"Date": None})
