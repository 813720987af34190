"""The parts that PyG's ``RandomLinkSplit`` returns, as pairs with their roles."""

from collections.abc import Iterator
from typing import Any, Literal

from workbench.frameworks.batches.reading import positives
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.graph.ids import as_array
from workbench.sampling.pairs import Pairs, read_pairs, union

Role = Literal["messages", "targets", "negatives"]


def is_split(part: Any) -> bool:
    return is_a(part, "torch_geometric", "Data", "HeteroData")


def split_entries(part: Any) -> Iterator[tuple[Any, Role, Any]]:
    """Yield each set of pairs, after its edge type and its role."""
    typed = is_a(part, "torch_geometric", "HeteroData")
    for key, store in part.edge_items() if typed else [(None, part.stores[0])]:
        yield from ((key, role, pair) for role, pair in _roles(store))


def read_targets(graph: Graph, given: Any, argument: str) -> Pairs:
    """Read pairs, or the edges to predict in one part of a split or in several."""
    if isinstance(given, list | tuple) and given and all(map(is_split, given)):
        return union(read_targets(graph, part, argument) for part in given)
    if not is_split(given):
        return read_pairs(graph, given, argument)
    entries = [*split_entries(given)]
    chosen = [entry for entry in entries if entry[1] == "targets"] or entries
    return union(read_pairs(graph, {key: pair}, argument) for key, _, pair in chosen)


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
