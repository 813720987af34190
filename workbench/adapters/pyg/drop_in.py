"""PyG's loaders on the workbench's engine. Importing this module imports PyG."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
import torch
import torch_geometric.loader as pyg
from torch_geometric.data.data import BaseData

from workbench.adapters.pyg.cutting import AfterCutting, Cutter
from workbench.adapters.pyg.drop_in_sampler import EngineSampler
from workbench.adapters.torch.serving import checked_seeds, current_rank, next_key
from workbench.adapters.torch.sharing import tensor_of
from workbench.findings import refusal
from workbench.graph.ids import as_array
from workbench.graph.randomness import Purpose, stream
from workbench.graph.sets import read_nodes


class _OnEngine(torch.utils.data.DataLoader):  # type: ignore[misc]
    """What both loaders change in PyG's: where randomness comes from, and the gather."""

    def _use(self, sampler: Any) -> None:
        self._structure = sampler.structure if isinstance(sampler, EngineSampler) else None
        self._batches, self._cutter = _KeyedBatches(), Cutter()
        self.__dict__["dataset"] = _Positions(self.dataset)  # a DataLoader forbids setting it

    @property
    def _index_sampler(self) -> Any:
        if self.batch_sampler is None:
            return self.sampler
        self._batches.batches = self.batch_sampler
        return self._batches

    def __iter__(self) -> Any:
        self._batches.key = _epoch_key(self)
        if self._structure and self.num_workers:
            self._structure.graph()  # so that the workers are forked with the graph as it is now
        return super().__iter__()

    def collate_fn(self, index: Any) -> Any:
        """Seed torch for the batch, so that its negatives and its transform repeat too."""
        if not isinstance(index, _KeyedPositions):
            return super().collate_fn(index)
        generator = torch.default_generator
        before = generator.get_state()
        try:
            generator.manual_seed(index.key)
            return super().collate_fn(tensor_of(np.fromiter(index, np.int64), torch.int64))
        finally:
            generator.set_state(before)

    def filter_fn(self, out: Any) -> Any:
        """Another base's ``filter_fn`` may do anything with the graph, so it gets the real one."""
        add_fields = super().filter_fn.__func__
        is_pygs = add_fields in (pyg.NodeLoader.filter_fn, pyg.LinkLoader.filter_fn)
        if not (is_pygs and self._structure and isinstance(self.data, BaseData)):
            return super().filter_fn(out)
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        return add_fields(AfterCutting(self, self._cutter.cut(self.data, out)), out)


class NeighborLoader(_OnEngine, pyg.NeighborLoader):  # type: ignore[misc]
    """PyG's ``NeighborLoader``, with its arguments and its batches, on the workbench's engine.

    It needs neither pyg-lib nor torch-sparse. ``torch.manual_seed`` fixes an epoch at any number
    of workers. A wrong ``is_sorted=True`` does no harm.

    With every neighbor drawn, a batch equals PyG's, but for the order within a row of a large
    graph. ``adj_t`` may be torch's own sparse tensor. The edges are read once; edits of weights and
    times are seen. With CuPy, a graph on a GPU is sampled there, and ``n_id``, ``e_id`` and
    ``batch`` stay there. With workers, it is sampled on the CPU.
    """

    @wraps(pyg.NeighborLoader.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = _with_our_sampler(pyg.NeighborLoader, args, kwargs)
        if isinstance(sampler := given["neighbor_sampler"], EngineSampler):
            given["input_nodes"] = _read_input_nodes(sampler, given["input_nodes"])
        super().__init__(**given)
        self._use(sampler)
        _require_one_each(len(self.dataset), "seeds", given, "input_time")


class LinkNeighborLoader(_OnEngine, pyg.LinkNeighborLoader):  # type: ignore[misc]
    """PyG's ``LinkNeighborLoader`` on the workbench's engine. See ``NeighborLoader``."""

    @wraps(pyg.LinkNeighborLoader.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = _with_our_sampler(pyg.LinkNeighborLoader, args, kwargs)
        super().__init__(**given)
        self._use(given["neighbor_sampler"])
        links = self.input_data
        _require_one_each(len(links.row), "links", given, "edge_label", "edge_label_time")
        if self._structure:  # the links may be of a type that the graph does not have
            graph, types = self._structure.graph(), links.input_type or (None, None)
            for ids, name in ((links.row, types[0]), (links.col, types[-1])):
                read_nodes(ids, graph.node_sets, graph.node_set(name).type, "edge_label_index")


def _with_our_sampler(loader: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Return all the arguments of PyG's ``loader`` by name. A user's own sampler is kept."""
    bound = signature(loader.__init__).bind(None, *args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments | bound.arguments["kwargs"]
    del given["self"], given["kwargs"]
    given["neighbor_sampler"] = given["neighbor_sampler"] or EngineSampler(given)
    return given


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


def _require_one_each(count: int, things: str, given: dict[str, Any], *names: str) -> None:
    for name in names:
        if (column := given[name]) is not None and len(column) != count:
            message = f"{name} has {len(column):,} values, but there are {count:,} {things}."
            raise refusal("invalid-argument", message, argument=name)


# An epoch is a function of one key, whichever process draws each of its batches


class _KeyedPositions(list[int]):
    """A batch's positions, which carry its key, since they are all that reaches a worker.

    A worker is never told that an epoch has begun, and a persistent one is never seeded again.
    """

    key: int


@dataclass
class _KeyedBatches:
    """Wraps a ``BatchSampler``. A persistent iterator keeps it, so ``key`` is set in place."""

    batches: Any = None
    key: int = 0

    def __iter__(self) -> Iterator[_KeyedPositions]:
        return _keyed(self.batches, self.key)

    def __len__(self) -> int:
        return len(self.batches)


def _keyed(batches: Iterable[Any], key: int) -> Iterator[_KeyedPositions]:
    for number, positions in enumerate(batches):
        keyed = _KeyedPositions(map(int, positions))
        keyed.key = stream(key, Purpose.BATCH, number)
        yield keyed


@dataclass
class _Positions(Sequence[Any]):
    """PyG's dataset is a ``range``. This one hands a batch's list on as it is, key and all."""

    every: range

    def __getitem__(self, position: Any) -> Any:
        return self.every[position]

    def __getitems__(self, positions: Any) -> Any:
        return positions

    def __len__(self) -> int:
        return len(self.every)


def _epoch_key(loader: Any) -> int:
    """Take the number that torch draws for a new iterator, also where it makes none.

    So the generator moves alike with and without persistent workers, and shuffles as under PyG.
    """
    generator = loader.generator or torch.default_generator
    before, key = generator.get_state(), next_key(generator)
    if loader._iterator is None:
        generator.set_state(before)
    return stream(key, Purpose.ORDER, current_rank())
