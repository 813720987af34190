"""Inputs that a real framework gets silently wrong. The engine draws them right, and warns."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.findings import Diagnostic, Fix, finding
from workbench.graph import Graph
from workbench.sampling.request import Request


class KnownBug(NamedTuple):
    like: str
    version: str
    applies: Callable[[Graph, Request], bool]
    message: str
    cause: str
    fixes: tuple[Fix, ...]

    def finding(self) -> Diagnostic:
        return finding(
            "known-framework-bug",
            self.message,
            cause=f"{self.cause} Seen in {self.version}.",
            fixes=self.fixes,
            details={"like": self.like, "version": self.version},
        )


_UNFUSED = Fix("Turn the fused sampler off", "NeighborSampler(fanouts, fused=False)")

DGL_FUSED_INT32 = KnownBug(
    "dgl",
    "DGL 2.3.0",
    lambda graph, _: graph.id_dtype == "int32",
    "On an int32 graph, DGL's fused sampler returns wrong edges from the second batch on.",
    "Nothing is raised. It is the default sampler with no workers and two or more threads.",
    (
        Fix(
            "Make both int64",
            "graph, seeds = graph.long(), seeds.long()",
            {"id_dtype": "int64", "seed_dtype": "int64"},
        ),
        _UNFUSED,
    ),
)

KNOWN_BUGS = (
    DGL_FUSED_INT32,
    KnownBug(
        "dgl",
        "DGL 2.3.0",
        lambda _, request: request.direction == "out",
        'DGL\'s NeighborSampler(edge_dir="out") returns invalid blocks.',
        "It builds each block as if in-edges had been drawn.",
        (Fix("Sample the in-edges of the reversed graph", "graph = dgl.reverse(graph)"),),
    ),
    KnownBug(
        "dgl",
        "DGL 2.3.0",
        lambda _, request: any(0 in hop.values() for hop in request.hops),
        "DGL's fused sampler returns an invalid block for a fanout of 0.",
        "Nothing is raised.",
        (_UNFUSED,),
    ),
    KnownBug(
        "graphbolt",
        "DGL 2.3.0",
        lambda graph, request: (
            len(graph.edge_types) > 1 and any(isinstance(k, int) for k in request.fanouts)
        ),
        "With one fanout for all edge types, GraphBolt gives a few rows another row's edges.",
        "Nothing is raised.",
        (
            Fix(
                "Give each edge type its own fanout",
                "fanouts = [torch.full((len(graph.edge_type_to_id),), k) for k in fanouts]",
            ),
        ),
    ),
    KnownBug(
        "pyg",
        "pyg-lib 0.4.0",
        lambda _, request: request.seed_times is None and request.repeats_seeds,
        "A repeated seed makes pyg-lib shift the local ids of nearly every edge.",
        "The node list keeps the repeat, but the numbering does not.",
        (Fix("Drop the repeats", "input_nodes = input_nodes.unique()"),),
    ),
    KnownBug(
        "pyg",
        "PyG 2.7.0",
        lambda _, request: request.numpy_mask,
        "PyG reads a NumPy bool mask in input_nodes as the ids 0 and 1.",
        "Only a torch tensor is taken for a mask.",
        (Fix("Pass a tensor", "input_nodes = torch.from_numpy(mask)"),),
    ),
    KnownBug(
        "graphlearn",
        "graph-learn 1.1.0",
        lambda _, request: request.strategy in ("weighted", "degree"),
        "GraphLearn's edge_weight never draws a node's last edge, and in_degree often does not.",
        "The workbench draws all of them.",
        (Fix("Sample uniformly", 'strategy="random"', {"strategy": "uniform"}),),
    ),
    KnownBug(
        "graphlearn",
        "graph-learn 1.1.0",
        lambda _, request: request.seed_dtype not in (None, "int64"),
        "GraphLearn reads the bytes of any seed array as int64, so it samples other nodes.",
        "Nothing is raised.",
        (Fix("Make the seeds int64", 'seeds = seeds.astype("int64")', {"seed_dtype": "int64"}),),
    ),
)


def known_bugs(graph: Graph, request: Request) -> list[Diagnostic]:
    """Return a warning for each bug that this request would meet in its framework."""
    like = request.convention.name
    return [bug.finding() for bug in KNOWN_BUGS if bug.like == like and bug.applies(graph, request)]
