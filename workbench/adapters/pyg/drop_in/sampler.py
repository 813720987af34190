"""PyG's ``NeighborSampler`` with another draw. Its links, negatives and outputs stay PyG's."""

import copy
import dataclasses
from collections.abc import Mapping
from operator import sub
from typing import Any

from torch_geometric.sampler import HeteroSamplerOutput, NeighborSampler, SamplerOutput
from torch_geometric.sampler.base import DataType, SubgraphType

from workbench.adapters.pyg.drop_in.edge_lists import draw_edge_lists, draw_induced
from workbench.adapters.pyg.drop_in.graphs import Structure
from workbench.adapters.torch.serving import Kept, batch_seeds, next_key, warm_up
from workbench.adapters.torch.sharing import on_torchs_stream
from workbench.engine.fanouts import read_fanouts
from workbench.engine.parsing import read_request, read_seed_times
from workbench.engine.request import Request
from workbench.findings import Fix, one_of, refusal
from workbench.graph.arrays import Array, array_module
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType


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
        has_workers: bool,
    ) -> None:
        """A forked worker cannot use a GPU, so a loader that has workers draws on the CPU."""
        self.structure = structure = Structure(
            data, weight_attr, time_attr, is_sorted=is_sorted, may_use_gpu=not has_workers
        )
        graph = structure.graph()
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
        self._settings = Kept[Request]()
        with on_torchs_stream(graph.gpu):
            warm_up(graph, self._request(graph))

    def sample_from_edges(self, *args: Any, **kwargs: Any) -> Any:
        """PyG draws negatives on the host, and by time it needs their nodes' times there too."""
        sampler, times = self, self.structure.node_times
        if any(getattr(column, "is_cuda", False) for column in times.values()):
            sampler = copy.copy(self)
            sampler.node_time = self._as_pyg(self.structure.node_times_on_host)
        return super(EngineSampler, sampler).sample_from_edges(*args, **kwargs)

    def _sample(self, seed: Any, seed_time: Any = None, **_: Any) -> Any:
        graph, structure = self.structure.graph(), self.structure
        with on_torchs_stream(graph.gpu):
            seeds = batch_seeds(graph, seed)
            times = self._seed_times(graph, seeds, seed_time) if self.is_temporal else None
            request = self._request(graph).but(
                seeds=seeds, seed_times=times, random_state=next_key()
            )
            is_induced = self.subgraph_type == SubgraphType.induced
            drawn = (draw_induced if is_induced else draw_edge_lists)(graph, request)
        fields: dict[str, dict[Any, Any]] = {"row": {}, "col": {}, "edge": {}}
        fields["node"] = {t: ids for t, (ids, _) in drawn.nodes.items()}
        if self.disjoint:
            fields["batch"] = {t: roots for t, (_, roots) in drawn.nodes.items()}
        for edge_type in structure.edge_types:
            ends, fields["edge"][edge_type] = drawn.edges[edge_type]
            fields["row"][edge_type], fields["col"][edge_type] = ends.unbind()
        if not is_induced:
            fields["num_sampled_edges"] = {t: drawn.edges_drawn[t] for t in structure.edge_types}
            fields["num_sampled_nodes"] = {
                t: [*map(sub, met, [0, *met])] for t, met in drawn.nodes_met.items()
            }
        output = HeteroSamplerOutput if structure.is_typed else SamplerOutput
        return output(**{name: self._as_pyg(by_type) for name, by_type in fields.items()})

    def _request(self, graph: Graph) -> Request:
        """Read the settings, which may be changed between batches, whenever they have been."""
        given = self.num_neighbors.get_values(self.edge_types if self.structure.is_typed else None)
        replace, disjoint, takes_last = (
            bool(self.replace),
            bool(self.disjoint),
            self.temporal_strategy == "last",
        )

        def read() -> Request:
            is_weighted = bool(self.structure.weights)
            known = read_request(graph, like="pyg", strategy="weighted" if is_weighted else None)
            has_hops = any(map(len, given.values())) if isinstance(given, dict) else len(given)
            return dataclasses.replace(
                known,
                fanouts=tuple(read_fanouts(graph, given, known.convention) if has_hops else ()),
                replace=replace,
                disjoint=disjoint,
                newest_only=self.structure.timed_types if takes_last else (),
                in_index_order=True,
                rereads_weights=is_weighted,
            )

        return self._settings.get((repr(given), replace, disjoint, takes_last), read)

    def _seed_times(self, graph: Graph, seeds: Mapping[str, Array], given: Any) -> Any:
        if given is None:
            own = self.structure.node_times
            if not all(node_type in own for node_type in seeds):
                raise refusal(
                    "invalid-times",
                    "Sampling by time needs a time for each seed, and the seeds' nodes have none.",
                    fixes=[Fix("Give each seed a time", "NeighborLoader(..., input_time=times)")],
                    argument="input_time",
                )
            times = {t: self.structure.times_of(t) for t in seeds}
            given = {t: times[t][array_module(times[t]).asarray(ids)] for t, ids in seeds.items()}
        return read_seed_times(graph, given, seeds)

    def _as_pyg(self, by_type: Mapping[Any, Any]) -> Any:
        if self.structure.is_typed:
            return {tuple(t) if isinstance(t, EdgeType) else t: v for t, v in by_type.items()}
        return by_type[PLAIN_NODE if PLAIN_NODE in by_type else PLAIN_EDGE]
