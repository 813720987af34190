"""Immutable typed graphs, the rules for their ids, and views of their nodes and edges."""
