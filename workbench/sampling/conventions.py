"""A framework is a row of data. The engine and the audit read the same row.

A convention mirrors a framework's rules and refusals, never its bugs: see ``known_bugs``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.findings import one_of
from workbench.graph.types import Direction

Strategy = Literal["uniform", "weighted", "degree", "topk", "recent"]
STRATEGIES: tuple[Strategy, ...] = ("uniform", "weighted", "degree", "topk", "recent")


class Alias(NamedTuple):
    """One of a framework's own strategy names."""

    strategy: Strategy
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
    excludes_after_drawing: bool = False
    """The framework drops excluded edges from a finished draw, so its rows may run short."""
    excludes_targets_with: str = "wb.sample_links(graph, edges, fanouts)"
    """The line of code that keeps targets and their reverses out of a batch."""
    aliases: Mapping[str, Alias] = field(default_factory=dict, hash=False)


_ROWS = (
    Convention("default", "Default"),
    Convention(
        "dgl",
        "DGL",
        outermost_first=True,
        dtype_error='Expect argument "nodes["{node_type}"]" to have data type torch.{graph}. '
        "But got torch.{seeds}.",
        list_dtype="int64",
        keeps_targets=True,
        excludes_after_drawing=True,
        excludes_targets_with='as_edge_prediction_sampler(sampler, exclude="reverse_id", '
        'reverse_eids=...)\n# typed: exclude="reverse_types", reverse_etypes=...',
    ),
    Convention(
        "graphbolt",
        "GraphBolt",
        outermost_first=True,
        dtype_error="Data type of nodes must be consistent with "
        "indices.dtype(torch.{graph}), but got torch.{seeds}.",
        typed_fanout="total",
        keeps_targets=True,
        excludes_after_drawing=True,
        excludes_targets_with="datapipe = datapipe.transform("
        "partial(gb.exclude_seed_edges, include_reverse_edges=True))",
    ),
    Convention(
        "pyg",
        "PyG",
        expands="new",
        includes_seed_time=True,
        fills_with_zero_weights=True,
        keeps_targets=True,
        excludes_targets_with="RandomLinkSplit(..., disjoint_train_ratio=0.3)",
    ),
    Convention(
        "graphlearn",
        "GraphLearn",
        direction="out",
        expands="cells",
        replace=True,
        cycles=True,
        default_id=0,
        topk_needs_weights=False,
        typed_fanout="one",
        keeps_targets=True,
        aliases={
            "random": Alias("uniform", replace=True),
            "random_without_replacement": Alias("uniform", replace=False),
            "edge_weight": Alias("weighted", replace=True),
            "in_degree": Alias("degree", replace=True),
            "full": Alias("topk", replace=False, sparse=True),
        },
    ),
)
CONVENTIONS = {row.name: row for row in _ROWS}


def convention(like: str | None) -> Convention:
    """Return the row that ``like=`` selects, in any letter case."""
    name = "default" if like is None else like.lower() if isinstance(like, str) else like
    return CONVENTIONS[one_of("like", name, CONVENTIONS)]
