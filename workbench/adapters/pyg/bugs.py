"""What PyG's samplers get silently wrong."""

from collections.abc import Iterator, Mapping

import numpy as np

from workbench.engine.known_bugs import WRONG_EDGES, KnownBug, Releases
from workbench.engine.request import Request
from workbench.engine.seeds import MASK_TO_IDS
from workbench.findings import Diagnostic, Fix, finding
from workbench.graph.arrays import Array
from workbench.graph.core import Graph

DROP_IN = Fix(
    "Use PyG's loaders on the workbench's engine",
    "from workbench.pyg import LinkNeighborLoader, NeighborLoader",
)


def _repeats_seeds(_: Graph, request: Request) -> bool:
    """With a copy of the graph for each seed, as times bring, a repeat does no harm."""
    if request.seed_times is not None or request.sampler.get("disjoint"):
        return False
    if request.sampler.get("mask"):  # dropping the repeats would only hide that
        return False
    repeats = any(len(np.unique(ids)) < len(ids) for ids in request.seeds.values())
    return repeats and bool(request.sampler.get("pyg_lib", True))


def mask_in_batch(
    graph: Graph, seeds: Mapping[str, Array], request: Request
) -> Iterator[Diagnostic]:
    """Without its loader, a mask shows as a batch of many seeds that are all 0 or 1."""
    is_known = request.given_seeds or "transform" in request.sampler
    for node_type, ids in () if is_known else seeds.items():
        if len(ids) >= 8 and ids.max() <= 1 and graph.node_sets[node_type].count > 3:
            yield finding(
                "mask-as-ids",
                f"All {len(ids):,} seeds are the node 0 or 1.",
                cause="An integer mask as input_nodes gives that: its values are read as ids.",
                fixes=[MASK_TO_IDS],
                argument="seeds",
                node_type=node_type,
                details={"explains": list(WRONG_EDGES)},
            )


REPEATED_SEEDS = KnownBug(
    Releases("pyg-lib", "pyg_lib", "0.4", "0.4"),
    lambda graph, request: _repeats_seeds(graph, request) and not request.sampler.get("resamples"),
    "A repeated seed makes pyg-lib shift the local ids of nearly every edge.",
    "The node list keeps the repeat, but the numbering does not.",
    (Fix("Drop the repeats", "input_nodes = input_nodes.unique()"), DROP_IN),
    explains=WRONG_EDGES,
)
RESAMPLED_SEEDS = KnownBug(
    REPEATED_SEEDS.releases,
    lambda graph, request: _repeats_seeds(graph, request) and request.sampler.get("resamples"),
    "A sampler= that draws with replacement, such as ImbalancedSampler, repeats seeds, and "
    "pyg-lib then shifts the local ids of nearly every edge.",
    REPEATED_SEEDS.cause,
    (Fix("Give each seed its own subgraph", "NeighborLoader(..., disjoint=True)"), DROP_IN),
    explains=REPEATED_SEEDS.explains,
)
NUMPY_MASK = KnownBug(
    Releases("PyG", "torch_geometric", "2.4", "2.8"),
    lambda _, request: request.seed_dtype == "bool",
    "PyG reads a NumPy bool mask in input_nodes as the ids 0 and 1.",
    "Only a torch tensor is taken for a mask.",
    (Fix("Pass a tensor", "input_nodes = torch.from_numpy(mask)"), DROP_IN),
)


TWO_WAY_IDS = KnownBug(
    Releases("PyG", "torch_geometric", "2.7", "2.8"),
    lambda _, request: request.scheme == "two-way",
    "BidirectionalNeighborSampler gives its out-edges the e_id and attributes of other edges.",
    "It maps them back through the order of the in-edges.",
    (
        Fix(
            "Sample the in-edges of an undirected graph",
            "data = ToUndirected()(data)\nloader = NeighborLoader(data, ...)",
        ),
    ),
)
