"""GraphLearn's tables: a ``name:type`` header, under which position decides.

The columns are ``id [weight] [label] [attributes]`` or ``src dst [weight] [label] [attributes]``,
and the attributes are one string joined by ``:``.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from workbench.readers.headers import KEY_WORDS, ROLE_WORDS, flat, named_ends
from workbench.readers.table import Table

_TYPED = re.compile(r"(.+?)\s*:\s*(int|int32|int64|long|float|double|string|token)", re.IGNORECASE)


def is_typed_header(names: Sequence[str]) -> bool:
    return any(names) and all(_TYPED.fullmatch(name) for name in names if name)


def apply_typed_header(table: Table) -> None:
    """Drop the types from the names, name the weight and the label, and split the attributes."""
    if not table.header or not is_typed_header(table.header) or not all(table.header):
        return
    matches = [match for name in table.header if (match := _TYPED.fullmatch(name))]
    names, types = [match[1] for match in matches], [match[2].lower() for match in matches]
    table.header = names
    if "token" in types:  # RecBole's header, under which names decide
        return
    is_edges = len(types) > 1 and types[0] == types[1] and flat(names[0]) not in KEY_WORDS
    table.ends_first = is_edges and not named_ends(names, sure=True)
    position = 2 if is_edges else 1
    for role, fitting in (("weight", ("float", "double")), ("label", ("int32",))):
        if types[position:] and types[position] in fitting:
            if role not in map(flat, names) and flat(names[position]) not in ROLE_WORDS["time"]:
                names[position] = role
            position += 1
    if len(types) > position and types[-1] == "string" and table.columns[-1].type == pa.string():
        parts = pc.split_pattern(table.columns[-1], ":")
        counts = pc.unique(pc.list_value_length(parts)).to_pylist()
        if len(counts) == 1 and counts[0] > 1:
            table.columns[-1:] = [pc.list_element(parts, part) for part in range(counts[0])]
            names[-1:] = [f"{names[-1]}_{part}" for part in range(counts[0])]
