"""A minibatch's seeds. Up to DGL 2.1 they may come as ``seed_nodes`` or ``node_pairs``."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import Fix, refusal
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.job.batch.reading import by_type, edge_type_in

SEED_NAMES = ("seeds", "seed_nodes", "node_pairs")


class SeedItems(NamedTuple):
    """One type's node ids, or its ``(pairs, 2)`` links: the positives first, then the negatives."""

    ids: Array
    labels: Any = None
    """0 marks a negative."""


def seed_items(minibatch: Any, prefix: str = "") -> dict[Any, SeedItems]:
    """Return the seeds by type. With the prefix ``compacted_``, they are in local ids."""

    def part(name: str) -> Mapping[Any, Any]:
        value = getattr(minibatch, f"{prefix}{name}", None)
        return {} if value is None else by_type(value)

    labels = by_type(minibatch.labels)
    items = {
        t: SeedItems(as_array(ids), labels.get(t))
        for t, ids in (part("seed_nodes") or part("seeds")).items()
    }
    for t, ends in part("node_pairs").items():
        negatives = part("negative_srcs").get(t), part("negative_dsts").get(t)
        items[t] = _links(np.stack([*map(as_array, ends)], axis=1), negatives, labels.get(t))
    return items


def copy_seeds(minibatch: Any) -> Any:
    """Return copies of all that ``seed_items`` reads, on their device. Only links need labels."""

    def copied(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: copied(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [*map(copied, value)]
        return value if value is None else value.clone()

    names = (*SEED_NAMES, "negative_srcs", "negative_dsts")
    parts = {name: copied(getattr(minibatch, name, None)) for name in names}
    seeds = by_type(parts["seeds"]).values()
    of_links = parts["node_pairs"] is not None or any(np.ndim(ids) > 1 for ids in seeds)
    return SimpleNamespace(**parts, labels=copied(minibatch.labels) if of_links else None)


def _links(pairs: Array, negatives: tuple[Any, Any], labels: Any) -> SeedItems:
    """Each negative replaces one end of its positive, or both."""
    if negatives[0] is None and negatives[1] is None:
        return SeedItems(pairs, labels)
    ends = [pairs[:, [n]] if ids is None else as_array(ids) for n, ids in enumerate(negatives)]
    ids = np.concatenate([pairs, np.stack(np.broadcast_arrays(*ends), axis=-1).reshape(-1, 2)])
    return SeedItems(ids, np.arange(len(ids)) < len(pairs))


def refuse_transposed(graph: Graph, name: Any, seeds: Array) -> None:
    """Two rows may be two hyperlinks, so they must be long, or their columns edges."""
    if seeds.ndim == 2 and len(seeds) == 2 < (count := seeds.shape[1]):
        edges = graph.edge_sets[edge_type_in(graph, name)]
        if count > 8 or (
            seeds.min() >= 0 and seeds.max() < min(edges.shape) and edges.holds(*seeds).all()
        ):
            raise refusal("invalid-argument", **transposed_links(count), argument="seeds")


def transposed_links(count: int) -> dict[str, Any]:
    return {
        "message": f"The link seeds have the shape (2, {count}), but must be ({count}, 2).",
        "cause": "GraphBolt takes one row for each link, so it reads these as just two items.",
        "fixes": [Fix("Transpose them", "seeds = torch.stack([src, dst], dim=1)")],
    }
