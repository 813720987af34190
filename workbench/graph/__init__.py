"""Immutable typed graphs, the rules for their ids, and views of their nodes and edges."""

from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ragged import SparseEdges, SparseNodes

__all__ = ["Edges", "Graph", "Nodes", "SparseEdges", "SparseNodes"]
