"""The model checks on CUDA, whose scatter adds in an order that varies from run to run."""

from itertools import pairwise

import pytest

import workbench as wb
from tests.frameworks.planted import CLASSES, WIDTH, faults, is_clean, planted
from tests.gpu.waits import waits_by_step

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
F, gnn = torch.nn.functional, geometric.nn

HOST, DEVICE = "data on the host", "data on the device"
LAYERS = {"sage": gnn.SAGEConv, "gat": gnn.GATConv}


@pytest.fixture(params=[HOST, DEVICE])
def data(request, device):
    torch.manual_seed(0)
    edges, x, y, masks = planted(edges=8000)
    arrays = {"edge_index": edges, "x": x, "y": y, **masks}
    made = geometric.data.Data(**{name: torch.from_numpy(one) for name, one in arrays.items()})
    return made.to(device) if request.param == DEVICE else made


def loader_of(data, fanouts=(8, 8), batch_size=64):
    from workbench.adapters.pyg.drop_in import NeighborLoader

    return NeighborLoader(data, [*fanouts], data.train_mask, batch_size=batch_size, shuffle=True)


class Net(torch.nn.Module):
    """Under autocast too, it returns float32."""

    def __init__(self, layer=gnn.SAGEConv, depth=2, autocast=False, between=None, **options):
        super().__init__()
        widths = [WIDTH, *[32] * (depth - 1), CLASSES]
        self.convs = torch.nn.ModuleList(layer(a, b, **options) for a, b in pairwise(widths))
        self.autocast, self.between = autocast, between or torch.nn.Dropout(0.2)

    def forward(self, x, edge_index):
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.autocast):
            for conv in self.convs[:-1]:
                x = self.between(conv(x, edge_index)).relu()
            return self.convs[-1](x, edge_index).float()


def on_seeds(out, batch):
    return F.cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])


def on_every_row(out, batch):
    return F.cross_entropy(out, batch.y)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_right_model_is_quiet(data, device, layer, autocast):
    model = Net(LAYERS[layer], autocast=autocast).to(device)
    report = wb.audit_model(model, loader_of(data), loss=on_seeds, batches=2)
    assert is_clean(report), report
    assert is_clean(report, "2 hops", "targets against", "which rows"), report


def test_a_right_model_is_quiet_under_tf32(data, device):
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        report = wb.audit_model(Net().to(device), loader_of(data), batches=2)
    finally:
        torch.set_float32_matmul_precision(before)
    assert is_clean(report), report


@pytest.mark.parametrize(("data", "autocast"), [(HOST, False), (DEVICE, True)], indirect=["data"])
@pytest.mark.parametrize(
    ("options", "fanouts", "code"),
    [
        ({"layer": gnn.GCNConv, "cached": True}, [8, 8, 8], "cached-graph"),
        ({"depth": 3}, [8, 8], "too-few-hops"),
        ({"layer": gnn.GCNConv}, [8, 8], "batch-dependent-output"),
        ({"between": lambda x: F.dropout(x)}, [8, 8], "noisy-predictions"),
    ],
    ids=["cache", "hops", "degrees", "dropout"],
)
def test_a_fault_is_found(data, device, options, fanouts, code, autocast):
    model = Net(autocast=autocast, **options).to(device)
    report = wb.audit_model(model, loader_of(data, fanouts), batches=1)
    assert faults(report) == {code}, report


def test_forward_and_loss_get_the_batch_on_the_models_device(data, device):
    seen, home = set(), data.x.device
    model, batches = Net().to(device), [*loader_of(data)]

    def forward(model, batch):
        seen.update({batch.x.device, batch.edge_index.device})
        return model(batch.x, batch.edge_index)

    def loss(out, batch):
        seen.add(batch.y.device)
        return on_every_row(out, batch)

    report = wb.audit_model(model, batches, graph=data, forward=forward, loss=loss, batches=2)
    assert faults(report) == {"loss-on-neighbors"}, report
    wb.time_loader(batches, model=model, forward=forward, loss=loss, batches=2)
    assert seen == {device}
    assert {batch.x.device for batch in batches} == {home}


def test_forward_may_still_gather_from_main_memory(data, device):
    features, labels = data.x.cpu(), data.y.cpu()
    model, loader = Net().to(device), loader_of(data.cpu())

    def forward(model, batch):
        return model(features[batch.n_id].to(device), batch.edge_index.to(device))

    def loss(out, batch):
        seeds = batch.n_id[: batch.batch_size]
        return F.cross_entropy(out[: len(seeds)], labels[seeds].to(device))

    report = wb.audit_model(model, loader, forward=forward, loss=loss, batches=2)
    assert is_clean(report, "2 hops", "targets against"), report
    assert len(wb.time_loader(loader, model=model, forward=forward, loss=loss, batches=2).table)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    ("loss", "codes"), [(on_seeds, set()), (on_every_row, {"loss-on-neighbors"})]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_watch(data, device, loss, codes, autocast):
    model = Net(autocast=autocast).to(device)
    for batch in (watched := wb.watch(loader_of(data), model=model, every=2)):
        moved = batch.to(device)
        loss(model(moved.x, moved.edge_index), moved).backward()
    assert faults(watched.report) == codes, watched.report
    assert codes or is_clean(watched.report, "each lookup", "targets against"), watched.report


@pytest.mark.parametrize(("first", "codes"), [(0, set()), (1, {"misaligned-data"})])
def test_the_recording_follows_rows_to_the_device_and_back(data, device, first, codes):
    pytest.importorskip("executing"), pytest.importorskip("pure_eval")
    model, loader = Net().to(device), loader_of(data.cpu())
    with wb.record() as run:
        for batch in loader:
            x = batch.x.pin_memory().to(device, non_blocking=True)
            out = model(x, batch.edge_index.to(device)).cpu()
            seeds = batch.batch_size
            F.cross_entropy(out[first : first + seeds], batch.y[:seeds]).backward()
    assert faults(run.report) == codes and run.report.coverage["loss"] == "checked", run.report


@pytest.fixture
def step(device):
    def run(batch):
        moved = batch.to(device)
        on_seeds(run.model(moved.x, moved.edge_index), moved).backward()

    run.model = Net().to(device)
    return run


def test_watch_adds_no_wait_to_a_step_that_it_does_not_audit(data, step):
    """The second step's count holds the first's audit, and the last the epoch's."""
    plain = waits_by_step(loader_of(data), step)
    watched = waits_by_step(wb.watch(loader_of(data), model=step.model, every=100), step)
    assert watched[0] > plain[2] and watched[2:-1] == plain[2:-1], (watched, plain)


def test_record_adds_no_wait_to_a_step_that_it_does_not_record(data, step):
    pytest.importorskip("executing"), pytest.importorskip("pure_eval")
    plain = waits_by_step(loader_of(data, batch_size=16), step)
    with wb.record():
        recorded = waits_by_step(loader_of(data, batch_size=16), step)
    assert recorded[2] > plain[2] and recorded[4:12] == plain[4:12], (recorded, plain)


@pytest.mark.parametrize("autocast", [False, True])
def test_sweep(data, device, autocast):
    model = Net(autocast=autocast).to(device)
    result = wb.sweep(model, loader_of(data), [[1, 1], [-1, -1]], batches=3, repeats=2)
    thin, whole = result.rows()
    assert whole["error"] < (0.02 if autocast else 1e-5) < 0.05 < thin["error"], result
    assert result.exact_hops == 2 and result.recommend(error=0.02) == [-1, -1], result
    assert all("Two runs" in note for note in result.notes), result


def test_time_loader_waits_for_the_models_device(data, device, monkeypatch):
    waited, synchronize = set(), torch.cuda.synchronize
    monkeypatch.setattr(
        torch.cuda, "synchronize", lambda device=None: waited.add(device) or synchronize(device)
    )
    times = wb.time_loader(loader_of(data), model=Net().to(device), loss=on_seeds, batches=3)
    assert {"forward", "backward"} <= {*times.table.index}
    assert waited == {device}
