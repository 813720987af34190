"""What was found in a batch's features and labels, and which of them were compared."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from workbench.checks.auditing.context import Audit
from workbench.engine.batch import TensorVerdict
from workbench.engine.known_bugs import WRONG_EDGES
from workbench.findings import Diagnostic
from workbench.findings.words import listing

_MAIN_USES = ("features", "labels")


def usable(tensors: Iterable[TensorVerdict], found: Iterable[Diagnostic]) -> list[TensorVerdict]:
    """Where the edges or their ids are wrong, an edge's tensor has nothing to be held to."""
    wrong = [d.code for d in found if d.code in WRONG_EDGES and d.severity == "error"]
    return [
        TensorVerdict(tensor.name, tensor.use, f"{wrong[0]} comes first")
        if wrong and any(d.evidence.edge_type for d in tensor.findings)
        else tensor
        for tensor in tensors
    ]


def tensor_faults(audit: Audit) -> Iterator[Diagnostic]:
    """Say each kind of fault once, and name the other tensors that have it."""
    alike: dict[tuple[str, str], dict[str, Diagnostic]] = {}
    for tensor in sorted(
        usable(audit.batch.tensors, audit.found), key=lambda t: t.use not in _MAIN_USES
    ):
        for found in tensor.findings:
            alike.setdefault((found.code, found.severity), {})[tensor.name] = found
    for (code, _), findings in alike.items():
        (_, first), *others = findings.items()
        if code == "data-dtype":  # each has its own dtype and fix
            yield from findings.values()
        elif others:
            also = f"The same holds for {listing([name for name, _ in others])}."
            yield replace(first, cause=f"{first.cause} {also}")
        else:
            yield first


class TensorScope(NamedTuple):
    subjects: list[str]
    checked: list[str]
    unchecked: dict[str, str]


def scope_of(tensors: Iterable[TensorVerdict]) -> TensorScope:
    """A verdict speaks of the features, or of the labels, only if all of them were compared."""
    scope, by_use = TensorScope([], [], {}), dict[str, list[TensorVerdict]]()
    for tensor in tensors:
        by_use.setdefault(tensor.use if tensor.use in _MAIN_USES else "other tensors", []).append(
            tensor
        )
    for use in (*_MAIN_USES, "other tensors"):
        group = by_use.get(use, [])
        if compared := [tensor.name for tensor in group if not tensor.not_compared]:
            scope.checked.append(f"the {use} ({listing(compared, most=8)}) against the graph's")
        if use in _MAIN_USES and not group:
            scope.unchecked[use] = "the batch carries none"
        elif use in _MAIN_USES and len(compared) == len(group):
            scope.subjects.append(use)
        for tensor in (tensor for tensor in group if tensor.spot_checked):
            why = "unless every=1, a large tensor is compared in evenly spaced rows"
            scope.unchecked[f"most rows of {tensor.name}"] = why
        for tensor in (tensor for tensor in group if tensor.not_compared):
            kind = f"the {use} in" if use in _MAIN_USES else "the values of"
            scope.unchecked[f"{kind} {tensor.name}"] = f"not compared: {tensor.not_compared}"
    return scope
