"""Where a workbench's graph came from, so that a script or a saved file can get it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench.graph import Graph
from workbench.graph.types import Direction
from workbench.readers.examples import EXAMPLES, example
from workbench.readers.loading import load


@dataclass(frozen=True)
class Source:
    """A graph, and the example or the file that gave it; neither if it came from memory."""

    graph: Graph
    example: str | None = None
    path: Path | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str = "in memory"


def open_source(source: Any, **options: Any) -> Source:
    """Open an example by name, a file, or anything else that ``load`` takes."""
    if isinstance(source, Source):
        return source
    if isinstance(source, str) and source in EXAMPLES and not Path(source).is_file():
        return Source(example(source), example=source, name=source)
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser().resolve()
        return Source(load(source, **options), path=path, options=options, name=path.name)
    return Source(source if isinstance(source, Graph) else load(source))


def telling_seeds(graph: Graph, direction: Direction) -> Any:
    """Pick seeds that show something at once: a busy node, and two with few neighbors."""
    edges = max(graph.edge_sets.values(), key=lambda edges: edges.count)
    degrees = np.diff(edges.index(direction).indptr[:1001])
    by_degree = np.argsort(np.where(degrees > 0, degrees, np.inf), kind="stable")
    picks = [*np.argsort(-degrees, kind="stable")[:1], *by_degree[:1]]
    picks += [*np.flatnonzero(degrees == 2)[1:2], *by_degree[1:3]]
    seeds = list(dict.fromkeys(map(int, picks)))[:3]
    return seeds if len(graph.node_types) == 1 else {edges.type.ends(direction)[0]: seeds}
