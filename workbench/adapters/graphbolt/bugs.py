"""What GraphBolt's samplers get silently wrong."""

from workbench.engine.known_bugs import KnownBug, Releases
from workbench.findings import Fix

_BY_TYPE = "fanouts = [torch.full((len(graph.edge_type_to_id),), k) for k in fanouts]"
_TYPED = "gb.from_dglgraph(g, is_homogeneous=False)"

SHARED_FANOUT = KnownBug(
    Releases("DGL", "dgl", "2.2", "2.3"),
    lambda _, request: any(map(request.shares_fanout, range(len(request.fanouts)))),
    "With one fanout for all edge types, GraphBolt gives a few rows another row's edges.",
    "Nothing is raised.",
    (Fix("Give each edge type its own fanout", _BY_TYPE),),
)
CROSSED_TIMES = KnownBug(
    Releases("DGL", "dgl", "2.1", "2.3"),
    lambda _, request: request.sampler.get("timed_untyped_links"),
    "On a graph without types, GraphBolt bounds the ends of a link by other links' times.",
    "It lists the ends pair by pair, but their times column by column.",
    (Fix("Give the graph and the seeds an edge type", _TYPED),),
)
