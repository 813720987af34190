"""The figure of a sweep. Color means the setting: the darker, the more edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from workbench.checks.models.sweep_result import Sweep, mean_and_sem
from workbench.views.results import fanouts_label


def plot_sweep(sweep: Sweep) -> Figure:
    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    errors, flips, degrees = axes = figure.subplots(1, 3, gridspec_kw={"wspace": 0.05})
    ranks = np.argsort(np.argsort([setting.edges for setting in sweep.settings]))
    colors = [*colormaps["viridis"](0.8 - 0.8 * ranks / max(len(ranks) - 1, 1))]
    _against_cost(errors, sweep, "error", colors)
    _against_cost(flips, sweep, "flips", colors)
    _by_degree(degrees, sweep, colors)
    titles = (
        "Distance from exact outputs",
        "Seeds whose class flips",
        "Distance by the seed's degree",
    )
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8.5)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        top = max(panel.get_ylim()[1], 0.01)
        panel.set_ylim(-0.03 * top, top)
    legend = figure.legend(loc="outside right upper", frameon=False, fontsize=8.5, title="fanouts")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _against_cost(panel: Axes, sweep: Sweep, measure: str, colors: Sequence[Any]) -> None:
    for setting, row, color in zip(sweep.settings, sweep.rows(), colors, strict=True):
        label = fanouts_label(setting.fanouts) if measure == "error" else None
        bar = row[f"{measure}_sem"]
        panel.errorbar(
            row["edges"], row[measure], bar, fmt="o", color=color, capsize=3, label=label
        )
    panel.set_xlim(0, 1.08 * max(1, *(setting.edges for setting in sweep.settings)))
    panel.locator_params(axis="x", nbins=5, integer=True)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.set_xlabel("edges in a batch", fontsize=8.5)


def _by_degree(panel: Axes, sweep: Sweep, colors: Sequence[Any]) -> None:
    """Seeds are grouped by the power of two, or a wider one, that their degree falls under."""
    powers = np.ceil(np.log2(np.maximum(sweep.degrees, 1))).astype(int)
    groups = powers // (1 + np.ptp(powers) // 6)
    members = [groups == group for group in np.unique(groups)]
    for setting, color in zip(sweep.settings, colors, strict=True):
        shares = [setting.distances[m] / max(sweep.lengths[m].mean(), 1e-300) for m in members]
        means, bars = zip(*map(mean_and_sem, shares), strict=True)
        panel.errorbar(range(len(members)), means, bars, fmt="o-", color=color, markersize=3)
    spans = [(sweep.degrees[m].min(), sweep.degrees[m].max()) for m in members]
    labels = [str(low) if low == high else f"{low}\N{EN DASH}{high}" for low, high in spans]
    panel.set_xticks(range(len(members)), labels, rotation=30 * (max(map(len, labels)) > 5))
    panel.set_xlabel("neighbors of the seed", fontsize=8.5)
