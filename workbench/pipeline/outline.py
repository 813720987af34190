"""The steps of a ``Pipeline``, with the branches that hang off it. Nothing is run."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.pipeline.origins import Origin
from workbench.pipeline.running import Stage
from workbench.pipeline.sources import Traversed
from workbench.pipeline.stages import Batching
from workbench.pipeline.steps import Step

MAX_BRANCHES = 4
"""The most other consumers shown for one stage; a loop may have made thousands."""


class Outline(NamedTuple):
    steps: list[Step]
    step_of: dict[Stage, Step]


def outline(root: Stage, *, past: bool = False) -> Outline:
    """Lay out a pipeline. With ``past``, consumers that no longer exist count too."""
    stages = root.upstream()
    main = {stage.origin for stage in stages}
    result = Outline([], {})
    for stage in stages:
        origin, inputs = stage.origin, tuple(result.step_of[part] for part in stage.inputs)
        step = result.step_of[stage] = Step(origin.name, origin.arguments, inputs, origin.line)
        step.batches, step.length = isinstance(stage, Batching | Traversed), stage.length
        result.steps.append(step)
        others = [c for c in dict.fromkeys(origin.consumers) if c not in main]
        for consumer in [c for c in others if c.discarded][-MAX_BRANCHES:]:
            result.steps.extend(_discarded(consumer, step))
        kept = [c for c in others if not c.discarded and (past or c.alive) and stage is not root]
        result.steps.extend(
            Step(c.name, c.arguments, (step,), c.line, "other") for c in kept[-MAX_BRANCHES:]
        )
    return result


def _discarded(origin: Origin, before: Step) -> Iterator[Step]:
    step = Step(origin.name, origin.arguments, (before,), origin.line, "discarded")
    step.assignment = origin.assignment
    yield step
    for consumer in origin.consumers[:1]:
        yield from _discarded(consumer, step)
