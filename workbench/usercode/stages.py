"""Chains of operations on a dataset, such as ``ds.shuffle(0).batch(32)``."""

import ast

from workbench.usercode.syntax import Spot

BATCHING = {"batch", "padded_batch", "bucket_batch_by_length"}
STAGES = BATCHING | {
    *("shuffle", "map", "flat_map", "filter", "repeat", "skip", "take"),
    *("zip", "concat", "rename", "project", "sync_wait", "cast", "sample"),
}
"""The methods that return a new dataset, of MindSpore or of a ``Pipeline``."""


def start_of(chain: Spot) -> Spot:
    """Strip the operations off a chain."""
    while chain.called in STAGES and chain.receiver:
        chain = chain.receiver
    return chain


def end_of(stage: Spot) -> Spot:
    """Return the whole chain that a stage is part of."""
    return [stage, *(call for call in stage.around(ast.Call) if start_of(call) == start_of(stage))][
        -1
    ]


def missing_assignment(call: Spot) -> str | None:
    """Return a call whose result is thrown away as the assignment that was meant."""
    if not (call.is_a(ast.Call) and call.parent.is_a(ast.Expr)):
        return None
    target = start_of(call) if start_of(call) != call else call.argument(0)  # as in prepare(ds)
    if target and target.is_a(ast.Name | ast.Attribute | ast.Subscript):
        return f"{target.text} = {ast.unparse(call.node)}"
    return None
