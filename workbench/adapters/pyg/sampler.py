"""PyG's own sampler for ``check_sampler``. Scripts quote this code: see ``Library``."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from workbench.adapters.pyg.graph import is_data, is_typed
from workbench.checks.sampler.libraries import Draw, Library
from workbench.engine.conventions import Convention
from workbench.engine.known_bugs import WRONG_EDGES, KnownBug, Releases
from workbench.engine.pairs import Role, SplitEntry, SplitReader
from workbench.engine.parsing import MASK_TO_IDS
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, finding
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.job.batch.reading import positives

_CONVENTION = Convention(
    "pyg",
    "PyG",
    expands="new",
    includes_seed_time=True,
    fills_with_zero_weights=True,
    keeps_targets=True,
    strict_negatives=False,
    samples_by_time_with='NeighborLoader(..., time_attr="time", input_time=times)',
    excludes_targets_with="RandomLinkSplit(..., disjoint_train_ratio=0.3)",
    fanouts_with="num_neighbors={}",
    normalizes_with="data = T.GCNNorm()(data)  # before the loader is made\n"
    "conv = GCNConv(..., normalize=False)\n"
    "conv(x, batch.edge_index, batch.edge_weight)",
)


def pyg_sampler(
    src: Any,
    dst: Any,
    weights: Any,
    num_nodes: int,
    fanouts: list[int],
    replace: bool,
    random_state: int,
) -> Draw:
    import torch
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    edge_index = torch.stack([torch.tensor(src), torch.tensor(dst)]).long()  # as PyG requires
    data = Data(edge_index=edge_index, num_nodes=num_nodes)
    if weights is not None:
        data.weight = torch.tensor(weights)
    weight_attr = None if weights is None else "weight"
    loader = NeighborLoader(data, fanouts, replace=replace, weight_attr=weight_attr)
    torch.manual_seed(random_state)

    def draw(seeds: Any) -> Any:
        loader.input_data.node = torch.tensor(seeds).long()  # as if given as input_nodes
        return loader(torch.arange(len(seeds)))

    return draw


def pyg_edges(batch: Any, hop: int) -> list[tuple[int, int]]:
    """PyG expands a node in one hop only, so one list serves for every hop."""
    return [(src, dst) for src, dst in batch.n_id[batch.edge_index].T.tolist()]


def without_pyg_lib() -> None:
    """Make PyG fall back on torch-sparse, as it does where pyg-lib is not installed."""
    import torch_geometric.typing

    torch_geometric.typing.WITH_PYG_LIB = False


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


def read_split(part: Any) -> list[SplitEntry] | None:
    if not is_data(part):
        return None
    stores = part.edge_items() if is_typed(part) else [(None, part.stores[0])]
    return [SplitEntry(key, *entry) for key, store in stores for entry in _roles(store)]


def _roles(store: Any) -> Iterator[tuple[Role, Any]]:
    """``RandomLinkSplit`` writes ``KEY_index`` and ``KEY``, or else ``pos_`` and ``neg_`` ones."""
    if "edge_index" in store:
        yield "messages", store["edge_index"]
    for key, value in store.items():
        labels = key.removesuffix("_index")
        known = labels in store or labels.endswith("edge_label")
        if key != "edge_index" and labels != key and known:
            pairs = as_array(value)
            positive = positives(store.get(labels), pairs.shape[-1]) | key.startswith("pos_")
            positive &= not key.startswith("neg_")
            yield "targets", pairs[:, positive]
            yield "negatives", pairs[:, ~positive]


_MODULES = ("torch", "torch_geometric")
_PYG_LIB = Library(
    "pyg", "pyg", (*_MODULES, "pyg_lib"), pyg_sampler, pyg_edges, replacement=DROP_IN
)
_TORCH_SPARSE = _PYG_LIB._replace(
    name="torch_sparse", modules=(*_MODULES, "torch_sparse"), setup=without_pyg_lib
)

PARTS = [
    _CONVENTION,
    REPEATED_SEEDS,
    RESAMPLED_SEEDS,
    NUMPY_MASK,
    TWO_WAY_IDS,
    _PYG_LIB,
    _TORCH_SPARSE,
    SplitReader(read_split),
]
