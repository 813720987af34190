"""Colors for figures and static HTML. The panes' stylesheet holds the same ones."""

from workbench.findings.report import SEVERITY_COLORS

HOPS = ("#5b6472", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
"""The seeds, then each hop: the Okabe-Ito colors, which color-blind readers can tell apart."""

FILLS = ("#5b6472", "#0072b2", "#b34e00", "#007a59", "#a34a7d", "#8f6200")
"""The same hues, dark enough for white text."""

SEVERITIES = SEVERITY_COLORS
INK, QUIET, FAINT = "#1f2530", "#69727f", "#c9ced6"


def hop_color(hop: int, colors: tuple[str, ...] = HOPS) -> str:
    """Return the color of the seeds (0) or of a hop (from 1)."""
    return colors[hop and (hop - 1) % (len(HOPS) - 1) + 1]
