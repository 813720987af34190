"""Whatever the engine draws is right, in every form. Edited, it is judged as a loop would."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb

LIKES = ["default", "dgl", "graphbolt", "pyg", "graphlearn"]
BUYS, REV, KNOWS = ("u", "buys", "i"), ("i", "rev_buys", "u"), ("u", "knows", "u")

FORMS = {
    "pairs": lambda hop: (hop.src, hop.dst),
    "triples": lambda hop: (hop.src, hop.dst, hop.edge_ids),
    "nodes": lambda hop: hop.nodes,
    "edges": lambda hop: hop.edges,
    "padded": lambda hop: hop.nodes.ids,
    "sparse": lambda hop: hop.sparse_nodes,
}


def written(sample, form):
    if form == "sample":
        return sample
    return [{t: FORMS[form](hop[t]) for t in hop} for hop in sample.hops]


def random_request(state, types):
    """A small graph with hubs, loops, parallel edges and zero weights, and a draw from it."""
    rng = np.random.default_rng(state)
    sizes = {t: int(rng.integers(0, 30)) for t in types}
    graph = wb.Graph.from_edges(
        {t: rng.integers(0, 7, (2, size)) for t, size in sizes.items()},
        num_nodes={end: 8 for t in types for end in t[::2]},
        weights={t: rng.integers(0, 3, size) for t, size in sizes.items()},
        times={t: rng.integers(0, 6, size) for t, size in sizes.items()},
    )
    seeds = {types[0][0]: rng.integers(0, 8, rng.integers(1, 5))}
    options = {
        "fanouts": rng.integers(-1, 4, rng.integers(1, 4)).tolist(),
        "strategy": str(rng.choice(["uniform", "weighted", "degree", "topk", "recent"])),
        "replace": bool(rng.integers(2)),
        "direction": str(rng.choice(["in", "out"])),
    }
    if rng.random() < 0.3:
        options["seed_times"] = {t: rng.integers(0, 7, len(ids)) for t, ids in seeds.items()}
    if rng.random() < 0.3:
        options["exclude"] = {types[0]: tuple(rng.integers(0, 7, (2, 8)))}
    return graph, seeds, options


@pytest.mark.parametrize("form", ["sample", *FORMS])
@settings(max_examples=100)
@given(state=st.integers(0, 10**6), like=st.sampled_from(LIKES), typed=st.booleans())
def test_the_engines_draws_are_clean(form, state, like, typed):
    types = [BUYS, REV, KNOWS] if typed and like != "graphlearn" else [KNOWS]
    graph, seeds, options = random_request(state, types)
    sample = wb.sample(graph, seeds, like=like, backend="numpy", **options)
    report = wb.audit(graph, written(sample, form), seeds=seeds, like=like, **options)
    assert report.ok, (report, like, seeds, options)


@pytest.mark.parametrize("with_fanouts", [True, False])
def test_what_the_real_graphlearn_returned_is_clean(with_fanouts):
    recorded = json.loads((Path(__file__).parents[2] / "engine/graphlearn.json").read_text())
    graph = wb.Graph.from_edges(**recorded["graph"])
    for case in recorded["cases"]:
        layers = [{n: np.array(v) for n, (_, v) in hop["nodes"].items()} for hop in case["hops"]]
        asked = {"seeds": case["seeds"], "strategy": case["strategy"], "like": "graphlearn"}
        fanouts = case["fanouts"] if with_fanouts else None
        report = wb.audit(graph, [SimpleNamespace(**n) for n in layers], fanouts=fanouts, **asked)
        assert report.ok, (case["strategy"], report)


def is_right(graph, hops, seeds, fanouts, like, replace):
    """The rules, one row at a time."""
    met, frontier = set(seeds), set(seeds)
    for (src, dst), fanout in zip(hops, fanouts, strict=True):
        if not set(dst) <= frontier:
            return False
        for node in frontier:
            row = Counter(u for u, v in zip(src, dst, strict=True) if v == node)
            edges = Counter(graph.neighbors(node).tolist())
            due = fanout * bool(edges) if replace else min(fanout, edges.total())
            if row.total() != due or not (set(row) <= set(edges) if replace else row <= edges):
                return False
        frontier = set(src) - met if like == "pyg" else met | set(src)
        met |= set(src)
    return True


@settings(max_examples=300)
@given(state=st.integers(0, 10**6), like=st.sampled_from(["default", "pyg"]), replace=st.booleans())
def test_an_edited_batch_is_judged_by_the_rules(state, like, replace):
    rng = np.random.default_rng(state)
    graph = wb.Graph.from_edges(*rng.integers(0, 7, (2, 20)), num_nodes=8)
    asked = {"seeds": rng.permutation(8)[:2].tolist(), "fanouts": rng.integers(1, 4, 2).tolist()}
    asked |= {"like": like, "replace": replace}
    sample = wb.sample(graph, **asked, backend="numpy")
    edges = [np.c_[hop.src, hop.dst].tolist() for hop in sample.hops]
    hop = edges[rng.integers(2)]
    _, dst = (
        hop.pop(rng.integers(len(hop))) if hop and rng.random() < 0.7 else rng.integers(8, size=2)
    )
    if rng.random() < 0.8:
        hop.append([rng.integers(8), dst])
    hops = [tuple(np.array(pairs, int).reshape(-1, 2).T.tolist()) for pairs in edges]
    report = wb.audit(graph, hops, **asked)
    assert report.ok == is_right(graph, hops, **asked), report
