"""Ids whose dtype is not the graph's, in DGL. GraphBolt shares the wording."""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from workbench.adapters.dgl.bugs import FUSED_INT32
from workbench.adapters.torch.values import dtype_of, is_tensor, numbers
from workbench.errors.rule import Clue, quoted
from workbench.findings import Diagnostic, Fix
from workbench.registry import is_a
from workbench.usercode.program import attribute, name_of
from workbench.usercode.syntax import Spot, first_call

CASTS = {"int32": "int", "int64": "long"}
_MASK = " They are a mask, which a cast would turn into the ids 0 and 1."
_FUSED = r"NeighborSampler|MultiLayer(Full)?NeighborSampler"
_UNFUSED = (
    f", and set fused=False, without which {FUSED_INT32.releases} silently corrupts the "
    "blocks (known-framework-bug)"
)


class Operands(NamedTuple):
    """The arguments of the call that brought the graph and the ids together."""

    graph: Spot
    ids: Spot
    sampler: Spot | None = None


def dgl_dtype(clue: Clue) -> Iterator[Diagnostic]:
    wanted, given, argument = clue.get("wanted"), clue.get("given"), clue.get("argument")
    if wanted not in CASTS:
        return
    call = _operands(clue)
    graph, ids = (call.graph.text, call.ids.text) if call else _names_by_value(clue, given)
    kind = "edge ids" if argument.startswith("e") else "seeds" if "nodes" in argument else "ids"
    cause = f'"Expect" means the graph\'s own dtype: the {given} thing is the {kind}.'
    if given == "bool":
        cause += _MASK
    if call and given == "int64":
        cause += _why_int64(clue, call.ids)
    if "_N" in argument:
        cause += " _N is DGL's default node type."
    if wanted == "int32":
        cause += " Casting the edges to int32 causes this error; it cannot cure it."
    if not (call or graph or clue.program.has_script):
        cause += " Pass the script to have the variables named."
    yield clue.finding(
        "id-dtype-mismatch",
        mismatch_message(kind, ids, given, graph, wanted),
        cause,
        _fixes(clue, call, kind) if call else _sketches(clue, graph or "graph", ids or "seeds"),
        at=call and call.ids,
        argument=ids or "seeds",
        details={"seeds": given, "graph": wanted},
    )


def mismatch_message(
    kind: str, ids: Spot | str | None, given: str, graph: Spot | str | None, wanted: str
) -> str:
    subject = f"The {kind} {quoted(ids)}".strip()
    return f"{subject} are {given}, but the ids of {quoted(graph, 'the graph')} are {wanted}."


def _operands(clue: Clue) -> Operands | None:
    """A pasted traceback may have lost the frames that show a loader at work."""
    entered = {frame.function for frame in clue.failure.library_frames}
    if not entered or entered & {"__next__", "__iter__", "next", "_worker_loop"}:
        return _loader(clue) or direct_call(clue)
    may_be_loader = (
        any("sample" in function for function in entered)
        or (
            any(map(is_dgl_loader, clue.program.inputs))
            and clue.get("argument").startswith("nodes")
        )
        or not clue.program.statements
    )
    return direct_call(clue) or (_loader(clue) if may_be_loader else None)


def _loader(clue: Clue) -> Operands | None:
    call = next(filter(is_dgl_loader, clue.program.inputs), None)
    everywhere = [s for script in clue.program.scripts for s in script.spots if is_dgl_loader(s)]
    if not (call := call or (everywhere[0] if len(everywhere) == 1 else None)):
        return None
    graph, ids = call.argument(0, "graph", "g"), call.argument(1, "indices", "nids", "eids")
    sampler = call.argument(2, "graph_sampler", "block_sampler")
    return Operands(graph, ids, sampler) if graph and ids else None


def direct_call(clue: Clue) -> Operands | None:
    """Read ``graph.method(ids)``, ``dgl.function(graph, ids)`` or a sampler's ``sample``."""
    entered = {frame.function.removeprefix("node_") for frame in clue.failure.library_frames}
    for call in clue.program.innermost.within(ast.Call) if clue.program.innermost else ():
        if call.called.removeprefix("node_") not in entered:
            continue
        owner, by_sampler = call.receiver, call.called in ("sample", "sample_blocks")
        method = owner and not by_sampler and not clue.program.is_imported(owner)
        graph = owner if method else call.argument(0, "g", "graph")
        name = clue.get("argument").partition("[")[0]
        second = name == "v" and call.called in ("edge_ids", "has_edges_between", "add_edges")
        ids = call.argument((not method) + second, name, "seed_nodes", "seeds")
        if graph and ids:
            return Operands(graph, ids, owner if by_sampler else None)
    return None


def _names_by_value(clue: Clue, given: str) -> tuple[str | None, str | None]:
    """With no source to read, find the variables that hold what DGL was working on."""
    held = [value for frame in clue.failure.frames for value in frame.variables.values()]
    inside = [v for frame in clue.failure.library_frames for v in frame.variables.values()]
    loaders = [v for v in (*inside, *held) if is_a(v, "dgl", "DataLoader")]
    loaders = [v for v in loaders if dtype_of(attribute(v, "indices")) == given][:1]
    inside += [attribute(loader, name) for loader in loaders for name in ("graph", "indices")]
    indices: list[Any] = [numbers(attribute(loader, "indices")) for loader in loaders]
    variables = clue.failure.user_frames[-1].variables if clue.failure.user_frames else {}

    def is_graph(value: Any) -> bool:
        return is_a(value, "dgl", "DGLGraph") and any(value is other for other in inside)

    def is_ids(value: Any) -> bool:
        if (array := numbers(value)) is None or array.dtype != given:
            return False
        return any(value is v for v in inside) or any(np.array_equal(array, i) for i in indices)

    return name_of(variables, is_graph), name_of(variables, is_ids)


def _why_int64(clue: Clue, ids: Spot) -> str:
    made = [ids, *clue.program.sources(ids)][-1]
    if made.called in ("arange", "randperm", "permutation", "randint", "nonzero"):
        return f" {made.at(made.node.func).text} on line {made.line} made them int64."
    if made.is_a(ast.List | ast.ListComp) or made.called == "list":
        return " A DataLoader reads a Python list as int64."
    return ""


def _fixes(clue: Clue, call: Operands, kind: str) -> list[Fix]:
    """Widening comes first: it cannot lose an id, and it avoids DGL's bug on int32 graphs."""
    wanted, given = clue.get("wanted"), clue.get("given")
    wide = {call.graph: f"{call.graph.operand}.long()"} if wanted == "int32" else {}
    if given != "int64":
        wide[call.ids] = cast_code(clue, call.ids, "int64")
    what = "both" if len(wide) > 1 else "the graph" if call.graph in wide else f"the {kind}"
    fixes = [clue.recast(with_mask_step(clue, f"Make {what} int64"), wide)]
    if wanted == "int32":
        label = with_mask_step(clue, f"Make the {kind} int32")
        narrow = {call.ids: cast_code(clue, call.ids, "int32")}
        changes, lines = _unfuse(clue, call.sampler) if call.sampler else ({}, [])
        if changes or lines:
            label += _UNFUSED
        fixes.append(clue.recast(label, narrow, changes, lines))
    return fixes


def _unfuse(clue: Clue, sampler: Spot) -> tuple[dict[Spot, str], list[str]]:
    """Return the changes to the statement, and the lines before it, that turn fusing off."""
    if inline := first_call(sampler.within(), _FUSED):
        return {inline: inline.with_keyword("fused", "False")}, []
    for made in clue.program.sources(sampler):
        inner = first_call(made.within(), _FUSED)
        if inner and made.function == sampler.function and clue.program.can_assign(sampler):
            unfused = made.edited({inner: inner.with_keyword("fused", "False")})
            return {}, [f"{sampler.text} = {unfused}"]
    origins = list(clue.program.origins([sampler]))
    if first_call(origins, r"\w+Sampler") and not first_call(origins, _FUSED):
        return {}, []  # another sampler, which has no fused path
    path = ".sampler" if first_call(origins, "as_edge_prediction_sampler") else ""
    return {}, [f"{sampler.operand}{path}.fused = False"]


def to_ids(clue: Clue, dtype: str) -> str:
    """Spell the calls that make ids of a tensor."""
    cast = f".{CASTS[dtype]}()" if dtype in CASTS else f".to(torch.{dtype})"
    if clue.get("given") != "bool":
        return cast
    return ".nonzero().flatten()" + cast * (dtype != "int64")


def with_mask_step(clue: Clue, label: str) -> str:
    masked = clue.get("given") == "bool"
    return f"Turn the mask into ids, and {label[0].lower()}{label[1:]}" if masked else label


def cast_code(clue: Clue, ids: Spot, dtype: str) -> str:
    value, torch = clue.program.value(ids), clue.module(ids, "torch")
    made = [ids, *clue.program.sources(ids)][-1]
    by_type = re.search(r'\[(?!"_N|"\(._N)', clue.get("argument")) and value is None
    if type(value) is dict or made.is_a(ast.Dict | ast.DictComp) or by_type:
        each = f"{torch}.as_tensor(ids){to_ids(clue, dtype)}"
        return f"{{key: {each} for key, ids in {ids.operand}.items()}}"
    tensor = is_tensor(value) or ids.text.startswith(f"{torch}.")
    return f"{ids.operand if tensor else f'{torch}.as_tensor({ids.text})'}{to_ids(clue, dtype)}"


def _sketches(clue: Clue, graph: str, ids: str) -> list[Fix]:
    """The same fixes, where the line that makes the loader is not known."""
    when = ", before the loader is made"
    widen = [f"{graph} = {graph}.long()"] * (clue.get("wanted") == "int32")
    widen += [f"{ids} = torch.as_tensor({ids}){to_ids(clue, 'int64')}"] * (
        clue.get("given") != "int64"
    )
    fixes = [Fix(with_mask_step(clue, f"Use int64 for both{when}"), "\n".join(widen))]
    if clue.get("wanted") == "int32":
        code = f"{ids} = torch.as_tensor({ids}){to_ids(clue, 'int32')}"
        code += "\n# and NeighborSampler(..., fused=False)"
        fixes.append(Fix(f"Use int32 for both{_UNFUSED}", code))
    return fixes


def is_dgl_loader(spot: Spot) -> bool:
    """DGL's ``DataLoader(graph, indices, sampler)`` shares its name with torch's and PyG's."""
    named = spot.called and re.fullmatch(r"(Node|Edge|Dist\w*)?DataLoader", spot.called)
    return bool(named and spot.argument(2, "graph_sampler", "block_sampler"))
