"""Subscripts on torch's sparse tensors, rewritten as ``index_select``."""

import ast
from collections.abc import Iterator
from typing import Any, Literal

from workbench.adapters.torch.values import dtype_of, is_sparse, is_tensor
from workbench.errors.rules import Clue, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.usercode.syntax import Spot, first_call
from workbench.usercode.values import name_of

Kind = Literal["all", "slice", "number", "int64", "ids", "mask", "unknown"]
_CELLS = ".to_dense().diagonal()"


def _subscript(clue: Clue) -> Iterator[Diagnostic]:
    if clue.program.innermost and not clue.failing(ast.Subscript):
        return  # another operation that needs strides
    spot = _culprit(clue)
    matrix = spot.at(spot.node.value).text if spot else _sparse_variable(clue)
    layout = _layout(clue)
    cause = (
        "torch has no brackets for sparse tensors; index_select does the same, and stays sparse."
    )
    if layout != "COO":
        cause += f" Only COO has it, so a {layout} tensor is converted first."
    fixes = _rewrites(clue, spot) if spot else []
    select = f"{matrix or 'matrix'}{_to_coo(clue)}.index_select(0, index)"
    yield clue.finding(
        "sparse-indexing",
        f"{quoted(matrix, 'The tensor')} is a sparse {layout} tensor, which brackets cannot index.",
        cause,
        fixes or [Fix("Select rows (dim 0) or columns (dim 1) with an int64 tensor", select)],
        argument=matrix,
    )


def _layout(clue: Clue) -> str:
    return clue.get("layout") or ("CSR or CSC" if "Csr" in clue.get("backend") else "COO")


def _to_coo(clue: Clue) -> str:
    return "" if _layout(clue) == "COO" else ".to_sparse_coo()"


def _sparse_variable(clue: Clue) -> str | None:
    variables = clue.variables
    only = sum(is_sparse(v) for name, v in variables.items() if not name.startswith("_")) == 1
    return name_of(variables, is_sparse) if only else None


def _culprit(clue: Clue) -> Spot | None:
    """Return the subscript that failed, by the surest sign that singles one out."""
    program = clue.program
    spots = [s for s in clue.failing(ast.Subscript) if isinstance(s.node.ctx, ast.Load)]
    owners = {spot: spot.at(spot.node.value) for spot in spots}
    signs = (
        lambda s: not owners[s].is_a(ast.Subscript) and not owners[s].text.endswith(".shape"),
        lambda s: first_call(program.origins([owners[s]]), r"(to_)?sparse\w*|to_torch_c\w+"),
    )
    for sign in signs:
        spots = list(filter(sign, spots)) or spots
    return spots[0] if len({owners[spot].text for spot in spots}) == 1 else None


def _rewrites(clue: Clue, spot: Spot) -> list[Fix]:
    """Rewrite every subscript of this matrix in the statement, with those chained to it."""
    owner = spot.at(spot.node.value)
    chains = [
        s for s in spot.statement.within(ast.Subscript) if s.at(s.node.value).text == owner.text
    ]
    fixes: dict[str, Fix] = {}
    for label, assume in (("Use index_select", False), ("Shorter, for int64 tensors", True)):
        changes = {}
        for chain in chains:
            code = _select(clue, owner.operand + _to_coo(clue), owner.operand, chain, assume)
            while (
                code and chain.parent.is_a(ast.Subscript) and chain.parent.node.value is chain.node
            ):
                code = _select(clue, code, _sized(owner, chain, code), chain.parent, assume)
                chain = chain.parent
            if not code:
                return []
            changes[chain] = code
        if any(code.endswith(_CELLS) for code in changes.values()):
            label += f" (two lists name cells; without {_CELLS} they name a block)"
        fix = clue.rewrite(label, spot, changes)
        fixes.setdefault(fix.code, fix)
    return list(fixes.values())


def _sized(owner: Spot, inner: Spot, code: str) -> str:
    """In ``matrix[rows][:, columns]`` the matrix itself still tells how many columns there are."""
    outer = inner.parent.node.slice
    plain = inner.node.value is owner.node and not isinstance(inner.node.slice, ast.Tuple)
    columns = isinstance(outer, ast.Tuple) and ast.unparse(outer.elts[0]) == ":"
    return owner.operand if plain and columns else code


def _select(clue: Clue, code: str, sized: str, spot: Spot, assume_int64: bool) -> str | None:
    """Append one subscript's selections to ``code``; None for a subscript with no equivalent."""
    key = spot.node.slice
    parts = list(map(spot.at, key.elts if isinstance(key, ast.Tuple) else [key]))
    texts = [part.text for part in parts]
    if "None" in texts:
        return None
    after = texts.index("...") if "..." in texts else len(parts)
    dims = {p: n if n < after else n - len(parts) for n, p in enumerate(parts) if n != after}
    kinds = {part: _kind(clue, part, assume_int64) for part in dims}
    for part, kind in kinds.items():
        if kind not in ("all", "number"):
            code += f".index_select({dims[part]}, {_index(clue, sized, dims[part], part, kind)})"
    numbers = [part for part in dims if kinds[part] == "number"]
    for part in sorted(numbers, key=lambda part: -abs(dims[part] + 0.5)):
        code += f".select({dims[part]}, {part.text})"
    lists = [kind for kind in kinds.values() if kind not in ("all", "slice", "number")]
    if len(lists) < 2:
        return code
    pairs = len(parts) == 2 and not any("None" in text for text in texts)
    return code + _CELLS if pairs else None


def _kind(clue: Clue, part: Spot, assume_int64: bool) -> Kind:
    if part.is_a(ast.Slice):
        return "all" if part.text == ":" else "slice"
    value = clue.program.value(part)
    if type(value) is int or (getattr(type(value), "__module__", "") == "numpy" and not value.ndim):
        return "number"
    if is_tensor(value) and value.ndim < 2:
        known: dict[str | None, Kind] = {"int64": "int64", "int32": "ids", "bool": "mask"}
        return known.get(dtype_of(value), "unknown") if value.ndim else "number"
    if value is None and not part.is_a(ast.List | ast.Compare):
        made = clue.program.sources(part)
        if made and made[0].called == "range" and made[0].parent.is_a(ast.For):
            return "number"
        if made and type(getattr(made[0].node, "value", None)) is int:
            return "number"
        return "int64" if assume_int64 else "unknown"
    return "unknown"


def _index(clue: Clue, matrix: str, dim: int, part: Spot, kind: Kind) -> str:
    """Indexing ``arange`` turns anything that brackets take into what ``index_select`` takes."""
    device = f", device={matrix}.device" if "CUDA" in clue.get("backend") else ""
    anything = f"{clue.module(part, 'torch')}.arange({matrix}.size({dim}){device})[{part.text}]"
    if kind == "slice" or kind == "unknown":
        return anything
    if kind == "mask":
        return f"{part.operand}.nonzero().flatten()"
    return f"{part.operand}.long()" if kind == "ids" else part.text


def _selection(clue: Clue) -> tuple[Spot | None, Spot | None]:
    """Return the tensor and the index of the statement's first ``index_select``."""
    call = first_call(clue.failing(ast.Call)[::-1], "index_select")
    if call is None:
        return None, None
    if call.receiver and not clue.program.is_imported(call.receiver):
        return call.receiver, call.argument(1, "index")
    return call.argument(0, "input"), call.argument(2, "index")


def _compressed_select(clue: Clue) -> Iterator[Diagnostic]:
    matrix, _ = _selection(clue)
    label = "Convert it to COO"
    fix = Fix(label, "matrix.to_sparse_coo().index_select(dim, index)")
    if matrix:
        fix = clue.substitute(label, matrix, f"{matrix.operand}.to_sparse_coo()")
    yield clue.finding(
        "sparse-indexing",
        f"{quoted(matrix, 'The tensor')} is in CSR or CSC layout, which has no index_select.",
        "Of torch's sparse layouts, only COO has it.",
        [fix],
        argument=matrix and matrix.text,
    )


def _index_not_long(clue: Clue) -> Iterator[Diagnostic]:
    _, index = _selection(clue)
    value: Any = clue.program.value(index) if index else None
    dtype = dtype_of(value)
    flat = ".flatten()" if dtype is None or value.ndim != 1 else ""
    ways = {"ids": f".long(){flat}", "a mask": ".nonzero().flatten()"}
    fixes = []
    for what in ways if dtype is None else ["a mask" if dtype == "bool" else "ids"]:
        label = f"If it holds {what}" if dtype is None else "Make it a flat int64 tensor"
        if index:
            fixes.append(clue.substitute(label, index, index.operand + ways[what]))
        else:
            fixes.append(Fix(label, f"matrix.index_select(dim, index{ways[what]})"))
    found = f"is {dtype} of shape {tuple(value.shape)}" if dtype else "is not"
    yield clue.finding(
        "sparse-indexing",
        f"A sparse tensor's index must be flat and int64, but {quoted(index, 'this one')} {found}.",
        "A dense tensor's index_select takes int32 too, so the same line may have worked before.",
        fixes,
        argument=index and index.text,
    )


_BACKEND = r"' with arguments from the '(?P<backend>Sparse\w+)' backend"
RULES = (
    Rule(rf"Could not run 'aten::(index\.Tensor|as_strided){_BACKEND}", _subscript),
    Rule(r"Sparse (?P<layout>[CB]S[RC]) tensors do not have strides", _subscript),
    Rule(
        r"Could not run 'aten::index_select'"
        r"( with arguments from the 'SparseCsr\w+' backend| (?!\s|with))",
        _compressed_select,
    ),
    Rule(
        r"index_select\(\) argument index must be 1-D strided \(non-sparse\) long-tensor",
        _index_not_long,
    ),
)
