"""What the person has asked to see."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class View:
    """A value that does not fit the sample is clamped."""

    hop: int = 0
    edge_type: int | None = None
    """A position in ``graph.edge_types``; None for the busiest."""
    row: int = 0
    """A line of the tables. In a comparison, a line holds both sides' rows of one node."""
    column: int = 0
    line_length: int = 128
    """The characters that fit across the dense table. A page has three cells for every four."""
    show: str = "ids"
    ids_as: Literal["name", "global", "local"] = "name"

    # The inspector
    pinned: tuple[str, int] | None = None
    """A node type and a global id."""
    pinned_row: int | None = None
    """Which of the pinned node's rows, where it has several."""
    pinned_copy: int | None = None
    """Its local id, where each seed has its own copy of it."""
    asked: str | int = ""
    """The neighbor of "why not", as typed or as a global id."""

    # The graph pane
    pane: Literal["rows", "tree"] | None = None
    seed: int = 0
    """Whose tree, counting through the seeds of all types."""
    folds: tuple[tuple[str, bool], ...] = ()
    """The paths in that tree that were opened or closed."""

    # Lists that are stepped through
    link: int = 0
    difference: int | None = None
    sought: str = ""
    match: int = 0
