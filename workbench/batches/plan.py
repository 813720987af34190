"""What a loader is set to do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.batches.options import Options
from workbench.batches.translation import Examiner, claims_of, translate
from workbench.findings import Diagnostic
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.registry import frameworks
from workbench.sampling import Sample

Items = Mapping[Any, Array]
"""Seeds, or numbers that stand for seed edges, by the framework's name for their type."""


@dataclass(frozen=True, eq=False)
class Epoch:
    """What one pass over a loader should hold."""

    items: Items
    items_in: Callable[[Any], Items]
    """Reads a batch's items, at far less than the cost of an audit."""
    noun: str = "seed"
    may_drop: int = 0
    partial: str = ""
    """Why a pass need not hold each item once, if it need not."""


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    source: Any
    """The framework's own graph."""
    options: Options
    epoch: Epoch
    claims: Mapping[str, Any] = field(default_factory=dict)
    """The fields of ``Claims`` that the loader knows better than its batches."""
    node_times: Mapping[str, Array] | None = None
    """Each node's time, where that is also its time as a seed."""
    notes: tuple[Diagnostic, ...] = ()
    """What is wrong with the loader itself."""
    bugs: tuple[Diagnostic, ...] = ()
    """Known bugs of the framework that would explain an error."""
    stand_in: Iterable[Any] | None = None
    """A copy of the loader whose batches name their nodes, where its own do not."""

    def translate(self, batch: Any) -> Sample:
        sample = translate(self.graph, batch, self.options, self.source)
        request, times = sample.request, self.node_times
        if times and request.seed_times is None and set(request.seeds) <= set(times):
            request = replace(
                request, seed_times={t: times[t][s] for t, s in request.seeds.items()}
            )
        examiner = Examiner(replace(claims_of(sample), bugs=self.bugs, **self.claims))
        return replace(sample, request=request, examine=examiner)


def unknown_rule(sampler: Any) -> dict[str, str]:
    return {"unruly": f"{type(sampler).__name__} has its own rule for how many edges a node gets"}


def remainder(items: Items, batch_size: int | None, drop_last: bool) -> int:
    """Return how many items ``drop_last`` leaves out."""
    return sum(map(len, items.values())) % batch_size if drop_last and batch_size else 0


def read_loader(loader: Any) -> Plan | None:
    """Return what a framework's loader is set to do; None for any other iterable.

    A wrapper, such as ``tqdm`` or PyG's ``PrefetchLoader``, stands for the loader inside it.
    """
    seen = set()
    while loader is not None and id(loader) not in seen:
        seen.add(id(loader))
        for framework in frameworks():
            if plan := framework.read_loader(loader):
                return plan
        members = getattr(loader, "__dict__", {})
        loader = members.get("iterable", members.get("loader"))
    return None
