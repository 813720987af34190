"""Indices that are not integers or are out of range, and tensors whose rows do not match.

Each number in an error is matched to the live batch. The other frameworks share these.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from workbench.adapters.torch.values import dtype_of, is_tensor, numbers
from workbench.engine.conventions import Convention
from workbench.errors.rules import ID, SIZE, Clue, RowCounts, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.registry import frameworks
from workbench.usercode.syntax import Spot, first_call

OUT_OF_RANGE = (
    rf"index {ID} is out of bounds for dimension \d+ with size {SIZE}",
    r"index out of range in self",
    rf"index_select\(\): index contains {ID} that is out of range",
    r"Assertion `(srcIndex < srcSelectDimSize|[^`]{0,99}index out of bounds\W*)` failed",  # CUDA
)


def index_operand(clue: Clue) -> Spot | None:
    """Return the one index in the user's statement: ``x[ids]``, ``index_select`` or a lookup."""
    parts: list[Spot] = []
    for spot in clue.failing(ast.Subscript | ast.Call):
        if spot.is_a(ast.Subscript):
            key = spot.node.slice
            parts += map(spot.at, key.elts if isinstance(key, ast.Tuple) else [key])
        elif spot.called == "index_select":
            parts += map(spot.at, spot.node.args[-1:])
        elif any(frame.function == "embedding" for frame in clue.failure.library_frames):
            parts += map(spot.at, spot.node.args[:1])
    parts = [part for part in parts if not part.is_a(ast.Slice | ast.Constant)]
    return parts[0] if len(parts) == 1 else None


def not_integer(clue: Clue, spot: Spot | None, usual_name: str) -> Diagnostic:
    value = clue.program.value(spot) if spot else None
    if dtype_of(value) == "int64":
        spot, value = None, None  # the index at fault is another one
    dtype, array = clue.get("dtype") or dtype_of(value), numbers(value)
    subject = quoted(spot, f"The {usual_name}")
    code = "id-dtype-mismatch" if dtype and "int" in dtype else "id-not-integer"
    cause = "torch.Tensor(ids), np.loadtxt and a column with a missing value all give floats. "
    cause += "From 2**24 up float32 rounds them, and a cast back cannot undo that."
    fixes = [Fix("Cast it", f"{usual_name} = {usual_name}.long()")]
    if spot:
        fixes = [clue.recast("Cast it", {spot: f"{spot.operand}.long()"})]
    if code == "id-dtype-mismatch":
        cause = "Some layers take int32, but those that scatter do not."
    elif dtype == "float32" and array is not None and np.abs(array).max(initial=0) >= 2**24:
        code = "id-precision-loss"
        fixes = [Fix("Keep the ids in integers from where they are read")]
        cause = "It holds ids of 2**24 or more, which may be rounded already: a cast is not safe."
    origins = clue.program.origins([spot]) if spot else ()
    made = first_call(origins, "Tensor|FloatTensor")
    if made and (ids := made.argument(0)) and code != "id-dtype-mismatch":
        torch, maker, spot = clue.module(made, "torch"), made.at(made.node.func).text, made
        cause = f"{maker}() always makes float32, which rounds ids from 2**24."
        exact = f"{torch}.as_tensor({ids.text}, dtype={torch}.long)"
        fixes = [clue.substitute("Build it as integers", made, exact)]
    message = f"{subject} is {dtype}, but must be int64." if dtype else f"{subject} is not int64."
    return clue.finding(code, message, cause, fixes, at=spot, argument=usual_name)


def numbered_across_types(
    clue: Clue, counts: Mapping[str, int], ends: Iterable[tuple[Any, str, Any]]
) -> Diagnostic | None:
    """``ends`` holds an edge type, the node type of one of its ends, and the ids at that end."""
    for edge_type, node_type, given in ends:
        ids = numbers(given)
        if (
            ids is not None
            and node_type in counts
            and (found := _offset_of(ids, node_type, counts))
        ):
            offset, others = found
            return clue.finding(
                "id-out-of-range",
                f"In {edge_type}, the {node_type} ids run from {ids.min():,} to {ids.max():,}, but "
                f"there are {counts[node_type]:,}: they are offset by {offset:,}.",
                f"They count on after the {offset:,} nodes of {listing(others)}. In a typed graph, "
                "each node type counts from 0.",
                [Fix(f"Subtract {offset} from the {node_type} ids of every edge type")],
                node_type=node_type,
                details={"offset": offset},
            )
    return None


def _offset_of(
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


def out_of_range(clue: Clue, spot: Spot | None) -> Diagnostic:
    ids = numbers(clue.program.value(spot)) if spot else None
    size, node = clue.number("size"), clue.number("id")
    if ids is not None and (size, node) != (None, None):
        are_bad = ids == node if node is not None else (ids < 0) | (ids >= size)
        if not are_bad.any():
            spot, ids = None, None  # the index at fault is another one
    bad = f"the id {clue.get('id')}" if clue.get("id") else "an id that is out of range"
    name = "" if spot is None or spot.is_a(ast.Constant | ast.List) else quoted(spot)
    message = f"{name} holds {bad}" if name else f"{clue.framework} was given {bad}"
    if size is not None:
        message += f", but the ids end at {size - 1}"
    elif clue.get("id"):
        message += ", which is out of range"
    cause = "Ids run from 0 to n - 1."
    if not clue.is_live:
        cause += " Usually a file's own ids were not renumbered, they start at 1, or global ids "
        cause += "met a batch's local tensors."
    fixes = [Fix("If they are a file's own ids, renumber them from 0, as wb.load does")]
    batches = [c for c in clue.live_counts() if c.is_batch and size in c.levels]
    if size is not None and batches:
        cause = f"{size:,} is the number of {batches[0].describe(size)}, which a batch numbers "
        cause += "anew from 0. An id from outside the batch met one of its tensors."
        fixes = [Fix("Use the batch's own ids, such as those in its edge_index or its blocks")]
    if ids is not None and ids.size:
        cause = f"Its values run from {ids.min()} to {ids.max()}. {cause}"
        if spot and ids.min() >= 1 and ids.max() == size and not spot.is_a(ast.List):
            label = "If the ids start at 1, subtract 1"
            fixes.insert(0, clue.substitute(label, spot, f"{spot.operand} - 1"))
    details = {"size": size} if size is not None else {}
    nodes = [] if node is None else [node]
    return clue.finding(
        "id-out-of-range", f"{message}.", cause, fixes, at=spot, nodes=nodes, details=details
    )


# Rows that do not match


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
    live = clue.live_counts()
    live.sort(key=lambda c: (-(first in c.levels) - (second in c.levels), -len(c.levels)))
    owners = [next((c for c in live if n in c.levels), None) for n in (first, second)]
    is_given = "given" in clue.match.groupdict()
    is_known = is_given or any(owner and owner.is_batch for owner in owners)
    is_known |= _are_two_graphs(*owners)
    if first == second or not (is_known or (not live and _is_about_graphs(clue))):
        return
    counts = [
        f"{n:,} rows" + (f" ({owner.describe(n)})" if owner else "")
        for n, owner in zip((first, second), owners, strict=True)
    ]
    if _are_two_graphs(*owners):
        counts = [f"{one.levels[0]:,} rows (the nodes of `{one.name}`)" for one in owners if one]
    message = f"One tensor has {counts[0]}, but the other {counts[1]}."
    if _is_loss(clue):
        message = f"The output has {counts[0]}, but the labels have {counts[1]}."
    elif is_given:
        message = f"A tensor of {counts[0]} was given for {counts[1]}."
    cause, fix = _cause(clue, first, second, *owners)
    fixes = [fix] if fix else []
    yield clue.finding("row-mismatch", message, cause, fixes, details={"rows": [first, second]})


def _are_two_graphs(one: RowCounts | None, other: RowCounts | None) -> bool:
    """A cluster or a subgraph does not show that it is a batch, so both go by their names."""
    graphs = {counts.name for counts in (one, other) if counts and not counts.is_batch}
    return len(graphs - {""}) == 2


def _is_about_graphs(clue: Clue) -> bool:
    """Whether a graph framework shows in the frames or the script. torch alone is none."""
    packages = {f.package.partition(".")[0] for f in frameworks() if f.each(Convention)}
    texts = [script.text for script in clue.program.scripts]
    texts += [frame.text for frame in clue.failure.frames]
    words = [*packages, ".batch_size]", "edge_index", "blocks["]
    is_written = any(word in text for word in words for text in texts)
    return is_written or any(map(clue.failure.passes_through, packages))


def _is_loss(clue: Clue) -> bool:
    in_loss = any(frame.function.endswith("_loss") for frame in clue.failure.library_frames)
    return in_loss or "loss" in clue.match.groupdict()


def _cause(
    clue: Clue, first: int, second: int, one: RowCounts | None, other: RowCounts | None
) -> tuple[str, Fix | None]:
    if one is None and other and not other.is_batch:
        cause = "A graph takes one row for each node, and counts its nodes by their largest id."
        return cause, Fix("Tell the graph its number of nodes, and number them from 0")
    if (one is None or other is None) and clue.is_live:
        return f"No graph or batch at hand has {second if one else first:,} nodes or seeds.", None
    if one is None or other is None:
        cause = "The usual cause: a batch has more nodes than seeds, and a block more sources than "
        cause += "destinations. Given the exception itself, explain matches these numbers to the "
        cause += "batch."
        return cause, Fix("If both should be the seeds' rows, cut them to those", _CUT)
    if _are_two_graphs(one, other):
        return "The two belong to different graphs.", Fix("Take both from the same one")
    if one.is_batch != other.is_batch:
        code = "x[batch.n_id]  # DGL: x[input_nodes], y[output_nodes]"
        fix = Fix("Gather it by the batch's node ids", code)
        return "A tensor of the whole graph met one of the batch.", fix
    if one.node_type != other.node_type:
        fix = Fix(f"Take both from {one.node_type}, or both from {other.node_type}")
        return "The two belong to different node types.", fix
    if one is not other:
        return "The two belong to different batches.", Fix("Take both from the same batch")
    if one.is_layered:
        levels = one.levels
        return _of_blocks(clue, levels.index(first), levels.index(second), len(levels) - 1)
    cause = "The model returns a row for every node of the batch, and the seeds are the first."
    return cause, _cut(clue, one)


def _cut(clue: Clue, counts: RowCounts) -> Fix:
    """Rewrite the one operand that has a row for every node."""
    label = "Cut both to the seeds"
    whole = clue.operand(lambda value: is_tensor(value) and value.shape[:1] == counts.levels[:1])
    if not (whole and counts.name):
        return Fix(label, _CUT)
    cut = f"{whole.operand}[: {counts.name}{counts.seed_count}]"
    return clue.substitute(label, whole, cut)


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
        code = "for layer, block in zip(layers, blocks):"
        return cause, Fix("Go through the blocks in order", code)
    if "given" in clue.match.groupdict() and (first, second) == (1, 0):
        cause = "The first block was given rows for its destinations, but needs its sources'."
        return cause, Fix("Take the sources' features", 'x = blocks[0].srcdata["feat"]')
    if abs(first - second) == 1:
        cause = "A layer takes rows for a block's sources, and gives rows for its destinations."
        code = "h_dst = h[: block.num_dst_nodes()]"
        return cause, Fix("The destinations are the first sources", code)
    return "The two belong to different blocks.", Fix("Give each layer its own block, in order")
