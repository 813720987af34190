"""A framework's rules for sampling are a row of data, which the engine and the audit both read.

A convention mirrors a framework's rules and refusals, never its bugs: see ``known_bugs``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.findings import one_of
from workbench.graph.ids import PLAIN_EDGE, Direction, EdgeType
from workbench.registry import frameworks, is_a, parts


class Alias(NamedTuple):
    """One of a framework's own strategy names."""

    strategy: str
    replace: bool
    sparse: bool = False
    """Rows are never padded, and a fanout of 0 takes every edge."""


@dataclass(frozen=True)
class Convention:
    """The rules of one framework. The defaults are the workbench's own."""

    name: str
    title: str
    outermost_first: bool = False
    """The last fanout of the list applies to the seeds."""
    direction: Direction = "in"
    expands: Literal["all", "new", "cells"] = "all"
    """The next hop's rows: every node so far, new nodes only, or every cell of the dense table."""
    replace: bool = False
    cycles: bool = False
    """A short dense row repeats its neighbors, rather than holding ``default_id``."""
    default_id: int = -1
    dtype_error: str | None = None
    """What the framework prints for seeds of another dtype; None where it takes them."""
    list_dtype: str | None = None
    """The dtype of a Python list of seeds; None for the graph's."""
    includes_seed_time: bool = False
    """An edge at exactly its seed's time is eligible."""
    fills_with_zero_weights: bool = False
    topk_needs_weights: bool = True
    typed_fanout: Literal["each", "total", "one"] = "each"
    """One number on a typed graph: for each edge type, shared by all, or one type a hop only."""
    keeps_targets: bool = False
    """A link batch keeps its target edges unless told otherwise."""
    strict_negatives: bool = True
    """A negative is never a real edge unless told otherwise."""
    excludes_after_drawing: bool = False
    """The framework drops excluded edges from a finished draw, so its rows may run short."""
    samples_by_time_with: str = "wb.sample(graph, seeds, fanouts, seed_times=times)"
    excludes_targets_with: str = "wb.sample_links(graph, edges, fanouts)"
    """The line of code that keeps targets and their reverses out of a batch."""
    fanouts_with: str = "fanouts = {}"
    normalizes_with: str = ""
    """The code that normalizes a GCN's edges by the whole graph's degrees."""
    lone_type: EdgeType = PLAIN_EDGE
    """What it calls the types of a plain graph."""
    widens_graph_with: str = ""
    """A comment on how its own graph is made int64."""
    aliases: Mapping[str, Alias] = field(default_factory=dict, hash=False)


DEFAULT = Convention("default", "Default")


def conventions() -> dict[str, Convention]:
    """Return the workbench's own convention, and that of every framework with a sampler."""
    return {row.name: row for row in [DEFAULT, *parts(Convention)]}


def convention(like: str | None) -> Convention:
    """Return the row that ``like=`` selects, in any letter case."""
    if like is None:
        return DEFAULT
    known = conventions()
    return known[one_of("like", like.lower() if isinstance(like, str) else like, known)]


def convention_of(obj: object) -> str | None:
    """Return the ``like`` that a framework's graph, batch or loader implies."""
    owners = [f for f in frameworks() if f.each(Convention) and is_a(obj, f.package)]
    return max(owners, key=lambda owner: len(owner.package)).name if owners else None
