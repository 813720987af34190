"""The errors of PyG that ``explain`` knows."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from workbench.adapters.pyg import model_errors
from workbench.adapters.pyg.sampler import DROP_IN
from workbench.adapters.torch.errors import OUT_OF_RANGE
from workbench.adapters.torch.index_errors import not_integer, out_of_range
from workbench.adapters.torch.row_errors import ROW_PATTERNS, row_mismatch
from workbench.adapters.torch.values import is_tensor
from workbench.errors.rule import ID, SIZE, Clue, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.usercode.syntax import Spot, first_call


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
    return program.outermost(seconds[0]) if len({spot.text for spot in seconds}) == 1 else None


def float_edge_index(clue: Clue) -> Iterator[Diagnostic]:
    yield not_integer(clue, edge_index(clue), "edge_index")


def scatter_index(clue: Clue) -> Iterator[Diagnostic]:
    if clue.failure.frames:  # alone, these words could be about any index
        yield from float_edge_index(clue)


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


def no_sampler(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "backend-unavailable",
        "PyG cannot sample here, because neither pyg-lib nor torch-sparse can be imported.",
        "pip install torch_geometric brings neither, and each must be built for the installed "
        "torch. Prefer pyg-lib: torch-sparse 0.6.18 does not draw uniformly.",
        [Fix("Install pyg-lib", "conda install -c conda-forge pyg-lib"), DROP_IN],
    )


def edges_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    found = [*model_errors.cached_layer(clue)] or [*model_errors.typed_offset(clue)]
    yield from found or [out_of_range(clue, edge_index(clue))]


def torch_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    """Where torch complains from inside PyG, the index is the user's edge list."""
    if clue.failure.passes_through("torch_geometric"):
        yield from edges_out_of_range(replace(clue, framework="torch"))
    else:
        yield from model_errors.links_on_node_loader(replace(clue, framework="torch"))


def cached_rows(clue: Clue) -> Iterator[Diagnostic]:
    yield from model_errors.cached_layer(replace(clue, framework="torch"))


RULES = (
    Rule(
        r"Expected 'edge_index' to be of integer type \(got 'torch\.(?P<dtype>\w+)'\)",
        float_edge_index,
    ),
    Rule(r"Input should contain integral values", scatter_index, "torch_geometric"),
    Rule(r"scatter\(\): Expected dtype \S*int64 for index", scatter_index, "torch_geometric"),
    Rule(
        r"Expected 'edge_index' to have size '2' in the first dimension \(got '(?P<rows>\d+)'\)",
        transposed,
    ),
    Rule(
        rf"Found (negative )?indices in 'edge_index' [^(]{{0,60}}\(got {ID}\)"
        rf"(\. Please ensure [^\[]{{0,120}}\[0, {SIZE}\))?",
        edges_out_of_range,
    ),
    Rule(
        rf"'edge_index' contains larger indices than the number of nodes \({SIZE}\) "
        rf"in '\w+' \(found {ID}\)",
        edges_out_of_range,
    ),
    Rule(
        rf"Encountered invalid 'dim_size' \(got '{SIZE}' but expected >= '\d+'\)",
        edges_out_of_range,
    ),
    Rule(
        rf"contains larger (source|destination) indices than the number of nodes \({SIZE}\) "
        rf"of this node type in '\w+' \(found {ID}\)",
        edges_out_of_range,
    ),
    *(Rule(pattern, cached_rows) for pattern in ROW_PATTERNS),
    Rule(
        r"Encountered tensor with size (?P<first>\d+)(?P<given>) in dimension -?\d, "
        r"but expected size (?P<second>\d+)",
        row_mismatch,
    ),
    *model_errors.RULES,
    *(Rule(pattern, torch_out_of_range) for pattern in OUT_OF_RANGE),
    Rule(r"'\w+' requires either 'pyg-lib' or 'torch-sparse'", no_sampler),
)
