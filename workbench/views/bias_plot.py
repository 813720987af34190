"""Observed against expected: the counts behind a ``check_sampler`` report."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from workbench.checks.sampler.statistics import Tally

Failed = tuple[Tally, int] | None
"""The tally that raised the alarm, and the event in it."""

_FINE, _OFF = "#2f8ccb", "#d9453d"
_INK = "#7d8694"
"""Reads on a light and on a dark page."""

_MOST_BARS = 12


def plot_counts(tallies: Sequence[Tally], failed: Failed) -> Figure:
    """Return the failing counts as bars, or else every neighbor that was counted as a point."""
    figure = _Figure(figsize=(7.6, 3.1), layout="constrained")
    axes = figure.subplots()
    if failed:
        _bars(axes, *failed)
    elif tallies:
        _points(axes, tallies)
    else:
        axes.text(0.5, 0.5, "No draws were counted.", ha="center", color=_INK)
        axes.set_axis_off()
        return figure
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_INK)
    axes.tick_params(which="both", colors=_INK, labelsize=9)
    for label in axes.xaxis.label, axes.yaxis.label:
        label.set(color=_INK, size=9)
    axes.legend(
        loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, labelcolor=_INK, fontsize=9
    )
    return figure


def counts_html(tallies: Sequence[Tally], failed: Failed) -> str:
    """Return the plot as an image tag."""
    data = b64encode(_png(plot_counts(tallies, failed), dpi=200)).decode()
    style = "display:block;width:760px;max-width:100%;margin-top:8px"
    return (
        f'<img alt="Observed against expected" style="{style}" src="data:image/png;base64,{data}">'
    )


class _Figure(Figure):
    """Shows itself in a notebook that has never imported pyplot."""

    def _repr_png_(self) -> bytes:
        return _png(self, dpi=100)


def _png(figure: Figure, dpi: int) -> bytes:
    figure.savefig(buffer := BytesIO(), format="png", dpi=dpi, transparent=True)
    return buffer.getvalue()


def _bars(axes: Axes, tally: Tally, worst: int) -> None:
    first = max(min(worst - _MOST_BARS // 2, len(tally.hits) - _MOST_BARS), 0)
    shown = np.arange(first, min(first + _MOST_BARS, len(tally.hits)))
    places, trials = np.arange(len(shown)), tally.trials[shown]
    shares, is_off = tally.hits[shown] / trials, tally.p_values[shown] <= tally.event_level
    low, high = np.array([tally.accepted(event) for event in shown.tolist()]).T / trials

    for chosen, color, hatch, label in (
        (~is_off, _FINE, "", "observed"),
        (is_off, _OFF, "//", "observed, too far off"),
    ):
        if chosen.any():
            axes.bar(
                places[chosen],
                shares[chosen],
                0.5,
                color=color,
                hatch=hatch,
                edgecolor="#fff6",
                linewidth=0,
                label=label,
            )
    axes.bar(places, high - low, 0.76, low, color=_INK, alpha=0.22, zorder=0, label="within chance")
    axes.hlines(tally.chances[shown], places - 0.38, places + 0.38, color=_INK, label="expected")
    for place, share in zip(places[is_off], shares[is_off], strict=True):
        axes.annotate(
            f"{share:.1%}",
            (place, share),
            (0, 3),
            textcoords="offset points",
            ha="center",
            color=_OFF,
            size=9,
            weight="bold",
        )

    axes.set_xticks(places, [" ".join(map(str, np.ravel(tally.labels[event]))) for event in shown])
    window = f" ({len(shown)} of {len(tally.hits):,} shown)" if len(shown) < len(tally.hits) else ""
    margin = 0.6 + max(5 - len(shown), 0) / 2
    axes.set(xlabel=tally.axis + window, ylabel=f"share of {tally.trials[worst]:,} trials")
    axes.set(xlim=(-margin, len(shown) - 1 + margin), ylim=(0, max(*shares, *high) * 1.12))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _title(axes, f"Observed against expected: {tally.title}")


def _points(axes: Axes, tallies: Sequence[Tally]) -> None:
    """A funnel: the more draws a neighbor is due, the closer to 1 its ratio must be."""
    expected = np.concatenate([tally.trials * tally.chances for tally in tallies])
    hits = np.concatenate([tally.hits for tally in tallies])[expected > 0]
    bounds = np.concatenate([_bounds(tally) for tally in tallies])[expected > 0]
    expected = expected[expected > 0]
    _, once = np.unique(np.column_stack([expected, bounds]), axis=0, return_index=True)
    axes.vlines(
        expected[once],
        *(bounds[once].T / expected[once]),
        color=_INK,
        alpha=0.22,
        linewidth=5,
        label="within chance",
    )
    axes.axhline(1, color=_INK, linewidth=0.8, label="expected")
    axes.scatter(
        expected,
        hits / expected,
        9,
        color=_FINE,
        alpha=0.7,
        linewidths=0,
        zorder=3,
        label="one neighbor",
    )
    axes.set(xscale="log", xlabel="draws expected of the neighbor", ylabel="observed / expected")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_ylim(0, min(axes.get_ylim()[1], max(2, 1.1 * (hits / expected).max())))
    _title(axes, f"Observed against expected: {len(hits):,} neighbors")


def _bounds(tally: Tally) -> Any:
    _, firsts, index = np.unique(tally.chances, return_index=True, return_inverse=True)
    return np.array([tally.accepted(event) for event in firsts])[index]


def _title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", color=_INK, size=10, weight="bold")
