"""The graphs on which the engine is compared with a real framework."""

import numpy as np

import workbench as wb

NUM_NODES = 40
SEEDS = [3, 0, 39, 17, 8]
TYPES = [("item", "rev_buys", "user"), ("user", "buys", "item"), ("user", "follows", "user")]


def edges(random_state=0, count=130):
    """Return edges with a hub, a self-loop and a parallel edge. Node 39 is isolated."""
    random = np.random.default_rng(random_state)
    src, dst = random.integers(0, NUM_NODES - 1, (2, count))
    dst[:12] = 3
    src[12:16], dst[12:16] = [8, 5, 5, 38], [8, 17, 17, 0]
    return src, dst


SRC, DST = edges()
WEIGHTS = np.random.default_rng(1).choice([0.0, 1.0, 2.5], len(SRC))
TIMES = np.random.default_rng(2).integers(0, 6, len(SRC))
GRAPH = wb.Graph.from_edges(SRC, DST, num_nodes=NUM_NODES, weights=WEIGHTS, times=TIMES)

TYPED_EDGES = dict(zip(TYPES, [edges(3)[::-1], edges(3), edges(4)], strict=True))
COUNTS = {"item": NUM_NODES, "user": NUM_NODES}
TYPED = wb.Graph.from_edges(TYPED_EDGES, num_nodes=COUNTS)

# Every edge is followed by its reverse half the list later, and no pair stands twice.
_PAIRS = np.unique(np.sort([SRC, DST], axis=0)[:, SRC != DST], axis=1)
BOTH_SRC, BOTH_DST = np.concatenate([_PAIRS, _PAIRS[::-1]], axis=1)
UNDIRECTED = wb.Graph.from_edges(BOTH_SRC, BOTH_DST, num_nodes=NUM_NODES)
TARGET_IDS = np.array([0, 9, 30, 31, 200])
TARGETS = BOTH_SRC[TARGET_IDS], BOTH_DST[TARGET_IDS]


def rows(*columns):
    """Return parallel columns as sorted tuples, to compare them whatever their order."""
    return sorted(zip(*(np.asarray(column).tolist() for column in columns), strict=True))


def triples(hop):
    return rows(hop.src, hop.dst, hop.edge_ids)


def counts(hop):
    return hop.sparse_nodes.offsets.tolist()


def warns(*arguments, **options):
    return "known-framework-bug" in wb.sample(*arguments, **options).report.codes
