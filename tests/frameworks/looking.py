"""Looking changes nothing: run a seeded job with and without us, and compare it bit for bit."""

import warnings
from contextlib import nullcontext

import torch

import workbench as wb
from tests.conformance import random_states, seed_everything


def _watched(loader, model, *_):
    return wb.watch(wb.watch(loader), model=model)


def _before(audit):
    def look(loader, model, forward, loss):
        audit(loader, model, forward, loss)
        return loader

    return look


def _sweep(loader, model, forward, _):
    try:
        wb.sweep(model, loader, [[1, 1]], forward=forward, batches=1, repeats=1)
    except wb.WorkbenchError as error:
        assert error.report.codes == {"unsupported-loader"}


def _every_audit(loader, model, forward, loss):
    wb.audit_loader(loader, batches=2)
    wb.audit_model(model, loader, forward=forward, loss=loss, batches=1)
    wb.time_loader(loader, model=model, forward=forward, loss=loss, batches=1)
    wb.time_loader(loader, model=lambda batch: forward(model, batch), batches=1)
    _sweep(loader, model, forward, loss)
    wb.trace(loader, batches=1)
    wb.Workbench(loader, model=lambda batch: forward(model, batch))


LOOKS = {"watch": _watched, "record": None, "audits": _before(_every_audit)}


def job(make, model_of, forward, loss, look="nothing"):
    """Its epochs end in each way that a loop may: by a count of calls, in a zip, and in full."""
    seed_everything()
    loader, model, seen = make(), model_of(), []
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    def step(batch):
        optimizer.zero_grad()
        seen.append((out := forward(model, batch)).tolist())
        loss(out, batch).backward()
        optimizer.step()

    with warnings.catch_warnings(), wb.record() if look == "record" else nullcontext() as run:
        warnings.simplefilter("ignore")
        if LOOKS.get(look):
            loader = LOOKS[look](loader, model, forward, loss)
        count = sum(step(batch) is None for batch in loader)
        batches = iter(loader)
        for _ in range(count):
            step(next(batches))
        for batch, _ in zip(loader, make(), strict=True):
            step(batch)
    report = run.report if run else loader.report if look == "watch" else None
    hooks = [hook for m in model.modules() for hook in (*m._forward_hooks, *m._forward_pre_hooks)]
    hooks += [*torch.nn.modules.module._global_forward_pre_hooks]
    hooks += torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    state = {name: value.tolist() for name, value in model.state_dict().items()}
    return (seen, state, model.training, random_states(), hooks), report


def assert_unchanged(make, model_of, forward, loss, look):
    looked, report = job(make, model_of, forward, loss, look)
    assert looked == job(make, model_of, forward, loss)[0]
    assert report is None or (report.ok and report.coverage["loss"] == "checked"), report
