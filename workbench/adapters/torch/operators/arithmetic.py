"""Operators that compute: rows stay where they are, or are mixed by a product."""

from functools import partial, reduce

import numpy as np

from workbench.adapters.torch.operators.call import Call, first_of, unknown, with_axes
from workbench.adapters.torch.operators.scoring import may_be_labels, score_labels, sum_of_links
from workbench.job.rows import (
    NO_TRAITS,
    Axis,
    Label,
    Trait,
)

SUMS = ("sum", "nansum", "mean", "count_nonzero", "bincount", "linalg_vector_norm", "logsumexp")


# Rows stay where they are


def copy(op: Call) -> Label:
    return op.cellwise(op.moves(op[op.first].axes))


def new(op: Call) -> Label:
    """It takes no more from its arguments than their shape."""
    op.traits, op.lost, op.scores = Trait.COUNTING if op.name == "arange" else NO_TRAITS, None, ()
    op.inputs = []
    return op.gives([None] * len(op.shape))


def rowwise(op: Call) -> Label:
    return op.cellwise(op.gives(map(op[op.first].rows, range(op.first.ndim))), [op.first])


def cell(op: Call) -> list[Label]:
    """A GPU's step of a GRU or an LSTM: the rows of its input meet those of its state."""
    rows = [op[tensor].rows() for tensor in op.tensors if tensor.ndim == 2]
    label = op.gives([reduce(lambda a, b: op.meet(b, a), rows), None])
    return [label, label]


def along(op: Call) -> list[Label]:
    """It reorders or accumulates along one axis."""
    axes = [op[op.first].rows(n) for n in range(op.first.ndim)]
    label = op.gives(with_axes(axes, op.dim() if "dim" in op.args else -1, [None]) if axes else ())
    return [label, label]


def reduction(op: Call) -> list[Label]:
    if "other" in op.args:  # max and min of two tensors
        return [pointwise(op)]
    dims, rank = op.args.get("dim"), op.first.ndim
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    gone, keeps = {dim % max(rank, 1) for dim in dims}, len(op.shape) == rank
    if not op.shape and op.traits & Trait.OUTPUT and not op.scores and op.name in SUMS:
        sum_of_links(op, op.first)
    axes = [
        None if n in gone else op[op.first].rows(n) for n in range(rank) if keeps or n not in gone
    ]
    return [op.gives(axes)._replace(cells=None if gone & {0, 1} else op[op.first].cells)] * 2


def pointwise(op: Call) -> Label:
    labels = [t for t in op.tensors if t.ndim and op.recording.scores.are_labels(op[t])]
    outputs = [t for t in op.tensors if op[t].traits & Trait.OUTPUT and t.ndim]
    if len(outputs) == 1 and not labels:
        labels = [t for t in op.tensors if may_be_labels(op, t, outputs[0])]
    if labels and outputs and op.name != "where":
        score_labels(op, outputs[0], labels[0])
    if op.name == "where" and any(
        t.ndim and not op[t].traits & Trait.LABELS for t in op.tensors[1:]
    ):
        op.traits &= ~Trait.LABELS  # some are pseudo-labels now
    op.traits &= ~Trait.COUNTING
    axes: list[Axis] = []
    for back in range(-len(op.shape), 0):
        spanning = [t for t in op.tensors if t.ndim >= -back and t.shape[back] == op.shape[back]]
        known = [
            (op[t].rows(back), op[t].traits & Trait.MASK) for t in spanning if op[t].rows(back)
        ]
        rows = known[0][0] if known else None
        for other, is_mask in known[1:]:
            kind = "mask" if bool(is_mask) != bool(known[0][1]) else "rows"
            rows = rows and op.meet(other, rows, kind)
        axes.append(rows)
    if any(t.ndim and not op[t].traits & Trait.MASK for t in op.tensors):
        op.traits &= ~Trait.MASK
    return op.cellwise(op.gives(axes))


# Rows are mixed


def compress(op: Call) -> Label:
    """A square matrix whose columns are positions among some nodes has those nodes as its rows."""
    columns, label = op.tensors[1], op[op.tensors[1]]
    edges, into = label.rows(), label.points_into
    op.traits |= op.recording.send(edges, into, columns, receive=False)
    is_square = into and tuple(op.shape) == (len(into),) * 2 and "csr" in str(op.result.layout)
    is_plain = edges and edges.space.noun == "edge" and edges.space.type.src == edges.space.type.dst
    return op.gives([into if is_square and is_plain else None] * len(op.shape))


def product(op: Call) -> Label:
    """The axis that a product sums over is a lookup, if the left side is an adjacency."""
    *_, left, right = op.tensors
    op.recording.weigh(op[left])
    if "sparse" in str(left.layout):
        op.relabel(left, op[left]._replace(axes=op.recording.adjacency(op[left], left.shape)))
        into, op.table = op[left].rows(1), right
        if into and op.recording.look_up(right, 0, into, partial(np.arange, len(into))):
            op.traits |= Trait.FAULTY
    op.enter_model()
    op.traits &= ~Trait.EDGE_IDS
    axes = [op[left].rows(n) for n in range(left.ndim - 1)]
    if left.ndim == 3:
        axes[0] = op.meet(op[right].rows(0), axes[0])
    label = op.gives([*axes, op[right].rows(-1)] if right.ndim > 1 else axes)
    is_by_cell = left.ndim == 3 and not op[right].cells
    return op.cellwise(label, [left, right]) if is_by_cell else label


def attention(op: Call) -> Label:
    op.enter_model()
    return op.gives([*map(op[op.first].rows, range(op.first.ndim - 1)), None])


def bilinear(op: Call) -> Label:
    first, _, second = op.tensors
    if not (op.args["sumdim"] == [2, 3] and first.ndim == second.ndim == len(op.shape) == 2):
        return unknown(op)[0]
    op.enter_model()
    return op.gives([op.meet(op[second].rows(), op[first].rows()), None])


def distances(op: Call) -> Label:
    first, second = op.tensors
    batch = [None] * (len(op.shape) - 2)
    return op.gives([*batch, op[first].rows(-2), op[second].rows(-2)])


def diagonal(op: Call) -> Label:
    if op.first.ndim != 2 or op.args["offset"]:
        return unknown(op)[0]
    rows, columns = (first_of(op[op.first].rows(n), op.shape[0]) for n in range(2))
    return op.gives([op.meet(columns, rows)])
