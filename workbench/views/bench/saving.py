"""A workbench's settings as a small JSON file.

It holds the settings, the names of the nodes in them, the graph's fingerprint, and where the graph
comes from: an example, or a path relative to the file with the options of ``load``. A graph that
came from memory is written beside it as a store, and a batch that the settings would not draw as a
sample file. A file without names restores by id.

Version 1 has no names and no batch, and up to version 2 two defaults differed. A setting that a
file lacks takes its default.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench._files import MALFORMED, parse_json, replacing, save_copy
from workbench.engine import Sample
from workbench.engine.codec import decode, encode
from workbench.engine.sample_file import load_sample
from workbench.findings import Fix, Report, WorkbenchError, finding, refusal
from workbench.graph.core import fingerprint
from workbench.views.bench.by_name import follow_names, names_in
from workbench.views.bench.settings import Settings, saved_settings
from workbench.views.bench.source import Source, Start, reopen_source, source_of
from workbench.views.places import full_path

FORMAT, VERSION = "workbench-settings", 3


def is_settings_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
    return False


def save(
    source: Source, settings: Settings, batch: Sample | None, path: Path, *, is_screen_work: bool
) -> None:
    with replacing(path, "a file of workbench settings", is_settings_file) as file:
        if not (source.example or source.path):
            source = replace(source, path=save_copy(source.graph.save, path.with_suffix(".wbg")))
        saved = describe(source, settings, path.parent)
        saved["graph"]["fingerprint"] = fingerprint(source.graph)
        saved["screen_work"] = is_screen_work
        if batch:
            saved["batch"] = save_copy(batch.save, path.with_name(f"{path.stem}-batch.npz")).name
        file.write(as_json(saved))


def require_no_other_work(
    source: Source, settings: Settings, path: Path, *, is_blank: bool, is_screen_work: bool
) -> None:
    """Run All makes a workbench anew, and would save that over a day's work on the screen."""
    is_precious = is_settings_file(path) and (is_blank or _is_screen_work(path))
    if not is_precious or (is_screen_work and _is_about(path, source)):
        return
    if not holds(path, describe(source, settings, path.parent)):
        raise refusal(
            "invalid-argument",
            f"{path.name} holds other work, which this workbench was not restored from.",
            fixes=[
                Fix("Save under a new name"),
                Fix("Open that work", f"wb.Workbench.restore({path.name!r})"),
                Fix("Replace it", f"bench.save({path.name!r}, overwrite=True)"),
            ],
            argument="path",
        )


def _is_about(path: Path, source: Source) -> bool:
    """Whether saved work is on this graph's file, which may have changed, or on the same graph."""
    with suppress(OSError, *MALFORMED):
        graph = parse_json(path.read_bytes())["graph"]
        if source.path:
            return full_path(path.parent / graph["path"]) == source.path
        return bool(graph["fingerprint"] == fingerprint(source.graph))
    return False


def _is_screen_work(path: Path) -> bool:
    with suppress(OSError, *MALFORMED):
        return bool(parse_json(path.read_bytes()).get("screen_work"))
    return False


def holds(path: Path, described: dict[str, Any]) -> bool:
    """Whether a file has that graph's place and those settings."""
    with suppress(OSError, *MALFORMED):
        saved, wanted = parse_json(path.read_bytes()), json.loads(as_json(described))
        saved["graph"].pop("fingerprint", None)
        return all(saved[part] == wanted[part] for part in ("graph", "settings"))
    return False


def describe(source: Source, settings: Settings, folder: Path) -> dict[str, Any]:
    """Return what a file in ``folder`` holds, short of what takes a pass over the graph."""
    graph: dict[str, Any] = {"example": source.example} if source.example else {}
    if source.path:
        options = dict(source.options)
        if "nodes" in options:
            options["nodes"] = _relative(Path(options["nodes"]), folder)
        graph = {"path": _relative(source.path, folder), "options": options}
    return {
        "format": FORMAT,
        "version": VERSION,
        "graph": graph,
        "settings": encode(settings, {}),
        "names": names_in(source.graph, settings),
    }


def as_json(saved: dict[str, Any]) -> bytes:
    return json.dumps(saved, default=str).encode() + b"\n"


def restore(path: Path, source: Any) -> Start:
    try:
        saved = parse_json(path.read_bytes())
        return _read(saved, path, source)._replace(is_screen_work=bool(saved.get("screen_work")))
    except WorkbenchError:
        raise
    except (OSError, *MALFORMED) as error:
        message = f"{path} is not a readable file of workbench settings."
        raise refusal("unreadable-file", message, cause=repr(error), argument="path") from error


def _read(saved: dict[str, Any], path: Path, source: Any) -> Start:
    if saved["format"] != FORMAT:
        raise ValueError(f"its format is {saved['format']!r}")
    if saved["version"] > VERSION:
        message = f"{path} has format {saved['version']}; this version reads {VERSION}."
        raise refusal("unreadable-file", message, cause="Upgrade the workbench to open it.")
    graph, digest = saved["graph"], saved["graph"].get("fingerprint")
    settings = saved_settings(decode(saved["settings"], {}), saved["version"])
    names, options = dict(saved.get("names", {})), dict(graph.get("options", {}))
    if unknown := names.keys() - settings.keys():
        raise ValueError(f"{min(unknown)!r} is no setting")
    if source is None:
        source = graph.get("example") or path.parent / graph["path"]
    if "nodes" in options:
        options["nodes"] = full_path(path.parent / options["nodes"])
    opened = reopen_source(source, options, digest)
    if opened.problem is not None:
        found = opened.problem[0]
        moved = Fix("If the graph has moved", f"wb.Workbench.restore({path.name!r}, source=...)")
        cause = f"{path.name} points at that file for its graph. {found.cause}".strip()
        raise WorkbenchError(Report([replace(found, cause=cause, fixes=(moved,))]))
    changed = finding(
        "graph-changed",
        f"The graph ({opened.name}) is not the one that {path.name} was saved with.",
        severity="warning",
        cause="Its nodes, edges, weights or times differ, so the sample may differ too.",
    )
    followed, notes = follow_names(opened.graph, settings, names)
    if digest and fingerprint(opened.graph) != digest:
        return Start(opened, followed, (changed, *notes))
    if "batch" not in saved or followed != settings:
        return Start(opened, followed, tuple(notes))
    batch = load_sample(path.parent / str(saved["batch"]), graph=opened.graph)
    return Start(replace(opened, problem=source_of(batch).problem), settings, shown=batch)


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):  # on Windows, another drive has no relative path
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()
