"""What a graph stores: one ``NodeSet`` per node type and one ``EdgeSet`` per edge type."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar
from unicodedata import normalize

import numpy as np

from workbench._forking import cached_property
from workbench.graph.arrays import Array, frozen, pair_keys
from workbench.graph.attributes import Attributes
from workbench.graph.deferred import OnFirstUse
from workbench.graph.gpu import array_module, wait_for
from workbench.graph.index import Index, build_index, count_each, is_sparse
from workbench.graph.pickling import ReadOnlyFields
from workbench.graph.types import Direction, EdgeType

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False, repr=False)
class NodeSet(ReadOnlyFields):
    """The nodes ``0..count-1`` of one type. ``names`` is None where the ids are the names."""

    type: str
    count: int
    names: OnFirstUse = OnFirstUse()  # noqa: RUF009  (a descriptor)
    data: Attributes = field(default_factory=Attributes)

    @property
    def weights(self) -> Array | None:
        return self.data[name] if (name := self.data.weight_name) else None

    def find(self, names: Array) -> Array:
        """Return the id of each name, or -1. ``7`` and ``"7"`` both find the node named 7.

        What is no node's name may be a label, if just one node has it.
        """
        ids = np.full(len(names), -1, dtype=np.int64)
        for row, name in enumerate(names.tolist()):
            spellings = (name, str(name), *_as_integer(name), *_unicode_forms(name))
            ids[row] = next((i for i in map(self._id_of, spellings) if i >= 0), -1)
            if ids[row] < 0:
                ids[row] = self.ids_by_label.get(str(name), -1)
        return ids

    @cached_property
    def ids_by_label(self) -> dict[str, int]:
        """The nodes that a ``label`` of text tells apart, as Gephi shows them."""
        column = next((self.data[name] for name in self.data if name.lower() == "label"), None)
        if column is None or column.ndim != 1 or column.dtype.kind not in "OU":
            return {}
        uses = Counter(labels := [*map(str, column.tolist())])
        return {label: node for node, label in enumerate(labels) if label and uses[label] == 1}

    def _id_of(self, name: Any) -> int:
        if self.names is None:
            return name if type(name) is int and 0 <= name < self.count else -1
        return self._ids_by_name.get(name, -1)

    @cached_property
    def _ids_by_name(self) -> dict[Any, int]:
        assert self.names is not None
        return dict(zip(self.names[::-1].tolist(), range(self.count - 1, -1, -1), strict=True))

    def __repr__(self) -> str:
        return f"NodeSet(type={self.type!r}, count={self.count}, data={self.data})"


def _unicode_forms(name: object) -> list[str]:
    """An accent may be a part of its letter, or follow it."""
    text = str(name)
    return [] if text.isascii() else [normalize("NFC", text), normalize("NFD", text)]


def _as_integer(name: object) -> list[int]:
    """Read ``"7"`` as 7, but leave ``"007"`` alone."""
    text = str(name)
    return [int(text)] if text.removeprefix("-").isdecimal() and str(int(text)) == text else []


@dataclass(frozen=True, eq=False)
class EdgeSet(ReadOnlyFields):
    """The edges of one type; an edge's id is its position. Ids are stored in 32 bits if they fit.

    ``shape`` counts the source nodes and the destination nodes.
    """

    type: EdgeType
    shape: tuple[int, int]
    src: Array = field(repr=False)
    dst: Array = field(repr=False)
    weights: Array | None = field(default=None, repr=False)
    times: Array | None = field(default=None, repr=False)
    data: Attributes = field(default_factory=Attributes)
    cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def count(self) -> int:
        return len(self.in_place.src)

    @property
    def in_place(self) -> "EdgeSet":
        """The same edges, with their arrays where they were given: on a GPU, they are CuPy's."""
        return self

    @property
    def xp(self) -> Any:
        """The module of its arrays. Asking reads none of them."""
        return array_module(vars(self).get("src"))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "cache": {}}

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return what ``build`` computes from these edges, computing it only once."""
        if key not in self.cache:
            built = build()
            wait_for(self.xp)
            self.cache[key] = built
        return self.cache[key]

    def per_node(self, key: Hashable, direction: Direction, build: Callable[[], Array]) -> Array:
        """As ``derived``, for a value for each node. Thousands of small relations keep none."""
        return build() if self.is_sparse(direction) else self.derived(key, build)

    def is_sparse(self, direction: Direction) -> bool:
        return is_sparse(self.shape[direction == "in"], self.count)

    def ends(self, direction: Direction) -> tuple[Array, Array]:
        """Return each edge's end that is expanded, and its end that is the neighbor."""
        return (self.dst, self.src) if direction == "in" else (self.src, self.dst)

    def index(self, direction: Direction, *, by_time: bool = False) -> Index:
        """Return each node's edges in that direction: by edge id, or oldest first."""

        def build() -> Index:
            times = self.times if by_time else None
            order = None if times is None else self.xp.argsort(times, kind="stable")
            return build_index(*self.ends(direction), self.shape[direction == "in"], order)

        return self.derived(("index", direction, by_time), build)

    def has_index(self, direction: Direction, *, by_time: bool = False) -> bool:
        return ("index", direction, by_time) in self.cache

    def adopt_index(self, index: Index, direction: Direction, *, by_time: bool = False) -> None:
        """Take an index that was built earlier, such as a store's."""
        self.cache["index", direction, by_time] = index

    def degrees(self, direction: Direction) -> Array:
        """Return how many edges every node has in that direction."""

        def count() -> Array:
            if self.has_index(direction) and self.index(direction).listed is None:
                indptr = self.index(direction).indptr
                return frozen(indptr[1:] - indptr[:-1])
            return frozen(count_each(self.ends(direction)[0], self.shape[direction == "in"]))

        return self.per_node(("degrees", direction), direction, count)

    def between(self, src: Array, dst: Array, direction: Direction = "in") -> Array:
        """Return the ids of all edges ``src[i] -> dst[i]``, parallel ones too, by one index."""
        centers, neighbors = (dst, src) if direction == "in" else (src, dst)
        index = self.index(direction)
        return index.edge_ids[index.slots_between(centers, neighbors, max(self.shape))]

    def holds(self, src: Array, dst: Array) -> Array:
        """Whether there is an edge ``src[i] -> dst[i]``. It suits a few pairs in a large graph."""
        ids, width = self.between(src, dst), self.shape[1]
        return np.isin(pair_keys(src, dst, width), pair_keys(self.src[ids], self.dst[ids], width))


class EdgesFromGpu(EdgeSet):
    """Edges that were given on a GPU. A column is copied to the host when it is first read."""

    _given: EdgeSet | None = None

    @classmethod
    def of(cls, edges: EdgeSet) -> EdgeSet:
        """Wrap edges whose arrays are CuPy's. Any others are returned as they are."""
        if edges.xp is np:
            return edges
        wait_for(edges.xp)
        mirror = object.__new__(cls)
        vars(mirror).update(type=edges.type, shape=edges.shape, data=edges.data, cache={})
        vars(mirror).update(_given=edges)
        return mirror

    @property
    def in_place(self) -> EdgeSet:
        return self._given or self

    def _copied(self, name: str) -> Any:
        column = getattr(self._given, name)
        return None if column is None else frozen(column.get())

    src = cached_property(lambda self: self._copied("src"))
    dst = cached_property(lambda self: self._copied("dst"))
    weights = cached_property(lambda self: self._copied("weights"))
    times = cached_property(lambda self: self._copied("times"))

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as edges on the host, since it may arrive where there is no GPU."""
        state: Any = {one.name: getattr(self, one.name) for one in fields(self)} | {"cache": {}}
        return object.__new__, (EdgeSet,), state


def ends_at(edges: EdgeSet, ids: Array) -> tuple[Array, Array]:
    """Return the two ends of each edge id. An id out of range reads the nearest edge."""
    return edges.src.take(ids, mode="clip"), edges.dst.take(ids, mode="clip")
