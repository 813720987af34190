"""Trace a loader. DGL's and PyG's have their seeds checked before a batch is drawn."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from workbench.findings import Diagnostic, WorkbenchError
from workbench.graph import Graph
from workbench.graph.ids import as_id_dtype
from workbench.graph.sets import NodeSet
from workbench.graph.types import PLAIN_EDGE
from workbench.pipelines.coverage import given_twice
from workbench.pipelines.scope import Scope
from workbench.pipelines.steps import Step
from workbench.sampling.conventions import convention
from workbench.sampling.known_bugs import known_bugs
from workbench.sampling.request import Request
from workbench.sampling.seeds import read_seeds


def check_seeds(
    counts: Mapping[str, int], id_dtype: Any, seeds: Any, like: str, **settings: Any
) -> list[Diagnostic]:
    """Hold seeds to the rules of ``sample``. Those need no edges, so none are copied."""
    graph = Graph([NodeSet(t, count) for t, count in counts.items()], [], as_id_dtype(id_dtype))
    try:
        given = read_seeds(graph, seeds, convention(like))
    except WorkbenchError as error:
        return list(error.report)
    request = Request(
        convention(like), given.ids, (PLAIN_EDGE,), numpy_mask=given.numpy_mask, **settings
    )
    repeats = [] if request.seed_times is not None else map(given_twice, given.ids.values())
    return [*given.notes, *chain(*repeats), *known_bugs(graph, request)]


def can_run(step: Step, scope: Scope) -> bool:
    """A seed out of range can crash the framework, and the kernel with it."""
    if refused := any(found.severity == "error" for found in step.findings):
        scope.unchecked["batches"] = "none was drawn, because of the error"
    return not refused
