"""The stages that a pipeline starts from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.findings import Report, WorkbenchError, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, frozen
from workbench.graph.elements import Nodes
from workbench.graph.ids import PLAIN_NODE, as_array, read_ids
from workbench.graph.randomness import Purpose, Traversal, stream
from workbench.pipeline.origins import Origin
from workbench.pipeline.rows import Columns, pick, read_row
from workbench.pipeline.running import Run, Stage, diagnose
from workbench.pipeline.streams import Stream
from workbench.registry import is_a

SEEDS, NODE_TYPE = "seeds", "node_type"


@dataclass(frozen=True, eq=False)
class Indexed(Stage):
    """A source with ``__len__`` and ``__getitem__``, which a shuffle reads in its own order."""

    source: Any = field(repr=False)
    names: tuple[str, ...] | None

    @property
    def length(self) -> int:
        return len(self.source)

    def rows(self, run: Run, order: Iterable[int] | None = None) -> Iterator[Columns]:
        for number in range(self.length) if order is None else order:
            try:
                row = self.row(number)
            except WorkbenchError:
                raise
            except Exception as error:  # named here, where the row's own number is known
                raise WorkbenchError(Report(diagnose(error, self.origin.name, number))) from error
            yield row

    def row(self, number: int) -> Columns:
        return read_row(self.source[number], self.names, number)


@dataclass(frozen=True, eq=False)
class SeedSource(Indexed):
    """Node ids, with each one's node type where they came by type."""

    node_types: Array | None
    untyped: bool
    """They came as a list or a mask, so they take the dtype of the graph they are sampled on."""

    def row(self, number: int) -> Columns:
        if self.node_types is None:
            return {SEEDS: self.source[number]}
        return {SEEDS: self.source[number], NODE_TYPE: self.node_types[number]}


@dataclass(frozen=True, eq=False)
class Streamed(Stage):
    """A source that can only be read in order."""

    stream: Stream
    names: tuple[str, ...] | None

    @property
    def length(self) -> int | None:
        return self.stream.length

    def rows(self, run: Run) -> Iterator[Columns]:
        for number, row in enumerate(self.stream.peek() if run.peeks else self.stream.take()):
            yield read_row(row, self.names, number)


@dataclass(frozen=True, eq=False)
class Traversed(Stage):
    """A graph's ``node_batches`` or ``edge_batches``, in a fresh order each epoch."""

    traversal: Traversal[Any]
    names: tuple[str, ...] | None

    @property
    def length(self) -> int:
        return len(self.traversal)

    def rows(self, run: Run) -> Iterator[Columns]:
        state = self.traversal.random_state
        state = stream(state, Purpose.ORDER, run.epoch) if run.epoch else state
        for number, batch in enumerate(replace(self.traversal, random_state=state)):
            yield read_row((batch,), self.names or (type(batch).__name__.lower(),), number)


class ColumnSource:
    """Columns of one length, read by row."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = {
            str(name): values.to_numpy() if is_a(values, "pandas") else values
            for name, values in columns.items()
        }
        lengths = {name: len(values) for name, values in self.columns.items()}
        if len(set(lengths.values())) != 1:
            message = f"The columns must have one length, but have {lengths}."
            raise refusal("invalid-argument", message, argument="source")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, number: int) -> Columns:
        return {name: values[number] for name, values in self.columns.items()}


def read_source(origin: Origin, source: Any, names: tuple[str, ...] | None) -> Stage:
    """Return the stage that reads ``source``, without reading any of it."""
    if isinstance(source, Traversal):
        return Traversed(origin, (), source, names)
    if isinstance(source, Mapping) or is_a(source, "pandas", "DataFrame"):
        columns = {name: source[name] for name in source}
        return Indexed(origin, (), ColumnSource(pick(columns, names) if names else columns), names)
    if is_a(source, "pandas", "Series"):
        source = source.to_numpy()
    if is_indexable(source):
        return Indexed(origin, (), source, names)
    readable = isinstance(source, Iterable) or hasattr(source, "__getitem__") or callable(source)
    if isinstance(source, str | bytes) or not readable:
        message = f"source is {type(source).__name__}, but must be indexable or iterable rows."
        raise refusal("invalid-argument", message, argument="source")
    return Streamed(origin, (), Stream(source), names)


def is_indexable(source: Any) -> bool:
    """An iterable dataset may inherit a ``__getitem__`` that only raises, so the nearer wins."""
    if isinstance(source, str | bytes) or not hasattr(source, "__len__"):
        return False
    ways = ({"__getitem__", "__iter__"} & vars(cls).keys() for cls in type(source).__mro__)
    return "__getitem__" in next(filter(None, ways), ())


def read_seed_source(origin: Origin, given: Any) -> Stage:
    """Return the stage for ids, a bool mask, ``Nodes``, a dict of ids by type, or a traversal."""
    if isinstance(given, Traversal):
        return Traversed(origin, (), given, None)
    if isinstance(given, Nodes):
        ids = given.ids[given.mask]
        given = ids if given.type == PLAIN_NODE else {given.type: ids}
    by_type = given if isinstance(given, Mapping) and given else {None: given}
    parts, untyped = zip(*map(_seed_ids, by_type.values()), strict=True)
    types = None if None in by_type else np.repeat(list(by_type), [len(p) for p in parts])
    ids = frozen(np.concatenate(parts))
    origin.arguments = plural(len(ids), "id")
    return SeedSource(origin, (), ids, (SEEDS,), types, all(untyped))


def _seed_ids(given: Any) -> tuple[Array, bool]:
    array = as_array(given)
    if array.dtype == bool and array.ndim == 1:
        return np.flatnonzero(array), True
    ids = read_ids(array, "seeds").values
    if hasattr(given, "__array__") and array.dtype.kind in "iuf":
        return np.atleast_1d(array), False
    return ids.astype(np.int64), True
