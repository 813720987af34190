"""Whatever the engine draws is right, and stays what it is wherever it is taken."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.engine.conventions import conventions
from workbench.engine.request import STRATEGIES
from workbench.engine.sample_file import encode

KNOWS, BUYS = ("u", "knows", "u"), ("u", "buys", "i")
TINY, SHOP = wb.example("tiny"), wb.example("shop")


@pytest.fixture(autouse=True)
def folder_for_a_scripts_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_sample(state, like):
    """Cross every keyword of ``sample`` and ``sample_links``, on a small and awkward graph."""
    rng, rules = np.random.default_rng(state), conventions()[like]

    def pick(*options):
        return options[rng.integers(len(options))]

    back = ("i", pick("rev_buys", "sold"), "u")
    types = pick([KNOWS], [("node", "edge", "node")], [BUYS, back, KNOWS])
    sizes, node_types = {t: pick(0, 12, 30, 30) for t in types}, {t[0] for t in types}
    graph = wb.Graph.from_edges(
        {t: rng.integers(0, 7, (2, size)) for t, size in sizes.items()},
        num_nodes=dict.fromkeys(sorted(node_types), 8),
        id_dtype=pick("int32", "int64"),
        weights={t: rng.integers(0, 3, size) for t, size in sizes.items()},
        times={t: rng.integers(0, 6, size) for t, size in sizes.items()},
        node_data={t: {"weight": rng.random(8)} for t in node_types},
    )
    fanouts = rng.integers(-1, 4, pick(1, 2, 3)).tolist()
    if rules.typed_fanout == "one":
        fanouts = [{pick(*types): fanout} for fanout in fanouts]
    elif pick(False, True):
        fanouts = [{t: pick(fanout, 1) for t in types} for fanout in fanouts]
    options = {"like": like, "strategy": pick(*STRATEGIES, *rules.aliases), "random_state": state}
    options |= {"replace": pick(None, False, True), "direction": pick(None, "in", "out")}
    pairs = {types[0]: tuple(rng.integers(0, 7, (2, 5)))}

    if pick(False, True):
        starts = pick(types[:1], types[::2])
        targets = {t: tuple(rng.integers(0, 8, (2, 2))) for t in starts}
        options["seed_times"] = pick(None, {t: rng.integers(0, 7, 2) for t in starts})
        options["exclude"] = pick(None, "none", "self", "reverse", pairs)
        options["negative_strategy"] = pick("uniform", "weighted")
        options["reverse_types"] = {"buys": back[1]} if back in types and pick(0, 1) else None
        strict = pick(False, True, None) if max(sizes.values()) < 30 else False
        return wb.sample_links(
            graph, targets, fanouts, negatives=pick(0, 2), strict=strict, **options
        )
    dtype = graph.id_dtype if rules.dtype_error else pick("int64", "int16", "uint32", "float64")
    seeds = {t: rng.integers(0, 8, pick(1, 4)).astype(dtype) for t in sorted(node_types)[::-1]}
    if pick(False, False, False, True):
        seeds = {t: np.isin(np.arange(8), ids) for t, ids in seeds.items()}
    elif pick(False, True):
        options["seed_times"] = {t: rng.integers(0, 7, len(ids)) for t, ids in seeds.items()}
    return wb.sample(graph, seeds, fanouts, exclude=pick(None, pairs), **options)


def contents(sample):
    """The request, the batch and the findings, as values that compare."""
    arrays = {}
    batch = dataclasses.replace(sample.batch, met=())
    encoded = encode([sample.request, batch, sample.report.diagnostics], arrays)
    return encoded, {name: array.tolist() for name, array in arrays.items()}


def run(script):
    exec(script, scope := {"print": repr})
    return scope["sample"]


@pytest.mark.parametrize("like", conventions())
@settings(max_examples=40)
@given(state=st.integers(0, 10**6))
def test_an_engine_sample_is_right_and_survives(like, state, tmp_path_factory):
    sample, folder = random_sample(state, like), tmp_path_factory.mktemp("saved")
    audited = wb.audit(sample.graph, sample)
    errors = {found.code for found in audited if found.severity == "error"}
    assert errors <= sample.report.codes & {"target-leak"}, audited  # kept on request, and said so

    sample.save(folder / "sample.npz")
    loaded = wb.load_sample(folder / "sample.npz", graph=sample.graph)
    assert contents(loaded) == contents(sample)
    assert list(wb.audit(sample.graph, loaded)) == list(audited)

    bench = wb.Workbench(loaded)
    assert "wb.sample" in bench.code() and contents(run(bench.code())) == contents(sample)
    bench.update()
    assert bench.sample is not loaded and contents(bench.sample) == contents(sample)
    bench.save(folder / "bench.json")
    assert contents(wb.Workbench.restore(folder / "bench.json").sample) == contents(sample)


FOREIGN = {
    "target-leak": (TINY, [([1], [0])], {"targets": ([1], [0])}),
    "held-out-leak": (TINY, [([1], [0])], {"held_out": ([0], [1])}),
    "false-negative": (TINY, [([1], [0])], {"negatives": ([2], [0])}),
    "phantom-edge": (TINY, [([9], [0])], {"seeds": [0], "fanouts": [1]}),
    "wrong-edge-id": (TINY, [([1, 2], [0, 0], [1, 0])], {}),
    "missing-seed": (TINY, [{0: [1]}], {"seeds": [0, 9]}),
    "future-edge": (TINY, [np.array([[2]])], {"seeds": [0], "seed_times": [4]}),
    "padding-collides": (TINY, [np.array([[0]])], {"seeds": [9], "like": "graphlearn"}),
    "not-top-ranked": (TINY, [{0: [3]}], {"strategy": "topk"}),
    "fanout-order": (
        SHOP,
        [{"buys": ([0], [1])}, {"buys": ([0, 2], [1, 1])}],
        {"seeds": {"item": [1]}, "fanouts": {"buys": [2, 1], "rev_buys": [0, 0]}},
    ),
}


@pytest.mark.parametrize("code", FOREIGN)
def test_a_foreign_batch_keeps_its_fault(code, tmp_path):
    graph, batch, keywords = FOREIGN[code]
    sample = wb.as_sample(graph, batch, **keywords)
    assert sample.report.codes == {code}
    sample.save(tmp_path / "batch.npz")
    loaded = wb.load_sample(tmp_path / "batch.npz", graph=graph)
    assert list(wb.audit(graph, loaded)) == list(sample.report)

    for bench in (wb.Workbench(sample), wb.Workbench(tmp_path / "batch.npz")):
        bench.save(tmp_path / "bench.json")
        for again in (run(bench.code()), wb.Workbench.restore(tmp_path / "bench.json").sample):
            assert again.report.codes == {code} and wb.compare(again, sample).same_edges


def test_the_script_of_a_small_bad_batch_stands_alone():
    bench = wb.Workbench(wb.as_sample(TINY, [([9], [0])], seeds=[0], fanouts=[1]))
    assert "batch = [([9], [0])]" in bench.code() and "load_sample" not in bench.code()
    bench.random_state = 1
    assert run(bench.code()).report.ok


def test_a_link_batch_keeps_its_targets_when_a_setting_changes():
    ours = wb.sample_links(TINY, ([1], [0]), [2], negatives=3)
    theirs = wb.as_sample(TINY, [{0: [2], 1: [7]}], targets=([1], [0]), negatives=([1], [9]))
    for sample, negatives in ((ours, 3), (theirs, 1)):
        bench = wb.Workbench(sample)
        bench.fanouts = [1, 1]
        links = bench.sample.links
        assert (links.src.tolist(), links.dst.tolist()) == ([1], [0])
        assert links.negatives.shape == (1, negatives)
    assert wb.Workbench(ours, seeds=[4]).sample.seeds.tolist() == [4]
