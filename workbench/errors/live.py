"""The graphs and batches that a traceback's frames hold, against which a cause is checked."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.errors.rule import Clue
from workbench.graph.arrays import Array
from workbench.registry import ask, frameworks
from workbench.usercode.program import Traceback

MOST_ITEMS = 16
"""A longer list is not searched for a batch."""


class RowCounts(NamedTuple):
    """How many nodes of one type a batch has at each step, from its inputs in to its seeds."""

    levels: tuple[int, ...]
    node_type: str = ""
    """Empty where the graph has only one."""
    is_layered: bool = False
    is_batch: bool = True
    """False for a whole graph, which has one level."""
    seed_count: str = ""
    """The code that follows a batch's name to give its number of seeds."""
    name: str = ""
    """The variable of the user's last frame that holds it, if one does."""

    def describe(self, count: int) -> str:
        kind, level = f"{self.node_type} " * bool(self.node_type), self.levels.index(count)
        if not self.is_batch:
            return f"the whole graph's {kind}nodes"
        if level == len(self.levels) - 1 > 0:
            return f"the batch's {kind}seeds"
        if not self.is_layered:
            return f"the batch's {kind}nodes"
        return f"the {kind}sources of " + ("the first block" if level == 0 else f"blocks[{level}]")


def live_objects(failure: Traceback) -> Iterator[tuple[str, Any]]:
    """Yield each value once, the innermost frame's first, after its name in the user's last."""
    last = failure.user_frames[-1].variables if failure.user_frames else {}
    names = {id(value): name for name, value in last.items() if not name.startswith("_")}
    seen: set[int] = set()
    for frame in failure.frames[::-1]:
        queue = [*frame.variables.values()]
        for value in queue:
            if id(value) not in seen:
                seen.add(id(value))
                yield names.get(id(value), ""), value
                if type(value) in (list, tuple) and len(value) <= MOST_ITEMS:
                    queue += value


def live_counts(failure: Traceback) -> list[RowCounts]:
    def counts_of(value: Any) -> list[RowCounts]:
        return ask(lambda framework: framework.row_counts(value)) or []

    return [
        c._replace(name=name) for name, value in live_objects(failure) for c in counts_of(value)
    ]


def is_about_graphs(clue: Clue) -> bool:
    """Whether a graph framework shows in the frames or the script. torch alone is none."""
    packages = {f.package.partition(".")[0] for f in frameworks() if f.convention}
    texts = [script.text for script in clue.program.scripts]
    texts += [frame.text for frame in clue.failure.frames]
    words = [*packages, ".batch_size]", "edge_index", "blocks["]
    is_written = any(word in text for word in words for text in texts)
    return is_written or any(map(clue.failure.passes_through, packages))


def offset_of(
    ids: Array, node_type: str, counts: Mapping[str, int]
) -> tuple[int, list[str]] | None:
    """Return the shift that puts ids into their type's range, if it is the size of other types."""
    if not len(ids) or ids.max() < counts[node_type]:
        return None
    others = [name for name in counts if name != node_type]
    before = [*counts][: [*counts].index(node_type)]
    for types in (before, others, *([name] for name in others)):
        offset = sum(counts[name] for name in types)
        if offset and np.all((ids >= offset) & (ids < offset + counts[node_type])):
            return offset, types
    return None
