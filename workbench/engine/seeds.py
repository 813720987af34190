"""Read the seeds, and hold their dtype to the convention's rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.engine.conventions import DEFAULT, Convention
from workbench.engine.known_bugs import known_bugs
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, LeftOnGpu, frozen, is_gpu_vector
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import PLAIN_NODE, Ids, as_array
from workbench.graph.sets import NodeSet, read_nodes

MASK_TO_IDS = Fix("Turn the mask into ids", "seeds = torch.as_tensor(mask).nonzero().flatten()")


@dataclass
class Seeds:
    """Checked int64 seeds by node type, and the form they came in."""

    ids: Mapping[str, Array] = field(default_factory=dict)
    dtype: str | None = None
    notes: list[Diagnostic] = field(default_factory=list)


def read_seeds(graph: Graph, given: Any, rules: Convention, argument: str = "seeds") -> Seeds:
    """Read ids, a bool mask or ``Nodes``, or a dict of those by node type."""
    if isinstance(given, Nodes):
        given = {given.type: given.ids[given.mask]}
    by_type = given if isinstance(given, Mapping) else {None: given}
    seeds, read = Seeds(), {}
    stay_on_gpu = bool(by_type) and all(_may_stay(v, graph.node_set(t)) for t, v in by_type.items())
    for name, values in by_type.items():
        nodes = graph.node_set(name)
        values = values if hasattr(values, "__len__") else as_array(values).tolist()
        if stay_on_gpu:
            ids = Ids(values.astype(np.int64), values.dtype)
        elif (mask := as_array(values)).dtype == bool and mask.ndim == 1:
            if len(mask) != nodes.count:
                message = (
                    f"The mask has {len(mask):,} entries, but there are {nodes.count:,} nodes."
                )
                raise refusal("id-not-integer", message, argument=argument)
            read[nodes.type] = frozen(np.flatnonzero(mask))
            seeds.dtype = "bool" if isinstance(values, np.ndarray) else seeds.dtype
            continue
        else:
            ids = read_nodes(values, graph.node_sets, nodes.type, argument)
        dtype = rules.list_dtype if ids.given_dtype is None else ids.given_dtype.name
        read[nodes.type], seeds.dtype = frozen(ids.values), dtype or seeds.dtype
        seeds.notes += [*ids.notes, *mask_as_ids(graph, nodes.type, ids.values, argument)]
        if dtype not in (None, graph.id_dtype.name) and len(ids.values):
            if rules.dtype_error:
                raise _mismatch(graph, nodes.type, str(dtype), ids.given_dtype is None, rules)
            if not seeds.notes:
                seeds.notes.append(_cast_note(graph, str(dtype)))
    seeds.ids = left_on_gpu(graph, read, argument) if stay_on_gpu else read
    return seeds


def _may_stay(values: Any, nodes: NodeSet) -> bool:
    """One value for each node may be a mask, and only the host tells."""
    return is_gpu_vector(values, "i") and nodes.count not in (0, len(values))


def left_on_gpu(graph: Graph, seeds: Mapping[str, Array], argument: str = "seeds") -> LeftOnGpu:
    """Their range is checked by the draw, or when the host first reads them."""
    sets = graph.node_sets
    return LeftOnGpu(seeds, lambda t, ids: frozen(read_nodes(ids, sets, t, argument).values))


def read_node_sets(graph: Graph, given: Any, argument: str) -> dict[str, Array]:
    """Read nodes that are no seeds. An integer mask, as DGL stores one, is taken for a mask."""
    read = read_seeds(graph, given, DEFAULT, argument).ids
    masks = {t for t, ids in read.items() if is_integer_mask(ids, graph.node_sets[t].count)}
    return {t: np.flatnonzero(ids) if t in masks else ids for t, ids in read.items()}


def is_integer_mask(ids: Array, num_nodes: int) -> bool:
    """Whether there is a 0 or a 1 for every node. On a tiny graph those may well be ids."""
    return ids.shape == (num_nodes,) and num_nodes > 3 and 0 <= ids.min() <= ids.max() <= 1


def mask_as_ids(
    graph: Graph, node_type: str, ids: Array, argument: str = "seeds"
) -> list[Diagnostic]:
    if not is_integer_mask(ids, graph.node_sets[node_type].count):
        return []
    meant = np.flatnonzero(ids)
    settings = {"seeds": meant.tolist()} if len(graph.node_types) == 1 else {}
    return [
        finding(
            "mask-as-ids",
            f"The seeds are a mask of {len(ids):,} zeros and ones, which are read as node ids.",
            cause=f"It marks {plural(len(meant), 'node')}, but only the nodes 0 and 1 are sampled.",
            fixes=[replace(MASK_TO_IDS, settings=settings)],
            argument=argument,
            node_type=node_type,
            count=len(meant),
        )
    ]


def _message(graph: Graph, dtype: str) -> str:
    return f"The seeds are {dtype}, but the graph's ids are {graph.id_dtype}."


def _cast_seeds(graph: Graph, label: str = "", comment: str = "") -> Fix:
    name = graph.id_dtype.name
    code = f'seeds = np.asarray(seeds, dtype="{name}"){comment}'
    return Fix(label or f"Make the seeds {name}", code, {"seed_dtype": name})


def _cast_note(graph: Graph, dtype: str) -> Diagnostic:
    return finding(
        "id-dtype-mismatch",
        _message(graph, dtype),
        severity="note",
        cause="Every seed fits, so they were cast exactly. DGL and GraphBolt would refuse them.",
        fixes=[_cast_seeds(graph)],
        argument="seeds",
    )


def _mismatch(
    graph: Graph, node_type: str, dtype: str, from_list: bool, rules: Convention
) -> WorkbenchError:
    """Blame the seeds, and offer first the fix that widens, which cannot lose an id."""
    cause = f"{rules.title} requires seeds of the graph's dtype."
    if from_list:
        cause += f" It reads a Python list as {dtype}."
    elif dtype == "int64":
        cause += " np.arange and torch.arange make int64."
    ahead = known_bugs(graph, Request(rules))  # what waits once the seeds are cast
    comment = "".join(f"\n# and {bug.fixes[1].code}: see {bug.code}" for bug in ahead)
    fixes = [_cast_seeds(graph, comment=comment)]
    if np.dtype(dtype).kind == "i":
        code = f'graph = graph.astype("{dtype}")'
        if rules.widens_graph_with and dtype == "int64":
            code += f"  # {rules.widens_graph_with}"
        wider = np.dtype(dtype).itemsize > graph.id_dtype.itemsize
        fixes.insert(0 if wider else 1, Fix(f"Make the graph {dtype}", code, {"id_dtype": dtype}))
    said = str(rules.dtype_error).format(
        node_type=rules.lone_type.src if node_type == PLAIN_NODE else node_type,
        graph=graph.id_dtype,
        seeds=dtype,
    )
    return refusal(
        "id-dtype-mismatch",
        _message(graph, dtype),
        cause=cause,
        fixes=fixes,
        argument="seeds",
        node_type=node_type,
        quote=(rules.title, said),
        details={"seeds": dtype, "graph": graph.id_dtype.name},
    )
