"""PyG's ``NeighborSampler`` with another draw. Its links, negatives and outputs stay PyG's."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import HeteroSamplerOutput, NeighborSampler, SamplerOutput
from torch_geometric.sampler.base import DataType, SubgraphType

from workbench.findings import Fix, one_of, refusal
from workbench.frameworks.pyg.drop_in.graphs import read_structure
from workbench.frameworks.torch.serving import draw_batch, next_key
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.graph.lookup import read_nodes
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.sampling.backends.cpu.buffers import empty
from workbench.sampling.batch import Batch, Rows
from workbench.sampling.fanouts import Fanout, read_fanouts
from workbench.sampling.induced import induced_rows
from workbench.sampling.parsing import read_request, read_seed_times
from workbench.sampling.request import Request


class EngineSampler(NeighborSampler):  # type: ignore[misc]
    """It keeps PyG's public attributes, and reads those that PyG reads anew for each batch.

    PyG's ``__init__`` is not called, since that would sort the edges a second time. Edge ids are
    the graph's own, so there is no permutation.
    """

    sample_direction, keep_orig_edges, perm = "forward", False, None

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        *,
        subgraph_type: Any,
        replace: bool,
        disjoint: bool,
        temporal_strategy: str,
        time_attr: str | None,
        weight_attr: str | None,
        is_sorted: bool,
    ) -> None:
        self.structure = structure = read_structure(data, weight_attr, time_attr, is_sorted)
        self.graph = graph = structure.graph
        self.data_type = DataType.from_data(data)
        self.node_types = [*graph.node_types] if structure.is_typed else [None]
        self.edge_types = [*map(tuple, structure.edge_types)] if structure.is_typed else [None]
        self.num_nodes = self._as_pyg({t: nodes.count for t, nodes in graph.node_sets.items()})
        self.node_time, self.edge_time, self.edge_weight = (
            self._as_pyg(tensors) if tensors else None
            for tensors in (structure.node_times, structure.edge_times, structure.weights)
        )
        self.num_neighbors, self.replace, self.disjoint = num_neighbors, replace, disjoint
        self.subgraph_type = SubgraphType(subgraph_type)
        self.temporal_strategy = one_of("temporal_strategy", temporal_strategy, ("uniform", "last"))
        if self.disjoint and self.subgraph_type == SubgraphType.induced:
            message = "An induced subgraph cannot be disjoint, or be sampled by time."
            raise refusal("invalid-argument", message, argument="subgraph_type")
        strategy = "weighted" if structure.weights else "uniform"
        self._known = dataclasses.replace(
            read_request(graph, like="pyg", strategy=strategy), in_edge_order=True
        )
        self._warm_up()

    def _warm_up(self) -> None:
        """Index, check the weights and load the kernels now, so that workers inherit all that."""
        seeds = {t: np.arange(min(nodes.count, 1)) for t, nodes in self.graph.node_sets.items()}
        times = {t: np.full(len(ids), np.inf) for t, ids in seeds.items()}
        draw_batch(self.graph, self._request(seeds, times if self.is_temporal else None, key=0))

    def _sample(self, seed: Any, seed_time: Any = None, **_: Any) -> Any:
        graph, is_typed = self.graph, self.structure.is_typed
        seeds = {
            graph.node_set(t).type: read_nodes(ids, graph.node_sets, t, "seeds").values
            for t, ids in (seed if is_typed else {PLAIN_NODE: seed}).items()
        }
        times = self._seed_times(seeds, seed_time) if self.is_temporal else None
        return self._output(draw_batch(graph, self._request(seeds, times, next_key())))

    def _request(self, seeds: Mapping[str, Array], times: Any, key: int) -> Request:
        takes_last = self.temporal_strategy == "last"
        return dataclasses.replace(
            self._known,
            seeds=seeds,
            seed_times=times,
            fanouts=self._fanouts(),
            replace=bool(self.replace),
            disjoint=bool(self.disjoint),
            newest_only=self.structure.timed_types if takes_last else (),
            random_state=key,
        )

    def _fanouts(self) -> tuple[Fanout, ...]:
        given = self.num_neighbors.get_values(self.edge_types if self.structure.is_typed else None)
        has_hops = any(map(len, given.values())) if isinstance(given, dict) else len(given)
        return tuple(read_fanouts(self.graph, given, self._known.convention) if has_hops else ())

    def _seed_times(self, seeds: Mapping[str, Array], given: Any) -> dict[str, Array]:
        if given is None:
            own = self.structure.node_times
            if not all(node_type in own for node_type in seeds):
                raise refusal(
                    "invalid-times",
                    "Sampling by time needs a time for each seed, and the seeds' nodes have none.",
                    fixes=[Fix("Give each seed a time", "NeighborLoader(..., input_time=times)")],
                    argument="input_time",
                )
            given = {t: as_array(own[t]).ravel()[ids] for t, ids in seeds.items()}
        return read_seed_times(self.graph, given, seeds)

    def _output(self, batch: Batch) -> Any:
        ids = {t: table.ids for t, table in batch.nodes.items()}
        fields: dict[str, Any] = {}
        if self.subgraph_type == SubgraphType.induced:
            sets = self.graph.edge_sets
            rows = {
                t: [induced_rows(sets[t], ids[t.src], ids[t.dst])]
                for t in self.structure.edge_types
            }
        else:
            rows = {t: [hop[t] for hop in batch.hops] for t in self.structure.edge_types}
            fields["num_sampled_edges"] = {t: [len(r.neighbors) for r in rows[t]] for t in rows}
            fields["num_sampled_nodes"] = {
                t: np.diff([0, table.num_seeds, *(met[t] for met in batch.met)]).tolist()
                for t, table in batch.nodes.items()
            }
        arrays: dict[str, Mapping[Any, Any]] = {"node": ids}
        if self.disjoint:
            arrays["batch"] = {t: table.roots for t, table in batch.nodes.items()}
        columns = {t: _edge_columns(hops) for t, hops in rows.items()}
        for edge_type, own_ids in self.structure.edge_ids.items():
            if edge_type in columns:
                columns[edge_type][2] = own_ids[columns[edge_type][2]]
        for n, name in enumerate(("row", "col", "edge")):
            arrays[name] = {t: parts[n] for t, parts in columns.items()}
        for name, by_type in arrays.items():
            fields[name] = {
                t: torch.from_numpy(array).to(self.structure.dtype) for t, array in by_type.items()
            }
        output = HeteroSamplerOutput if self.structure.is_typed else SamplerOutput
        return output(**{name: self._as_pyg(by_type) for name, by_type in fields.items()})

    def _as_pyg(self, by_type: Mapping[Any, Any]) -> Any:
        if self.structure.is_typed:
            return {tuple(t) if isinstance(t, EdgeType) else t: v for t, v in by_type.items()}
        return by_type[PLAIN_NODE if PLAIN_NODE in by_type else PLAIN_EDGE]


def _edge_columns(hops: Sequence[Rows]) -> list[Array]:
    """Return the sources, the destinations and the ids of all the hops' edges."""
    total, start = sum(len(rows.neighbors) for rows in hops), 0
    sources, destinations, ids = columns = [empty(total) for _ in range(3)]
    for rows in hops:
        span = slice(start, start := start + len(rows.neighbors))
        sources[span], ids[span] = rows.neighbors, rows.edge_ids
        destinations[span] = np.repeat(rows.frontier, np.diff(rows.indptr))
    return columns
