"""Operators that move axes, or pick rows by position."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from workbench.adapters.torch.operators.call import Call, step_of, taken, unknown, with_axes
from workbench.graph.arrays import Array
from workbench.job import candidates
from workbench.job.rows import (
    MOST_ROWS,
    Axis,
    Ends,
    Label,
    Owners,
    Trait,
    joined,
)

# Axes move


def reshape(op: Call) -> Label:
    """An axis stays one if as many values lie before it, and may take in or give off later ones."""
    before, after, label = op.before, op.shape, op[op.first]
    axes: list[Axis] = [None] * len(after)
    if _is_turned(before, after) and (pairs := _ends_in(label)):
        op.recording.mix_ends(pairs, after)
        op.traits |= Trait.FAULTY
    for old, axis in ((n, axis) for n, axis in enumerate(label.axes) if axis is not None):
        size, lead = before[old], math.prod(before[:old])
        places = [n for n in range(len(after)) if math.prod(after[:n]) == lead and axes[n] is None]
        if same := [n for n in places if after[n] == size]:
            axes[same[0]] = axis
        elif isinstance(axis, Owners) and size and (wider := [n for n in places if after[n] > 1]):
            axes[wider[0]] = _regrouped(axis, after[wider[0]])
    if label.has_rows and math.prod(after) > 1 and not any(isinstance(a, Owners) for a in axes):
        op.lose()
    flat = label.cells or (label.rows() if after and axes[0] is None else None)
    return candidates.as_cells(op.moves(axes), after, flat)


def _is_turned(before: Sequence[int], after: Sequence[int]) -> bool:
    """Whether ``(2, n)`` becomes ``(n, 2)``, or the reverse."""
    return len(before) == 2 == min(before) < max(before) and [*after] == [*before][::-1]


def _ends_in(label: Label) -> Owners | None:
    """Return the edges or links whose ends a tensor holds."""
    found = label.rows_in("edge") or label.rows_in("link")
    holds_ends = label.points_into or any(isinstance(axis, Ends) for axis in label.axes)
    return found[1] if found and holds_ends else None


def _regrouped(rows: Owners, count: int) -> Owners | None:
    if count % len(rows) == 0 and count <= MOST_ROWS:
        return rows.take(np.arange(count) // (count // len(rows)))
    if len(rows) % count == 0 and (groups := rows.array.reshape(count, -1)).size:
        return (
            rows.take(slice(None, None, groups.shape[1]))
            if (groups.T[0] == groups.T).all()
            else None
        )
    return None


def permute(op: Call) -> Label:
    axes, order = op[op.first].axes, op.args.get("dims")
    if order is None:
        order = [*range(len(axes))]
        a, b = (op.args["dim0"], op.args["dim1"]) if "dim0" in op.args else (0, -1)
        if order:
            order[a], order[b] = order[b], order[a]
    return op.moves(axes[n] for n in order)


def expand(op: Call) -> Label:
    """``expand`` and ``repeat`` both lay an axis end to end with itself."""
    old, added = op.first.shape, len(op.shape) - op.first.ndim
    axes: list[Axis] = [None] * added
    for axis, size, count in zip(op[op.first].axes, old, op.shape[added:], strict=True):
        is_tiled = isinstance(axis, Owners) and size > 1 and count <= MOST_ROWS
        axes.append(
            axis
            if size == count
            else taken(op, axis, np.arange(count) % size)
            if is_tiled
            else None
        )
    return op.moves(axes)


# Rows are picked by position


def _cut(op: Call, dim: int, which: slice | Array) -> Label:
    axes = op[op.first].axes
    label = op.moves(with_axes(axes, dim, [taken(op, axes[dim], which)]))
    return candidates.picked(label, op[op.first].cells, op.before, dim, which)


def _picked(op: Call, dim: int, place: int) -> Label:
    axes = op[op.first].axes
    label = op.moves(with_axes(axes, dim, []))
    label = candidates.picked(label, op[op.first].cells, op.before, dim, place)
    return (
        label._replace(points_into=ends.tables[place])
        if isinstance(ends := axes[dim], Ends)
        else label
    )


def sliced(op: Call) -> Label:
    return _cut(op, op.dim(), slice(op.args["start"], op.args["end"], op.args["step"]))


def select(op: Call) -> Label:
    return _picked(op, op.dim(), op.args["index"])


def unbind(op: Call) -> list[Label]:
    return [_picked(op, op.dim(), place) for place in range(len(op.result))]


def split(op: Call) -> list[Label]:
    ends = [0, *accumulate(part.shape[op.dim()] for part in op.result)]
    return [_cut(op, op.dim(), slice(start, stop)) for start, stop in pairwise(ends)]


def turn(op: Call) -> Label:
    """``flip`` and ``roll``."""
    axes, cells = [*op[op.first].axes], op[op.first].cells
    if not op.args["dims"] and len(axes) > 1:
        return unknown(op)[0]
    for number, dim in enumerate(op.args["dims"] or [0] * len(axes) * (op.name == "roll")):
        places = np.arange(op.shape[dim])
        places = places[::-1] if op.name == "flip" else np.roll(places, op.args["shifts"][number])
        axes[dim] = taken(op, axes[dim], places)
        cells = candidates.picked(op.moves(axes), cells, op.before, dim % len(axes), places).cells
    return op.moves(axes)._replace(cells=cells)


def pad(op: Call) -> Label:
    axes = [*op[op.first].axes]
    for back, (before, after) in enumerate(np.reshape(op.args["pad"], (-1, 2)), 1):
        if isinstance(rows := axes[-back], Owners) and min(before, after) >= 0:
            axes[-back] = joined([(None, before), (rows, len(rows)), (None, after)])
        elif before or after:
            axes[-back] = None
    return op.gives(axes)


def concatenate(op: Call) -> Label:
    """``cat`` and ``stack``. What is appended to positions, as self-loops are, is positions."""
    rank, is_stack = len(op.shape), op.name == "stack"
    parts = [part for part in op.args["tensors"] if is_stack or part.ndim == rank]
    dim, labels = op.args["dim"] % rank, [op[part] for part in parts]
    if dim == 0 and not is_stack:
        joins_steps = len({*map(step_of, labels)}) > 1
        for label in labels:
            op.recording.scores.keep(label, is_stacked=joins_steps)
    axes = [
        with_axes(one.axes, dim, [None, *one.axes[dim : dim + 1]]) if is_stack else one.axes
        for one in labels
    ]
    result: list[Axis] = []
    for n in range(rank):
        along = [one[n] for one in axes]
        if n == dim:
            lengths = [1 if is_stack else part.shape[dim] for part in parts]
            result.append(joined([*zip(along, lengths, strict=True)]))
        elif ends := [axis for axis in along if isinstance(axis, Ends)]:
            result.append(ends[0] if all(one == ends[0] for one in ends) else None)
        else:
            known: list[Any] = [axis for axis in along if axis is not None]
            result.append(reduce(lambda a, b: a and op.meet(b, a), known) if known else None)
    tables = [one.points_into for one in labels if one.points_into is not None]
    if all(
        table is tables[0] or (table.is_whole and table.space == tables[0].space)
        for table in tables
    ):
        is_mixed = is_stack and len(tables) < len(parts)
        if not (tables and is_mixed):
            label = op.gives(result, tables[0] if tables else None)
            return op.cellwise(label) if dim > 1 else label
    if is_stack or all(part.shape[dim] == 1 for part in parts):
        result[dim] = Ends(tuple(one.points_into for one in labels))
    return op.gives(result)
