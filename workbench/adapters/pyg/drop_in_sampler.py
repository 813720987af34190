"""PyG's ``NeighborSampler`` with another draw. Its links, negatives and outputs stay PyG's."""

import copy
from collections.abc import Hashable, Mapping
from functools import partial
from operator import sub
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import HeteroSamplerOutput, NeighborSampler, SamplerOutput
from torch_geometric.sampler.base import DataType, SubgraphType
from torch_geometric.utils import index_sort

from workbench._forking import cached_property
from workbench.adapters.pyg.graph import PygGraphs, is_data, is_pair, is_typed, structure_of
from workbench.adapters.torch.serving import (
    Kept,
    backend_for,
    batch_seeds,
    draw_batch,
    next_key,
    warm_up,
    weights_state,
    with_weights,
)
from workbench.adapters.torch.sharing import (
    empty,
    empty_on_gpu,
    gpu_of,
    on_torchs_stream,
    shared,
    tensor_of,
)
from workbench.engine.batch import EdgeLists, fits_int32, induced_rows
from workbench.engine.hop_loop import draw_edge_lists
from workbench.engine.parsing import read_fanouts, read_request, read_seed_times
from workbench.engine.request import Request
from workbench.findings import Fix, one_of, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, array_module, cells
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType, as_array
from workbench.graph.index import build_index
from workbench.graph.sets import EdgeSet, EdgesFromGpu
from workbench.io.frameworks import state_of
from workbench.registry import is_a


class EngineSampler(NeighborSampler):  # type: ignore[misc]
    """It keeps PyG's public attributes, and reads those that PyG reads anew for each batch.

    PyG's ``__init__`` is not called, since that would sort the edges a second time. Edge ids are
    the graph's own, so there is no permutation.
    """

    sample_direction, keep_orig_edges, perm = "forward", False, None

    def __init__(self, given: Mapping[str, Any]) -> None:
        """Take the loader's arguments, by name."""
        self.structure = structure = _Structure(given)
        graph = structure.graph()
        self.data_type = DataType.from_data(given["data"])
        self.node_types = [*graph.node_types] if structure.is_typed else [None]
        self.edge_types = [*map(tuple, structure.edge_types)] if structure.is_typed else [None]
        self.num_nodes = self._as_pyg({t: nodes.count for t, nodes in graph.node_sets.items()})
        self.node_time, self.edge_time, self.edge_weight = (
            self._as_pyg(tensors) if tensors else None
            for tensors in (structure.node_times, structure.edge_times, structure.weights)
        )
        for name in "num_neighbors", "replace", "disjoint", "temporal_strategy":
            setattr(self, name, given[name])
        self.subgraph_type = SubgraphType(
            given["subgraph_type"] if given["directed"] else "induced"
        )
        one_of("temporal_strategy", self.temporal_strategy, ("uniform", "last"))
        if self.disjoint and self.subgraph_type == SubgraphType.induced:
            message = "An induced subgraph cannot be disjoint, or be sampled by time."
            raise refusal("invalid-argument", message, argument="subgraph_type")
        self._settings = Kept[Request]()
        with on_torchs_stream(graph.gpu):
            warm_up(graph, self._request(graph))

    @property
    def edge_permutation(self) -> dict[Any, None] | None:
        """PyG 2.4 looks each edge type up in it."""
        return dict.fromkeys(self.edge_types) if self.structure.is_typed else None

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
            drawn = (_draw_induced if is_induced else _draw_edge_lists)(graph, request)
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
        replace, disjoint = bool(self.replace), bool(self.disjoint)
        takes_last = self.temporal_strategy == "last"

        def read() -> Request:
            is_weighted = bool(self.structure.weights)
            known = read_request(graph, like="pyg", strategy="weighted" if is_weighted else None)
            has_hops = any(map(len, given.values())) if isinstance(given, dict) else len(given)
            return known.but(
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


# The edges, weights and times that a loader samples by, as a ``Graph``


SORTS_STABLY_PAST = 2**15
"""PyG's sort of fewer edges is not stable. It is used for those, so that batches come out equal."""


class _Structure:
    """The user's own tensors by type, and the graph that is drawn from.

    As in PyG, the edges are read once, but an edit of the weights or of the times is seen.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        data, weight_attr, time_attr = given["data"], given["weight_attr"], given["time_attr"]
        if not (is_data(data) or is_pair(data)):
            raise refusal(
                "invalid-argument",
                f"data is a {type(data).__name__}, but must be a Data, a HeteroData, or a pair of "
                "a FeatureStore and a GraphStore.",
                fixes=[Fix("Take the graph out of its dataset", "data = dataset[0]")],
                argument="data",
            )
        data = data if is_pair(data) else _by_matrices(data)
        presorted = _in_csc(data)
        data = _with_columns(*data, weight_attr, time_attr) if is_pair(data) else data
        stores = PygGraphs().read_graph(_with_edge_lists(data))
        assert stores
        self.is_typed, self.edge_types = is_typed(data), [*stores.ends]
        self._presorted = {*stores.ends} if given["is_sorted"] else presorted
        none, first = np.empty(0, np.int64), next(iter(stores.counts), PLAIN_NODE)
        self._counts = stores.counts
        self._ends = stores.ends or {EdgeType(first, "none", first): (none, none)}
        may_use_gpu = not given.get("num_workers")  # a forked worker cannot
        gpus = {gpu_of(src) for src, _ in self._ends.values() if may_use_gpu and len(src)}
        self.gpu = gpus.pop() if len(gpus) == 1 else None
        self._read_columns(data, weight_attr, time_attr)
        self._kept = Kept[Graph]()

    def _read_columns(self, data: Any, weight: str | None, time: str | None) -> None:
        def column(name: str | None, stores: dict[Any, Any]) -> dict[Any, Any]:
            return {kind: store[name] for kind, store in stores.items() if name in store}

        nodes, edges = _stores_by_type(data)
        self.weights = column(weight, edges)
        self.edge_times, self.node_times = column(time, edges), column(time, nodes)
        if self.node_times and not self.is_typed:  # one store holds both kinds
            (self.edge_times if data.is_node_attr(time) else self.node_times).clear()
        _require_found("weight_attr", weight, self.weights, data)
        _require_found("time_attr", time, self.edge_times or self.node_times, data)
        if self.edge_times and self.node_times:
            message = f"time_attr is {time!r}, which both nodes and edges have. Rename one."
            raise refusal("invalid-argument", message, argument="time_attr")

    @property
    def timed_types(self) -> tuple[EdgeType, ...]:
        return tuple(t for t in self._ends if t in self.edge_times or t.src in self.node_times)

    @cached_property
    def node_times_on_host(self) -> dict[str, Any]:
        return {t: torch.as_tensor(times).cpu() for t, times in self.node_times.items()}

    def graph(self) -> Graph:
        """Return the graph as it is now. A forked worker cannot look at a tensor on a GPU."""
        if self._kept.last and torch.utils.data.get_worker_info():
            columns = *self.node_times.values(), *self.edge_times.values(), *self.weights.values()
            if any(getattr(column, "is_cuda", False) for column in columns):
                return self._kept.last[1]
        return self._kept.get(self._state(), self._build)

    def times_of(self, node_type: str) -> Array:
        """Return the nodes' times where the graph is drawn."""
        times = self.node_times_on_host if self.gpu is None else self.node_times
        return self._flat(times[node_type])

    def _state(self) -> Hashable:
        """PyG sorts a copy of the edges' times, unless it finds them sorted."""
        seen = [times for t, times in self.edge_times.items() if t in self._presorted]
        times = map(state_of, [*self.node_times.values(), *seen])
        return *times, *(weights_state(weights, self.gpu) for weights in self.weights.values())

    def _build(self) -> Graph:
        vars(self).pop("node_times_on_host", None)
        with on_torchs_stream(gpu := self.gpu):
            if last := self._kept.last:
                ends = {t: e.in_place.ends("out") for t, e in last[1].edge_sets.items()}
            else:
                ends = {t: (shared(u, gpu), shared(v, gpu)) for t, (u, v) in self._ends.items()}
            graph = Graph.from_edges(
                ends,
                num_nodes=self._counts,
                id_dtype=last and last[1].id_dtype,
                times=self._times(ends),
            )
            edge_sets = [self._finished(edges.in_place) for edges in graph.edge_sets.values()]
            return Graph(graph.node_sets.values(), map(EdgesFromGpu.of, edge_sets), graph.id_dtype)

    def _times(self, ends: dict[EdgeType, tuple[Array, Array]]) -> dict[EdgeType, Array]:
        """An edge has the time of its source. A type that has no times has always been there."""
        times = {t: self._flat(column) for t, column in self.edge_times.items()}
        for t in (t for t in ends if t.src in self.node_times):
            times[t] = self.times_of(t.src)[ends[t][0]]
        is_whole = all(column.dtype.kind == "i" for column in times.values())
        earliest = np.int64(-(2**63)) if is_whole else np.float64(-np.inf)
        for t, (src, _) in ends.items() if self.edge_times or self.node_times else ():
            if t not in times:
                times[t] = array_module(src).full(len(src), earliest, earliest.dtype)
        return times

    def _flat(self, column: Any) -> Array:
        values = shared(column, self.gpu)
        return values[:, 0] if values.shape[1:] == (1,) else values

    def _finished(self, edges: EdgeSet) -> EdgeSet:
        """Give the edges the user's own weights, and within a row the order that PyG would."""
        if self.weights:
            edges = with_weights(edges, self.weights.get(edges.type), self.gpu, "weight_attr")
        is_as_given = edges.type in self.timed_types or edges.type in self._presorted
        if edges.count <= SORTS_STABLY_PAST and not is_as_given:
            given = torch.tensor(as_array(edges.dst), device="cpu")
            order = edges.xp.asarray(as_array(index_sort(given)[1]))
            index = build_index(edges.dst, edges.src, edges.shape[1], order)
            edges.adopt_index(index, "in", by_time=edges.times is not None)
        return edges


def _require_found(argument: str, name: str | None, found: object, data: Any) -> None:
    if name is not None and not found:
        known = listing(sorted({repr(key) for store in data.stores for key in store}), most=20)
        message = f"{argument} is {name!r}, but the graph has {known}."
        raise refusal("invalid-argument", message, argument=argument)


def _with_edge_lists(data: Any) -> Any:
    """Spell out an ``adj_t`` that is on a GPU. Any other is read as a sparse matrix is."""
    data = copy.copy(data)
    for store in data.edge_stores:
        if is_a(matrix := store.get("adj_t"), "torch_sparse", "SparseTensor") and matrix.is_cuda():
            store.edge_index = torch.stack(matrix.coo()[1::-1])
        elif isinstance(matrix, torch.Tensor) and matrix.is_cuda and matrix.layout != torch.strided:
            store.edge_index = matrix.to_sparse_coo()._indices().flip(0)
    return data


def _by_matrices(data: Any) -> Any:
    """Where there are both, PyG samples by ``adj_t``, and not by ``edge_index``."""
    data = copy.copy(data)
    for store in data.edge_stores:
        if "edge_index" in store and ("adj_t" in store or "adj" in store):
            del store["edge_index"]
    return data


def _in_csc(data: Any) -> set[Any]:
    """Return the edge types that PyG finds sorted by destination."""
    if is_pair(data):
        attrs = data[1].get_all_edge_attrs()
        names = [a.edge_type for a in attrs if a.is_sorted or a.layout.value == "csc"]
    else:
        names = [store._key for store in data.edge_stores if "edge_index" not in store]
    return {name or PLAIN_EDGE for name in names}


def _stores_by_type(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    if is_typed(data):
        return dict(data.node_items()), {EdgeType(*t): store for t, store in data.edge_items()}
    return {PLAIN_NODE: data.stores[0]}, {PLAIN_EDGE: data.stores[0]}


def _with_columns(features: Any, edges: Any, *names: str | None) -> Any:
    """Return the stores' edges as PyG's own graph, with some whole tensors read into it."""
    data = structure_of(features, edges)
    for attr in map(copy.copy, features.get_all_tensor_attrs()):
        if attr.attr_name in names:
            attr.index = None
            store = data[attr.group_name] if is_typed(data) else data
            store[attr.attr_name] = features.get_tensor(attr)
    return data


# A draw as PyG takes it: for each edge type one list of edges, in tensors of torch's own


def _draw_edge_lists(graph: Graph, request: Request) -> EdgeLists:
    make = empty if graph.gpu is None else partial(empty_on_gpu, graph.gpu)
    return draw_edge_lists(graph, request, backend_for(graph), partial(make, dtype=_dtype(graph)))


def _draw_induced(graph: Graph, request: Request) -> EdgeLists:
    """Return every edge among the nodes that are drawn. It has no hops to count."""
    batch, dtype, lists = draw_batch(graph, request), _dtype(graph), {}
    for t, edges in graph.edge_sets.items():
        rows = induced_rows(edges.in_place, batch.nodes[t.src].ids, batch.nodes[t.dst].ids)
        xp = array_module(rows.indptr)
        ends = xp.stack([rows.neighbors, cells(rows.indptr, xp)[0]])
        lists[t] = tensor_of(ends, dtype), tensor_of(rows.edge_ids, dtype)
    nodes = {t: (tensor_of(table.ids, dtype), None) for t, table in batch.nodes.items()}
    return EdgeLists(nodes, lists, {}, {})


def _dtype(graph: Graph) -> Any:
    return torch.int32 if fits_int32(graph) else torch.int64
