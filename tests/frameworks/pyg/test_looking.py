"""Looking changes nothing, over each kind of PyG's loaders; and a watched loader is a loader."""

import copy
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import loader as loaders
from torch_geometric.data import Data

import workbench as wb
import workbench.pyg
from tests import conformance
from tests.frameworks.looking import LOOKS, assert_unchanged
from tests.frameworks.planted import faults
from tests.frameworks.pyg.models import (
    Stack,
    loader_of,
    on_every_row,
    on_seeds,
    planted_data,
    train,
    usual_call,
)

DATA = planted_data(nodes=400, edges=1200)
SEEDS = {"input_nodes": DATA.train_mask, "batch_size": 48, "shuffle": True}
LINKS = {"edge_label_index": DATA.edge_index[:, :120], "batch_size": 48, "shuffle": True}


@pytest.fixture(autouse=True)
def one_thread_and_no_worker_left():
    """With more threads, two seeded runs of ShaDow differ by themselves. A persistent worker that
    is left to the garbage collector holds it up for five seconds.
    """
    threads, before = torch.get_num_threads(), set(multiprocessing.active_children())
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    for worker in set(multiprocessing.active_children()) - before:
        worker.terminate()


def masked(out, batch):
    return F.cross_entropy(out[batch.train_mask], batch.y[batch.train_mask])


def on_links(out, batch):
    src, dst = batch.edge_label_index
    return F.binary_cross_entropy_with_logits((out[src] * out[dst]).sum(1), batch.edge_label)


def without_ids(batch):
    return Data(
        x=batch.x + torch.rand(1), edge_index=batch.edge_index, y=batch.y[: batch.batch_size]
    )


def neighbors(**options):
    return loaders.NeighborLoader(DATA, [3, 3], **SEEDS, **options)


KINDS = {
    "nodes": (neighbors, on_seeds),
    "a generator": (lambda: neighbors(generator=torch.Generator().manual_seed(3)), on_seeds),
    "workers": (partial(neighbors, num_workers=1), on_seeds),
    "persistent workers": (partial(neighbors, num_workers=1, persistent_workers=True), on_seeds),
    "cached": (lambda: loaders.CachedLoader(neighbors()), on_seeds),
    "no ids": (
        partial(neighbors, transform=without_ids),
        lambda out, b: F.cross_entropy(out[: len(b.y)], b.y),
    ),
    "the drop-in": (lambda: workbench.pyg.NeighborLoader(DATA, [3, 3], **SEEDS), on_seeds),
    "links": (
        lambda: loaders.LinkNeighborLoader(DATA, [3, 3], neg_sampling="binary", **LINKS),
        on_links,
    ),
    "random nodes": (lambda: loaders.RandomNodeLoader(DATA, 3, shuffle=True), masked),
    "SAINT": (
        lambda: loaders.GraphSAINTRandomWalkSampler(DATA, 40, 2, num_steps=3, log=False),
        masked,
    ),
    "persistent SAINT": (
        lambda: loaders.GraphSAINTNodeSampler(
            DATA, 80, 3, log=False, num_workers=1, persistent_workers=True
        ),
        masked,
    ),
    "ShaDow": (
        lambda: loaders.ShaDowKHopSampler(DATA, 2, 3, DATA.train_mask, batch_size=48, shuffle=True),
        lambda out, batch: F.cross_entropy(out[batch.root_n_id], batch.y),
    ),
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("kind", KINDS)
def test_looking_changes_nothing(kind, look):
    make, loss = KINDS[kind]
    if kind == "links" and look != "audits":  # its targets are among its messages
        make = lambda: loaders.LinkNeighborLoader(  # noqa: E731
            DATA.edge_subgraph(torch.arange(120, DATA.num_edges // 2)),
            [3, 3],
            neg_sampling="binary",
            **LINKS,
        )
    assert_unchanged(make, partial(Stack, between=torch.nn.BatchNorm1d), usual_call, loss, look)


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("kind", ["nodes", "the drop-in"])
def test_its_loaders_conform(kind, check):
    check(KINDS[kind][0])


def test_a_watched_loader_is_the_loader():
    watched = wb.watch(loader := neighbors())
    assert isinstance(watched, loaders.NeighborLoader) and vars(watched) is vars(loader)
    watched.transform = lambda batch: batch.update({"seen": True})
    assert loader.transform is watched.transform and all(batch.seen for batch in watched)
    watched.transform = None
    for other in (pickle.loads(pickle.dumps(watched)), copy.copy(watched), copy.deepcopy(watched)):
        assert isinstance(other, loaders.NeighborLoader) and len([*other]) == 3
        assert "3 batches" in other.report.checked
    again = type(watched)(DATA, [2], input_nodes=torch.arange(8), batch_size=4)
    assert len([*again]) == 2 and "5 batches" in watched.report.checked


def test_watching_again_starts_anew():
    first = wb.watch(neighbors())
    second = wb.watch(first)
    assert len([*second]) == 3 and second.report.checked[0] == "3 batches"
    assert (
        first.report.codes == {"nothing-checked"} and first.report.coverage["edges"] == "unchecked"
    )


def test_a_model_in_a_lambda_is_audited_on_copies():
    from torch_geometric.nn import GCNConv

    model = Stack(GCNConv, between=torch.nn.BatchNorm1d, cached=True)
    torch.save(model, before := io.BytesIO())
    assert (
        "cached-graph" in wb.audit_model(lambda batch: usual_call(model, batch), neighbors()).codes
    )
    torch.save(model, after := io.BytesIO())
    assert before.getvalue() == after.getvalue()


@pytest.mark.filterwarnings("ignore")
def test_a_whole_step_compiles_under_watch():
    graphs, model = [], Stack()

    @torch.compile(fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(1) or graph)
    def step(x, edge_index, y):
        return F.cross_entropy(model(x, edge_index)[: len(y)], y)

    for batch in (watched := wb.watch(neighbors(), model=model)):
        step(batch.x, batch.edge_index, batch.y[: batch.batch_size]).backward()
    assert graphs and not faults(watched.report) and watched.report.coverage["loss"] == "unchecked"
    assert "compiled code" in watched.report.unchecked["the model's rows"]


@pytest.mark.filterwarnings("ignore")
def test_a_second_loader_on_the_same_model_is_no_fault():
    watched, other = wb.watch(neighbors(), model=(model := Stack())), loader_of(DATA, batch_size=48)
    for batch, second in zip(watched, other, strict=True):
        sum(on_seeds(usual_call(model, one), one) for one in (batch, second)).backward()
    assert not faults(watched.report) and watched.report.coverage["loss"] == "checked"


@pytest.mark.filterwarnings("ignore")
def test_the_screen_keeps_what_was_watched():
    train(model := Stack(), watched := wb.watch(neighbors(), model=model), on_every_row, epochs=3)
    found = watched.report["loss-on-neighbors"]
    assert found.evidence.details["epochs"] == [0, 1, 2] and "in epochs 1 to 3" in found.message
    for bench in (wb.Workbench(watched), wb.Workbench(watched, model=model)):
        assert (
            "loss-on-neighbors" in bench.report.codes and bench.report.coverage["loss"] == "checked"
        )


def test_a_zip_loader_is_read_part_by_part():
    def rolled(batch):
        return batch.update({"x": batch.x.roll(1, 0)})

    def zipped(**options):
        parts = [loaders.NeighborLoader(DATA, [3]), loaders.NeighborLoader(DATA, [2, 2], **options)]
        return loaders.ZipLoader(parts, batch_size=200)

    right = wb.audit_loader(zipped())
    assert not faults(right) and right.coverage["edges"] == right.coverage["features"] == "checked"
    assert faults(wb.audit_loader(zipped(transform=rolled))) == {"misaligned-data"}


@pytest.mark.filterwarnings("ignore")
def test_a_transform_that_drops_the_ids():
    def dropping(batch, roll=0):
        del batch.n_id
        return batch.update({"x": batch.x.roll(roll, 0)})

    assert wb.audit_loader(neighbors(transform=dropping)).coverage["features"] == "checked"
    watched = wb.watch(neighbors(transform=partial(dropping, roll=1)))
    assert all(
        "n_id" not in batch and len(batch.keys()) == len(DATA.keys()) + 5 for batch in watched
    )
    assert faults(watched.report) == {"misaligned-data"}
    blind = wb.audit_loader([*neighbors(transform=dropping)], graph=DATA)
    assert not blind.codes and (blind.coverage["edges"], blind.coverage["features"]) == (
        "partly",
        "unchecked",
    )
    broken = [batch.update({"x": batch.x[:5]}) for batch in neighbors(transform=dropping)]
    assert wb.audit_loader(broken, graph=DATA).codes == {"malformed-batch"}


def test_the_seeds_of_shadow_are_its_roots():
    loader = loaders.ShaDowKHopSampler(DATA, 2, 3, torch.tensor([7, 300, 5]), batch_size=3)
    assert wb.Workbench(loader).sample.seeds.tolist() == [7, 300, 5]
    assert "seeds lost or repeated" in wb.audit_loader(loader).checked


def test_split_and_ignore():
    bare = Data(x=DATA.x, edge_index=DATA.edge_index, y=DATA.y)
    split = {
        n: DATA[f"{n[:3] if n == 'valid' else n}_mask"].nonzero()[:, 0]
        for n in ("train", "valid", "test")
    }
    audit = partial(
        wb.audit_model, Stack(), loaders.NeighborLoader(bare, [3, 3], **SEEDS), batches=1
    )
    assert audit(loss=on_every_row)["loss-on-neighbors"].severity == "warning"
    report = audit(loss=on_every_row, split=split)
    assert not report.ok and report.coverage["splits"] == "checked"
    assert not faults(audit(loss=on_seeds, split=split))
    accepted = audit(loss=on_every_row, split=split, ignore="loss-on-neighbors")
    assert accepted.ok and accepted["loss-on-neighbors"].severity == "note"
    everyone = loaders.NeighborLoader(bare, [2], batch_size=200, shuffle=True)
    assert "held-out-seeds" in wb.audit_loader(everyone, split=split).codes
    assert "split-overlap" in wb.audit_loader(everyone, split=([0, 1, 5], [1, 2], [3])).codes
    assert (
        wb.audit_loader(everyone, ignore=["loss-on-neighbours"])[0].fixes[0].label
        == "Use loss-on-neighbors"
    )
    assert wb.audit_loader(everyone, split=3).codes == {"invalid-argument"}


LIGHTNING = """
import os, torch, pytorch_lightning as pl, workbench as wb
from torch_geometric.data.lightning import LightningNodeData
from torch_geometric.loader import NeighborLoader
from tests.frameworks.pyg.models import Stack, on_every_row, planted_data, usual_call
data = planted_data(nodes=400, edges=1200)
class Task(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.gnn, self.seeds = Stack(), 0
    def training_step(self, batch):
        self.seeds += batch.batch_size
        return on_every_row(usual_call(self.gnn, batch), batch)
    def validation_step(self, batch):
        return usual_call(self.gnn, batch).argmax(1) == batch.y
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
class Module(pl.LightningDataModule):
    def train_dataloader(self):
        return NeighborLoader(data, [2, 2], input_nodes=torch.arange(64), batch_size=16)
class Watching(Module):
    def train_dataloader(self):
        self.watched = wb.watch(super().train_dataloader())
        return self.watched
def fit(module, task, **options):
    quiet = dict(logger=False, enable_progress_bar=False, enable_model_summary=False)
    quiet["enable_checkpointing"] = False
    pl.Trainer(max_epochs=1, accelerator="cpu", **quiet, **options).fit(task, datamodule=module)
    return task.seeds
two = dict(devices=2, strategy="ddp", limit_val_batches=0)
said = [fit(Module(), Task(), **two), fit(own := Watching(), Task(), **two)]
said += [own.watched.report.checked[0]]
said += [fit(whole := wb.watch(Module()), Task(), **two), whole.report.checked[0]]
task = Task()
module = wb.watch(LightningNodeData(data, num_neighbors=[2, 2], batch_size=64), model=task)
fit(module, task, devices=2, strategy="ddp")
said += ["loss-on-neighbors" in module.report.codes, module.report.coverage["evaluation"]]
if os.environ.get("LOCAL_RANK", "0") == "0":
    print(said)
"""


def test_lightning_shares_out_a_watched_loader_and_a_watched_data_module(tmp_path):
    pytest.importorskip("pytorch_lightning")
    (script := tmp_path / "job.py").write_text(LIGHTNING)
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    done = subprocess.run(
        [sys.executable, script], env=env, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.strip() == "[32, 32, '2 batches', 32, '2 batches', True, 'checked']", (
        done.stderr[-3000:]
    )
