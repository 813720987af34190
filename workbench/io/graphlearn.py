"""GraphLearn's tables: a ``name:type`` header, under which position decides.

The columns are ``id [weight] [label] [attributes]`` or ``src dst [weight] [label] [attributes]``,
and the attributes are one string joined by ``:``.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from workbench.io.headers import KEY_WORDS, ROLE_WORDS, flat, named_ends
from workbench.io.sizes import require_columns
from workbench.io.table import Header, Table

_TYPED = re.compile(
    r"(.*?\S)\s*+:\s*+(int|int32|int64|long|float|double|string|token)", re.IGNORECASE
)


def is_typed_header(names: Sequence[str]) -> bool:
    return any(_TYPED.fullmatch(name) for name in names[:2])


def apply_typed_header(table: Table) -> None:
    """Drop the types from the names, name the weight and the label, and split the attributes."""
    if not table.header or not is_typed_header(table.header):
        return
    parts = [match.groups() if (match := _TYPED.fullmatch(n)) else (n, "") for n in table.header]
    names, types = [name for name, _ in parts], [kind.lower() for _, kind in parts]
    table.header = Header(names)
    if "token" in types:  # RecBole's header, under which names decide
        return
    is_edges = len(types) > 1 and types[0] == types[1] and flat(names[0]) not in KEY_WORDS
    table.ends_first = is_edges and not named_ends(names, sure=True)
    position = 1 + is_edges
    for role, fitting in (("weight", ("float", "double")), ("label", ("int32",))):
        if types[position:] and types[position] in fitting:
            if role not in map(flat, names) and flat(names[position]) not in ROLE_WORDS["time"]:
                names[position] = role
            position += 1
    for position in reversed(range(1 + is_edges, len(types))):
        is_packed = position == len(types) - 1 or flat(names[position])[:4] in ("attr", "feat")
        if is_packed and types[position] == "string":
            _unpack(table, names, position)
    table.header = Header(names)


def _unpack(table: Table, names: list[str], position: int) -> None:
    """Give each attribute a column of its own, if every row has as many."""
    values = pc.split_pattern(table.columns[position].cast(pa.string()), ":")
    counts = pc.unique(pc.list_value_length(values)).to_pylist()
    if len(counts) == 1 and counts[0] > 1:
        require_columns(table.origin, len(names) + counts[0] - 1)
        parts, place = range(counts[0]), slice(position, position + 1)
        table.columns[place] = [pc.list_element(values, part) for part in parts]
        names[place] = [f"{names[position]}_{part}" for part in parts]
