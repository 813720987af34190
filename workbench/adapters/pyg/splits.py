"""The parts that PyG's ``RandomLinkSplit`` returns, as pairs with their roles."""

from collections.abc import Iterator
from typing import Any

from workbench.adapters.pyg.graph import is_data, is_typed
from workbench.engine.pairs import Role, SplitEntry
from workbench.graph.ids import as_array
from workbench.job.batch.reading import positives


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
