"""How torch's operators carry flows, once their rules have moved the rows.

Ends and events pass through everything. Labels stay only where it is sure that they are shown.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.adapters.torch.operators.arithmetic import SUMS
from workbench.adapters.torch.operators.call import Call, is_mask
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.job.flows import (
    EndsRead,
    EventsSeen,
    Flow,
    LabelsShown,
    joined_flows,
    sent_as_messages,
    with_whole_graph,
)
from workbench.job.rows import NOBODY, Label, Owners, Trait, ends_of
from workbench.usercode.program import user_lines

_MASKING = ("mul", "bitwise_and", "logical_and")
_OVERWRITING = ("index_put", "_index_put_impl", "index_copy", "index_fill", "scatter")
_PICKING = ("slice", "select", "split", "split_with_sizes", "unsafe_split", "unbind")
_TESTS = ("eq", "ne", "ge", "gt", "le", "lt", "isnan", "isfinite")


def flows_into(op: Call, result: Any, label: Label) -> tuple[Flow, ...]:
    """Return the flows of an operator's result, which has that label."""
    flows: list[Flow] = []
    for tensor in op.inputs:
        own = op[tensor].flows
        flows += (f for flow in own if (f := _carried(op, tensor, flow, result, label)))
        if op[tensor].points_into and label.points_into is not op[tensor].points_into:
            flows += _ends_read(op, tensor)
    if op.messages is not None and result.ndim > 1 and (receivers := label.rows()):
        flows = _whole_graph(op, flows, receivers)
    if not flows and op.score is None:
        return ()
    if any(isinstance(flow, EndsRead) for flow in flows):
        flows += _nodes_read(op)
    if op.score is not None:
        flows += _scored(op, flows, result, label)
    return joined_flows(flows) if result.ndim else ()


def _carried(op: Call, tensor: Any, flow: Flow, result: Any, label: Label) -> Flow | None:
    if isinstance(flow, LabelsShown):
        return _labels(op, tensor, flow, result, label)
    if isinstance(flow, EventsSeen):
        is_index = any(tensor is index for index in op.indices)
        if is_index and (op.table is None or not result.is_floating_point()):
            return None  # a table of positions is used again with no reset
        if not flow.lines and op[tensor].axes != label.axes:
            flow = replace(flow, lines=user_lines())
        if tensor is op.table and any(op[index].rows_in("link") for index in op.indices):
            return replace(flow, is_recalled=True)
    return flow


def _scored(op: Call, flows: list[Flow], result: Any, label: Label) -> Iterator[Flow]:
    """Tell a new score what has reached it. An evaluation is followed on until it is summed."""
    assert op.score is not None
    score, output = op.score
    reads = (flow for flow in flows if isinstance(flow, EndsRead))
    score.flows = joined_flows([*op[output].flows, *reads])
    counted = op.recording.scores.to_count(score)
    if counted and (counted := _labels(op, output, counted, result, label)):
        yield counted


# The ends of links


def _ends_read(op: Call, index: Any) -> Iterator[EndsRead]:
    """Positions that belong to links are used, and not just moved."""
    into, found = op[index].points_into, op[index].rows_in("link")
    if into and found and index.numel() and into.space.noun == "node":
        axis, links = found
        nodes = Owners(into.space, into.at(as_array(index.movedim(axis, 0)).ravel()))
        yield EndsRead.of(op.recording.step_of(links), links, nodes, user_lines())


def _nodes_read(op: Call) -> Iterator[EndsRead]:
    """One end of a link meets rows that came another way, which may hold the other end."""
    for tensor in (t for t in op.inputs if t is not op.table):
        label, step = op[tensor], op.recording.steps[-1]
        nodes, is_read = label.rows_in("node"), any(isinstance(f, EndsRead) for f in label.flows)
        if (nodes or label.lost) and not is_read:
            yield EndsRead(step, nodes[1] if nodes else None)


def _whole_graph(op: Call, flows: list[Flow], receivers: Owners) -> list[Flow]:
    """Messages that were gathered by plain numbers are summed at their destinations."""
    senders, index = op.messages, op.indices[0]
    if senders is None or not receivers.is_whole:
        return flows

    def ends() -> tuple[Array, Array]:
        dst = as_array(index[(slice(None), *[0] * (index.ndim - 1))])
        if senders.space.noun == "node":
            return senders.array, dst
        first, second = ends_of(senders.array)  # attention has met both
        return np.where(first == dst, second, first), dst

    own = senders.space.type if senders.space.noun == "link" else None
    kinds = {own.src, own.dst} - {receivers.space.type} if own else {senders.space.type}
    types = next(iter(kinds), receivers.space.type), receivers.space.type
    return with_whole_graph(flows, op.recording.steps[-1], types, ends, len(senders))


# Labels


def _labels(
    op: Call, tensor: Any, flow: LabelsShown, result: Any, label: Label
) -> LabelsShown | None:
    if flow.hops:
        return _sent(op, tensor, flow) or flow
    if sent := _sent(op, tensor, flow):
        return sent
    before, after = op[tensor].rows_in(flow.space.noun), label.rows_in(flow.space.noun)
    after = after if after and after[1].space == flow.space else None
    is_written = op.name in _OVERWRITING and tensor is not op.first
    if op.is_opaque or (before and not after and not is_written):
        if flow.score:
            is_sum = op.name in SUMS or (op.score is not None and not result.ndim)
            op.recording.scores.counted(flow.score, flow.ids, is_exact=is_sum)
        return None
    if _hides_all(op, tensor, flow, result) or (flow.score and op.has_entered):
        return None
    if (hidden := _hidden(op, tensor, flow)) is not None:
        if before is None or before[0] != 0:
            return None
        flow = flow.among(before[1].array[hidden], invert=True)
    if after and not (before and before[1] is after[1]):
        flow = flow.among(after[1].array)
    elif not after and not is_written and result.shape[:1] != tensor.shape[:1]:
        return None
    is_input = flow.is_input or op.has_entered
    if not flow.lines and (is_input or any(_is_other_data(op, t) for t in op.inputs)):
        flow = replace(flow, lines=user_lines())
    return flow if is_input == flow.is_input else replace(flow, is_input=True)


def _sent(op: Call, tensor: Any, flow: LabelsShown) -> Any:
    """Return the labels after a hop, if the operator passes them along edges."""
    edges = [rows for index in op.indices if (rows := op[index].rows()) and op[index].points_into]
    edges = [rows for rows in edges if rows.space.noun == "edge"]
    if tensor is op.table and (edges or not op.indices) and flow.space.noun == "node":
        has_loops = any((rows.array == NOBODY).any() for rows in edges)
    elif op.has_entered and edges and flow.space.noun == "edge" and op.table is None:
        has_loops = False
    else:
        return None
    return next(iter(sent_as_messages([flow], user_lines(), hops=1 + has_loops)), None)


def _hides_all(op: Call, tensor: Any, flow: LabelsShown, result: Any) -> bool:
    """A mask picks rows and shows nothing, and some columns may be without the labels."""
    if any(tensor is index and is_mask(index) for index in op.indices):
        return not flow.score
    if flow.is_input or flow.score:
        return False
    if op.name in _TESTS and not any(t.ndim for t in op.inputs if t is not tensor):
        return True
    is_pick = op.name in _PICKING or tensor is op.table
    return is_pick and result.shape[1:].numel() < tensor.shape[1:].numel()


def _hidden(op: Call, tensor: Any, flow: LabelsShown) -> Array | slice | None:
    """Return the rows of a tensor that the operator blanks or overwrites, if it does."""
    if op.name in _OVERWRITING and tensor is op.first and not op.args.get("accumulate"):
        index = op.args["indices"][0] if "indices" in op.args else op.args["index"]
        is_of_rows = index is not None and index.ndim == 1 and not op.args.get("dim")
        return as_array(index) if is_of_rows else slice(None)
    if op.name in _MASKING:
        masks = [t for t in op.inputs if t is not tensor and _is_weight_of_rows(op[t])]
        blank = masks[0] == 0 if masks else None
        if isinstance(factor := op.args["other"], int | float) and not factor:
            return slice(None)
    elif op.name == "masked_fill":
        blank = op.args["mask"]
    elif op.name == "where" and tensor is not op.first:
        blank = ~op.first if tensor is op.args["self"] else op.first
    else:
        return None
    if blank is None:
        return None
    if blank.ndim > tensor.ndim or (blank.ndim == tensor.ndim and len(blank) > len(tensor)):
        return slice(None)
    cells = blank.reshape((1,) * (tensor.ndim - blank.ndim) + blank.shape).unsqueeze(-1).flatten(1)
    return as_array(
        (cells.all(1) if flow.is_input or flow.score else cells.any(1)).expand(len(tensor))
    )


def _is_weight_of_rows(label: Label) -> bool:
    """Outputs and dropout's noise have zeros too, which hide nothing for good."""
    return not label.traits & (Trait.OUTPUT | Trait.TRAINING_MODE)


def _is_other_data(op: Call, tensor: Any) -> bool:
    is_shown = any(isinstance(flow, LabelsShown) for flow in op[tensor].flows)
    return tensor.is_floating_point() and op[tensor].has_rows and not is_shown


def after_write(old: Label, view: Label, new: Label) -> tuple[Flow, ...]:
    """Return the flows of a tensor, once a ``view`` of it has been written and is now ``new``."""
    written = view.rows()
    kept: list[Flow] = []
    for flow in old.flows:
        if isinstance(flow, LabelsShown) and not flow.hops:
            if written and written.space == flow.space:
                kept.append(flow.among(written.array, invert=True))
        elif isinstance(flow, EndsRead):
            kept.append(flow)
    return joined_flows([*kept, *new.flows])
