"""A digest of everything in a graph that a draw depends on."""

import hashlib
from functools import partial

import numpy as np

from workbench.graph.core import Graph
from workbench.graph.sets import EdgeSet


def fingerprint(graph: Graph) -> str:
    """Return a short digest of the types, sizes, edges, weights and times. Saved files hold it."""
    nodes = [(nodes.type, nodes.count) for nodes in graph.node_sets.values()]
    edges = [e.derived("digest", partial(_digest, e)) for e in graph.edge_sets.values()]
    return hashlib.sha256(repr((nodes, edges)).encode()).hexdigest()[:32]


def _digest(edges: EdgeSet) -> str:
    digest = hashlib.sha256(repr(tuple(edges.type)).encode())
    for array in (edges.src, edges.dst, edges.weights, edges.times):
        digest.update(b"-" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
