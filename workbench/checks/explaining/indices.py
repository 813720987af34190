"""Ids and edge lists that are not integers, or not of the shape that a framework takes."""

import ast
from collections.abc import Iterator

import numpy as np

from workbench.checks.explaining.rule import Clue, Rule, quoted
from workbench.checks.explaining.syntax import Spot, first_call
from workbench.checks.explaining.values import dtype_of, is_tensor, numbers
from workbench.findings import Diagnostic, Fix


def edge_index(clue: Clue) -> Spot | None:
    """Return the edge list in the user's call of a layer, or in the ``Data`` behind a loader."""
    program = clue.program
    if clue.failure.passes_through("torch_geometric/loader") or not program.innermost:
        data = first_call(clue.program.inputs, "Data")
        return data and data.argument(1, "edge_index")
    calls = program.innermost.within(ast.Call)
    seconds = [given for call in calls if (given := call.argument(1, "edge_index"))]
    for fits in (lambda s: is_tensor(program.value(s)), lambda s: "edge" in s.text):
        seconds = list(filter(fits, seconds)) or seconds
    return outermost(clue, seconds[0]) if len({spot.text for spot in seconds}) == 1 else None


def outermost(clue: Clue, spot: Spot) -> Spot:
    """Follow a parameter out to the call that passed it, where one fix serves every layer."""
    statements = clue.program.statements
    while spot.statement in statements:
        callers = statements[statements.index(spot.statement) + 1 :]
        passed = [s for s in clue.program.sources(spot) if s.statement in callers]
        if spot.is_a(ast.Call) or len(passed) != 1 or clue.program.binding(spot):
            break
        spot = passed[0]
    return spot


def index_operand(clue: Clue) -> Spot | None:
    """Return the one index in the user's statement: ``x[ids]``, ``index_select`` or a lookup."""
    if not (statement := clue.program.innermost):
        return None
    found = {}
    for spot in statement.within(ast.Subscript | ast.Call):
        if spot.is_a(ast.Subscript):
            key = spot.node.slice
            found[spot] = [spot.at(p) for p in (key.elts if isinstance(key, ast.Tuple) else [key])]
        elif spot.called == "index_select":
            found[spot] = [spot.at(part) for part in spot.node.args[-1:]]
        elif any(frame.function == "embedding" for frame in clue.failure.library_frames):
            found[spot] = [spot.at(part) for part in spot.node.args[:1]]
    marked = [spot for spot in found if spot.text == clue.program.calls[statement].marked]
    parts = [part for spot in marked or found for part in found[spot]]
    parts = [part for part in parts if not part.is_a(ast.Slice | ast.Constant)]
    return parts[0] if len(parts) == 1 else None


def float_edge_index(clue: Clue) -> Iterator[Diagnostic]:
    yield _not_integer(clue, edge_index(clue), "edge_index")


def float_index(clue: Clue) -> Iterator[Diagnostic]:
    yield _not_integer(clue, index_operand(clue), "index")


def scatter_index(clue: Clue) -> Iterator[Diagnostic]:
    if clue.failure.frames:  # alone, these words could be about any index
        yield from float_edge_index(clue)


def _not_integer(clue: Clue, spot: Spot | None, usual_name: str) -> Diagnostic:
    value = clue.program.value(spot) if spot else None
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
        code, fixes = (
            "id-precision-loss",
            [Fix("Keep the ids in integers from where they are read")],
        )
        cause = "It holds ids of 2**24 or more, which may be rounded already: a cast is not safe."
    origins = clue.program.origins([spot]) if spot else ()
    made = first_call(origins, "Tensor|FloatTensor")
    if made and (ids := made.argument(0)) and code != "id-dtype-mismatch":
        torch, spot = clue.module(made, "torch"), made
        cause = (
            f"{made.at(made.node.func).text}() always makes float32, which rounds ids from 2**24."
        )
        exact = f"{torch}.as_tensor({ids.text}, dtype={torch}.long)"
        fixes = [clue.rewrite("Build it as integers", made, {made: exact})]
    message = f"{subject} is {dtype}, but must be int64." if dtype else f"{subject} is not int64."
    return clue.finding(code, message, cause, fixes, at=spot, argument=usual_name)


def dgl_edges(clue: Clue) -> Iterator[Diagnostic]:
    statement = clue.program.innermost
    call = first_call(statement.within(), "graph") if statement else None
    pair = call.argument(0, "data") if call else None
    label = "Make both ends int64"
    fix = Fix(label, "dgl.graph((src.long(), dst.long()))")
    if pair and pair.is_a(ast.Tuple):
        torch, ends = clue.module(pair, "torch"), map(pair.at, pair.node.elts)
        fix = clue.rewrite(label, pair, {e: f"{torch}.as_tensor({e.text}).long()" for e in ends})
    code, message = "id-not-integer", f"The edges {quoted(pair)}".strip() + " are not integers."
    if first := clue.get("first"):
        code = "id-dtype-mismatch"
        message = (
            f"The edges' sources are {first}, but their destinations are {clue.get('second')}."
        )
    cause = "DGL takes a graph's id dtype from its edges: both ends int32, or both int64."
    yield clue.finding(code, message, cause, [fix])


def transposed(clue: Clue) -> Iterator[Diagnostic]:
    spot, label = edge_index(clue), "If it has one row per edge, transpose it"
    fix = Fix(label, "edge_index = edge_index.t().contiguous()")
    if spot:
        fix = clue.rewrite(label, spot, {spot: f"{spot.operand}.t().contiguous()"})
    yield clue.finding(
        "invalid-argument",
        f"{quoted(spot, 'The edge_index')} has {clue.get('rows')} rows, but must have 2.",
        "PyG takes one row of sources and one of destinations.",
        [fix],
        at=spot,
        argument="edge_index",
    )


RULES = (
    Rule(
        "PyG",
        r"Expected 'edge_index' to be of integer type \(got 'torch\.(?P<dtype>\w+)'\)",
        float_edge_index,
    ),
    Rule("PyG", r"Input should contain integral values", scatter_index, "torch_geometric"),
    Rule(
        "PyG", r"scatter\(\): Expected dtype \S*int64 for index", scatter_index, "torch_geometric"
    ),
    Rule(
        "PyG",
        r"Expected 'edge_index' to have size '2' in the first dimension \(got '(?P<rows>\d+)'\)",
        transposed,
    ),
    Rule(
        "torch", r"tensors used as indices must be long,( int,)? byte or bool tensors", float_index
    ),
    Rule(
        "torch",
        r"Expected tensor for argument #1 'indices' to have [^;]{0,60}; but got torch\.[\w.]+",
        float_index,
    ),
    Rule("DGL", r"Check failed: aten::IsValidIdArray\((src|dst)\)", dgl_edges),
    Rule(
        "DGL",
        r"Expected col to be the same type as row\((?P<first>\w+)\)\. But got (?P<second>\w+)",
        dgl_edges,
    ),
)
