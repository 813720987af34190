"""Two tensors with different numbers of rows. Each number is matched to the live batch."""

import ast
from collections.abc import Iterator

from workbench.adapters.torch.values import is_tensor
from workbench.errors.live import RowCounts, is_about_graphs, live_counts
from workbench.errors.rule import Clue
from workbench.findings import Diagnostic, Fix

_A, _B = r"(?P<first>\d+)", r"(?P<second>\d+)"
_OUTPUT, _TARGET = (rf"\(torch\.Size\(\[{rows}[\d,\s]*\]\)\)" for rows in (_A, _B))
_LOSS = "(?P<loss>)"
ROW_PATTERNS = (
    rf"Expected input batch_size \({_A}\) to match target batch_size \({_B}\){_LOSS}",
    rf"Target size {_TARGET} must be the same as input size {_OUTPUT}{_LOSS}",
    rf"target size {_TARGET} that is different to the input size {_OUTPUT}{_LOSS}",
    rf"size of tensor a \({_A}\) must match the size of tensor b \({_B}\) "
    r"at non-singleton dimension 0",
    rf"shape of the mask \[{_A}[\d,\s]*\] at index 0 does not match "
    rf"the shape of the indexed tensor \[{_B}",
    rf"must match except in dimension -?1\. Expected size {_A} but got size {_B}",
)
_CUT = "out[: batch.batch_size], batch.y[: batch.batch_size]"


def row_mismatch(clue: Clue) -> Iterator[Diagnostic]:
    first, second = int(clue.get("first")), int(clue.get("second"))
    live = live_counts(clue.failure)
    live.sort(key=lambda c: (-(first in c.levels) - (second in c.levels), -len(c.levels)))
    owners = [next((c for c in live if n in c.levels), None) for n in (first, second)]
    is_known = (
        any(owner and owner.is_batch for owner in owners) or "given" in clue.match.groupdict()
    )
    if first == second or not (is_known or (not live and is_about_graphs(clue))):
        return
    counts = [
        f"{n:,} rows" + (f" ({owner.describe(n)})" if owner else "")
        for n, owner in zip((first, second), owners, strict=True)
    ]
    message = f"One tensor has {counts[0]}, but the other {counts[1]}."
    if _is_loss(clue):
        message = f"The output has {counts[0]}, but the labels have {counts[1]}."
    elif "given" in clue.match.groupdict():
        message = f"A tensor of {counts[0]} was given for {counts[1]}."
    cause, fix = _cause(clue, first, second, *owners)
    details = {"rows": [first, second]}
    yield clue.finding("row-mismatch", message, cause, [fix], details=details)


def _is_loss(clue: Clue) -> bool:
    in_loss = any(frame.function.endswith("_loss") for frame in clue.failure.library_frames)
    return in_loss or "loss" in clue.match.groupdict()


def _cause(
    clue: Clue, first: int, second: int, one: RowCounts | None, other: RowCounts | None
) -> tuple[str, Fix]:
    if one is None and other and not other.is_batch:
        cause = "A graph takes one row for each node, and counts its nodes by their largest id."
        return cause, Fix("Tell the graph its number of nodes, and number them from 0")
    if one is None or other is None:
        cause = "The usual cause: a batch has more nodes than seeds, and a block more sources than "
        cause += "destinations."
        if not any(frame.variables for frame in clue.failure.frames):
            cause += " Given the exception itself, explain matches these numbers to the batch."
        return cause, Fix("If both should be the seeds' rows, cut them to those", _CUT)
    if one.is_batch != other.is_batch:
        return "A tensor of the whole graph met one of the batch.", Fix(
            "Gather it by the batch's node ids",
            "x[batch.n_id]  # DGL: x[input_nodes], y[output_nodes]",
        )
    if one.node_type != other.node_type:
        fix = Fix(f"Take both from {one.node_type}, or both from {other.node_type}")
        return "The two belong to different node types.", fix
    if one is not other:
        return "The two belong to different batches.", Fix("Take both from the same batch")
    if one.is_layered:
        return _of_blocks(
            clue, one.levels.index(first), one.levels.index(second), len(one.levels) - 1
        )
    cause = "The model returns a row for every node of the batch, and the seeds are the first."
    return cause, _cut(clue, one)


def _cut(clue: Clue, counts: RowCounts) -> Fix:
    """Rewrite the one operand that has a row for every node."""
    label, statement = "Cut both to the seeds", clue.program.innermost
    spots = statement.within(ast.Name | ast.Attribute) if statement and counts.name else []
    whole = [
        spot
        for spot in spots
        if is_tensor(value := clue.program.value(spot))
        and value.shape[:1] == counts.levels[:1]
        and not spot.parent.is_a(ast.Subscript)
    ]
    if len(whole) != 1:
        return Fix(label, _CUT)
    cut = f"{whole[0].operand}[: {counts.name}{counts.seed_count}]"
    return clue.rewrite(label, whole[0], {whole[0]: cut})


def _of_blocks(clue: Clue, first: int, second: int, blocks: int) -> tuple[str, Fix]:
    """Level 0 is the first block's sources, and level ``blocks`` is the seeds."""
    in_layer = clue.failure.passes_through("dgl/nn")
    if _is_loss(clue) and second == 0:
        cause = "The labels were gathered for the input nodes, but the output is for the seeds."
        return cause, Fix("Gather them for the seeds", "labels = y[output_nodes]")
    if _is_loss(clue) and second == blocks:
        cause = f"The model went through {first} of the {blocks} blocks, and each layer takes one."
        return cause, Fix("Give the sampler one fanout for each layer")
    if in_layer and (first, second) == (blocks, 0):
        cause = "The features were gathered for the seeds, but the first block needs its sources'."
        return cause, Fix("Gather them for the input nodes", "x = features[input_nodes]")
    if in_layer and first == 0 and second == blocks - 1 > 0:
        cause = "The last block was given the input features. blocks[0] is the outermost hop."
        return cause, Fix(
            "Go through the blocks in order", "for layer, block in zip(layers, blocks):"
        )
    if abs(first - second) == 1:
        cause = "A layer takes rows for a block's sources, and gives rows for its destinations."
        return cause, Fix(
            "The destinations are the first sources", "h_dst = h[: block.num_dst_nodes()]"
        )
    return "The two belong to different blocks.", Fix("Give each layer its own block, in order")
