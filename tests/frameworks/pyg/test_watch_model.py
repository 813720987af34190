"""The one line in a training loop."""

import copy
import io
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import workbench as wb
from tests.frameworks.planted import faults, is_clean
from tests.frameworks.pyg.models import (
    Stack,
    loader_of,
    on_every_row,
    on_seeds,
    train,
    usual_call,
)

ALL_SEEN = "each lookup", "targets against", "which rows"


def watched_run(data, loss=on_seeds, forward=usual_call, model=None, **options):
    model = model or Stack()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loader = wb.watch(loader_of(data), model=model, **options)
        train(model, loader, loss, forward, epochs=2)
    assert bool([w for w in caught if w.category.__name__ == "AuditWarning"]) == bool(
        faults(loader.report)
    )
    return loader.report


def of_seeds(criterion):
    return lambda out, batch: criterion(out[: batch.batch_size], batch.y[: batch.batch_size])


@pytest.mark.parametrize(
    "extra",
    [
        lambda out: out.pow(2).mean(),
        lambda out: -(out.softmax(1) * out.log_softmax(1)).sum(1).mean(),
        lambda out: F.cross_entropy(out, out.argmax(1)),
    ],
    ids=["norm", "entropy", "pseudo-labels"],
)
def test_a_regularizer_over_all_rows_is_no_fault(data, extra):
    model = train(Stack(), loader_of(data), epochs=5)
    report = watched_run(
        data, lambda out, batch: on_seeds(out, batch) + 0.1 * extra(out), model=model
    )
    assert is_clean(report, *ALL_SEEN), report


@pytest.mark.parametrize(
    ("labels", "pattern"),
    [
        (lambda data, batch: data.y[: batch.batch_size], "local ids"),
        (lambda data, batch: data.y[batch.n_id[: batch.batch_size].sort().values], "sorted ids"),
        (lambda data, batch: batch.y[: batch.batch_size].flip(0), "shuffled"),
    ],
)
def test_the_labels_of_other_nodes(data, labels, pattern):
    report = watched_run(data, lambda out, b: F.cross_entropy(out[: b.batch_size], labels(data, b)))
    assert faults(report) == {"misaligned-data"}
    assert report["misaligned-data"].evidence.details["pattern"] == pattern


@pytest.mark.parametrize("share", [0.02, 0.1, 0.7])
def test_mixed_up_targets_are_not_those_of_other_nodes(data, share):
    def mixup(out, y):
        return share * F.cross_entropy(out, y) + (1 - share) * F.cross_entropy(out, y.flip(0))

    assert not faults(report := watched_run(data, of_seeds(mixup))), report


def test_the_targets_of_another_task_are_not_those_of_other_nodes(data):
    def loss(out, batch):
        return F.cross_entropy(out[: batch.batch_size], (batch.x[: batch.batch_size, 5] > 0).long())

    report = watched_run(data, loss)
    assert not faults(report), report


def test_the_targets_of_other_nodes_in_a_regression(data):
    data.y = torch.randn(data.num_nodes)

    def run(target):
        return watched_run(
            data, lambda out, b: F.mse_loss(out[: b.batch_size, 0], target(b)), model=Stack(out=1)
        )

    assert faults(run(lambda b: data.y[: b.batch_size])) == {"misaligned-data"}
    assert is_clean(run(lambda b: b.y[: b.batch_size]), *ALL_SEEN)


@pytest.mark.parametrize(
    ("features", "codes"),
    [
        (lambda data, b: data.x[: b.num_nodes], {"misaligned-data"}),
        (lambda data, b: data.x, {"wrong-id-space"}),
        (lambda data, b: data.x[b.n_id], set()),
        (lambda data, b: F.normalize(b.x) + 0.1 * torch.randn_like(b.x), set()),
    ],
)
def test_the_features_that_the_model_gets(data, features, codes):
    report = watched_run(data, forward=lambda model, b: model(features(data, b), b.edge_index))
    assert faults(report) == codes, report


def test_features_shuffled_on_purpose_beside_the_right_ones(data):
    def contrast(model, b):
        return model(b.x, b.edge_index) - model(b.x[torch.randperm(len(b.x))], b.edge_index).mean()

    assert not faults(report := watched_run(data, forward=contrast)), report


def test_no_gradient_is_said(data):
    model = Stack().eval()
    with torch.no_grad():
        for batch in (loader := wb.watch(loader_of(data), model=model)):
            usual_call(model, batch)
    assert "no gradient" in loader.report.unchecked["the loss"]
    assert (loader.report.coverage["model"], loader.report.coverage["loss"]) == (
        "checked",
        "unchecked",
    )


def test_a_watched_run_is_the_same_to_the_last_bit(data):
    def weights(wrap):
        torch.manual_seed(1)
        model = Stack()
        train(model, wrap(loader_of(data), model), epochs=2)
        return [weight.tolist() for weight in model.parameters()]

    assert weights(lambda loader, model: wb.watch(loader, model=model)) == weights(
        lambda loader, _: loader
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_break_leaves_no_hook_and_copies_carry_none(data):
    model = Stack()
    model.loader = loader = wb.watch(loader_of(data), model=model)
    for batch in loader:
        on_every_row(usual_call(model, batch), batch).backward()
        torch.save(model, file := io.BytesIO())
        file.seek(0)
        copies = [copy.deepcopy(model), torch.load(file, weights_only=False)]
        break
    assert not any(one._forward_hooks or one._forward_hooks_with_kwargs for one in [model, *copies])
    assert "loss-on-neighbors" in loader.report.codes


def test_a_loop_that_reads_ahead_is_matched_by_its_tensors(data):
    def ahead(loader):
        batches = iter(loader)
        current = next(batches)
        for following in batches:
            yield current
            current = following
        yield current

    model = Stack()
    loader = wb.watch(loader_of(data), model=model)
    train(model, ahead(loader))
    assert is_clean(loader.report, *ALL_SEEN), loader.report


@pytest.mark.parametrize("watched", ["the wrapper", "the module"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_under_compile(data, watched):
    def run(loss, is_watched=True):
        torch.manual_seed(0)
        torch._dynamo.reset()
        compiled = torch.compile(model := Stack(), backend="aot_eager", dynamic=True)
        loader = loader_of(data)
        if is_watched:
            loader = wb.watch(
                loader, model=compiled if watched == "the wrapper" else model, every=2
            )
        train(compiled, loader, loss)
        return loader, [weight.tolist() for weight in model.parameters()]

    loader, weights = run(on_seeds)
    assert is_clean(loader.report, *ALL_SEEN, "in 3 steps"), loader.report
    assert weights == run(on_seeds, is_watched=False)[1]
    assert faults(run(on_every_row)[0].report) == {"loss-on-neighbors"}


@pytest.mark.parametrize(
    ("loss", "codes"), [(on_seeds, set()), (on_every_row, {"loss-on-neighbors"})]
)
@pytest.mark.filterwarnings("ignore")
def test_under_lightning(data, tmp_path, loss, codes):
    lightning = pytest.importorskip("pytorch_lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.gnn = Stack()

        def training_step(self, batch):
            return loss(usual_call(self.gnn, batch), batch)

        def validation_step(self, batch):
            return on_seeds(usual_call(self.gnn, batch), batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    task = Task()
    loader = wb.watch(loader_of(data), model=task.gnn)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        max_epochs=2, val_check_interval=2, default_root_dir=tmp_path, **quiet
    )
    trainer.fit(task, loader, loader_of(data, input_nodes=data.val_mask, shuffle=False))
    assert faults(loader.report) == codes and "in 12 steps" in " ".join(loader.report.checked), (
        loader.report
    )
    assert not task.gnn._forward_hooks


RANK = """
import sys, torch, workbench as wb
from tests.frameworks.pyg.models import *
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
data = planted_data()
model = torch.nn.parallel.DistributedDataParallel(Stack())
loader = wb.watch(loader_of(data, input_nodes=data.train_mask.nonzero()[rank::2, 0]), model=model)
train(model, loader, [on_seeds, on_every_row][rank])
if rank == 0:  # alone, so it must not wait for the other
    assert wb.audit_model(model, loader).ok
print(sorted(loader.report.codes), "targets against" in repr(loader.report))
"""


def test_under_two_ddp_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[3]}
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, str(n), tmp_path / "meet"], **options)
        for n in range(2)
    ]
    said = [rank.communicate(timeout=120)[0].strip() for rank in ranks]
    assert said == ["[] True", "['loss-on-neighbors'] True"]
