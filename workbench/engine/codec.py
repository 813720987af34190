"""Requests, batches and findings as JSON, for the sample file and the settings file.

A dict keyed by edge type becomes ``{"by_edge_type": [[key, value], ...]}``. An array is set aside,
and ``{"array": name}`` stands in its place. A dict that would pass for one of those is wrapped in
``{"fields": ...}``.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from workbench.engine.batch import Batch, NodeTable, Rows, TensorVerdict
from workbench.engine.conventions import Convention, convention
from workbench.engine.request import UNSAVED, Request
from workbench.findings import Diagnostic
from workbench.graph.arrays import Array, frozen
from workbench.graph.ids import EdgeType

_MARKS = ({"array"}, {"by_edge_type"}, {"fields"})
_FINDINGS = ("flaws", "symptoms", "notes", "findings")


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a value that ``json.dumps`` takes. Its arrays are added to ``arrays``."""
    if isinstance(value, np.ndarray):
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Convention):
        return value.name
    if is_dataclass(value):
        value = {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if field.metadata != UNSAVED
        }
    if isinstance(value, Mapping):
        if any(isinstance(key, tuple) for key in value):
            return {"by_edge_type": [[key, encode(item, arrays)] for key, item in value.items()]}
        encoded = {key: encode(item, arrays) for key, item in value.items()}
        return {"fields": encoded} if set(value) in _MARKS else encoded
    return [encode(item, arrays) for item in value] if isinstance(value, list | tuple) else value


def decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    """Undo ``encode``. Tuples come back as lists, and dataclasses as dicts."""
    match value:
        case {"array": str(name)} if len(value) == 1:
            return frozen(arrays[name])
        case {"by_edge_type": list(items)} if len(value) == 1:
            return {k if isinstance(k, str) else EdgeType(*k): decode(v, arrays) for k, v in items}
        case {"fields": dict(items)} if len(value) == 1:
            return {key: decode(item, arrays) for key, item in items.items()}
        case dict():
            return {key: decode(item, arrays) for key, item in value.items()}
        case list():
            return [decode(item, arrays) for item in value]
    return value


def request_from(saved: Mapping[str, Any]) -> Request:
    """Rebuild a decoded request. A field that the file lacks stays unknown."""
    typed: dict[str, Any] = {
        "convention": convention(saved["convention"]),
        "edge_types": tuple(EdgeType(*t) for t in saved["edge_types"]),
        "fanouts": tuple(saved["fanouts"]),
        "reverses": {t: EdgeType(*back) for t, back in saved.get("reverses", {}).items()},
    }
    for name in ("targets", "negatives", "exclude", "held_out"):
        typed[name] = {t: (src, dst) for t, (src, dst) in saved.get(name, {}).items()}
    return Request(**{**saved, **typed, **_findings(saved)})


def batch_from(saved: Mapping[str, Any]) -> Batch:
    typed = {
        "nodes": {node_type: NodeTable(**table) for node_type, table in saved["nodes"].items()},
        "hops": tuple({t: Rows(**rows) for t, rows in hop.items()} for hop in saved["hops"]),
        "met": tuple(saved.get("met", ())),
        "tensors": tuple(TensorVerdict(**t | _findings(t)) for t in saved.get("tensors", ())),
    }
    return Batch(**{**saved, **typed, **_findings(saved)})


def _findings(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {n: tuple(map(Diagnostic.from_dict, saved[n])) for n in _FINDINGS if n in saved}
