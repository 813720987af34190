"""The figure of a profile. Color means hop, as it does everywhere."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, PercentFormatter

from workbench.findings.words import byte_size
from workbench.graph.arrays import Array
from workbench.pipeline.profile import Cost, Profile
from workbench.views.palette import hop_color
from workbench.views.results import fanouts_label

_NEUTRAL = "#9aa3b0"
_DASHES = ("-", "--", ":", "-.")


def plot_profile(profile: Profile) -> Figure:
    """Return five panels with a bar for each setting, and one of how often nodes are loaded."""
    costs, rows = profile.costs, [cost.summary() for cost in profile.costs]
    figure = Figure(figsize=(10.5, 2 * max(2.1, 0.9 + 0.4 * len(costs))), layout="constrained")
    (nodes, edges, padding), (loaded, unseen, hubs) = axes = figure.subplots(
        2, 3, gridspec_kw={"hspace": 0.1, "wspace": 0.05}
    )
    hops = max(cost.edges.shape[1] for cost in costs)
    colors = [hop_color(hop + 1) for hop in range(hops)]
    total = sum(len(visits) for visits in costs[0].visits.values())

    def column(name: str) -> list[Any]:
        return [row[name] for row in rows]

    labels = [f"{count:,.0f}" for count in column("nodes")]
    parts = [cost.nodes.mean(axis=0) for cost in costs]
    _bars(nodes, "Nodes in a batch", parts, labels, [hop_color(0), *colors])
    labels = [f"{count:,.0f}" for count in column("edges")]
    _bars(edges, "Edges in a batch", [cost.edges.mean(axis=0) for cost in costs], labels, colors)
    labels = [f"{share:.0%} of cells" for share in column("padding")]
    parts = [cost.padding.mean(axis=0) for cost in costs]
    _bars(padding, "Padding in a batch's dense tables", parts, labels, colors, hatch="////")
    labels = [byte_size(size) if size else "no features" for size in column("feature bytes")]
    _bars(loaded, "Feature bytes in a batch", np.c_[column("feature bytes")], labels, [_NEUTRAL])
    labels = [f"{count:,} ({count / total:.0%})" for count in column("never reached")]
    _bars(unseen, "Nodes never reached", np.c_[column("never reached")], labels, [_NEUTRAL])
    _hubs(hubs, costs)

    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8.5)
    for panel in (nodes, loaded):
        panel.set_yticks(
            range(len(costs)), [fanouts_label(c.fanouts) for c in costs], parse_math=False
        )
    names = ["seeds", *(f"hop {hop + 1}" for hop in range(hops))]
    keys = [Patch(color=color) for color in (hop_color(0), *colors)]
    figure.legend(keys, names, loc="outside upper right", ncols=hops + 1, frameon=False, fontsize=9)
    return figure


def _bars(
    panel: Axes,
    title: str,
    parts: Sequence[Array] | Array,
    labels: Sequence[str],
    colors: Sequence[str],
    hatch: str = "",
) -> None:
    """Draw one stacked bar for each setting, with its label at the end."""
    for row, (sizes, label) in enumerate(zip(parts, labels, strict=True)):
        paint: dict[str, Any] = {"color": colors[: len(sizes)]}
        if hatch:
            paint = {"color": "none", "edgecolor": colors[: len(sizes)], "hatch": hatch}
        panel.barh(row, sizes, 0.6, np.cumsum(sizes) - sizes, **paint)
        end = float(np.sum(sizes)), row
        panel.annotate(label, end, (4, 0), textcoords="offset points", va="center", fontsize=8.5)
    panel.set_xlim(0, 1.5 * max(1, *(float(np.sum(sizes)) for sizes in parts)))
    panel.set_ylim(len(labels) - 0.4, -0.6)
    panel.set_yticks([])
    panel.locator_params(axis="x", nbins=5, integer=True)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.set_title(title, loc="left", fontsize=10, fontweight="bold")


def _hubs(panel: Axes, costs: Sequence[Cost]) -> None:
    shades = np.linspace(0.6, 0.1, len(costs) + 1)[1:]
    for cost, dashes, shade in zip(costs, cycle(_DASHES), shades):
        visits = np.sort(np.concatenate([*cost.visits.values()]))[::-1]
        ranks = np.unique(np.geomspace(1, len(visits), 300).round().astype(int))
        shares = visits[ranks - 1] / len(cost.nodes)
        panel.plot(
            ranks, shares, linestyle=dashes, color=str(shade), label=fanouts_label(cost.fanouts)
        )
    panel.set(xscale="log", ylim=(0, 1.05))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.set_xlabel("nodes, the hubs first", fontsize=8.5)
    panel.set_title("Batches that hold each node", loc="left", fontsize=10, weight="bold")
    for text in panel.legend(frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)
