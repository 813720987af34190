import itertools
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench import Pipeline

KARATE = wb.example("karate")


def seeds(count=10):
    return Pipeline.from_seeds(np.arange(count))


def only(pipe, code, **options):
    report = wb.trace(pipe, **options).report
    assert [found.code for found in report] == [code]
    assert json.dumps(report[0].to_dict())
    return report[0]


def clean(pipe, **options):
    return wb.trace(pipe, **options).report.codes == set()


def test_every_stage_shows_its_columns_and_where_a_dtype_changes():
    labels = Pipeline.from_source(np.ones((34, 2)), column_names="y").batch(8)
    pipe = seeds(34).shuffle(0).batch(8).cast("int32").zip(labels)
    traced = wb.trace(pipe.sample(KARATE.astype("int32"), [2]))
    assert traced.report.codes == set()
    columns = {stage.name: stage.columns for stage in traced.stages}
    assert [c[:3] for c in columns["zip"]] == [("seeds", "int32", (8,)), ("y", "float64", (8, 2))]
    assert [s.name for s in traced.stages if any(c.was for c in s.columns)] == ["cast"]
    assert "seeds: int64 → int32 (8,)" in repr(traced)


def test_only_a_few_batches_run():
    read = []
    pipe = Pipeline.from_source(itertools.count).map(lambda n: read.append(n) or n).batch(4)
    assert "the rest of the epoch" in wb.trace(pipe, batches=3).report.unchecked
    assert len(read) == 12
    late = seeds(500).map(lambda n: 1 // int(499 - n)).batch(4)
    assert clean(late)
    assert only(late, "stage-failed", batches=-1).evidence.rows == (499,)


# discarded-stage


def test_a_discarded_stage_names_its_line_and_its_fix():
    train = seeds()
    train.shuffle(0).batch(
        32,
    )
    found = only(train, "discarded-stage")
    assert found.evidence.source.text == "train.shuffle(0).batch("
    assert found.fixes[0].code == "train = train.shuffle(0).batch(32)"
    assert [stage.role for stage in wb.trace(train).stages] == ["main", "discarded", "discarded"]


def test_a_stage_is_discarded_through_a_function_or_an_attribute():
    def prepare(data):
        return data.batch(2)

    class Job:
        data = seeds()

    Job.data.shuffle(0)
    assert only(Job.data.batch(2), "discarded-stage").fixes[0].code.startswith("Job.data = Job")
    ds = seeds()
    prepare(ds)
    assert only(ds, "discarded-stage").fixes[0].code == "ds = prepare(ds)"


def test_a_discarded_stage_is_found_where_there_is_no_source():
    scope = {"ds": seeds()}
    exec("x = 1\nds.batch(32)", scope)
    found = only(scope["ds"], "discarded-stage")
    assert (found.evidence.source.line, found.fixes[0].code) == (2, "ds = ds.batch(32)")


def test_a_stage_that_was_used_or_assigned_is_not_discarded():
    ds = seeds()
    for _ in ds.shuffle(0).batch(2):
        pass
    assert len(ds.batch(3)) == 4
    wb.trace(ds.batch(4))
    batched = ds.batch(5)
    batched = ds.batch(6)
    assert clean(ds) and clean(batched)


def test_a_stage_made_by_compiled_code_is_not_discarded():
    base, out, by_size = seeds(), [], {}
    out.extend(map(base.batch, [2, 4]))
    out.extend(map(lambda size: base.batch(size), [2]))  # noqa: C417
    out.extend(base.shuffle(state) for state in range(2))
    by_size.update(zip([2], map(partial(base.batch, drop_last=True), [2]), strict=True))
    [4, 2].sort(key=lambda size: len(base.batch(size)))
    assert len(out) == 5 and "discarded-stage" not in wb.trace(base).report.codes


def test_a_stage_is_discarded_however_it_is_called():
    def logged(function):
        return lambda *args: function(*args)

    prepare = logged(lambda data: data.batch(2))
    first, second, third, options = seeds(), seeds(), seeds(), {"size": 2}
    prepare(first)
    second.batch(**options)
    (third.shuffle(0)
        .batch(len([1, 2]), drop_last=True))  # fmt: skip
    assert all(only(ds, "discarded-stage") for ds in (first, second, third))


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
for cell in ("import workbench as wb; ds = wb.Pipeline.from_seeds([1])", "%pwd\\nds.batch(32)"):
    shell.run_cell(cell, store_history=True).raise_error()
found = shell.ev("wb.trace(ds).report['discarded-stage']")
print(tuple(found.evidence.source), found.fixes[0].code)
"""


def test_the_last_line_of_a_notebook_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, check=True)
    assert b"('Cell In[2]', 2, 'ds.batch(32)') ds = ds.batch(32)" in done.stdout


# multiple-consumers and batched-twice


def test_a_fork_is_a_note_but_mindspore_refuses_it():
    ds = seeds()
    assert only(ds.zip(ds), "multiple-consumers").severity == "note"
    ds = seeds()
    left, right = ds.shuffle(1), ds.cast("int32")
    found = only(left.zip(right), "multiple-consumers", like="mindspore")
    assert found.severity == "error" and "not a tree" in found.evidence.quote[1]
    assert "shuffle(1)" in found.message and 'cast("int32")' in found.message
    assert clean(seeds().zip(seeds()), like="mindspore")


def test_mindspore_counts_consumers_that_are_gone_but_not_those_of_the_output():
    ds = seeds()
    for _ in range(2):
        batched = ds.batch(2)
    only(batched, "multiple-consumers", like="mindspore")
    assert clean(batched) and clean(ds, like="mindspore")


def test_batched_twice():
    ds = seeds(8)
    for _ in range(2):
        ds = ds.batch(2).cast("int32")
    found = only(ds, "batched-twice")
    assert "(2, 2)" in found.message and len(found.evidence.details["stages"]) == 2
    only(Pipeline.from_seeds(KARATE.node_batches(17)).batch(2), "batched-twice")


# Faults in the rows


@pytest.mark.parametrize("source", [[[1, 2], [3]], [((1, 2),), ((3,),)]])
def test_a_ragged_batch(source):
    rows = Pipeline.from_source(source, column_names=["x"])
    found = only(rows.batch(2), "ragged-batch")
    assert found.evidence.rows == (0, 1) and "(2,) and (1,)" in found.message
    assert clean(rows.batch(1))


@pytest.mark.parametrize("source", [[(1, 2)], [[1, 2]], np.ones((1, 2)), lambda: iter([(1, 2)])])
def test_a_column_mismatch(source):
    found = only(Pipeline.from_source(source, column_names=["a", "b", "c"]), "column-mismatch")
    assert (found.evidence.details["names"], found.evidence.details["values"]) == (3, 2)
    assert clean(Pipeline.from_source(source, column_names=["a", "b"]))


class Unlabelled:
    labels = None

    def __len__(self):
        return 9

    def __getitem__(self, index):
        return index, self.labels[index] if index == 4 else 0


def test_a_failed_stage_gives_the_row_and_the_original_exception():
    found = only(Pipeline.from_source(Unlabelled()).shuffle(0).batch(2), "stage-failed")
    assert found.evidence.rows == (4,)
    assert "from_source" in found.message and "TypeError: 'NoneType'" in found.message
    assert "self.labels[index]" in found.cause
    assert "'column_1' is None" in only([(1, 0), (2, None)], "stage-failed").message


# exhausted-source


class Counter:
    def __init__(self, count):
        self.count, self.position = count, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.position == self.count:
            raise StopIteration
        self.position += 1
        return self.position - 1


class Rewinding(Counter):
    def __iter__(self):
        self.position = 0
        return self


class Wrapper:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        yield from self.rows


ONE_SHOT = [
    lambda count: (n for n in range(count)),
    lambda count: map(int, range(count)),
    Counter,
    lambda count: Wrapper(n for n in range(count)),
]


@pytest.mark.parametrize("make", ONE_SHOT)
def test_a_one_shot_source_is_reported_and_its_rows_are_not_lost(make):
    pipe = Pipeline.from_source(make(3))
    for _ in range(2):
        found = only(pipe, "exhausted-source")
        assert "3, then 0" in found.message and "used up 3 rows" in found.cause
    assert list(pipe) == [0, 1, 2]
    refused("exhausted-source", list, pipe)


@pytest.mark.parametrize("make", ONE_SHOT)
def test_a_one_shot_source_longer_than_the_trace(make):
    pipe = Pipeline.from_source(make(900)).batch(2)
    only(pipe, "exhausted-source")
    assert np.concatenate(list(pipe)).tolist() == list(range(900))


@pytest.mark.parametrize("make", [Rewinding, *ONE_SHOT[2:]])
def test_an_iterator_too_long_to_tell_loses_no_row_either(make):
    pipe = Pipeline.from_source(make(5000)).batch(100)
    report = wb.trace(pipe).report
    assert "whether the source starts again" in report.unchecked and not len(report)
    assert np.concatenate(list(pipe)).tolist() == list(range(5000))


@pytest.mark.parametrize("source", [Rewinding(3), Wrapper([0, 1, 2]), {0, 1, 2}])
def test_sources_that_start_again(source):
    pipe = Pipeline.from_source(source)
    assert clean(pipe)
    assert list(pipe) == list(pipe) == [0, 1, 2]


def test_a_generator_that_fails_in_the_trace_fails_in_the_loop_too():
    pipe = Pipeline.from_source(1 // n for n in (1, 0))
    only(pipe, "stage-failed")
    refused("stage-failed", list, pipe)


# epoch-coverage


def test_an_uneven_zip_loses_seeds():
    pipe = Pipeline.from_seeds([10, 20, 30]).zip(Pipeline.from_source([0, 1]))
    assert only(pipe, "epoch-coverage").evidence.nodes == (30,)
    assert clean(seeds().zip(Pipeline.from_source(itertools.count)))


def test_a_function_that_loses_or_repeats_seeds():
    found = only(seeds().batch(5).map(lambda ids: ids[:-1]), "epoch-coverage")
    assert found.evidence.details["lost"] == [4, 9]
    stuck = seeds(4).batch(2).map(lambda ids: ids[[0, 0]]).sample(KARATE, [1])
    assert only(stuck, "epoch-coverage").evidence.details["repeated"] == [0, 2]


def test_lookups_and_drop_last_are_no_fault():
    assert clean(seeds().batch(10).map(lambda ids: ids % 3))
    assert clean(seeds().batch(4, drop_last=True).map(lambda ids: ids + 1).sample(KARATE, [1]))


def test_a_source_shorter_than_its_length():
    class Short(Wrapper):
        def __len__(self):
            return 3

    only(Short([1, 2]), "epoch-coverage")
    assert clean(Short([1, 2, 3]))


def test_seeds_given_twice():
    assert only(Pipeline.from_seeds([8, 1, 8]).batch(2), "duplicate-seeds").evidence.nodes == (8,)


# The sample stage


def test_the_dtype_clash_is_the_finding_that_sample_makes():
    graph = KARATE.astype("int32")
    expected = refused("id-dtype-mismatch", wb.sample, graph, np.arange(4), [2], like="dgl")
    for pipe, like in [
        (seeds().batch(4).sample(graph, [2], like="dgl"), None),
        (seeds().batch(4).sample(graph, [2]), "dgl"),
    ]:
        found = only(pipe, "id-dtype-mismatch", like=like)
        assert (found.message, found.fixes) == (expected.message, expected.fixes)
    only(seeds().batch(4).cast("int32").sample(graph, [2], like="dgl"), "known-framework-bug")


def test_a_bad_seed_is_found_however_late_it_comes():
    only(Pipeline.from_seeds([*range(34), 99]).batch(1).sample(KARATE, [1]), "id-out-of-range")
    only(seeds(200).batch(1).cast("int8"), "id-overflow")


def test_the_stage_that_widened_the_seeds_is_named():
    pipe = seeds().batch(4).cast("int32").map(np.int64).sample(KARATE.astype("int32"), [2])
    assert "map(int64)" in only(pipe, "id-dtype-mismatch", like="dgl").cause


def test_a_list_of_seeds_takes_the_dtype_of_the_graph_except_like_dgl():
    def pipe(like):
        return Pipeline.from_seeds([0, 1]).batch(2).sample(KARATE.astype("int32"), [2], like=like)

    assert clean(pipe(None)) and clean(pipe("graphbolt"))
    only(pipe("dgl"), "id-dtype-mismatch")
