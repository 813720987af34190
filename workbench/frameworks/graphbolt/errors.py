"""The errors of GraphBolt that ``explain`` knows."""

import ast
from collections.abc import Iterator

from workbench.checks.explaining.rule import Clue, Rule
from workbench.findings import Diagnostic, Fix
from workbench.frameworks.dgl.dtype_errors import (
    CASTS,
    cast_code,
    direct_call,
    mismatch_message,
    to_ids,
    with_mask_step,
)
from workbench.frameworks.dgl.errors import method_ids
from workbench.frameworks.torch.index_errors import out_of_range
from workbench.usercode.syntax import first_call


def graphbolt_dtype(clue: Clue) -> Iterator[Diagnostic]:
    wanted, given = clue.get("wanted"), clue.get("given")
    call = direct_call(clue)
    items = None if call else first_call(clue.program.inputs, "ItemSet")
    ids = call.ids if call else items and items.argument(0, "items")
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


def seeds_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    items = first_call(clue.program.inputs, "ItemSet")
    yield out_of_range(clue, method_ids(clue) or (items and items.argument(0, "items")))


RULES = (
    Rule(
        r"Data type of \w+ must be consistent with indices\.dtype\(torch\.(?P<wanted>\w+)\), "
        r"but got torch\.(?P<given>\w+)\.?",
        graphbolt_dtype,
    ),
    Rule(
        r"The seed nodes' IDs should fall within the range of the graph's node IDs",
        seeds_out_of_range,
    ),
)
