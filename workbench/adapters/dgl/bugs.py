"""What DGL's ``NeighborSampler`` gets silently wrong."""

from workbench.engine.known_bugs import KnownBug, Releases
from workbench.findings import Fix

_FUSED = Releases("DGL", "dgl", "1.1.2", "2.3")
_UNFUSED = Fix("Turn the fused sampler off", "NeighborSampler(..., fused=False)")
DROP_IN = Fix(
    "Use DGL's sampler on the workbench's engine", "from workbench.dgl import NeighborSampler"
)
_INT64 = {"id_dtype": "int64", "seed_dtype": "int64"}

FUSED_INT32 = KnownBug(
    _FUSED,
    lambda graph, request: graph.id_dtype == "int32" and request.sampler.get("fused", True),
    "On an int32 graph, DGL's fused sampler returns wrong edges from the second batch on.",
    "Nothing is raised. It is the default sampler; DGL 2 uses it only with no workers and "
    "two or more threads.",
    (
        Fix("Make both int64", "graph, seeds = graph.long(), seeds.long()", _INT64),
        _UNFUSED,
        DROP_IN,
    ),
)
OUT_EDGES = KnownBug(
    Releases("DGL", "dgl", "1.1", "2.3"),
    lambda _, request: request.sampler.get("edge_dir", request.direction) == "out",
    'DGL\'s NeighborSampler(edge_dir="out") returns invalid blocks.',
    "It builds each block as if in-edges had been drawn.",
    (Fix("Sample the in-edges of the reversed graph", "graph = dgl.reverse(graph)"), DROP_IN),
)
FUSED_ZERO = KnownBug(
    _FUSED,
    lambda _, request: (
        request.sampler.get("fused", True) and any(0 in hop.values() for hop in request.hops)
    ),
    "DGL's fused sampler returns an invalid block for a fanout of 0.",
    "Nothing is raised.",
    (_UNFUSED, DROP_IN),
)


FUSED_NO_EDGES = KnownBug(
    _FUSED,
    lambda graph, request: (
        request.sampler.get("fused", True)
        and request.seeds
        and not any(edge_type.dst in request.seeds for edge_type in graph.edge_types)
    ),
    "Where no edge type leads to the seeds, DGL's fused sampler leaves them out of the sources.",
    "Nothing is raised.",
    (Fix("Add the reverse edge types", "graph = dgl.AddReverse()(graph)"),),
    explains=("malformed-batch",),
)
