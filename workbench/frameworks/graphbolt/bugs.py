"""What GraphBolt's samplers get silently wrong."""

from workbench.findings import Fix
from workbench.sampling.known_bugs import KnownBug

_BY_TYPE = "fanouts = [torch.full((len(graph.edge_type_to_id),), k) for k in fanouts]"
_TYPED = "gb.from_dglgraph(g, is_homogeneous=False)"

SHARED_FANOUT = KnownBug(
    "DGL 2.3.0",
    lambda graph, request: len(graph.edge_types) > 1 and int in map(type, request.fanouts),
    "With one fanout for all edge types, GraphBolt gives a few rows another row's edges.",
    "Nothing is raised.",
    (Fix("Give each edge type its own fanout", _BY_TYPE),),
)
CROSSED_TIMES = KnownBug(
    "DGL 2.3.0",
    lambda *_: True,
    "On a graph without types, GraphBolt bounds the ends of a link by other links' times.",
    "It lists the ends pair by pair, but their times column by column.",
    (Fix("Give the graph and the seeds an edge type", _TYPED),),
)
