"""The features, labels and other tensors of PyG's batches."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv

import workbench as wb
from tests.checks.batch.support import BUYS, alarms, only
from tests.errors.case import applied
from tests.frameworks.errors import raised, run


def loader_of(data, **edits):
    """Each edit makes one tensor of a batch from the batch and the graph."""

    def transform(batch):
        for name, edit in edits.items():
            batch[name] = edit(batch, data)
        return batch

    options = {"batch_size": 40, "shuffle": True, "transform": transform if edits else None}
    return NeighborLoader(data, [4, 3], data.train_mask, **options)


def shuffled(values):
    return values[torch.randperm(len(values))]


def test_a_right_loader_says_what_was_compared(papers):
    report = wb.audit_loader(loader_of(papers))
    assert not report.codes
    assert repr(report).startswith("No faults in the edges, features, labels and splits.")
    assert "the features (x and edge_attr) against the graph's" in report.checked
    assert "the model" in report.unchecked


MISALIGNED = {
    "local ids": ("x", lambda b, d: d.x[: len(b.x)], "local ids"),
    "sorted ids": ("x", lambda b, d: d.x[b.n_id.sort().values], "sorted ids"),
    "shuffled": ("x", lambda b, d: shuffled(b.x), "shuffled"),
    "another order": ("x", lambda b, d: d.x.flip(0)[b.n_id], ""),
    "off by one": ("x", lambda b, d: d.x[b.n_id - 1], "ids - 1"),
    "two rows swapped": ("x", lambda b, d: b.x[[1, 0, *range(2, len(b.x))]], "shuffled"),
    "normalized too": ("x", lambda b, d: F.normalize(d.x[: len(b.x)]), "local ids"),
    "cast too": ("x", lambda b, d: shuffled(b.x).half(), "shuffled"),
    "labels by input_id": ("y", lambda b, d: d.y[b.input_id - 7], ""),
    "labels by local ids": ("y", lambda b, d: d.y[: len(b.y)], "local ids"),
    "labels shuffled": ("y", lambda b, d: shuffled(b.y), "shuffled"),
    "edges by position": ("edge_attr", lambda b, d: d.edge_attr[: len(b.e_id)], "local ids"),
    "a mask": ("test_mask", lambda b, d: d.test_mask[: len(b.x)], "local ids"),
    "too few": ("x", lambda b, d: b.x[: b.batch_size], None),
}


@pytest.mark.parametrize("case", MISALIGNED)
def test_rows_of_others(papers, case):
    name, edit, pattern = MISALIGNED[case]
    found = only("misaligned-data", wb.audit_loader(loader_of(papers, **{name: edit})))
    assert (found.evidence.argument, found.evidence.details.get("pattern")) == (name, pattern)

    def mend(batch, data):
        batch[name] = edit(batch, data)
        exec(found.fixes[0].code, {"batch": batch, "data": data})
        return batch[name]

    assert not wb.audit_loader(loader_of(papers, **{name: mend})).codes


def test_the_owners_are_right(papers):
    batch = next(iter(loader_of(papers, x=lambda b, d: d.x.flip(0)[b.n_id])))
    evidence = wb.audit(papers, batch)["misaligned-data"].evidence
    assert evidence.details["owners"] == [299 - node for node in evidence.nodes]
    assert evidence.count == len(batch.x)


def test_input_id_is_named(papers):
    seeds = papers.train_mask.nonzero().flatten()
    batch = next(iter(NeighborLoader(papers, [3], seeds, batch_size=60, shuffle=True)))
    batch.y = papers.y[batch.input_id]
    assert "input_id" in only("misaligned-data", wb.audit(papers, batch)).cause


def noisy_labels(batch, _):
    return torch.where(torch.rand(len(batch.y)) < 0.2, torch.randint_like(batch.y, 5), batch.y)


TRANSFORMED = {
    "scaled": ("x", lambda b, d: b.x * 2 + 1),
    "standardized": ("x", lambda b, d: (b.x - b.x.mean(0)) / b.x.std(0)),
    "normalized": ("x", lambda b, d: F.normalize(b.x)),
    "half": ("x", lambda b, d: b.x.half()),
    "bfloat16": ("x", lambda b, d: b.x.bfloat16()),
    "noise": ("x", lambda b, d: b.x + torch.randn_like(b.x)),
    "dropout": ("x", lambda b, d: F.dropout(b.x)),
    "rows masked": ("x", lambda b, d: b.x * (torch.rand(len(b.x), 1) < 0.5)),
    "projected": ("x", lambda b, d: b.x @ torch.randn(12, 12)),
    "encoding appended": ("x", lambda b, d: torch.cat([b.x, torch.rand(len(b.x), 2)], 1)),
    "classes remapped": ("y", lambda b, d: (b.y + 2) % 5),
    "binary": ("y", lambda b, d: (b.y % 2 == 0).long()),
    "one-hot": ("y", lambda b, d: F.one_hot(b.y, 5)),
    "neighbors hidden": ("y", lambda b, d: b.y.masked_fill(~b.train_mask, -1)),
    "label noise": ("y", noisy_labels),
}


@pytest.mark.parametrize("case", TRANSFORMED)
def test_a_transform_is_no_fault_and_is_not_vouched_for(papers, case):
    name, edit = TRANSFORMED[case]
    report = wb.audit_loader(loader_of(papers, **{name: edit}))
    use = "features" if name == "x" else "labels"
    assert not alarms(report) and len(report) <= 1, report
    assert "not compared" in report.unchecked[f"the {use} in {name}"]
    assert report.coverage[use] != "checked"


def overwriting(name, edit):
    """Return a transform that edits one tensor of an epoch's second batch."""
    numbers = itertools.count(1)

    def transform(batch):
        if next(numbers) == 2:
            edit(batch[name])
        return batch

    return transform


def wide_loader(data, transform=None):
    return NeighborLoader(data, [10, 10], torch.arange(240), batch_size=40, transform=transform)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("x", lambda x: x[50:54].zero_()),
        ("x", lambda x: x[:4].normal_()),
        ("y", lambda y: y[:4].add_(1).remainder_(5)),
        ("edge_attr", lambda rows: rows[50:54].zero_()),
    ],
)
def test_a_few_overwritten_rows_in_one_batch_of_six(papers, name, edit):
    assert not wb.audit_loader(wide_loader(papers)).codes
    list(watched := wb.watch(wide_loader(papers, overwriting(name, edit))))
    for report in (watched.report, wb.audit_loader(wide_loader(papers, overwriting(name, edit)))):
        (found,) = report
        assert (found.code, found.severity, found.evidence.count) == ("altered-data", "warning", 4)
        assert f"Batch 2: {name} differs from the graph's in 4 of" in repr(report).splitlines()[1]


def test_the_screen_marks_the_batch_with_overwritten_rows(papers):
    batches = list(wide_loader(papers))
    batches[1].x[50:54] = 0
    list(watched := wb.watch(batches, graph=papers))
    assert watched.report["altered-data"].evidence.nodes == tuple(batches[1].n_id[50:54].tolist())

    def overwrite(batch):
        if batch.n_id[0] == 40:
            batch.x[50:54] = 0
        return batch

    bench = wb.Workbench(wide_loader(papers, overwrite))
    assert not bench.report.codes
    assert bench.next_fault() and bench.batch == 1 and bench.report.codes == {"altered-data"}


def test_an_altered_row_hides_no_copies(papers):
    batch = next(iter(wide_loader(papers)))
    batch.x[50:53], batch.x[60] = batch.x[70:73], torch.randn(12)
    report = wb.audit(papers, batch)
    copies = only("misaligned-data", report).evidence
    assert (copies.count, copies.details["owners"]) == (3, batch.n_id[70:73].tolist())
    assert report["altered-data"].evidence.nodes == (batch.n_id[60],)


def test_overwritten_rows_of_one_type(two_way_shop):
    batch = next(iter(NeighborLoader(two_way_shop, [-1, -1], "user", batch_size=60)))
    assert not wb.audit(two_way_shop, batch).codes
    batch[BUYS].edge_attr[5] = 0
    (found,) = wb.audit(two_way_shop, batch)
    assert (found.severity, found.evidence.edge_type) == ("warning", BUYS)
    assert found.evidence.edge_ids == (batch[BUYS].e_id[5],)


def test_equal_rows_and_labels_cut_to_the_seeds(papers):
    papers.x = torch.ones(300, 4)
    edits = {"x": lambda b, d: shuffled(b.x), "y": lambda b, d: b.y[: b.batch_size]}
    assert not wb.audit_loader(loader_of(papers, **edits)).codes


def test_a_tensor_that_the_loader_cannot_slice(papers):
    papers.edge_attr = papers.edge_attr[:1500]  # the reverses were added without their rows
    assert "passes it on whole" in only("misaligned-data", wb.audit_loader(loader_of(papers))).cause


def test_typed_tensors(two_way_shop):
    loader = NeighborLoader(two_way_shop, [4, 3], "user", batch_size=20, shuffle=True)
    assert not wb.audit_loader(loader).codes
    for key, name in (("item", "x"), (BUYS, "edge_attr")):
        batch = next(iter(loader))
        batch[key][name] = shuffled(batch[key][name])
        found = only("misaligned-data", wb.audit(two_way_shop, batch))
        assert key in (found.evidence.node_type, found.evidence.edge_type)
        exec(found.fixes[0].code, {"batch": batch, "data": two_way_shop})
        assert not wb.audit(two_way_shop, batch).codes


def test_a_memory_mapped_matrix(papers, tmp_path):
    np.save(tmp_path / "x.npy", papers.x.numpy())

    batches = list(loader_of(papers))
    papers.x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert wb.audit_loader(loader_of(papers)).coverage["features"] == "checked"
    batches[1].x = shuffled(batches[1].x)
    assert only("misaligned-data", wb.audit_loader(batches, graph=papers)).message[:7] == "Batch 2"


def test_nan(papers):
    papers.y = papers.y.float().masked_fill(~papers.train_mask, float("nan"))
    assert not wb.audit_loader(loader_of(papers)).codes
    seed = int(papers.train_mask.nonzero()[0])
    papers.y[seed] = float("nan")
    assert wb.audit_loader(loader_of(papers))["non-finite-data"].evidence.nodes == (seed,)
    papers.y = papers.y.long()
    assert wb.audit_loader(loader_of(papers))["non-finite-data"].evidence.nodes == (seed,)
    del papers.y
    made = wb.audit_loader(loader_of(papers, x=lambda b, d: b.x.log()))["non-finite-data"]
    papers.x[seed, 3] = float("inf")
    own = wb.audit_loader(loader_of(papers))["non-finite-data"]
    assert "arose later" in made.cause and "graph's own" in own.cause


def test_dtypes(papers):
    def found(**edits):
        return [(d.code, d.severity) for d in wb.audit_loader(loader_of(papers, **edits))]

    assert found(x=lambda b, d: b.x.double()) == [("data-dtype", "note")]
    assert found(y=lambda b, d: b.y.int()) == [("data-dtype", "note")]
    papers.x *= 1e5
    assert found(x=lambda b, d: b.x.half()) == [("data-dtype", "error")]
    papers.time = 1_700_000_000 + torch.arange(300)
    assert ("data-dtype", "warning") in found(time=lambda b, d: b.time.float())
    assert found(time=lambda b, d: b.time.double()) == [("unused-times", "note")]
    assert found(time=lambda b, d: b.time.max() - b.time) == [("unused-times", "note")]


SETUP = """\
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv, SAGEConv
x, edges, y = torch.rand(2, 3), torch.tensor([[0, 1], [1, 0]]), torch.tensor([0, 1])
"""


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ("x = x.double()\nconv = SAGEConv(3, 2)\nout = conv(x, edges)", "`x` is float64"),
        ("x = x.half()\nconv = GCNConv(3, 2)\nout = conv(x, edges)", "`x` is float16"),
        ("y = y.int()\nloss = F.cross_entropy(x[:2], y[:2])", "`y[:2]` is int32"),
        ("p = x[:, 0]\nloss = F.binary_cross_entropy(p, y)", "`y` is int64"),
    ],
)
def test_explain_names_the_tensor_and_its_fix_runs(lines, name, tmp_path):
    script = f"{SETUP}{lines}\n"
    found = only("data-dtype", wb.explain(raised(script, tmp_path / "train.py")))
    assert name in found.message
    run(applied(script, found, found.fixes[0]), tmp_path / "fixed.py")


@pytest.mark.parametrize("beside", [False, True])
def test_the_script_shows_the_fault_without_torch(papers, tmp_path, beside):
    report = wb.audit_loader(loader_of(papers, x=lambda b, d: d.x[: len(b.x)]))
    path = tmp_path / "bug.py"
    text = report.script(path if beside else None)
    path.write_text("import sys\nsys.modules['torch'] = None\n" + text)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "misaligned-data" in done.stdout and "in the graph" in done.stdout


def test_a_target_is_never_exported_as_a_feature():
    index, y = torch.tensor([[0, 1], [1, 2]]), torch.tensor([0.1, 0.2, 0.3])
    extras = {"time": torch.arange(3), "train_mask": torch.tensor([1, 0, 0], dtype=torch.uint8)}
    back = wb.load(Data(edge_index=index, y=y, num_nodes=3, **extras)).to_pyg()
    assert back.x is None and torch.equal(back.y, y)
    back = wb.load(Data(edge_index=index, y=y, age=torch.tensor([7, 8, 9]), num_nodes=3)).to_pyg()
    assert back.x is None and back.age.tolist() == [7, 8, 9]
    for column in (y[:, None], torch.tensor([[2], [0], [1]])):
        graph = wb.load(Data(edge_index=index, y=column, num_nodes=3))
        assert torch.equal(graph.to_pyg().y, column) and graph.to_pyg().x is None
        assert torch.equal(wb.sample(graph, [2], [1]).to_pyg().y, column[[2, 1]])


def test_an_exported_link_sample_trains_and_audits(papers):
    graph, targets = wb.load(papers), papers.edge_index[:, :5]
    sample = wb.sample_links(graph, targets, [3, 2], negatives=2, strict=True)
    batch = sample.to_pyg()
    assert batch.edge_label.tolist() == [1] * 5 + [0] * 10
    pairs = batch.n_id[batch.edge_label_index].numpy()
    assert np.array_equal(pairs[:, :5], targets)
    assert np.array_equal(pairs[:, 5:], sample.links.negative_pairs[graph.edge_types[0]])
    z = SAGEConv(12, 4)(batch.x, batch.edge_index)[batch.edge_label_index]
    F.binary_cross_entropy_with_logits((z[0] * z[1]).sum(1), batch.edge_label).backward()
    report = wb.audit(graph, batch)
    assert not report.codes and "no target is in the batch" in report.checked


def test_a_spot_check_says_so_and_still_counts_every_wrong_row(papers):
    papers.x = torch.randn(300, 2000)
    for every in (1, 2):
        list(watched := wb.watch(loader_of(papers), every=every))
        assert ("most rows of x" in watched.report.unchecked) == (every > 1)
    with pytest.warns(UserWarning, match="misaligned-data"):
        list(watched := wb.watch(loader_of(papers, x=lambda b, d: b.x.roll(1, 0)), every=2))
    assert watched.report[0].evidence.count == len(watched.bad_batch.x)


def test_the_values_of_adj_t_and_tensors_of_any_name(papers):
    del papers.edge_attr
    papers.edge_weight, papers.adjusted_index = torch.rand(3000), torch.rand(300)
    data = T.ToSparseTensor()(papers)
    report = wb.audit_loader(loader_of(data))
    assert not report.codes and all(
        n in "".join(report.checked) for n in ("edge_weight", "adjusted_index")
    )

    def mixed(batch, _):
        return batch.adj_t.set_value(shuffled(batch.adj_t.storage.value()), layout="coo")

    only("misaligned-data", wb.audit_loader(loader_of(data, adj_t=mixed)))
