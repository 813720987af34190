"""Write the scene's Python types as TypeScript. ``make bundles`` runs this."""

import types
import typing
from pathlib import Path

from workbench.graph.arrays import Array
from workbench.views.scene import types as scene

TARGET = Path(__file__).with_name("panes") / "src/scene.ts"
ALIASES = {"Pin": scene.Pin, "Message": scene.Message, "Values": scene.Values}
PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}
HEAD = """\
// Generated from workbench/views/scene by `make bundles`. Do not edit.

/** Little-endian numbers. An exported page has them in base64. */
export type Bytes = { dtype: string; bytes: DataView | string };
"""


def spell(kind, *, expand=False):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if not expand and (name := next((n for n, alias in ALIASES.items() if alias == kind), None)):
        return name
    if kind == Array:
        return "Bytes"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(spell, parts))
    if origin is typing.Literal:
        return " | ".join(f'"{value}"' for value in parts)
    if origin is tuple:
        return f"[{', '.join(map(spell, parts))}]"
    if origin is list:
        return f"Array<{spell(parts[0])}>"
    if origin is dict:
        return "Record<string, unknown>"
    return kind.__name__ if typing.is_typeddict(kind) else PLAIN[kind]


def interface(kind):
    members = [
        f"  {name}{'?' * (name in kind.__optional_keys__)}: {spell(member)};\n"
        for name, member in typing.get_type_hints(kind).items()
    ]
    return f"export interface {kind.__name__} {{\n{''.join(members)}}}\n"


def typescript():
    kinds = filter(typing.is_typeddict, vars(scene).values())
    aliases = [f"export type {n} = {spell(kind, expand=True)};\n" for n, kind in ALIASES.items()]
    return "\n".join([HEAD, *aliases, *map(interface, kinds)])


if __name__ == "__main__":
    TARGET.write_text(typescript(), encoding="utf-8")
