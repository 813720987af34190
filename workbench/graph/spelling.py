"""Nodes and edges as a message spells them."""

from workbench.graph import Graph
from workbench.graph.types import PLAIN_EDGE, EdgeType


def spell_node(graph: Graph, node_type: str, node: int) -> str:
    """Where nodes have names, a bare id would be taken for one."""
    names = graph.node_sets[node_type].names
    return str(node) if names is None else f"{names[node]} (id {node})"


def spell_edge(graph: Graph, edge_type: EdgeType, src: int, dst: int) -> str:
    ends = spell_node(graph, edge_type.src, src), spell_node(graph, edge_type.dst, dst)
    return spell_pair(edge_type, *ends)


def spell_pair(edge_type: EdgeType, src: object, dst: object) -> str:
    """
    >>> spell_pair(PLAIN_EDGE, 1, 0), spell_pair(EdgeType("user", "buys", "item"), 1, 0)
    ('1→0', 'user 1→item 0 (buys)')
    """
    if edge_type == PLAIN_EDGE:
        return f"{src}→{dst}"
    if edge_type.src == edge_type.dst:
        return f"{src}→{dst} ({edge_type.relation})"
    return f"{edge_type.src} {src}→{edge_type.dst} {dst} ({edge_type.relation})"
