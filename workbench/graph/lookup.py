"""Check that ids name nodes of a graph, and say what they might be when they do not."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.findings import Fix, Report, WorkbenchError, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.graph.ids import Ids, as_array, id_range, outside, read_ids
from workbench.graph.sets import NodeSet


def read_nodes(values: Any, sets: Mapping[str, NodeSet], node_type: str, argument: str) -> Ids:
    """Read ids of one node type. The range is checked before any cast; the values are int64."""
    nodes = sets[node_type]
    plain = len(sets) == 1

    def fix(label: str, code: str, ids: Array, as_type: str = node_type) -> Fix:
        settings = {"seeds": ids.tolist() if plain else {as_type: ids.tolist()}}
        return Fix(label, code, settings if argument == "seeds" else {})

    def by_name(names: Array) -> Iterator[Fix]:
        if nodes.names is not None and names.ndim == 1 and (found := nodes.find(names)).min() >= 0:
            yield fix("Read them as node names", f"{argument} = graph.ids_of({argument})", found)

    try:
        ids = read_ids(values, argument)
    except WorkbenchError as error:
        names = np.atleast_1d(as_array(values))
        if names.dtype.kind == "U" and (lookups := tuple(by_name(names))):
            named = replace(error.report[0], cause="These are node names.", fixes=lookups)
            raise WorkbenchError(Report([named])) from None
        raise
    rows = outside(ids.values, nodes.count)
    if not len(rows):
        return replace(ids, values=ids.values.astype(np.int64))

    code, causes, fixes = "id-out-of-range", [], [*by_name(ids.values)]
    if fixes:
        causes.append("Every one is a node's name; the graph numbers its nodes from 0.")
    if int(ids.values.min()) >= 1 and int(ids.values.max()) == nodes.count:
        causes.append("They would fit as 1-based ids.")
        fixes.append(
            fix("Count from 0", f"{argument} = np.asarray({argument}) - 1", ids.values - 1)
        )
    for other in sets.values():
        if not len(outside(ids.values, other.count)):
            code = "wrong-node-type"
            causes.append(f"They would fit the node type {other.type!r}.")
            line = f"{argument} = {{{other.type!r}: ids}}"
            fixes.append(fix(f"Use them as {other.type} ids", line, ids.values, other.type))
    if argument == "seeds" and len(kept := np.delete(ids.values, rows)):
        line = f"seeds = [s for s in seeds if 0 <= s < {nodes.count}]"
        fixes.append(fix("Leave them out", line, kept))
    owner = "the graph" if plain else f"the node type {node_type!r}"
    raise refusal(
        code,
        f"{argument} holds {listing(ids.values[rows])}, but {owner} has {id_range(nodes.count)}.",
        cause=" ".join(causes),
        fixes=fixes,
        argument=argument,
        node_type=node_type,
        rows=rows,
        nodes=ids.values[rows],
    )
