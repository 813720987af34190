"""Convert a framework's graph once for all its batches, and again only when it has changed."""

import weakref
import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.graph import Graph
from workbench.readers.framework_graphs import TIME_NAMES, to_graph
from workbench.registry import ask

MOST_HASHED = 2**18
"""A column up to this long is hashed whole; a longer one at ``SPOT_CHECKS`` places."""
SPOT_CHECKS = 4096

CHANCE_NAMES = ("w", "prob", "p")
"""What a framework's users call the weights that they sample by, besides the usual names."""


@dataclass
class _Seen:
    state: list[Hashable]
    members: list[Any]
    """Kept alive, so that no new tensor can take the address of one in ``state``."""
    graphs: dict[Hashable, Graph] = field(default_factory=dict)


_SEEN: dict[int, _Seen] = {}


def converted(obj: Any, *, weight: str | None = None, time: str | bool | None = None) -> Graph:
    """Return ``to_graph(obj)`` without its feature matrices, and with the indexes built so far."""
    if isinstance(obj, Graph):
        return obj
    if not (members := ask(lambda framework: framework.graph_members(obj))):
        return to_graph(obj, features=False, weight=weight, time=time)
    state: list[Hashable] = [(name, state_of(member)) for name, member in members.items()]
    if id(obj) not in _SEEN:
        weakref.finalize(obj, _SEEN.pop, id(obj), None)
    if id(obj) not in _SEEN or _SEEN[id(obj)].state != state:
        _SEEN[id(obj)] = _Seen(state, [*members.values()])
    graphs = _SEEN[id(obj)].graphs
    if (weight, time) not in graphs:
        graphs[weight, time] = to_graph(obj, features=False, weight=weight, time=time)
    return graphs[weight, time]


def state_of(member: Any) -> Hashable:
    """Torch counts the writes to a tensor, but not those through a NumPy view: so hash it too."""
    if isinstance(member, int | float | str | None):
        return member
    if isinstance(member, np.ndarray):
        return id(member), _digest(member)
    if str(getattr(member, "layout", "")) != "torch.strided":
        return id(member)
    version = 0 if member.is_inference() else member._version
    narrow = member.ndim == 1 or (member.ndim == 2 and min(member.shape) <= 2)
    visible = member.device.type == "cpu" and str(member.dtype) != "torch.bfloat16"
    digest = _digest(member.detach().numpy()) if narrow and visible else 0
    return member.data_ptr(), tuple(member.shape), member.stride(), version, digest


def _digest(values: Any) -> int:
    if values.size > MOST_HASHED:
        values = values.flat[:: values.size // SPOT_CHECKS]
    return zlib.crc32(values.tobytes())


def converted_for(source: Any, strategy: Any) -> Graph:
    """Convert a graph. Only its loader knows which attributes it samples by, so try the usual."""
    graph = converted(source)
    if graph is source:
        return graph
    sets, weight, time = graph.edge_sets.values(), None, None
    if strategy == "weighted" and all(edges.weights is None for edges in sets):
        weight = next((n for n in CHANCE_NAMES if any(n in edges.data for edges in sets)), None)
    if all(edges.times is None for edges in sets):
        columns = [nodes.data for nodes in graph.node_sets.values()]
        time = next((name for name in TIME_NAMES if any(name in c for c in columns)), None)
    return converted(source, weight=weight, time=time) if weight or time else graph
