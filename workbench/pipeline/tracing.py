"""``trace``: the front door for our pipelines and the frameworks'."""

from typing import Any

from workbench.engine.conventions import conventions
from workbench.findings import WorkbenchError, one_of
from workbench.graph.randomness import read_whole
from workbench.job.batch.plan import read_loader
from workbench.pipeline.loader_trace import trace_plan
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.pipeline_trace import trace_pipeline
from workbench.pipeline.scope import Scope
from workbench.pipeline.steps import Step, Trace
from workbench.registry import ask


def trace(pipeline: Any, *, like: str | None = None, batches: int = 8) -> Trace:
    """Run a few batches, and return each stage's columns and the faults found. It shows a diagram.

    Args:
        pipeline: A ``Pipeline``, a MindSpore dataset, a DGL, PyG or torch loader, or any source
            that ``Pipeline.from_source`` takes.
        like: ``"mindspore"`` refuses a fork as MindSpore does. A sampling convention applies to
            the ``sample`` stages that name none.
        batches: How many to run; -1 runs a whole epoch.

    >>> ds = Pipeline.from_seeds(range(100)).batch(2).batch(2)
    >>> trace(ds).report.codes
    {'batched-twice'}
    """
    if like is not None:
        like = one_of("like", str(like).lower(), ["mindspore", *conventions()])
    scope = Scope(batches if batches == -1 else read_whole(batches, "batches", least=1))
    try:
        plan = read_loader(pipeline)
    except WorkbenchError as error:
        if "unsupported-loader" not in error.report.codes:  # its graph is at fault
            (step := Step(type(pipeline).__name__)).mark(error.report)
            return Trace(
                "a loader", [step], [], {"batches": "none was drawn, because of the error"}
            )
        plan, scope.unchecked["the seeds"] = None, "the workbench cannot read them from this loader"
    if traced := ask(lambda framework: framework.trace(pipeline, plan, scope)):
        return traced
    if plan:
        return trace_plan(pipeline, plan, scope)
    if not isinstance(pipeline, Pipeline):
        pipeline = Pipeline.from_source(pipeline)
    return trace_pipeline(pipeline._stage, scope, like)
