"""Where labels meet outputs: at a loss, or in any arithmetic."""

from dataclasses import replace
from typing import Any

from workbench.adapters.torch.operators.call import Call, is_mask
from workbench.job.rows import (
    NOBODY,
    Label,
    Lost,
    Owners,
    Trait,
)
from workbench.job.scores import Score
from workbench.usercode.program import user_line


def may_be_labels(op: Call, tensor: Any, output: Any) -> bool:
    """Predicted classes meet as many whole numbers that no batch and no graph holds."""
    if any(one.is_floating_point() or is_mask(one) for one in (output, tensor)):
        return False
    label = op[tensor]
    is_foreign = not (label.traits or label.has_rows or label.points_into or label.lost)
    return bool(is_foreign and tensor.shape == output.shape and op[output].rows_in("node"))


def loss(op: Call) -> Label:
    output, target = op.tensors[:2]
    if output.ndim and op[output].traits & Trait.OUTPUT and not op[target].traits & Trait.OUTPUT:
        score_labels(op, output, target, is_loss=True)
    return op.gives(op[output].rows(n) for n in range(len(op.shape)))


def sum_of_links(op: Call, output: Any) -> bool:
    """Links need no labels, so whatever is made of their outputs is a score. Say if they are."""
    label = op[output]
    is_scored = any(getattr(flow, "score", None) for flow in label.flows)
    if not (links := label.rows_in("link")) or is_scored or op.traits & Trait.FAULTY:
        return False
    score = op.recording.scores.new(label, Label(()), links[1], None)
    _await(op, score, output, links[0])
    return True


def _await(op: Call, score: Score, output: Any, axis: int) -> None:
    op.score = score, output
    if op.recording.await_gradient(score, op, output, axis):
        op.scores += (score,)


def score_labels(op: Call, output: Any, target: Any, *, is_loss: bool = False) -> None:
    """Labels meet outputs. A loss sets their first axes side by side, and all else their last."""
    ours, theirs = op[output], op[target]
    is_made_up = not (theirs.has_rows or theirs.lost or theirs.traits & Trait.LABELS)
    if is_made_up and sum_of_links(op, output):
        return
    shift = 0 if is_loss else output.ndim - target.ndim
    own = next((n for n in range(target.ndim) if theirs.rows(n) is not None), 0)
    axis, rows = own + shift, theirs.rows(own) if target.ndim else None
    is_beside = 0 <= axis < output.ndim and target.ndim and output.shape[axis] == target.shape[own]
    beside, gap = ours.rows(axis) if is_beside else None, None
    across = next((a for a in ours.axes if isinstance(a, Owners) and a is not beside), None)
    is_known = getattr(rows or beside, "step", None) or (beside and not output.is_floating_point())
    if rows is not None and beside is not None:
        if (met := op.meet(rows, beside, "labels")) is None and not op.traits & Trait.FAULTY:
            gap = Lost(
                "its outputs and its labels are not known to count the same things", user_line()
            )
        elif met and beside.step and beside.space == rows.space and not rows.by_chance:
            rows = replace(beside, picked_at=rows.picked_at or beside.picked_at)
    elif rows and across and len(rows) == len(across) > 1 and (is_loss or shift):
        if across.space == rows.space and not op.traits & Trait.FAULTY:
            op.recording.clash_by_broadcast(rows, across)
            op.traits |= Trait.FAULTY
    elif not is_beside or not (ours.lost or theirs.lost or is_known):
        return  # as in the step of a batch that is not recorded
    elif not op.traits & Trait.FAULTY:
        side, label = ("targets", theirs) if rows is None else ("outputs", ours)
        gap = label.lost or Lost(
            f"the rows of its {side} come from no batch and no graph", user_line()
        )
    is_sound = is_beside and not op.traits & Trait.FAULTY
    score = op.recording.scores.new(ours, theirs, (rows or beside) if is_sound else None, gap)
    if score.labels and score.rows and own == 0 and len({f.step for f in theirs.flows}) > 1:
        shown = op.recording.label_columns.shown(target, score.rows)  # flows keep only a few steps
        score.labels = replace(score.labels, ids=shown[shown != NOBODY])
    if score.rows and gap is None:
        score.step.agreed.add(("labels", score.rows.space, ()))
    _await(op, score, output, axis if is_beside else 0)
