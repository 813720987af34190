"""Draw batches as a loader does, but for chosen seeds and other fanouts; and edit a copy of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.request import Fanout, Request
from workbench.graph.arrays import Array
from workbench.graph.attributes import Use, use_of


@dataclass(frozen=True, eq=False)
class Redraw:
    """A loader's own sampler and transforms. An *item* is one of its seeds or seed edges."""

    request: Request
    ends: Sequence[tuple[str, Array]]
    """Each item's node, after its type. Seed edges have two entries: sources and destinations."""
    batch_size: int
    draw: Callable[[Array, Sequence[Fanout] | None], Any]
    """Takes the numbers of some items, and fanouts from the seeds outward; None for its own."""
    is_layered: bool
    """Each hop is a block for one layer. Otherwise every layer runs on the whole batch."""

    @property
    def count(self) -> int:
        return len(self.ends[0][1])

    @property
    def of_links(self) -> bool:
        return len(self.ends) > 1

    def nodes_of(self, items: Array) -> dict[str, Array]:
        nodes: dict[str, list[Array]] = {}
        for node_type, ids in self.ends:
            nodes.setdefault(node_type, []).append(ids[items])
        return {node_type: np.unique(np.concatenate(parts)) for node_type, parts in nodes.items()}


class Edit(NamedTuple):
    """A change to the tensors that have a row for each of a batch's first nodes."""

    uses: tuple[Use, ...] = ()
    change: Callable[[str, Any], Any] = lambda _, values: values
    """Takes a node type and a tensor, and returns a new tensor."""

    def applies_to(self, name: str) -> bool:
        return use_of(name) in self.uses


def with_rows(tensor: Any, rows: Array, values: Array) -> Any:
    """Return a copy of an array or a tensor, with other values in some rows."""
    if isinstance(tensor, np.ndarray):
        changed = tensor.copy()
        changed[rows] = values
        return changed
    dense = tensor.detach().to_dense().clone()
    dense[np.array(rows, np.int64)] = dense.new_tensor(values)
    is_sparse = "sparse" in str(tensor.layout)
    return dense.to_sparse(layout=tensor.layout) if is_sparse else dense
