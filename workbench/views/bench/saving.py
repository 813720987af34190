"""A workbench's settings as a small JSON file.

Version 1 holds the settings, the graph's fingerprint, and where the graph comes from: an example,
or a path relative to the file with the options of ``load``. A graph that came from memory is
written beside it as a store.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from workbench.findings import WorkbenchError, finding, refusal
from workbench.graph.fingerprint import fingerprint
from workbench.views.bench.settings import NAMES, Settings
from workbench.views.bench.source import Source, Start, open_source

FORMAT, VERSION = "workbench-settings", 1


def is_settings_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
    return False


def save(source: Source, settings: Settings, path: Path) -> None:
    folder, digest, origin = path.resolve().parent, fingerprint(source.graph), source.path
    if source.example:
        graph: dict[str, Any] = {"example": source.example}
    else:
        if origin is None:
            source.graph.save(origin := folder / f"{path.stem}-{digest[:8]}.wbg")
        options = dict(source.options)
        if "nodes" in options:
            options["nodes"] = _relative(Path(options["nodes"]), folder)
        graph = {"path": _relative(origin, folder), "options": options}
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "graph": {**graph, "fingerprint": digest},
        "settings": _encode(asdict(settings)),
    }
    path.write_text(json.dumps(saved, default=str) + "\n", encoding="utf-8")


def restore(path: Path, source: Any) -> Start:
    try:
        saved = json.loads(path.read_bytes(), object_hook=_decode)
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']!r}")
        newer = saved["version"] > VERSION
        if not newer:
            graph, digest = saved["graph"], saved["graph"]["fingerprint"]
            settings = {name: saved["settings"][name] for name in NAMES}
            origin = graph.get("example") or path.parent / graph["path"]
            options = dict(graph.get("options", {}))
    except (OSError, ValueError, LookupError, TypeError) as error:
        message = f"{path} is not a readable file of workbench settings."
        raise refusal("unreadable-file", message, cause=repr(error), argument="path") from error
    if newer:
        message = f"{path} has format {saved['version']}; this version reads {VERSION}."
        raise refusal("unreadable-file", message, cause="Upgrade the workbench to open it.")
    if "nodes" in options:
        options["nodes"] = path.parent / options["nodes"]
    opened = open_source(origin if source is None else source, **options)
    if opened.problem is not None:
        raise WorkbenchError(opened.problem)
    changed = finding(
        "graph-changed",
        f"The graph ({opened.name}) is not the one that {path.name} was saved with.",
        severity="warning",
        cause="Its nodes, edges, weights or times differ, so the sample may differ too.",
    )
    return Start(opened, settings, () if fingerprint(opened.graph) == digest else (changed,))


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):  # on Windows, another drive has no relative path
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


def _encode(value: Any) -> Any:
    """JSON keys are text, so a dict keyed by edge type becomes a list of pairs."""
    if isinstance(value, Mapping):
        if any(isinstance(key, tuple) for key in value):
            return {"by_edge_type": [[key, _encode(item)] for key, item in value.items()]}
        return {key: _encode(item) for key, item in value.items()}
    return [_encode(item) for item in value] if isinstance(value, list) else value


def _decode(value: dict[str, Any]) -> Any:
    if list(value) != ["by_edge_type"]:
        return value
    return {tuple(k) if isinstance(k, list) else k: item for k, item in value["by_edge_type"]}
