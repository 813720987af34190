"""GraphLearn. Its layers are read as plain arrays, and its tables by ``io.graphlearn``."""

from workbench.engine.conventions import Alias, Convention
from workbench.engine.known_bugs import KnownBug, Releases
from workbench.findings import Fix
from workbench.registry import Framework

_CONVENTION = Convention(
    "graphlearn",
    "GraphLearn",
    direction="out",
    expands="cells",
    replace=True,
    cycles=True,
    default_id=0,
    topk_needs_weights=False,
    typed_fanout="one",
    keeps_targets=True,
    strict_negatives=False,
    aliases={
        "random": Alias("uniform", replace=True),
        "random_without_replacement": Alias("uniform", replace=False),
        "edge_weight": Alias("weighted", replace=True),
        "in_degree": Alias("degree", replace=True),
        "full": Alias("topk", replace=False, sparse=True),
    },
)
_RELEASES = Releases("graph-learn", "graphlearn", "1.1", "1.1")
_BUGS = (
    KnownBug(
        _RELEASES,
        lambda _, request: request.strategy in ("weighted", "degree"),
        "GraphLearn's edge_weight never draws a node's last edge, and in_degree often does not.",
        "The workbench draws all of them.",
        (Fix("Sample uniformly", 'strategy="random"', {"strategy": "uniform"}),),
    ),
    KnownBug(
        _RELEASES,
        lambda _, request: request.seed_dtype not in (None, "int64"),
        "GraphLearn reads the bytes of any seed array as int64, so it samples other nodes.",
        "Nothing is raised.",
        (Fix("Make the seeds int64", 'seeds = seeds.astype("int64")', {"seed_dtype": "int64"}),),
    ),
)

FRAMEWORK = Framework("graphlearn", "GraphLearn", "graphlearn", parts=[_CONVENTION, *_BUGS])
