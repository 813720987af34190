"""The errors of DGL that ``explain`` knows."""

import ast
from collections.abc import Iterator

from workbench.adapters.dgl import model_errors
from workbench.adapters.dgl.dtype_errors import dgl_dtype, is_dgl_loader
from workbench.adapters.torch.index_errors import out_of_range
from workbench.errors.rule import ID, SIZE, Clue, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import plural
from workbench.usercode.syntax import Spot, first_call


def edge_dtypes(clue: Clue) -> Iterator[Diagnostic]:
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
    return None if "block" in graph.text or "mfg" in graph.text else clue.program.outermost(graph)


def untyped_seeds(clue: Clue) -> Iterator[Diagnostic]:
    loader = next(filter(is_dgl_loader, clue.program.inputs), None)
    seeds = loader and loader.argument(1, "indices")
    yield clue.finding(
        "ambiguous-type",
        f"The graph has several node types, but {quoted(seeds, 'the seeds')} names none.",
        "Each node type counts from 0, so an id alone does not say which node it is.",
        [Fix("Pass a dict by node type", f"{{node_type: {seeds.text if seeds else 'seeds'}}}")],
        at=seeds,
    )


def ids_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    yield out_of_range(clue, method_ids(clue))


def method_ids(clue: Clue) -> Spot | None:
    """Return the first argument of the graph's method that the traceback enters."""
    entered = {frame.function.removeprefix("node_") for frame in clue.failure.library_frames}
    for call in clue.program.innermost.within(ast.Call) if clue.program.innermost else []:
        if call.called in entered and call.receiver and not clue.program.is_imported(call.receiver):
            return call.argument(0)
    return None


RULES = (
    Rule(
        r"""Expect argument "?(?P<argument>\S.{0,200}?)"? to have data type (torch\.)?"""
        r"(?P<wanted>\w+)\. But got (torch\.)?(?P<given>\w+)\.?",
        dgl_dtype,
    ),
    Rule(r"Check failed: aten::IsValidIdArray\((src|dst)\)", edge_dtypes),
    Rule(
        r"Expected col to be the same type as row\((?P<first>\w+)\)\. But got (?P<second>\w+)",
        edge_dtypes,
    ),
    Rule(r"There are 0-in-degree nodes in the graph", zero_in_degree),
    *model_errors.RULES,
    Rule(
        r"number of nodes of node type \S+ must be larger than the max ID",
        model_errors.typed_offset,
    ),
    Rule(rf"must be larger than the max ID in the data, but got {SIZE} and {ID}", too_few_nodes),
    Rule(rf"expect row ID {ID} to be less than number of rows {SIZE}", ids_out_of_range),
    Rule(
        rf"(Non-existing node ID|Invalid edge ID|Invalid row index:) {ID}", ids_out_of_range, "dgl"
    ),
    Rule(r"Must specify node type when the graph is not homogeneous", untyped_seeds),
)
