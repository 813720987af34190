"""Neighbors that walks chose, as in PinSAGE. They are no edges, but a walk must lead to each."""

from typing import Any

import numpy as np

from workbench.engine.parsing import read_request
from workbench.findings import Diagnostic, Report, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import Graph, spell_node
from workbench.job.batch.reading import Visits


def audit_visits(graph: Graph, visits: Visits, seeds: Any, fanouts: Any) -> Report:
    node_type, centers, neighbors = visits
    checked = ["a walk leads from each seed to its neighbors", "no neighbor is repeated"]
    unchecked = {"the visits' counts and the walks' length": "the batch does not hold its walks"}
    found: list[Diagnostic] = []

    def object_to(code: str, wrong: Array, problem: str) -> None:
        if wrong.any():
            seed, node = (
                spell_node(graph, node_type, ids[wrong][0]) for ids in (centers, neighbors)
            )
            count = plural(int(wrong.sum()), "neighbor")
            message = f"The batch lists {count} {problem}, such as {node} for {seed}."
            found.append(finding(code, message, node_type=node_type, nodes=neighbors[wrong]))

    object_to("phantom-edge", ~_is_reachable(graph, visits), "that no walk leads to")
    asked = None
    if seeds is not None:
        given = seeds if isinstance(seeds, dict) else {node_type: seeds}
        asked = read_request(graph, given, any_dtype=True).seeds.get(node_type, centers[:0])
        object_to("malformed-batch", ~np.isin(centers, asked), "of nodes that are no seeds")
        checked.append("only seeds have neighbors")
    if asked is not None and len(np.unique(asked)) < len(asked):  # each copy has its own walks
        checked.remove("no neighbor is repeated")
        return Report(found, checked=checked, unchecked=unchecked, subjects=["the neighbors"])
    repeats = np.ones(len(centers), bool)
    repeats[np.unique(pair_keys(centers, neighbors, 2**32), return_index=True)[1]] = False
    object_to("repeated-edge", repeats, "a second time")
    if fanouts is not None:
        most = next(iter(read_request(graph, fanouts=fanouts).hops[0].values()))
        too_many = (np.bincount(centers)[centers] > most) & (most >= 0)
        object_to("fanout-exceeded", too_many, f"of seeds that have more than {most}")
        checked.append("no seed has more neighbors than the fanout")
    return Report(found, checked=checked, unchecked=unchecked, subjects=["the neighbors"])


def _is_reachable(graph: Graph, visits: Visits) -> Array:
    """Two nodes of one strong component reach each other. Only the other pairs are searched."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    types = graph.node_types
    first = sum(graph.node_sets[t].count for t in types[: types.index(visits.node_type)])
    centers, neighbors = visits.centers + first, visits.neighbors + first
    matrix = graph.to_homogeneous().to_scipy().tocsr()
    components = connected_components(matrix, connection="strong")[1]
    reached = components[centers] == components[neighbors]
    for center in np.unique(centers[~reached]):
        own = centers == center
        reached[own] = np.isin(neighbors[own], breadth_first_order(matrix, center)[0])
    return reached
