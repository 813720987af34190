"""On a GPU, torch and PyG take other operators, and a kernel that fails says so only later.

The same job on the CPU is the judge.
"""

import json
import subprocess
import sys

import pytest

import workbench as wb
from tests.frameworks.planted import CLASSES, WIDTH, faults, planted
from tests.gpu import host_cuda

pytest.importorskip("executing"), pytest.importorskip("pure_eval")
torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
F, gnn = torch.nn.functional, geometric.nn


class Layers(torch.nn.ModuleDict):
    def __init__(self):
        super().__init__()
        self["conv"] = gnn.SAGEConv(WIDTH, 8)
        self["max"] = gnn.SAGEConv(WIDTH, 8, "max", root_weight=False)
        self["cell"], self["norm"] = torch.nn.GRUCell(WIDTH, 8), torch.nn.BatchNorm1d(8)
        self["dropout"], self["head"] = torch.nn.Dropout(), torch.nn.Linear(8, CLASSES)

    def forward(self, x, edge_index, way):
        h = self["max" if way == "max" else "conv"](x, edge_index)
        if way == "cell":
            h = self["cell"](x, h)
        if way == "attention":
            heads = h.view(-1, 1, 2, 4).repeat(1, 1, 1, 2)
            h = F.scaled_dot_product_attention(heads, heads, heads)[:, 0, 0]
        return self["head"](self["dropout"](self["norm"](h)))


def on_seeds(out, batch):
    return F.cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])


def job(device, way="plain", loss=on_seeds, forgets_to_train=False):
    from workbench.pyg import NeighborLoader

    torch.manual_seed(0)
    edges, x, y, masks = planted()
    arrays = {"edge_index": edges, "x": x, "y": y, **masks}
    data = geometric.data.Data(**{name: torch.from_numpy(one) for name, one in arrays.items()})
    model = Layers().to(device)
    optimizer = torch.optim.Adam(model.parameters())
    train, test = (
        NeighborLoader(data, [3], mask, batch_size=64) for mask in (data.train_mask, data.test_mask)
    )
    for epoch in range(2):
        model.train(not (epoch and forgets_to_train))
        for batch in train:
            batch = batch.to(device)
            optimizer.zero_grad()
            loss(model(batch.x, batch.edge_index, way), batch).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            for batch in test:
                batch, seeds = batch.to(device), batch.batch_size
                out = model(batch.x, batch.edge_index, way)
                (out[:seeds].argmax(1) == batch.y[:seeds]).sum().item()
    return [*model.state_dict().values(), torch.rand(3, device=device)]


def shifted(out, batch):
    return F.cross_entropy(out[1 : batch.batch_size + 1], batch.y[: batch.batch_size])


JOBS = {
    **{way: ({"way": way}, set()) for way in ("plain", "max", "cell", "attention")},
    **{
        f"{way}, shifted": ({"way": way, "loss": shifted}, {"misaligned-data"})
        for way in ("max", "cell", "attention")
    },
    "in eval mode": ({"forgets_to_train": True}, {"wrong-mode"}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("options", "codes"), JOBS.values(), ids=JOBS)
def test_a_job_is_judged_as_on_the_cpu(device, options, codes):
    reports = []
    for one in ("cpu", device):
        with wb.record() as run:
            job(one, **options)
        reports.append(run.report)
    on_cpu, report = reports
    assert faults(report) == faults(on_cpu) == codes, report
    assert report.coverage == on_cpu.coverage and report.coverage["loss"] == "checked", report


def test_looking_leaves_the_weights_and_the_gpus_random_state_alone(device):
    plain = job(device)
    with wb.record():
        recorded = job(device)
    assert torch.equal(plain.pop(), recorded.pop())
    assert all(torch.allclose(a, b, atol=0.05) for a, b in zip(plain, recorded, strict=True))


CRASHES = {
    "global ids": lambda out, b: F.cross_entropy(out[b.n_id + 0], b.y),
    "index_select": lambda out, b: out.index_select(0, b.y - 1).sum(),
    "an embedding": lambda out, b: F.embedding(b.y + len(out) - 1, out).sum(),
    "a gather": lambda out, b: out.gather(1, b.y[:, None] + 1).sum(),
    "a scatter": lambda out, b: out[:2].clone().index_add_(0, b.y, out).sum(),
    "a class": lambda out, b: F.cross_entropy(out, b.y + 1),
    "a lookup of the seeds": lambda out, b: out[b.n_id[: b.batch_size]].sum(),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("crash", CRASHES)
def test_an_id_out_of_range_fails_as_on_the_cpu_and_the_gpu_lives(device, crash):
    seen = []
    for one in ("cpu", device):
        with pytest.raises((IndexError, RuntimeError)) as caught, wb.record() as run:
            job(one, loss=CRASHES[crash])
        seen.append((caught.type, [(found.code, found.message) for found in run.report]))
    assert seen[0] == seen[1] and faults(run.report)
    assert torch.ones(2, device=device).sum() == 2


def test_ids_that_the_cpu_takes_pass(device):
    def loss(out, batch):
        last = torch.tensor([-1], device=device)
        labels = batch.y.masked_fill(~batch.train_mask, -100)
        return F.cross_entropy(out.index_fill(0, last, 0), labels) + out[last].sum()

    with wb.record() as run:
        job(device, loss=loss)
    assert run.report.codes.isdisjoint({"model-crashed", "id-out-of-range", "unsupported-loader"})


LATE = """
import torch
table = torch.ones(3, device="cuda")
rows = table[torch.tensor([5], device="cuda")]
print(rows.sum().item())
"""


def test_a_kernel_that_fails_outside_a_recorded_step_is_explained(device, tmp_path):
    (script := tmp_path / "train.py").write_text(LATE)
    python = [sys.executable, *(["-m", host_cuda.__name__] if host_cuda.is_installed else [])]
    command = [*python, "-m", "workbench", "run", "--json", tmp_path / "report.json", script]
    assert subprocess.run(command, capture_output=True).returncode == 1
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert "device-assert" in [found["code"] for found in findings]
