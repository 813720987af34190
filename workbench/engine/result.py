"""The ``Sample`` class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from workbench._forking import cached_property
from workbench._late import late
from workbench.engine.batch import Batch, NodeTable
from workbench.engine.fanouts import Fanout
from workbench.engine.hop import Hop, shown_ids
from workbench.engine.request import SCHEMES, Request
from workbench.findings import Report
from workbench.findings.words import plural
from workbench.graph.arrays import Array, ReadOnlyFields, frozen
from workbench.graph.core import Graph
from workbench.graph.ids import on_host, pick_node_type

if TYPE_CHECKING:
    from workbench.engine.links import Links
    from workbench.engine.schemes.walked import Walked

_HOPS_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Sample(ReadOnlyFields):
    """A batch and the request behind it. Make one with ``sample`` or ``as_sample``."""

    graph: Graph
    request: Request
    drawn: Batch | Walked
    """The batch where its back end left it, which may be a GPU."""
    examine: Callable[[Sample], Report] | Report
    """Makes ``report`` on first use, or is that report already."""
    backend: str | None = None
    """The back end that drew it; None for a framework's batch, whose draws cannot be replayed."""
    links: Links | None = None
    """The seed edges and their negatives, from ``sample_links``."""

    @cached_property
    def batch(self) -> Batch:
        """The node tables and rows that every view derives from, as read-only NumPy."""
        return self.drawn.map(lambda array: frozen(on_host(array)))

    @cached_property
    def hops(self) -> tuple[Hop, ...]:
        """The hops, always counted from the seeds."""
        return tuple(
            Hop(self.graph, self.request, self.batch, number, tuple(rows))
            for number, rows in enumerate(self.batch.hops)
        )

    @cached_property
    def report(self) -> Report:
        return self.examine if isinstance(self.examine, Report) else self.examine(self)

    @property
    def like(self) -> str:
        return self.request.convention.name

    @property
    def hop_fanouts(self) -> list[Fanout]:
        """The fanouts from the seeds outward, whatever order the convention lists them in."""
        return [dict(k) if isinstance(k, dict) else k for k in self.request.fanouts]

    @property
    def seeds(self) -> Array:
        seeds = self.request.seeds
        return shown_ids(seeds[pick_node_type(None, seeds)], self.graph)

    @property
    def node_ids(self) -> Array:
        """Each local id's global id: the seeds, then the rest in order of first appearance."""
        return self.node_ids_of(None)

    def node_ids_of(self, node_type: str | None) -> Array:
        """Return ``node_ids`` for one node type."""
        return shown_ids(self._table(node_type).ids, self.graph)

    @property
    def roots(self) -> Array | None:
        """With ``seed_times``, the position of the seed that each of ``node_ids`` belongs to."""
        return self._table(None).roots

    @property
    def scheme(self) -> str:
        return self.request.scheme

    @cached_property
    def walks(self) -> Array | None:
        """Of walks, a ``(seeds, length + 1)`` table with -1 after a dead end; otherwise None."""
        return None if self.drawn.walks is None else shown_ids(self.drawn.walks, self.graph)

    def _table(self, node_type: str | None) -> NodeTable:
        return self.batch.nodes[pick_node_type(node_type, self.batch.nodes)]

    @property
    def num_nodes(self) -> int:
        return sum(len(table.ids) for table in self.drawn.nodes.values())

    @property
    def num_edges(self) -> int:
        return sum(len(rows.neighbors) for hop in self.drawn.hops for rows in hop.values())

    def plot(self, *, hop: int = 0, edge_type: Any = None) -> Any:
        """Return a matplotlib figure of the graph, and of the tables of ``hops[hop]``."""
        return late("views.figure:plot_sample")(self, hop, edge_type)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a small file that ``load_sample`` opens with no framework installed."""
        late("engine.sample_file:save_sample")(self, path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the linked panes and the findings as one page that needs no kernel or network."""
        late("views.page:write_page")(self, path)

    def to_torch(self) -> Any:
        """Return the node ids and each hop's block as tensors, on the device that drew them."""
        return late("adapters.torch.graph:sample_to_torch")(self)

    def to_networkx(self) -> Any:
        """Return the drawn edges as a ``networkx.MultiDiGraph``."""
        return late("exports:sample_to_networkx")(self)

    def to_scipy(self, *, edge_type: Any = None) -> Any:
        """Return the drawn edges as a ``scipy.sparse`` array over local ids."""
        return late("exports:sample_to_scipy")(self, edge_type)

    def to_pyg(self, *, features: Any = None) -> Any:
        """Return one subgraph, as PyG's ``NeighborLoader`` yields it.

        ``features`` is as in ``Graph.to_pyg``.
        """
        return late("adapters.pyg.graph:sample_to_pyg")(self, features)

    def to_dgl(self, *, features: Any = None) -> Any:
        """Return DGL blocks, outermost first; of an induced subgraph, one graph.

        ``features`` is as in ``Graph.to_dgl``.
        """
        return late("adapters.dgl.graph:sample_to_dgl")(self, features)

    def __repr__(self) -> str:
        seeds = plural(sum(table.num_seeds for table in self.batch.nodes.values()), "seed")
        size = f"{plural(self.num_nodes, 'node')}, {plural(self.num_edges, 'edge')}"
        scheme = f" ({self.scheme})" * (self.scheme in SCHEMES[1:])
        lines = [f"Sample like {self.like}{scheme}: {seeds}, {size}"]
        lines += [f"  {hop}" for hop in self.hops[:_HOPS_LISTED]]
        if len(self.hops) > _HOPS_LISTED:
            lines.append(f"  and {plural(len(self.hops) - _HOPS_LISTED, 'more hop')}")
        return "\n".join(lines + [f"  {d.severity} {d.code}: {d.message}" for d in self.report])

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return late("views.viewer:display_bundle")(self)
