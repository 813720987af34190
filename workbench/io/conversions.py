"""Convert a framework's graph once for all its batches, and again only when it has changed."""

import sys
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.chunking import CHUNK
from workbench.graph.counters import GOLDEN, MULTIPLIERS
from workbench.io.framework_graphs import TIME_NAMES, dense_numpy, to_graph, unwrapped
from workbench.registry import ask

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
    state = _state_of_all(members)
    if id(obj) not in _SEEN:
        weakref.finalize(obj, _SEEN.pop, id(obj), None)
    if id(obj) not in _SEEN or _SEEN[id(obj)].state != state:
        _SEEN[id(obj)] = _Seen(state, [*members.values()])
    graphs = _SEEN[id(obj)].graphs
    if (weight, time) not in graphs:
        graphs[weight, time] = to_graph(obj, features=False, weight=weight, time=time)
    return graphs[weight, time]


def was_edited(obj: Any) -> bool:
    """Whether a framework's graph has changed since it was last converted."""
    seen = _SEEN.get(id(obj))
    members = ask(lambda framework: framework.graph_members(obj)) if seen else None
    return bool(seen and members and seen.state != _state_of_all(members))


def _state_of_all(members: Mapping[Hashable, Any]) -> list[Hashable]:
    return [(name, state_of(member)) for name, member in members.items()]


def state_of(member: Any) -> Hashable:
    """Return what changes when a column or a list of edges does. A feature matrix is not read.

    Torch counts the writes to a tensor, but not those through ``data`` or a NumPy view. So all of
    it is hashed, which takes about as long as reading it once.
    """
    if isinstance(member, int | float | str | None):
        return member
    if isinstance(member, np.ndarray):
        return id(member), _is_narrow(member) and _digest(member)
    if str(getattr(member, "layout", "")) != "torch.strided":
        return id(member)
    if not _is_narrow(member) or member.is_meta:
        return place_of(member)
    digest = _digest(dense_numpy(member)) if member.is_cpu else _digest_in_place(member.detach())
    return place_of(member), digest


def place_of(tensor: Any) -> Hashable:
    """Return what changes when a tensor comes to stand for other memory."""
    return tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), tensor.dtype


def _is_narrow(member: Any) -> bool:
    return member.ndim == 1 or (member.ndim == 2 and min(member.shape) <= 2)


def _digest(values: Array) -> int:
    flat = values.ravel("K")
    return xxh3_64_intdigest(flat.tobytes() if flat.dtype.hasobject else flat.view(np.uint8).data)


def _digest_in_place(tensor: Any) -> int:
    """Mix each value's bits with its position, and add all that up on the tensor's own device."""
    torch, total = sys.modules["torch"], 0
    golden, multiplier = (number - 2**64 for number in (GOLDEN, MULTIPLIERS[0]))
    for number, part in enumerate(unwrapped(tensor).flatten().split(CHUNK)):
        bits = part.double().view(torch.int64) if part.is_floating_point() else part.long()
        places = torch.arange(number * CHUNK, number * CHUNK + len(part), device=part.device)
        mixed = bits + places * golden
        mixed = (mixed ^ mixed >> 32) * multiplier
        total = total + (mixed ^ mixed >> 29).sum()
    return int(total)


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
