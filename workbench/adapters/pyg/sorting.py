"""``is_sorted=True`` on edges that are not sorted. PyG takes the user's word for it."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from workbench.adapters.pyg.sampler import DROP_IN
from workbench.engine.known_bugs import WRONG_EDGES
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, finding
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType, outside
from workbench.graph.sets import EdgeSet
from workbench.job.batch.reading import LocalEdges, by_type, edge_type_in
from workbench.registry import is_a

_BY_LOADER = Fix("Let the loader sort them", "NeighborLoader(..., is_sorted=False)")
_BEFORE_STORING = Fix(
    "Sort them before they are stored",
    "edge_index = sort_edge_index(edge_index, sort_by_row=False)",
)


def unsorted_graph(graph: Graph, sampler: Any) -> Iterator[Diagnostic]:
    """A sampler that was told that the edges are sorted keeps no permutation of them."""
    is_known = is_a(sampler, "torch_geometric", "NeighborSampler") and hasattr(sampler, "perm")
    is_backward = getattr(sampler, "sample_direction", "") == "backward"
    if not is_known or is_backward or is_a(sampler, "workbench"):
        return
    fix = _BEFORE_STORING if sampler.data_type.value == "remote" else _BY_LOADER
    for name, order in by_type(sampler.perm).items():
        if order is None:
            yield from _unsorted(graph.edge_sets[edge_type_in(graph, name)], fix)


def unsorted_batch(
    graph: Graph, ids: Mapping[str, Array], edges: Mapping[EdgeType, LocalEdges], request: Request
) -> Iterator[Diagnostic]:
    """Without its loader: a wrong batch is just what PyG's row pointers of unsorted edges give."""
    if "transform" in request.sampler or request.direction != "in":
        return
    for edge_type, part in edges.items():
        own = graph.edge_sets[edge_type]
        if part.ids is None or len(outside(part.ids, own.count)):
            continue
        src, dst = ids[edge_type.src][part.src], ids[edge_type.dst][part.dst]
        seeds = request.given_seeds.get(edge_type.dst, ids[edge_type.dst])
        is_empty = not any(len(other.src) for other in edges.values())
        if is_empty:
            looks_wrong = request.fanout(0, edge_type) and own.degrees("in")[seeds].any()
        else:
            looks_wrong = (own.dst[part.ids] != dst).any() and (own.src[part.ids] == src).all()
        if looks_wrong:
            torch = sys.modules["torch"]
            starts = torch._convert_indices_from_coo_to_csr(torch.tensor(own.dst), own.shape[1])
            starts = starts.numpy()
            fits = ((starts[dst] <= part.ids) & (part.ids < starts[dst + 1])).all()
            if fits and not (is_empty and np.diff(starts)[seeds].any()):
                yield from _unsorted(own, _BY_LOADER)
                return


def _unsorted(edges: EdgeSet, fix: Fix) -> Iterator[Diagnostic]:
    for drop in np.flatnonzero(edges.dst[:-1] > edges.dst[1:])[:1]:
        yield finding(
            "invalid-argument",
            f"is_sorted=True, but the edges are not sorted by destination: edge {drop} leads to "
            f"{edges.dst[drop]}, and the next to {edges.dst[drop + 1]}.",
            cause="PyG does not check this, and gives each node the neighbors of others.",
            fixes=[fix, DROP_IN],
            argument="is_sorted",
            edge_type=edges.type,
            details={"explains": list(WRONG_EDGES)},
        )
