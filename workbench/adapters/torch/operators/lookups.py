"""Operators that read or write rows by an index."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.adapters.torch.operators.call import (
    Call,
    first_of,
    is_mask,
    step_of,
    taken,
    unknown,
    with_axes,
)
from workbench.adapters.torch.operators.scoring import score_labels
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.job import candidates
from workbench.job.rows import (
    NO_TRAITS,
    NOBODY,
    RAW,
    Axis,
    Label,
    Owners,
    Trait,
    are_alike,
    written,
)
from workbench.usercode.program import user_line

_ACCUMULATING = ("index_add", "index_reduce", "scatter_add", "scatter_reduce")


# Rows are looked up


def _axes_of(op: Call, table: Any, dim: int, index: Any) -> list[Axis]:
    """Return the axes that an index puts in the place of a table's.

    A gather takes the index's own axis, so ``x[src]`` and ``x[dst]`` are rows of the same edges.
    An index that has none picks by its values.
    """
    held, label = op[table].axes[dim], op[index]
    changes = {"by_chance": True} if label.traits & Trait.CHANCE else {}
    if is_mask(index):
        is_data = bool(label.traits & Trait.MASK)
        if isinstance(held, Owners):
            met = op.meet(label.rows(), held, "mask" if is_data else "rows")
            held = met if met and met.space == held.space and not held.by_chance else held
        return [taken(op, held, np.flatnonzero(as_array(index)) // math.prod(index.shape[1:]))]
    op.look_up(table, dim, index)
    is_astray = op.traits & ~op[table].traits & Trait.FAULTY and isinstance(held, Owners)
    if is_astray and index.ndim == 1 and label.rows_in("node"):  # they are not the index's nodes
        return [taken(op, held, as_array(index))]
    if label.has_rows or index.ndim != 1 or held is None:
        if not label.has_rows and isinstance(held, Owners) and index.ndim:
            op.lose()
        return [label.rows(n) for n in range(index.ndim)]
    places = as_array(index)
    if isinstance(held, Owners) and held.is_whole:
        if label.traits & Trait.COUNTING and np.array_equal(places, np.arange(len(places))):
            return [replace(held.take(slice(len(places))), by_counting=True, picked_at=user_line())]
        if len(places) == len(held) == len(np.unique(places)):  # the whole graph's, reordered
            changes = {"by_chance": not np.array_equal(places, held.array)}
        return [op.recording.adopted(taken(op, held, places, **changes))]
    return [taken(op, held, places, **changes)]


def _gathered(op: Call, table: Any, axes: Iterable[Axis], *indices: Any) -> Label:
    """The result has the traits of the table. It is labels, too, if labels pick its rows."""
    lent, op.table, op.indices = NO_TRAITS, table, indices
    for index in indices:
        if op[index].points_into and not _of_nodes(op[index]):
            op.enter_model()
        lent |= op[index].traits & Trait.LABELS if not is_mask(index) else NO_TRAITS
    own = op[table].traits
    raw = NO_TRAITS if own & Trait.OUTPUT else (own | lent) & RAW & ~Trait.COUNTING
    op.traits = own & ~RAW | raw | op.traits & Trait.FAULTY
    label = op.gives(axes, op[table].points_into or _numbered(op, op[table].numbers, indices[0]))
    index, held = indices[0], op[table].rows()
    is_of_rows = op.name == "embedding" or op.args.get("indices", [None])[0] is index
    if held and is_of_rows and index.ndim == 2 and not (is_mask(index) or op[index].has_rows):
        return candidates.as_cells(label, index.shape, held.take(as_array(index).ravel()))
    return label


def _numbered(op: Call, nodes: Owners | None, ids: Any) -> Owners | None:
    """Return the list that ``local[ids]`` points into, unless some were not in it."""
    is_right = nodes and np.array_equal(nodes.at(as_array(op.result)), as_array(ids))
    return nodes if is_right else None


def index_select(op: Call) -> Label:
    """Also ``embedding``."""
    table, index = op.tensors[:2]
    dim = op.dim() if "dim" in op.args else 0
    axes = _axes_of(op, table, dim, index) or [None] * ("dim" in op.args)
    return _gathered(op, table, with_axes(op[table].axes, dim, axes), index)


def indexed(op: Call) -> Label:
    """Also ``masked_select``. Several indices are followed where they are flat and side by side."""
    table, given = op.first, op.args.get("indices") or [op.args["mask"]]
    dims = [n for n, index in enumerate(given) if index is not None]
    indices = [given[n] for n in dims]
    if "mask" in op.args and indices[0].shape != table.shape:
        return unknown(op)[0]
    if len(dims) == 1:
        width = indices[0].ndim if is_mask(indices[0]) else 1
        axes, old = _axes_of(op, table, dims[0], indices[0]), op[table].axes
        return _gathered(op, table, [*old[: dims[0]], *axes, *old[dims[0] + width :]], *indices)
    is_flat = all(index.shape == indices[0].shape[:1] and not is_mask(index) for index in indices)
    if dims != [0, 1] or not is_flat:
        return unknown(op)[0]
    (first,), (second,) = (_axes_of(op, table, n, given[n]) for n in dims)
    if op[indices[1]].traits & Trait.LABELS and op[table].traits & Trait.OUTPUT:
        op.relabel(table, op[table]._replace(axes=(first, *op[table].axes[1:])))
        if table.shape[0] == len(indices[1]):
            score_labels(op, table, indices[1], is_loss=True)
    return _gathered(op, table, [op.meet(second, first), *op[table].axes[2:]], *indices)


def gather(op: Call) -> Label:
    table, index, dim = op.first, op.args["index"], op.dim()
    if index.ndim == 1:
        return index_select(op)
    op.look_up(table, dim, index)
    if dim and op[index].traits & Trait.LABELS and op[table].traits & Trait.OUTPUT:
        score_labels(op, table, index, is_loss=True)
    others = [first_of(op[table].rows(n), size) for n, size in enumerate(index.shape)]
    axes = [
        op[index].rows(n) if n == dim else op.meet(op[index].rows(n), others[n])
        for n in range(index.ndim)
    ]
    return _gathered(op, table, axes, index)


def nonzero(op: Call) -> Label:
    """The positions that one of the data's masks gives are positions in its own rows."""
    rows = op[op.first].rows()
    if op.first.ndim != 1 or rows is None or not op.traits & Trait.MASK:
        return op.gives([None, None])
    return op.gives([rows.take(as_array(op.result)[:, 0]), None], rows)


# Rows are written


def scatter(op: Call) -> Label:
    """The result's rows are those that the index points into."""
    table, given = op.first, op.args.get("indices")
    dims = [n for n, index in enumerate(given) if index is not None] if given else [op.dim()]
    index, dim = given[dims[0]] if given else op.args["index"], dims[0]
    source: Any = next(
        (op.args[name] for name in ("src", "source", "values") if name in op.args), None
    )
    is_tensor = hasattr(source, "ndim") and source.ndim > 0
    sent = op[source].rows(dim) if is_tensor and source.ndim == table.ndim else None
    axes: list[Axis] = [op[table].rows(n) for n in range(table.ndim)]
    held, into, op.indices = op[table].rows(dim), op[index].points_into, [index]
    op.recording.scores.keep(op[index], is_stacked=False)
    own = op[index].rows(dim if index.ndim == table.ndim and not given else 0)
    if len(dims) > 1 or (given and index.ndim != 1):
        axes[dim] = None if is_tensor and op[source].has_rows else held
    elif is_mask(index):
        rows = op.meet(own, held, "mask" if op[index].traits & Trait.MASK else "rows")
        axes[dim] = (
            _overwritten(op, rows, np.flatnonzero(as_array(index)), sent) if is_tensor else rows
        )
    elif into is not None:
        op.meet(sent, own, "edges" if own and is_tensor and source.is_floating_point() else "rows")
        if held is not None:
            op.look_up(table, dim, index)
        if is_tensor and source.ndim > 1 and source.numel():
            ends = index if index.ndim == 1 else index.movedim(dim, -1)[(0,) * (index.ndim - 1)]
            op.traits |= op.recording.send(own, into, ends, receive=True)
            if own and op.name in _ACCUMULATING and source.shape[1:].numel() > 1:
                op.recording.send_along_links(own, op[source].flows)
        axes[dim] = _filled(held, into.resized(table.shape[dim]))
        if not _of_nodes(op[index]):
            op.enter_model()
    elif op.name in _ACCUMULATING and is_tensor and sent and sent.step is None:
        axes[dim] = held or op.recording.table_rows(table.shape[dim], is_weight=False)
        op.table, op.messages = source, sent if dim == 0 and sent.space.noun != "edge" else None
        op.enter_model()
        if axes[dim] is None:
            op.lose()
    else:
        if is_tensor:
            axes[dim] = _overwritten(op, held, as_array(index), sent) if index.ndim == 1 else None
        if sent is not None and axes[dim] is None:
            op.lose()
    for n in (n for n in range(table.ndim) if n != dim):
        beside = [t for t in op.tensors if t.ndim == table.ndim and t.shape[n] == table.shape[n]]
        known = [own for t in beside if (own := op[t].rows(n))]
        if known and is_tensor and n > dim and table.ndim - n <= source.ndim < table.ndim:
            known += filter(None, [op[source].rows(n - table.ndim)])  # it is broadcast
        axes[n] = _if_alike(known)
    if is_tensor and op[table].traits & Trait.LABELS and not op[source].traits & Trait.LABELS:
        op.traits &= ~Trait.LABELS  # some are pseudo-labels now
    op.traits &= ~(Trait.COUNTING | (NO_TRAITS if op[table].traits & Trait.MASK else Trait.MASK))
    return op.gives(axes)._replace(numbers=_numbering(op, index, source) if is_tensor else None)


def _numbering(op: Call, ids: Any, positions: Any) -> Owners | None:
    """Return the nodes that ``local[ids] = arange(n)`` numbers, unless it reorders all."""
    is_flat = op.first.ndim == ids.ndim == positions.ndim == 1 and len(ids) < len(op.first)
    if not (is_flat and op[positions].traits & Trait.COUNTING):
        return None
    whole = op.recording.table_rows(len(op.first), is_weight=True)
    if not (whole and np.array_equal(as_array(positions), np.arange(len(ids)))):
        return None
    nodes = op.recording.adopted(whole.take(as_array(ids)))
    return replace(nodes, by_numbering=True, picked_at=user_line())


def _overwritten(
    op: Call, held: Owners | None, places: Array, sent: Owners | None
) -> Owners | None:
    """A buffer takes the rows that it is sent. In a batch's table, strange rows are nobody's."""
    if held and sent and held.space == sent.space and np.array_equal(held.at(places), sent.array):
        return held
    is_copy = op.name in ("index_put", "_index_put_impl", "index_copy") and not op.args.get(
        "accumulate"
    )
    if sent and is_copy and not (held and held.step) and len(sent) == len(places):
        return written(held, op.first.shape[op.args.get("dim", 0)], places, sent, user_line())
    return held and written(held, len(held), places, None)


def _filled(held: Owners | None, into: Owners) -> Owners:
    """A buffer that is written batch by batch comes to know more of its rows."""
    if held is None or held.space != into.space:
        return into
    if isinstance(held.ids, range) or not (held.ids == NOBODY).any():
        return held
    return replace(held, ids=np.where(held.ids == NOBODY, into.array, held.ids), step=None)


def overwrite(op: Call) -> Label:
    target, source = op.tensors[:2]
    label = op[source]
    op.recording.scores.keep(label, is_stacked=_is_part_of_a_buffer(target, op[target]))
    op.traits, op.lost, op.scores = label.traits, label.lost, label.scores
    op.inputs = [source]
    if source.shape == target.shape:
        return op.gives(label.axes, label.points_into)
    return op.gives([None] * target.ndim)


def _is_part_of_a_buffer(view: Any, label: Label) -> bool:
    return view._base is not None and step_of(label) is None


def _if_alike(axes: Sequence[Owners]) -> Owners | None:
    return axes[0] if axes and all(are_alike(a, b) for a, b in pairwise(axes)) else None


def _of_nodes(index: Label) -> bool:
    return all(axis.space.noun == "node" for axis in index.axes if isinstance(axis, Owners))
