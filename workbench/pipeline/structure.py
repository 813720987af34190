"""Faults in the shape of a pipeline, ours or MindSpore's."""

from collections.abc import Sequence

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing
from workbench.pipeline.steps import GONE, Step

NOT_A_TREE = "The data pipeline is not a tree (i.e., one node has 2 consumers)"
CHECKED = ("discarded stages", "stages with several consumers", "batches of batches")


def check_structure(steps: Sequence[Step], *, tree_only: bool) -> None:
    """Mark the faults. With ``tree_only``, any stage that ever had two consumers is an error."""
    output = [step for step in steps if step.role == "main"][-1]
    for step in steps:
        consumers = [other for other in steps for part in other.inputs if part is step]
        if step.role == "discarded" and not consumers:
            step.mark([_discarded(step, tree_only)])
        counted = [other for other in consumers if tree_only or other.role != "discarded"]
        if step is not output and len(counted) > 1:
            step.mark([_forked(step, counted, tree_only)])
        if step.batches and step.inputs and step.inputs[0].batched:
            step.mark([_batched_twice(step)])


def _named(step: Step) -> str:
    return f"{step.label} ({step.place})" if step.line else step.label


def _discarded(step: Step, tree_only: bool) -> Diagnostic:
    known = step.name != GONE
    what = step.label if known else f"an operation on {step.inputs[0].label}"
    cause = "Each operation returns a new dataset, and leaves the one it was called on as it was."
    if tree_only:
        cause += " MindSpore still counts the lost one as a consumer."
    label = "Keep the result" if known else "Find the operation that stands alone, and assign it"
    return finding(
        "discarded-stage",
        f"The result of {what} was thrown away, so it has no effect.",
        cause=cause,
        fixes=[
            Fix(f"{label}, then rebuild from the source", step.assignment or "ds = ds.batch(32)")
        ],
    )


def _forked(step: Step, consumers: Sequence[Step], tree_only: bool) -> Diagnostic:
    twice = len(set(consumers)) == 1
    readers = f"{_named(consumers[0])} reads it {'twice' if len(consumers) == 2 else 'repeatedly'}"
    cause = "Each consumer reads it from the start. That works here, but MindSpore would refuse it."
    fixes = [Fix("Give each consumer a source of its own", "a, b = make_dataset(), make_dataset()")]
    if tree_only:
        cause = "MindSpore counts every consumer a dataset ever had, even one that is gone."
        if any(consumer.role == "other" for consumer in consumers):
            cause += " Running a cell such as b = ds.batch(2) twice is enough."
            fixes.insert(0, Fix("Make the source again, in the cell that builds on it"))
        if any(consumer.role == "discarded" for consumer in consumers):
            fixes = [Fix("Assign the discarded stage, then rebuild from the source")]
    return finding(
        "multiple-consumers",
        f"{step.label} has {len(consumers)} consumers: "
        f"{readers if twice else listing(map(_named, consumers))}.",
        severity="error" if tree_only else "note",
        cause=cause,
        fixes=fixes,
        quote=("MindSpore", NOT_A_TREE) if tree_only else None,
        details={"consumers": [_named(consumer) for consumer in consumers]},
    )


def _batched_twice(step: Step) -> Diagnostic:
    first = step.inputs[0]
    while not first.batches:
        first = first.inputs[0]
    shapes = [column.shape for column in step.columns if column.shape is not None]
    return finding(
        "batched-twice",
        f"{_named(step)} batches the batches of {_named(first)}"
        + (f", which gives the shape {shapes[0]}." if shapes else "."),
        cause="Running a cell such as ds = ds.batch(2) twice does this.",
        fixes=[Fix("Batch once, and rebuild from the source")],
        details={"stages": [_named(first), _named(step)], "shapes": [list(s) for s in shapes]},
    )
