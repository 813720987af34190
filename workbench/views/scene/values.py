"""What a table's cells can show, and how a value is spelled."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.engine import Sample
from workbench.engine.hop import Hop
from workbench.findings.words import number
from workbench.graph.arrays import Array
from workbench.graph.attributes import Attributes, no_time, take
from workbench.graph.sets import NodeSet

MAX_ATTRIBUTES = 12
MAX_TEXT = 80


class Shown(NamedTuple):
    """One entry of the Show menu. Its column is read only if it is picked, as a store's is dear."""

    key: str
    label: str
    owner: str
    """``Nodes`` or ``Edges``."""
    member: str
    read: Callable[[], Array] | None = None
    dtype: str | None = None
    default: object = 0

    @property
    def column(self) -> Array | None:
        """None for the ids themselves."""
        return None if self.read is None else self.read()

    def values(self, ids: Array) -> Array:
        """Return the value of each node or edge id; padding gets the default."""
        if self.column is None:
            return ids
        values = take(self.column, ids, self.default)
        return values if self.dtype is None else values.astype(self.dtype)


def choices(hop: Hop) -> dict[str, Shown]:
    """Return everything that this hop's tables can show, by key."""
    edges = hop.graph.edge_sets[hop.edge_type]
    nodes = hop.graph.node_sets[hop.edge_type.ends(hop.batch.direction)[1]]
    offered = [
        Shown("ids", "node ids", "Nodes", "ids"),
        *_columns("Nodes", nodes.data, nodes.weights),
    ]
    if hop.rows.edge_ids is not None:
        offered.append(Shown("edge_ids", "edge ids", "Edges", "edge_ids"))
        offered += _columns("Edges", edges.data, edges.weights)
        if (times := edges.times) is not None:
            never = no_time(times)
            offered.append(Shown("times", "edge times", "Edges", "times", times.view, None, never))
    return {shown.key: shown for shown in offered}


def _columns(owner: str, data: Attributes, weights: Array | None) -> Iterator[Shown]:
    noun = owner[:-1].lower()
    if weights is not None:
        yield Shown(f"{noun}_weights", f"{noun} weights", owner, "weights", weights.view, "float32")
    if data.label_name:
        labels = data[data.label_name]
        labels = labels if labels.dtype.kind == "i" else labels.astype(np.int32)
        yield Shown(f"{noun}_labels", f"{noun} labels", owner, "labels", labels.view, "int32", -1)
    for group, dtype in (("int", "int64"), ("float", "float32"), ("string", None)):
        place = 0
        for name in data.names_in(group)[:MAX_ATTRIBUTES]:  # type: ignore[arg-type]
            column = data.outlines[name]
            width = int(np.prod(column.shape[1:]))
            if width:
                label = f"{noun} {clip(name)}" + "[0]" * (column.ndim - 1)
                first = partial(_first_of_each_row, data, name)
                member, default = f"{group}_attrs[…, {place}]", "" if dtype is None else 0
                yield Shown(f"{noun}:{name}", label, owner, member, first, dtype, default)
            place += width


def _first_of_each_row(data: Attributes, name: str) -> Array:
    return data[name].T[(0,) * (data[name].ndim - 1)]


def clip(text: str, length: int = MAX_TEXT) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def spell(value: object) -> str:
    """Spell one value as the panes do: integers in full, floats to four digits.

    >>> spell(np.int64(2**53 + 1)), spell(np.float32(0.1)), spell(2.0)
    ('9007199254740993', '0.1', '2')
    """
    if isinstance(value, float | np.floating):
        return number(float(value))
    return clip(str(value))


def column_of(values: Array) -> Array | list[str]:
    """Keep numbers as an array, which travels as bytes in its own dtype. The rest is text."""
    exact = values.dtype.kind == "i" or values.dtype in (np.float32, np.float64)
    return values if exact else [spell(value) for value in values]


def node_spelled(nodes: NodeSet, text: str) -> int:
    """Return the node whose name reads so, or -1. A name may be a float or a tuple too."""
    node = int(nodes.find(np.array([text]))[0])
    if node >= 0 or nodes.names is None or not re.match(r"[-(\d]", text):
        return node
    others = () if nodes.names.dtype.kind in "iuU" else nodes.names
    return next((node for node, name in enumerate(others) if str(name) == text), -1)


def node_named(sample: Sample, ids_as: str, node_type: str, text: str) -> int:
    """Return the global id of a node that is spelled as the panes show it, or -1."""
    text, table = text.strip(), sample.batch.nodes[node_type]
    if ids_as == "name":
        return node_spelled(sample.graph.node_sets[node_type], text)
    whole = int(text) if text.isdecimal() and len(text) < 19 else -1
    if ids_as == "global":
        return whole
    return int(table.ids[whole]) if 0 <= whole < len(table.ids) else -1
