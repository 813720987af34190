"""The steps that every sampling loader has: its seeds, and the draw. They come from its plan."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from workbench.engine.known_bugs import known_bugs
from workbench.engine.parsing import reorder
from workbench.findings import Diagnostic
from workbench.job.batch.plan import Plan
from workbench.pipeline.coverage import given_twice
from workbench.pipeline.running import diagnose
from workbench.pipeline.scope import Scope
from workbench.pipeline.steps import Step, Trace, flatten


def trace_plan(loader: Any, plan: Plan, scope: Scope) -> Trace:
    """Trace a loader whose framework says no more about it than its plan."""
    source = seed_step(plan)
    steps = [source, draw_step(plan, source, loader, scope)]
    return Trace(f"a {plan.request.convention.title} loader", steps, scope.checked, scope.unchecked)


def seed_step(plan: Plan) -> Step:
    items = plan.epoch.items
    step = Step(f"{plan.epoch.noun}s", length=sum(map(len, items.values())) if items else None)
    step.show(flatten(next(iter(items.values())) if len(items) == 1 else items, "seeds"))
    return step


def draw_step(
    plan: Plan, before: Step, loader: Any, scope: Scope, names: Sequence[str] = ()
) -> Step:
    """Check the seeds, and then run ``loader``. ``names`` are for the parts of a batch."""
    request = plan.request
    fanouts = reorder(request.fanouts, request.convention)
    step = Step(plan.sampler, str(fanouts or ""), (before,), batches=True)
    step.length = before.length if before.batched else None
    step.mark([*plan.refusals, *plan.notes])
    if request.seeds or plan.refusals:
        scope.checked.append("the seeds' dtype and range")
    if plan.refusals:  # a seed out of range can crash the framework, and the kernel with it
        scope.unchecked["batches"] = "none was drawn, because of the error"
        return step
    step.mark(seed_advice(plan))
    run_loader(loader, step, scope, names)
    return step


def seed_advice(plan: Plan) -> list[Diagnostic]:
    """Return what ``sample`` would say of the loader's seeds, and the bugs that they would meet."""
    request = plan.request
    repeats = [] if request.sampler.get("disjoint") else map(given_twice, request.seeds.values())
    return [*request.notes, *chain(*repeats), *known_bugs(plan.graph, request)]


def run_loader(loader: Any, step: Step, scope: Scope, names: Sequence[str] = ()) -> int | None:
    """Run the first batches into ``step``; return the number of the one that failed, if any."""
    count, limit = 0, scope.rows(step.batched)
    try:
        for batch in islice(loader, limit):
            if not count:
                step.show(flatten(dict(zip(names, batch, strict=False)) if names else batch))
            count += 1
    except Exception as error:
        step.mark(diagnose(error, step.name, count, "batch"))
        scope.stopped()
        return count
    scope.ran(count, limit, step)
    return None
