"""The figure of ``time_loader``. Color means the stage."""

import numpy as np
from matplotlib.figure import Figure

from workbench.checks.timing.result import LoaderTimes
from workbench.findings.words import duration
from workbench.pipeline.stopwatch import STAGES
from workbench.views.palette import HOPS

_COLORS = dict(
    zip(STAGES, (HOPS[0], HOPS[1], "#56b4e9", HOPS[3], HOPS[4], HOPS[5], HOPS[2]), strict=True)
)


def plot_times(times: LoaderTimes) -> Figure:
    figure = Figure(figsize=(10.5, 2.6), layout="constrained")
    mean, each = panels = figure.subplots(1, 2, gridspec_kw={"wspace": 0.06})
    stages, seconds = [*times.seconds], np.array([*times.seconds.values()])
    bars = mean.barh(stages, seconds * 1e3, height=0.6, color=[_COLORS[s] for s in stages])
    mean.bar_label(bars, [*map(duration, seconds)], padding=4, fontsize=8.5)
    mean.set(xlim=(0, 1.18e3 * seconds.max() or 1), ylim=(max(len(stages), 3) - 0.5, -0.5))
    mean.set_xlabel("milliseconds", fontsize=8.5)
    for label in mean.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() == times.bottleneck else "normal")

    numbers, below = np.arange(1, len(times.laps) + 1), np.zeros(len(times.laps))
    for stage in stages:
        heights = np.array([lap.get(stage, 0) * 1e3 for lap in times.laps])
        each.bar(numbers, heights, bottom=below, width=0.75, color=_COLORS[stage])
        below = below + heights
    each.set(xlim=(0.3, max(len(numbers), 5) + 0.7), ylim=(0, 1.05 * below.max() or 1))
    each.locator_params(axis="x", integer=True)
    each.set_xlabel("batch", fontsize=8.5)
    each.set_ylabel("milliseconds", fontsize=8.5)
    for panel, title in zip(panels, ("The mean batch", "Batch by batch"), strict=True):
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8.5)
    return figure
