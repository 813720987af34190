"""Ids that the graph does not have, and nodes that no edge reaches."""

import ast
from collections.abc import Iterator

from workbench.checks.explaining.indices import edge_index, index_operand, outermost
from workbench.checks.explaining.rule import Clue, Rule, is_dgl_loader, quoted
from workbench.checks.explaining.syntax import Spot, first_call
from workbench.checks.explaining.values import numbers
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import plural


def out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    spot = _ids(clue)
    ids = numbers(clue.program.value(spot)) if spot else None
    size = int(clue.get("size")) if clue.get("size") else None
    bad = f"the id {clue.get('id')}" if clue.get("id") else "an id that is out of range"
    name = "" if spot is None or spot.is_a(ast.Constant | ast.List) else quoted(spot)
    message = f"{name} holds {bad}" if name else f"{clue.framework} was given {bad}"
    if size is not None:
        message += f", but the ids end at {size - 1}"
    elif clue.get("id"):
        message += ", which is out of range"
    cause = "Ids run from 0 to n - 1. Usually a file's own ids were not renumbered, they start at "
    cause += "1, or global ids met a batch's local tensors."
    fixes = [Fix("Renumber the nodes from 0: wb.load does, and keeps the old ids in graph.names")]
    if ids is not None and ids.size:
        cause = f"Its values run from {ids.min()} to {ids.max()}. {cause}"
        if spot and ids.min() >= 1 and ids.max() == size and not spot.is_a(ast.List):
            label = "If the ids start at 1, subtract 1"
            fixes.insert(0, clue.rewrite(label, spot, {spot: f"{spot.operand} - 1"}))
    details = {"size": size} if size is not None else {}
    nodes = [int(clue.get("id"))] if clue.get("id") else []
    yield clue.finding(
        "id-out-of-range", f"{message}.", cause, fixes, at=spot, nodes=nodes, details=details
    )


def _ids(clue: Clue) -> Spot | None:
    if clue.failure.passes_through("torch_geometric"):
        return edge_index(clue)
    if clue.framework == "torch":
        return index_operand(clue)
    entered = {frame.function.removeprefix("node_") for frame in clue.failure.library_frames}
    calls = clue.program.innermost.within(ast.Call) if clue.program.innermost else []
    for call in calls:
        if call.called in entered and call.receiver and not clue.program.is_imported(call.receiver):
            return call.argument(0)
    items = first_call(clue.program.inputs, "ItemSet") if clue.framework == "GraphBolt" else None
    return items and items.argument(0, "items")


def too_few_nodes(clue: Clue) -> Iterator[Diagnostic]:
    size, largest = int(clue.get("size")), int(clue.get("id"))
    statement, label = clue.program.innermost, f"Make room for {plural(largest + 1, 'node')}"
    call = first_call(statement.within(), "graph") if statement else None
    fix = Fix(label)
    if call and (count := call.argument(99, "num_nodes")):
        fix = clue.rewrite(label, call, {count: str(largest + 1)})
    cause = "Ids run from 0 to n - 1."
    cause += " These look as if they start at 1." if largest == size else ""
    yield clue.finding(
        "id-out-of-range",
        f"The edges name the node {largest}, but the graph is given {plural(size, 'node')}.",
        cause,
        [fix, Fix("Or renumber the nodes from 0, so that they match the rows of the features")],
        nodes=[largest],
        details={"size": size},
    )


def zero_in_degree(clue: Clue) -> Iterator[Diagnostic]:
    graph = _layers_graph(clue)
    label = "Give every node a self-loop"
    fix = Fix(f"{label}, before any sampling", "graph = dgl.add_self_loop(graph)")
    if graph:  # this form may stand in a loop: it never adds a second one
        fix = clue.recast(label, {graph: f"{graph.operand}.remove_self_loop().add_self_loop()"})
    yield clue.finding(
        "no-neighbors",
        f"Some nodes of {quoted(graph, 'the graph')} have no in-edge, so the layer has nothing "
        "to aggregate for them.",
        "Their output would not depend on their features. Often an undirected graph was stored "
        "with each edge in one direction only.",
        [
            fix,
            Fix("If the graph is undirected, add the reverse edges with dgl.add_reverse_edges"),
            Fix("Or accept empty rows: make the layer with allow_zero_in_degree=True"),
        ],
        at=graph,
    )


def _layers_graph(clue: Clue) -> Spot | None:
    """A block takes no self-loops, so for one this is the graph that it was sampled from."""
    calls = clue.program.innermost.within(ast.Call) if clue.program.innermost else []
    calls = [
        c for c in calls if len(c.node.args) > 1 and not isinstance(c.node.args[0], ast.Constant)
    ]
    calls = [c for c in calls if not clue.program.is_imported(c.at(c.node.func)) or not c.called]
    if len({ast.unparse(call.node.args[0]) for call in calls}) != 1:
        return None
    graph = calls[0].at(calls[0].node.args[0])
    if loader := next(filter(is_dgl_loader, clue.program.origins([graph])), None):
        return loader.argument(0, "graph", "g")
    return None if "block" in graph.text or "mfg" in graph.text else outermost(clue, graph)


_ID, _SIZE = r"(?P<id>-?\d+)", r"(?P<size>\d+)"
RULES = (
    Rule("DGL", r"There are 0-in-degree nodes in the graph", zero_in_degree),
    Rule(
        "DGL",
        rf"must be larger than the max ID in the data, but got {_SIZE} and {_ID}",
        too_few_nodes,
    ),
    Rule("DGL", rf"expect row ID {_ID} to be less than number of rows {_SIZE}", out_of_range),
    Rule(
        "DGL",
        rf"(Non-existing node ID|Invalid edge ID|Invalid row index:) {_ID}",
        out_of_range,
        "dgl",
    ),
    Rule(
        "GraphBolt",
        r"The seed nodes' IDs should fall within the range of the graph's node IDs",
        out_of_range,
    ),
    Rule(
        "PyG",
        rf"Found (negative )?indices in 'edge_index' [^(]{{0,60}}\(got {_ID}\)"
        rf"(\. Please ensure [^\[]{{0,120}}\[0, {_SIZE}\))?",
        out_of_range,
    ),
    Rule(
        "PyG",
        rf"'edge_index' contains larger indices than the number of nodes \({_SIZE}\) "
        rf"in '\w+' \(found {_ID}\)",
        out_of_range,
    ),
    Rule(
        "PyG",
        rf"Encountered invalid 'dim_size' \(got '{_SIZE}' but expected >= '\d+'\)",
        out_of_range,
    ),
    Rule(
        "torch", rf"index {_ID} is out of bounds for dimension \d+ with size {_SIZE}", out_of_range
    ),
    Rule("torch", r"index out of range in self", out_of_range),
    Rule("torch", rf"index_select\(\): index contains {_ID} that is out of range", out_of_range),
)
