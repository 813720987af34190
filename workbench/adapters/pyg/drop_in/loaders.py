"""``NeighborLoader`` and ``LinkNeighborLoader``."""

import copy
from typing import Any

import numpy as np
import torch
import torch_geometric.loader as pyg
from torch_geometric.data.data import BaseData

from workbench.adapters.pyg.drop_in.epochs import KeyedBatches, Positions, epoch_key, seeded_by
from workbench.adapters.pyg.drop_in.gathering import Gatherer
from workbench.adapters.pyg.drop_in.sampler import EngineSampler
from workbench.adapters.torch.serving import checked_seeds
from workbench.findings import refusal
from workbench.graph.ids import as_array
from workbench.graph.sets import read_nodes


class _OnEngine(torch.utils.data.DataLoader):  # type: ignore[misc]
    """What both loaders change in PyG's: where randomness comes from, and the gather."""

    def _use(self, sampler: Any) -> None:
        self._structure = sampler.structure if isinstance(sampler, EngineSampler) else None
        self._batches, self._gather = KeyedBatches(), Gatherer()
        self.__dict__["dataset"] = Positions(self.dataset)  # a DataLoader forbids setting it

    @property
    def _index_sampler(self) -> Any:
        if self.batch_sampler is None:
            return self.sampler
        self._batches.batches = self.batch_sampler
        return self._batches

    def __iter__(self) -> Any:
        self._batches.key = epoch_key(self)
        if self._structure and self.num_workers:
            self._structure.graph()  # so that the workers are forked with the graph as it is now
        return super().__iter__()

    def collate_fn(self, index: Any) -> Any:
        with seeded_by(index):
            return super().collate_fn(index)

    def filter_fn(self, out: Any) -> Any:
        if not (self._structure and isinstance(self.data, BaseData)):
            return super().filter_fn(out)
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)

        def by_pyg(data: Any) -> Any:
            plain = copy.copy(self)
            plain.__dict__.update(data=data, transform=None, transform_sampler_output=None)
            return super(_OnEngine, plain).filter_fn(out)

        batch = self._gather(self.data, out, by_pyg)
        return batch if self.transform is None else self.transform(batch)


class NeighborLoader(_OnEngine, pyg.NeighborLoader):  # type: ignore[misc]
    """PyG's ``NeighborLoader``, with its arguments and its batches, on the workbench's engine.

    It needs neither pyg-lib nor torch-sparse. ``torch.manual_seed`` fixes an epoch at any number
    of workers. A wrong ``is_sorted=True`` does no harm.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Any = None,
        transform_sampler_output: Any = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        sampler = neighbor_sampler or EngineSampler(
            data,
            num_neighbors,
            subgraph_type=subgraph_type if directed else "induced",
            replace=replace,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            is_sorted=is_sorted,
            has_workers=bool(kwargs.get("num_workers")),
        )
        if isinstance(sampler, EngineSampler):
            input_nodes = _read_input_nodes(sampler, input_nodes)
        super().__init__(
            data,
            num_neighbors,
            input_nodes,
            input_time,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )
        self._use(sampler)
        _require_one_each(len(self.dataset), "seeds", input_time=input_time)


class LinkNeighborLoader(_OnEngine, pyg.LinkNeighborLoader):  # type: ignore[misc]
    """PyG's ``LinkNeighborLoader`` on the workbench's engine. See ``NeighborLoader``."""

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Any = None,
        transform_sampler_output: Any = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        sampler = neighbor_sampler or EngineSampler(
            data,
            num_neighbors,
            subgraph_type=subgraph_type if directed else "induced",
            replace=replace,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            is_sorted=is_sorted,
            has_workers=bool(kwargs.get("num_workers")),
        )
        super().__init__(
            data,
            num_neighbors,
            edge_label_index,
            edge_label,
            edge_label_time,
            neg_sampling=neg_sampling,
            neg_sampling_ratio=neg_sampling_ratio,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )
        self._use(sampler)
        given = self.input_data
        _require_one_each(
            len(given.row), "links", edge_label=edge_label, edge_label_time=edge_label_time
        )
        if self._structure:  # the links may be of a type that the graph does not have
            graph, types = self._structure.graph(), given.input_type or (None, None)
            for ids, name in ((given.row, types[0]), (given.col, types[-1])):
                read_nodes(ids, graph.node_sets, graph.node_set(name).type, "edge_label_index")


def _read_input_nodes(sampler: EngineSampler, given: Any) -> Any:
    """Check the seeds, and return them as tensors. PyG takes only a tensor for a mask."""
    is_named = isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str)
    name, nodes = given if is_named else (given, None) if isinstance(given, str) else (None, given)
    graph = sampler.structure.graph()
    nodes_of_type = graph.node_set(name)
    if nodes is not None:
        (ids,) = checked_seeds(graph, {nodes_of_type.type: nodes}, "input_nodes").values()
        if ids.ndim != 1 or as_array(nodes).ndim != 1:
            message = f"input_nodes has the shape {as_array(nodes).shape}, but must be flat."
            raise refusal("invalid-argument", message, argument="input_nodes")
        if not isinstance(nodes, torch.Tensor):
            nodes = torch.tensor(as_array(nodes) if as_array(nodes).dtype == np.bool_ else ids)
    if isinstance(given, str):
        return given
    return (nodes_of_type.type, nodes) if sampler.structure.is_typed else nodes


def _require_one_each(count: int, things: str, **columns: Any) -> None:
    for name, column in columns.items():
        if column is not None and len(column) != count:
            message = f"{name} has {len(column):,} values, but there are {count:,} {things}."
            raise refusal("invalid-argument", message, argument=name)
