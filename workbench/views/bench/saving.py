"""A workbench's settings as a small JSON file.

It holds the settings, the graph's fingerprint, and where the graph comes from: an example,
or a path relative to the file with the options of ``load``. A graph that came from memory is
written beside it as a store, and a batch that the settings would not draw as a sample file.

Version 1 has no batch, and lacks ``negative_strategy``, ``strict`` and ``reverse_types``.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.findings import WorkbenchError, finding, refusal
from workbench.graph.fingerprint import fingerprint
from workbench.sampling import Sample
from workbench.sampling.codec import decode, encode
from workbench.sampling.sample_file import load_sample
from workbench.views.bench.settings import LINK_DEFAULTS, NAMES, Settings
from workbench.views.bench.source import Source, Start, open_source, source_of

FORMAT, VERSION = "workbench-settings", 2


def is_settings_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
    return False


def save(source: Source, settings: Settings, batch: Sample | None, path: Path) -> None:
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
    saved: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "graph": {**graph, "fingerprint": digest},
        "settings": encode(settings, {}),
    }
    if batch:
        saved["batch"] = f"{path.stem}-{digest[:8]}-batch.npz"
        batch.save(folder / saved["batch"])
    path.write_text(json.dumps(saved, default=str) + "\n", encoding="utf-8")


def restore(path: Path, source: Any) -> Start:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] != FORMAT:
            raise ValueError(f"its format is {saved['format']!r}")
        newer = saved["version"] > VERSION
        if not newer:
            graph, digest = saved["graph"], saved["graph"]["fingerprint"]
            settings = {**LINK_DEFAULTS, **decode(saved["settings"], {})}
            settings = {name: settings[name] for name in NAMES}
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
    if fingerprint(opened.graph) != digest:
        return Start(opened, settings, (changed,))
    if "batch" not in saved:
        return Start(opened, settings)
    batch = load_sample(path.parent / str(saved["batch"]), graph=opened.graph)
    return Start(replace(opened, problem=source_of(batch).problem), settings, shown=batch)


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):  # on Windows, another drive has no relative path
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()
