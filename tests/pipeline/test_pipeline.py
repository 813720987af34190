import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.support import refused
from workbench import Pipeline
from workbench.graph.randomness import Purpose, stream

KARATE = wb.example("karate")


def lists(batches):
    return [np.asarray(batch).tolist() for batch in batches]


@given(st.integers(0, 40), st.integers(1, 9), st.booleans(), st.integers(0, 2**64 - 1))
def test_an_epoch_holds_each_seed_once(count, size, drop_last, state):
    pipe = Pipeline.from_seeds(range(count)).shuffle(state).batch(size, drop_last=drop_last)
    batches = lists(pipe)
    seen = list(itertools.chain(*batches))
    assert len(batches) == len(pipe)
    assert len(set(seen)) == len(seen) == (count - count % size if drop_last else count)
    assert all(len(batch) == size for batch in batches[:-1])
    assert wb.trace(pipe).report.codes == set()


def test_epochs_differ_and_the_same_code_gives_the_same_epochs():
    def build():
        return Pipeline.from_seeds(range(20)).shuffle(3).batch(8)

    pipe, twin = build(), build()
    wb.trace(twin)
    epochs = [lists(pipe), lists(pipe)]
    assert epochs[0] != epochs[1]
    assert epochs == [lists(twin), lists(twin)] == [lists(pipe.epoch(n)) for n in (0, 1)]
    assert epochs[0] == lists(pickle.loads(pickle.dumps(build())))


def test_a_shuffle_gives_one_order_wherever_it_stands():
    seeds = Pipeline.from_seeds(range(30))
    assert lists(seeds.shuffle(1)) == lists(seeds.cast("int8").shuffle(1))


def test_an_endless_source_can_be_shuffled():
    first = lists(itertools.islice(Pipeline.from_source(itertools.count).shuffle(), 50))
    assert len(set(first)) == 50 and first != sorted(first)


def test_it_is_lazy_and_immutable():
    ids, calls = np.arange(4), []
    seeds = Pipeline.from_seeds(ids)
    mapped = seeds.batch(2).map(lambda batch: calls.append(batch) or batch)
    ids[:] = 9
    assert "map(lambda)" in repr(mapped) and not calls
    next(iter(mapped))
    assert len(calls) == 1
    assert lists(seeds) == [0, 1, 2, 3]


def pairs():
    yield from [(1, 0.5), (2, 1.5)]


@pytest.mark.parametrize(
    "source",
    [
        [(1, 0.5), (2, 1.5)],
        [[1, 0.5], [2, 1.5]],
        np.array([[1, 0.5], [2, 1.5]]),
        [{"y": 0.5, "x": 1}, {"x": 2, "y": 1.5, "unused": 0}],
        {"y": [0.5, 1.5], "x": [1, 2]},
        pd.DataFrame({"x": [1, 2], "y": [0.5, 1.5]}, index=[7, 3]),
        pairs,
    ],
)
def test_sources_with_named_columns(source):
    pipe = Pipeline.from_source(source, column_names=["x", "y"]).batch(2)
    for _ in range(2):
        ((x, y),) = (row,) = list(pipe)
        assert lists([x, y]) == lists([row["x"], dict(row)["y"]]) == [[1, 2], [0.5, 1.5]]


def test_map():
    pipe = Pipeline.from_source({"x": [1], "y": [10]})

    def only(mapped):
        return {name: int(value) for name, value in dict(next(iter(mapped))).items()}

    assert only(pipe.map(lambda x, y: (y, x))) == {"x": 10, "y": 1}
    assert only(pipe.map(lambda x: -x, columns="x")) == {"x": -1, "y": 10}
    assert only(pipe.map(lambda row: {"a": row["y"], "b": 0})) == {"a": 10, "b": 0}
    assert only(pipe.map(np.negative, columns="x", column_names="z")) == {"y": 10, "z": -1}
    assert lists(pipe.map(lambda x, y: x + y)) == [11]
    refused("column-mismatch", list, pipe.map(abs, columns="z"))


def test_cast_takes_the_columns_of_its_kind():
    pipe = Pipeline.from_source({"id": [1], "x": [0.5]})
    dtypes = [[v.dtype.name for v in next(iter(pipe.cast(d)))] for d in ("int8", np.float32)]
    assert dtypes == [["int8", "float64"], ["int64", "float32"]]
    refused("column-mismatch", list, Pipeline.from_source(["text"]).cast("int8"))


@pytest.mark.parametrize(
    ("values", "dtype", "code"),
    [
        ([2**31], "int32", "id-overflow"),
        ([-1], "uint8", "id-overflow"),
        ([2**24 + 1], "float32", "id-precision-loss"),
        (np.float32([2**24]), "int64", "id-precision-loss"),
        ([1.5], "int64", "id-not-integer"),
    ],
)
def test_a_cast_is_exact_or_refused(values, dtype, code):
    found = refused(code, list, Pipeline.from_source(values).batch(1).cast(dtype))
    assert ".cast(dtype)" in found.evidence.source.text


def test_one_float_in_a_batch_does_not_round_the_ids_beside_it():
    refused("id-precision-loss", list, Pipeline.from_source([2**53 + 1, 0.0]).batch(2))
    assert lists(Pipeline.from_source([1, 0.5]).batch(2)) == [[1, 0.5]]


def test_each_batch_of_each_epoch_has_its_own_random_state():
    pipe = Pipeline.from_seeds([33, 33]).batch(1).sample(KARATE, [5], random_state=7)
    drawn = [[sample.hops[0].src.tolist() for sample in pipe] for _ in range(2)]
    for epoch, batch in itertools.product(range(2), repeat=2):
        state = stream(7, Purpose.BATCH, epoch, batch)
        expected = wb.sample(KARATE, [33], [5], random_state=state)
        assert drawn[epoch][batch] == expected.hops[0].src.tolist()
    assert len({tuple(ids) for ids in itertools.chain(*drawn)}) == 4


def test_other_columns_stay_beside_the_sample():
    graph = wb.Graph.from_edges([1, 2], [0, 0], times=[1, 5])
    rows = Pipeline.from_source({"label": [7, 8], "node": [0, 0], "at": [2, 9]}).batch(2)
    ((sample, label),) = rows.sample(graph, [-1], column="node", seed_times="at")
    assert (sample.hops[0].sparse_nodes.offsets.tolist(), label.tolist()) == ([1, 2], [7, 8])


def test_seeds_by_type():
    graph = wb.Graph.from_edges({("user", "buys", "item"): ([0, 1], [2, 2])})
    (sample,) = Pipeline.from_seeds({"item": [2], "user": [1]}).batch(2).sample(graph, [-1])
    assert lists(sample.request.seeds[t] for t in ("item", "user")) == [[2], [1]]
    assert sample.num_edges == 2


def test_traversals():
    nodes = Pipeline.from_seeds(KARATE.node_batches(10, order="shuffle"))
    first, second = lists(nodes), lists(nodes)
    assert first == lists(KARATE.node_batches(10, order="shuffle")) != second
    assert sorted(itertools.chain(*second)) == list(range(34))
    assert next(iter(nodes.cast("int16"))).ids.dtype == "int16"
    links = next(iter(Pipeline.from_source(KARATE.edge_batches(3)).sample(KARATE, [2]))).links
    assert lists([links.src, links.dst]) == [side[:3].tolist() for side in KARATE.edges()]


def test_a_failing_loop_raises_the_finding_from_the_original_exception():
    with pytest.raises(wb.WorkbenchError) as caught:
        list(Pipeline.from_seeds([1, 0]).map(lambda n: 1 // int(n)).batch(2))
    assert caught.value.report["stage-failed"].evidence.rows == (1,)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_an_empty_second_epoch_is_refused():
    pipe = Pipeline.from_source(n for n in range(3))
    assert lists(pipe) == [0, 1, 2]
    refused("exhausted-source", list, pipe)


@pytest.mark.parametrize(
    "call",
    [
        lambda pipe: pipe.batch(0),
        lambda pipe: pipe.shuffle(-1),
        lambda pipe: pipe.cast("text"),
        lambda pipe: pipe.map(3),
        lambda pipe: pipe.zip([1]),
        lambda pipe: pipe.from_source(3),
        lambda pipe: pipe.from_source("path.csv"),
        lambda pipe: pipe.from_source({"a": [1], "b": []}),
        lambda pipe: pipe.from_source([1], column_names=["a", "a"]),
        lambda pipe: wb.trace(pipe, like="mindspor"),
        lambda pipe: wb.trace(pipe, batches=0),
    ],
)
def test_bad_arguments(call):
    refused("invalid-argument", call, Pipeline.from_seeds([1]))
