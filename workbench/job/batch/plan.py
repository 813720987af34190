"""What a loader is set to do, as far as that can be read without drawing a batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from workbench.engine.known_bugs import versions_in_use
from workbench.engine.parsing import mask_as_ids, read_request
from workbench.engine.request import Request
from workbench.findings import Diagnostic, WorkbenchError
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.job.batch.reading import by_type, failed_to_read, node_type_in
from workbench.job.batch.tensors import Stored
from workbench.registry import frameworks

Items = Mapping[Any, Array]
"""Seeds, or numbers that stand for seed edges, by type."""


@dataclass(frozen=True, eq=False)
class Epoch:
    """What one pass over a loader should hold."""

    items: Items = field(default_factory=dict)
    items_in: Callable[[Any], Items] = lambda _: {}
    """Reads a batch's items, at far less than the cost of an audit."""
    noun: str = "seed"
    may_drop: int = 0
    partial: str = ""
    """Why a pass need not hold each item once, if it need not."""
    shuffled: bool | None = None
    """None where that is unknown."""
    ranks: int = 0
    """How many processes share out the items, if the loader does that itself."""
    identities: Callable[[Any, Array], Array] = lambda _, items: items
    """Takes a type and items, and returns numbers that mean the same in another rank's loader."""
    set_aside: Callable[[Any], Any] | None = None
    """Copies what ``items_in`` then takes in place of the batch, with no wait for its device."""


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    source: Any
    """The framework's own graph."""
    request: Request
    """What holds for every batch. Its seeds are those of the whole epoch."""
    epoch: Epoch
    sampler: str
    """The name of the sampler's class."""
    refusals: Sequence[Diagnostic] = ()
    """Faults in the seeds that the framework would refuse, crash on or misread."""
    notes: Sequence[Diagnostic] = ()
    """What else is wrong with the loader itself."""
    stand_in: Iterable[Any] | None = None
    """A copy of the loader whose batches name their nodes, where its own do not."""
    stored: Stored | None = None
    """The features and labels, where they are not those of ``source``."""
    loader: Any = None
    """The framework's own loader, without its wrappers."""

    def with_seeds(self, seeds: Any) -> Self:
        """Hold the loader's seeds to the rules of ``sample``."""
        for name, ids in by_type(seeds).items():  # a mask is refused whatever its dtype is
            if masks := mask_as_ids(self.graph, node_type_in(self.graph, name), as_array(ids)):
                return replace(self, refusals=masks)
        try:
            known = self.request
            request = read_request(self.graph, seeds, known=known, any_dtype=known.is_drop_in)
            return replace(self, request=request)
        except WorkbenchError as error:
            return replace(self, refusals=error.report.diagnostics)


def read_loader(given: Any) -> Plan | None:
    """Return what a framework's loader is set to do; None for any other iterable."""
    for loader in unwrapped(given):
        for framework in frameworks():
            try:
                plan = framework.read_loader(loader)
            except WorkbenchError:
                raise
            except Exception as error:
                raise failed_to_read(loader, error) from error
            if plan:
                request = plan.request.filled(versions=versions_in_use(framework))
                return replace(plan, request=request, loader=loader)
    return None


def unwrapped(loader: Any) -> Iterator[Any]:
    """Yield a loader and, for a wrapper such as ``tqdm`` or ``PrefetchLoader``, what it holds."""
    seen = set()
    while loader is not None and id(loader) not in seen:
        seen.add(id(loader))
        yield loader
        members = getattr(loader, "__dict__", {})
        loader = members.get("iterable", members.get("loader"))


def remainder(items: Items, batch_size: int | None, drop_last: bool, ranks: int = 0) -> int:
    """Return how many items ``drop_last`` leaves out, or over several ranks, how many it may."""
    if not (drop_last and batch_size):
        return 0
    return ranks * batch_size - 1 if ranks else sum(map(len, items.values())) % batch_size
