"""Each way to fork or break a pipeline: what the real MindSpore does, and what trace says."""

import mindspore as ms
import mindspore.dataset as md
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb

NOT_A_TREE = r"The data pipeline is not a tree \(i.e., one node has 2 consumers\)"


class Rows:
    def __init__(self, count=64, labelled=True):
        self.x = np.arange(count * 3, dtype=np.float32).reshape(count, 3)
        self.labels = np.arange(count, dtype=np.int32) % 2 if labelled else None

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.labels[index]


class Counter:
    """An iterator in the style of MindSpore's tutorials."""

    def __init__(self, rewinds):
        self.position, self.rewinds = 0, rewinds

    def __iter__(self):
        self.position = 0 if self.rewinds else self.position
        return self

    def __next__(self):
        if self.position == 3:
            raise StopIteration
        self.position += 1
        return (self.position,)


def fresh(source=None, names=("x", "label"), **options):
    source = Rows() if source is None else source
    return md.GeneratorDataset(source, list(names), **{"shuffle": False, **options})


def rows(dataset):
    return list(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))


def test_a_clean_pipeline_shows_every_stage_and_is_left_as_it_was():
    source = fresh(shuffle=True)
    shuffled = source.shuffle(8)
    cast = shuffled.map(lambda label: label.astype(np.int64), "label")
    dataset = cast.batch(16)
    nodes = [source, shuffled, cast, dataset]
    before = [{**vars(node), "parent": list(node.parent)} for node in nodes]
    traced = wb.trace(dataset)
    assert [vars(node) for node in nodes] == before
    assert traced.report.codes == set()
    assert [s.name for s in traced.stages] == ["GeneratorDataset", "shuffle", "map", "batch"]
    assert traced.stages[2].columns[1][:2] == ("label", "int64")
    assert traced.stages[2].columns[1].was == "int32"
    assert [c.shape for c in traced.stages[3].columns] == [(16, 3), (16,)]
    assert len(rows(dataset)) == 4


def test_an_unassigned_batch_raises_nothing_and_rows_come_unbatched():
    ds = fresh()
    ds.batch(32)
    report = wb.trace(ds).report
    assert report.codes == {"discarded-stage"}
    assert report[0].evidence.source.text == "ds.batch(32)"
    assert report[0].fixes[0].code == "ds = ds.batch(32)"
    assert [row[0].shape for row in rows(ds)] == [(3,)] * 64


def test_an_unassigned_batch_and_a_further_operation_is_not_a_tree():
    ds = fresh()
    ds.batch(32)
    ds = ds.repeat(2)
    report = wb.trace(ds).report
    assert report.codes == {"discarded-stage", "multiple-consumers"}
    with pytest.raises(ValueError, match=NOT_A_TREE) as caught:
        rows(ds)
    assert report["multiple-consumers"].evidence.quote == ("MindSpore", str(caught.value))

    fixed = {"ds": fresh()}
    exec(report["discarded-stage"].fixes[0].code, fixed)
    assert [row[0].shape for row in rows(fixed["ds"].repeat(2))] == [(32, 3)] * 4


def build_with_a_slip():
    dataset = fresh()
    dataset.shuffle(4)
    return dataset.batch(8)


def test_the_line_is_found_in_the_function_that_built_the_dataset():
    found = wb.trace(build_with_a_slip()).report["discarded-stage"]
    assert found.evidence.source.text == "dataset.shuffle(4)"


def test_without_source_a_dead_reference_is_still_a_discarded_stage():
    scope = {"wb": wb, "ds": fresh()}
    exec("ds.batch(32)\nreport = wb.trace(ds).report", scope)
    assert scope["report"].codes == {"discarded-stage"}


def test_the_device_queue_is_a_hidden_second_consumer():
    ds = fresh()
    ds.batch(32)
    queue = ds.device_que()
    assert wb.trace(queue).report.codes == {"discarded-stage", "multiple-consumers"}
    with pytest.raises(ValueError, match=NOT_A_TREE):
        queue.send(1)


def test_training_on_cpu_blames_a_shape_inside_the_network():
    def train(dataset):
        network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(3, 2))
        loss = ms.nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        ms.train.Model(network, loss, ms.nn.SGD(network.trainable_params())).train(1, dataset)

    ds = fresh()
    ds.batch(32)
    assert wb.trace(ds).report.codes == {"discarded-stage"}
    with pytest.raises((ValueError, RuntimeError), match=r"shape|dim") as caught:
        train(ds)
    assert "tree" not in str(caught.value)
    train(fresh().batch(32))


def test_a_cell_that_assigns_to_another_name_run_twice_is_not_a_tree():
    ds = fresh()
    for _ in range(2):
        b = ds.batch(2)
    assert wb.trace(b).report.codes == {"multiple-consumers"}
    with pytest.raises(ValueError, match=NOT_A_TREE):
        rows(b)


def test_a_stage_that_was_used_is_not_discarded():
    ds = fresh()
    assert len(rows(ds.batch(2))) == 32
    assert wb.trace(ds).report.codes == set()
    assert len(rows(ds)) == 64


def test_a_cell_that_assigns_to_the_same_name_run_twice_batches_twice():
    ds = fresh()
    for _ in range(2):
        ds = ds.batch(2)
    report = wb.trace(ds).report
    assert report.codes == {"batched-twice"}
    assert str(rows(ds)[0][0].shape) == "(2, 2, 3)" in report[0].message


@pytest.mark.parametrize("join", [lambda a, b: md.zip((a, b)), lambda a, b: a + b])
def test_a_dataset_joined_with_itself_is_not_a_tree(join):
    ds = fresh()
    both = join(ds, ds)
    assert wb.trace(both).report["multiple-consumers"].severity == "error"
    with pytest.raises(ValueError, match=NOT_A_TREE):
        rows(both)


def test_splits_and_fresh_sources_are_trees():
    first, second = fresh().split([48, 16], randomize=False)
    clean = [first + second, md.zip((fresh(), fresh(names=("y", "z"))))]
    for dataset in clean:
        assert wb.trace(dataset).report.codes == set()
        assert len(rows(dataset)) == 64


def test_python_numbers_widen():
    dataset = fresh([(1, 0.5)])
    assert [c.dtype for c in wb.trace(dataset).stages[0].columns] == ["int64", "float64"]
    assert [value.dtype.name for value in rows(dataset)[0]] == ["int64", "float64"]


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        (lambda: fresh(names="xyz"), "column-mismatch", "2 values, but column_names has 3"),
        (lambda: fresh([([1, 2],), ([3],)], "x").batch(2), "ragged-batch", "(2,) and (1,)"),
        (lambda: fresh(Rows(labelled=False)), "stage-failed", "row 0: TypeError: 'NoneType'"),
        (lambda: fresh([(1, 2), (3, None)]), "stage-failed", "row 1: TypeError"),
        (lambda: fresh().map(lambda x: x[7], "x").batch(2), "stage-failed", "IndexError"),
    ],
)
def test_faults_that_show_only_on_iteration(build, code, words):
    dataset = build()
    report = wb.trace(dataset).report
    assert report.codes == {code}
    assert words in report[code].message
    with pytest.raises((RuntimeError, TypeError, IndexError)):
        rows(dataset)


@pytest.mark.parametrize(("rewinds", "second"), [(False, 0), (True, 3)])
def test_an_iterator_that_does_not_rewind_has_an_empty_second_epoch(rewinds, second):
    dataset = fresh(Counter(rewinds), "x")
    report = wb.trace(dataset).report
    assert report.codes == (set() if rewinds else {"exhausted-source"})
    assert [len(rows(dataset)), len(rows(dataset))] == [3, second]


def test_mindspore_replays_a_generator_object_so_that_is_no_fault():
    dataset = fresh(((n,) for n in range(3)), "x")
    assert wb.trace(dataset).report.codes == set()
    assert [len(rows(dataset)), len(rows(dataset))] == [3, 3]


def test_other_sources_and_workers():
    slices = md.NumpySlicesDataset({"a": np.arange(10)}).take(6).batch(2)
    padded = fresh([([1, 2],), ([3],)], "x").padded_batch(2, pad_info={})
    for dataset in (slices, padded, fresh(num_parallel_workers=2).batch(4)):
        traced = wb.trace(dataset)
        assert traced.report.codes == set()
        assert all(stage.columns for stage in traced.stages)


def test_our_own_pipeline_is_refused_exactly_when_mindspore_refuses():
    def dropped(ds):
        ds.batch(2)
        return ds

    def replaced(ds):
        return [ds.batch(2) for _ in range(2)][-1]

    stories = [dropped, replaced, lambda ds: dropped(ds).batch(4), lambda ds: ds.batch(2).batch(2)]
    verdicts = []
    for story in stories:
        ours = wb.trace(story(wb.Pipeline.from_source(Rows())), like="mindspore")
        verdicts.append("multiple-consumers" in ours.report.codes)
        if verdicts[-1]:
            with pytest.raises(ValueError, match=NOT_A_TREE):
                rows(story(fresh()))
        else:
            assert rows(story(fresh()))
    assert verdicts == [False, True, True, False]


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (["ds.batch(32)"], {"discarded-stage"}),  # shown as the cell's output, so it stays alive
        (["ds.batch(32);", "ds = ds.repeat(2)"], {"discarded-stage", "multiple-consumers"}),
        (["b = ds.batch(2)", "b = ds.batch(2)", "ds = b"], {"multiple-consumers"}),
        (["ds = ds.batch(2)", "ds = ds.batch(2)"], {"batched-twice"}),
        (["ds.batch(32)", "ds = fresh()", "n = len(ds.batch(2))"], set()),
        (["import pandas as pd\nt = pd.Series([1])\nt.map(abs)", "n = len(ds.take(2))"], set()),
    ],
)
def test_in_a_notebook(cells, codes, tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    try:
        shell.push({"fresh": fresh, "wb": wb})
        for cell in ["ds = fresh()", *cells, "report = wb.trace(ds).report"]:
            shell.run_cell(cell, store_history=True).raise_error()
        report = shell.user_ns["report"]
    finally:
        InteractiveShell.clear_instance()
    assert report.codes == codes
    if "discarded-stage" in codes:
        assert report["discarded-stage"].evidence.source[:2] == ("Cell In[2]", 1)


def test_a_source_that_shuffles_by_default_says_so():
    def source(**options):
        return repr(wb.trace(md.GeneratorDataset(Rows(), ["x", "y"], **options).batch(4)))

    assert "shuffle=True" in source()
    assert "shuffle" not in source(shuffle=False)
