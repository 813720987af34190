"""The errors of GraphBolt that ``explain`` knows."""

import ast
from collections.abc import Iterator

from workbench.adapters.dgl.errors import (
    CASTS,
    cast_code,
    direct_call,
    method_ids,
    mismatch_message,
    to_ids,
    with_mask_step,
)
from workbench.adapters.graphbolt.batch import transposed_links
from workbench.adapters.torch.index_errors import out_of_range
from workbench.errors.rules import Clue, Errors, Rule
from workbench.findings import Diagnostic, Fix
from workbench.usercode.syntax import Spot, first_call


def _items(clue: Clue) -> Spot | None:
    """Return what the user's ``ItemSet`` was made of."""
    made = first_call(clue.program.inputs, "ItemSet")
    return made and made.argument(0, "items")


def _graphbolt_dtype(clue: Clue) -> Iterator[Diagnostic]:
    wanted, given = clue.get("wanted"), clue.get("given")
    call = direct_call(clue)
    ids = call.ids if call else _items(clue)
    label = with_mask_step(clue, f"Make the seeds {wanted}")
    fix = Fix(label, f"seeds = seeds{to_ids(clue, wanted)}")
    if ids and wanted in CASTS:
        ids = ids.at(ids.node.elts[0]) if ids.is_a(ast.Tuple) and ids.node.elts else ids
        fix = clue.recast(label, {ids: cast_code(clue, ids, wanted)})
    yield clue.finding(
        "id-dtype-mismatch",
        mismatch_message("seeds", ids, given, call.graph if call else None, wanted),
        "GraphBolt requires seeds of the graph's dtype. \"indices\" is the graph's own array.",
        [fix],
        at=ids,
        argument=ids.text if ids else "seeds",
        details={"seeds": given, "graph": wanted},
    )


def _seeds_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    yield out_of_range(clue, method_ids(clue) or _items(clue))


def _transposed(clue: Clue) -> Iterator[Diagnostic]:
    """``ItemSet`` does not say which sizes differ, so there the exception must show them."""
    shapes: list[tuple[int, ...]] = [(2, int(clue.get("count")))] if clue.get("count") else []
    for frame in clue.failure.library_frames:
        if type(items := frame.variables.get("items")) is tuple and items:
            shapes.append(tuple(getattr(items[0], "shape", ())))
    if shape := next((s for s in shapes if len(s) == 2 and s[0] == 2 < s[1]), None):
        parts = transposed_links(shape[1])
        if seeds := _items(clue):
            seeds = seeds.at(seeds.node.elts[0]) if seeds.is_a(ast.Tuple) else seeds
            parts["fixes"] = [clue.substitute("Transpose them", seeds, f"{seeds.operand}.T")]
        yield clue.finding("invalid-argument", **parts, at=seeds, argument="seeds")


_RULES = (
    Rule(r"shape N\*2 is supported [\w\s,]{0,50}torch\.Size\(\[2, (?P<count>\d+)\]\)", _transposed),
    Rule(r"Size mismatch between items", _transposed),
    Rule(
        r"Data type of \w+ must be consistent with indices\.dtype\(torch\.(?P<wanted>\w+)\), "
        r"but got torch\.(?P<given>\w+)\.?",
        _graphbolt_dtype,
    ),
    Rule(
        r"The seed nodes' IDs should fall within the range of the graph's node IDs",
        _seeds_out_of_range,
    ),
)
ERRORS = Errors(_RULES)
