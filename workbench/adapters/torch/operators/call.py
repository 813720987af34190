"""One call of an operator, as its rule sees it, and what the rules share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.job import candidates
from workbench.job.rows import (
    NO_TRAITS,
    RAW,
    Axis,
    Ends,
    Label,
    Lost,
    Owners,
    Trait,
)
from workbench.job.scores import Score
from workbench.usercode.program import user_line

Rule = Callable[["Call"], Label | Sequence[Label]]


class Call:
    """One call of an operator. ``args`` are by name, with their defaults."""

    def __init__(self, recording: Any, name: str, args: dict[str, Any]) -> None:
        self.recording, self.name, self.args = recording, name, args
        self.result: Any = None
        self.tensors = recording.tensors_in(args.values())
        self.before = self.tensors[0].shape if self.tensors else ()
        """The shape of the first argument, which the call may change in place."""
        self._labels: dict[int, Label] = {id(t): recording.label_of(t) for t in self.tensors}
        self.traits, self.lost, self.scores = NO_TRAITS, None, tuple[Score, ...]()
        for label in self._labels.values():
            self.traits |= label.traits
            self.lost = self.lost or label.lost
            self.scores += tuple(s for s in label.scores if s.step.sample and s not in self.scores)
        if self.traits & Trait.OUTPUT:
            self.traits &= ~RAW
        # What its rule finds out, for the flows
        self.inputs: list[Any] = self.tensors
        """Those whose values reach the result."""
        self.table: Any = None
        self.indices: Sequence[Any] = ()
        """What it looks up or writes by."""
        self.score: tuple[Score, Any] | None = None
        """The one that it makes, and that one's outputs."""
        self.messages: Owners | None = None
        """The rows that it sums along a whole graph's edges."""
        self.has_entered = self.is_opaque = False

    def __getitem__(self, tensor: Any) -> Label:
        return self._labels[id(tensor)]

    def relabel(self, tensor: Any, label: Label) -> None:
        self._labels[id(tensor)] = label

    @property
    def first(self) -> Any:
        return self.tensors[0]

    @property
    def shape(self) -> Sequence[int]:
        """That of its first result."""
        return (self.result[0] if isinstance(self.result, list | tuple) else self.result).shape

    def dim(self, name: str = "dim") -> int:
        return int(self.args[name] % max(len(self[self.first].axes), 1))

    def gives(self, axes: Iterable[Axis], points_into: Owners | None = None) -> Label:
        axes = tuple(axes)
        lost = self.lost if self.lost and not any(isinstance(a, Owners) for a in axes) else None
        return Label(axes, points_into, self.traits, lost, self.scores)

    def moves(self, axes: Iterable[Axis]) -> Label:
        """The result has the first argument's values, so it points where that does."""
        return self.gives(axes, self[self.first].points_into)

    def cellwise(self, label: Label, tensors: Iterable[Any] | None = None) -> Label:
        """The first two axes of these arguments, or of all, are those of the result."""
        if not any(one.cells for one in self._labels.values()):
            return label
        parts = ((self[t], t.shape) for t in (self.tensors if tensors is None else tensors))
        return candidates.combined(label, self.shape, parts)

    def lose(self) -> None:
        if any(label.has_rows for label in self._labels.values()):
            self.lost = Lost(f"the trail of its rows ends at {self.name}", user_line())

    def meet(self, held: Axis, wanted: Axis, kind: str = "rows") -> Owners | None:
        if not (isinstance(held, Owners) and isinstance(wanted, Owners)):
            return next((axis for axis in (held, wanted) if isinstance(axis, Owners)), None)
        if self.traits & Trait.FAULTY:
            return held if held is wanted else None
        if kind == "rows" and held.space.noun == "edge" and self.first.is_floating_point():
            kind = "edges"
        rows, clashes = self.recording.meet(held, wanted, kind)
        self.traits |= Trait.FAULTY if clashes else NO_TRAITS
        return rows

    def look_up(self, table: Any, axis: int, index: Any) -> None:
        if (into := self[index].points_into) is not None and not self.traits & Trait.FAULTY:
            clashes = self.recording.look_up(table, axis, into, partial(as_array, index))
            self.traits |= Trait.FAULTY if clashes else NO_TRAITS

    def enter_model(self) -> None:
        """Weights or messages work on it, so any labels in it were an input."""
        for score in self.scores:
            score.is_input = True
        self.traits, self.scores, self.has_entered = self.traits & ~RAW, (), True


def unknown(op: Call) -> list[Label]:
    op.lose()
    op.is_opaque = True
    op.traits &= ~RAW
    results = op.result if isinstance(op.result, list | tuple) else [op.result]
    return [op.gives([None] * getattr(result, "ndim", 0)) for result in results]


def with_axes(axes: Sequence[Axis], dim: int, new: Sequence[Axis]) -> list[Axis]:
    dim = dim if dim >= 0 else dim + len(axes)
    return [*axes[:dim], *new, *axes[dim + 1 :]]


def taken(op: Call, axis: Axis, which: slice | Array, **changes: Any) -> Axis:
    if isinstance(axis, Ends):
        return Ends(tuple(axis.tables[n] for n in np.arange(len(axis.tables))[which]))
    return None if axis is None else axis.take(which, picked_at=user_line(), **changes)


def step_of(label: Label) -> Any:
    return getattr(label.rows(), "step", None)


def first_of(rows: Owners | None, count: int) -> Owners | None:
    return None if rows is None else rows.resized(count)


def is_mask(index: Any) -> bool:
    return str(index.dtype) in ("torch.bool", "torch.uint8")
