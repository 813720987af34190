"""Where a draw runs. Every back end returns exactly the same batch."""

from workbench.graph.core import Graph
