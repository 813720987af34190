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
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench._files import MALFORMED, parse_json, replacing, save_copy
from workbench.checks.batch.audit import as_sample
from workbench.engine.conventions import DEFAULT, convention_of
from workbench.engine.pairs import read_pairs
from workbench.engine.parsing import keywords_of, read_seeds
from workbench.engine.request import WALKS
from workbench.engine.sample_file import decode, encode, is_sample_file, load_sample
from workbench.engine.samples import Hop, Sample
from workbench.exports import is_plain
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph, fingerprint
from workbench.graph.ids import EdgeType
from workbench.graph.store import store_of
from workbench.views.bench.settings import (
    WALK_DEFAULTS,
    Settings,
    options,
    plain,
    same_sample,
    saved_settings,
    settings_of,
    typed_seeds,
)
from workbench.views.bench.source import (
    FILES,
    Source,
    Start,
    full_path,
    open_source,
    reopen_source,
    source_of,
)

Names = dict[str, list[list[Any]]]
"""For each setting that holds nodes, its ``[type, columns]``: one column of seeds, or two of ends.

A name is text. Where the nodes have none, their ids stand there as integers.
"""


def names_in(graph: Graph, settings: Settings) -> Names:
    """Return the names of the nodes in the settings. A setting that is faulty is left out."""

    def spell(node_type: str, ids: Array) -> list[Any]:
        names = graph.node_sets[node_type].names
        return ids.tolist() if names is None else [*map(str, names[ids].tolist())]

    found: Names = {}
    with suppress(WorkbenchError):
        seeds = read_seeds(graph, settings["seeds"], DEFAULT).ids
        found["seeds"] = [[t, [spell(t, ids)]] for t, ids in seeds.items()]
    for name in ("targets", "exclude"):
        with suppress(WorkbenchError):
            if pairs := read_pairs(graph, settings[name], name):
                found[name] = [
                    [[*t], [spell(t.src, src), spell(t.dst, dst)]]
                    for t, (src, dst) in pairs.items()
                ]
    return found


def follow_names(
    graph: Graph, settings: Settings, names: Names
) -> tuple[dict[str, Any], list[Diagnostic]]:
    """Return the settings with the ids that the names have now, and a warning of any that left."""
    followed, present, gone = dict(settings), names_in(graph, settings), list[Any]()
    by_id = False
    for setting, parts in names.items():
        if parts == present.get(setting):
            continue
        if not any(_is_named(graph, *part) for part in parts):
            by_id |= setting in present
            continue
        by_type: dict[Any, Any] = {}
        kept: dict[Any, Any] = {}
        for kind, columns in parts:
            ids = np.array([*map(partial(_find, graph), _node_types(kind), columns)])
            gone += np.array(columns, dtype=object)[ids < 0].tolist()
            key = kind if setting == "seeds" else tuple(kind)
            kept[key] = (ids >= 0).all(axis=0)
            if key in graph.node_sets or key in graph.edge_sets:
                by_type[key] = (ids[0] if setting == "seeds" else ids)[..., kept[key]].tolist()
        is_typed = len(graph.node_types if setting == "seeds" else graph.edge_types) > 1
        value: Any = by_type if is_typed else [*by_type.values(), []][0]
        followed[setting] = value if by_type or setting == "seeds" else None
        if setting == ("seeds" if settings["targets"] is None else "targets"):
            lookup: Any = graph.node_set if setting == "seeds" else graph.edge_set
            followed["seed_times"] = _kept_times(settings["seed_times"], kept, lookup)
    if by_id and not gone:
        message = "The graph's nodes now have other names, so the seeds were taken by position."
        return followed, [finding("graph-changed", message, severity="warning")]
    if not (gone := [*dict.fromkeys(gone)]):
        return followed, []
    message = f"Left out {plural(len(gone), 'node')} that the graph no longer has: {listing(gone)}."
    return followed, [finding("graph-changed", message, severity="warning")]


def _node_types(kind: Any) -> list[str]:
    return [kind] if isinstance(kind, str) else [*EdgeType(*kind)[::2]]


def _is_named(graph: Graph, kind: Any, columns: list[list[Any]]) -> bool:
    """Ids alone stay as they are, unless the graph has since taken those numbers for names."""
    return any(
        isinstance(column[0], str) or _find(graph, node_type, column).max() >= 0
        for node_type, column in zip(_node_types(kind), columns, strict=True)
        if column
    )


def _find(graph: Graph, node_type: str, names: list[Any]) -> Array:
    nodes = graph.node_sets.get(node_type)
    return np.full(len(names), -1) if nodes is None else nodes.find(np.array(names, dtype=object))


def _kept_times(times: Any, kept: Mapping[Any, Array], lookup: Callable[[Any], Any]) -> Any:
    def keep(values: Any, flags: Array) -> Any:
        is_one_each = isinstance(values, list) and len(values) == len(flags)
        return [v for v, flag in zip(values, flags, strict=True) if flag] if is_one_each else values

    with suppress(WorkbenchError, KeyError):
        if isinstance(times, Mapping):
            return {name: keep(values, kept[lookup(name).type]) for name, values in times.items()}
    return keep(times, np.concatenate([*kept.values()]))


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


def start_from(given: Any) -> Start:
    """Take a graph in any form, a sample, a counterexample, or a saved sample or settings."""
    if isinstance(given, Start):
        return given
    if isinstance(given, str | PathLike):
        if is_settings_file(path := full_path(given)):
            return restore(path, None)
        if is_sample_file(path):
            given = load_sample(path)
    if isinstance(given, Sample):
        return Start(source_of(given), settings_of(given), shown=given)
    if all(hasattr(given, name) for name in ("graph", "seeds", "fanouts")):
        shown = getattr(given, "sample", None)
        own = {name: getattr(given, name, None) for name in ("seeds", "fanouts", "like")}
        if getattr(given, "scheme", None) == WALKS:
            own |= {name: getattr(given, name) for name in ("scheme", "strategy", *WALK_DEFAULTS)}
        settings = own if shown is None else settings_of(shown) | own
        return Start(open_source(given.graph), settings, shown=shown)
    like = convention_of(given)
    return Start(open_source(given), {"like": like} if like else {})


def is_saved_work(path: Path) -> bool:
    return is_settings_file(path) or is_sample_file(path)


def read_again(old: Source, new: Source, settings: Settings) -> Start:
    """Keep the settings when a file is read another way. Seeds that have all left are dropped."""
    followed, notes = follow_names(new.graph, settings, names_in(old.graph, settings))
    seeds = followed["seeds"]
    if not any(seeds.values() if isinstance(seeds, dict) else [seeds == 0 or seeds]):
        return Start(new, {k: v for k, v in followed.items() if k not in ("seeds", "seed_times")})
    return Start(new, followed, tuple(notes))


MAX_INLINE_EDGES = 5000
"""A larger graph that came from memory is written to a store, which the script loads."""


def script(source: Source, settings: Settings, batch: Sample | None) -> str:
    """``batch`` is a sample on the screen that the settings would not draw."""
    if batch and not batch.graph.num_edges and batch.num_edges:  # opened without its graph
        lines = [f"sample = wb.load_sample({_copy(batch, 'batch.npz')})"]
    else:
        lines = [f"graph = {_graph(source)}"]
        if settings["id_dtype"] != source.graph.id_dtype.name:
            lines.append(f"graph = graph.astype({_literal(settings['id_dtype'])})")
        lines += _replay(batch) if batch else _draw(source.graph, settings)
    body = "\n".join([*lines, "print(sample)"])
    return "import numpy as np\n" * ("np.array(" in body) + f"import workbench as wb\n\n{body}\n"


def _draw(graph: Graph, settings: Settings) -> list[str]:
    lines = []
    are_walks = settings["scheme"] == WALKS
    if settings["targets"] is None or are_walks:
        function, first = "wb.sample_walks" if are_walks else "wb.sample", "seeds"
        if any(nodes.names is not None for nodes in graph.node_sets.values()):
            lines.append("# Seeds are ids. The screen shows names: graph.ids_of(names) converts.")
        lines.append(f"seeds = {_seeds(graph, settings)}")
    else:
        function, first = "wb.sample_links", "targets"
        lines.append(f"targets = {_literal(settings['targets'])}")
    size = settings["length" if are_walks else "fanouts"]
    call = _call(function, "graph", first, _literal(size), **options(settings))
    return [*lines, f"sample = {call}"]


def _replay(batch: Sample) -> list[str]:
    """Write a batch out as plain arrays if those give the same findings, and else as a file."""
    graph = batch.graph

    def arrays(hop: Hop) -> tuple[Any, ...]:
        return tuple(ids.tolist() for ids in (hop.src, hop.dst, hop.edge_ids) if ids is not None)

    if batch.num_edges <= MAX_INLINE_EDGES and batch.walks is None:
        hops = [
            arrays(h) if is_plain(graph) and h.edge_types else {t: arrays(h[t]) for t in h}
            for h in batch.hops
        ]
        keywords = plain(keywords_of(graph, batch.request))
        if same_sample(lambda: as_sample(graph, hops, **keywords), batch):
            call = _call("wb.as_sample", "graph", "batch", **keywords)
            return [f"batch = {_literal(hops)}", f"sample = {call}"]
    path = _copy(batch, "batch.npz")
    return [f"sample = wb.load_sample({path}, graph=graph)  # a copy of the batch"]


def _copy(saved: Graph | Sample, name: str) -> str:
    mapped = store_of(saved) if isinstance(saved, Graph) else None
    return _literal(mapped or save_copy(saved.save, full_path(FILES) / name))


def _graph(source: Source) -> str:
    graph = source.graph
    if source.example:
        return _call("wb.example", _literal(source.example))
    if source.path:
        return _call("wb.load", _literal(source.path), **source.options)
    names = (name for n in graph.node_sets.values() if n.names is not None for name in n.names)
    if graph.num_edges > MAX_INLINE_EDGES or any(isinstance(name, tuple) for name in names):
        return f"wb.load({_copy(graph, 'graph.wbg')})  # a copy of the graph in memory"
    sets, nodes = graph.edge_sets, graph.node_sets
    ends = {t: [edges.src.tolist(), edges.dst.tolist()] for t, edges in sets.items()}
    columns: dict[str, dict[Any, Any]] = {
        "num_nodes": {t: n.count for t, n in nodes.items()},
        "names": {t: plain(n.names) for t, n in nodes.items() if n.names is not None},
        "node_data": {
            t: {"weight": _column(n.weights)} for t, n in nodes.items() if n.weights is not None
        },
        "weights": {t: _column(e.weights) for t, e in sets.items() if e.weights is not None},
        "times": {t: _column(e.times) for t, e in sets.items() if e.times is not None},
    }
    typed = not is_plain(graph)
    given = {k: v if typed else next(iter(v.values())) for k, v in columns.items() if v}
    arrays = [ends] if typed else next(iter(ends.values()))
    return _call(
        "wb.Graph.from_edges", *map(_literal, arrays), **given, id_dtype=graph.id_dtype.name
    )


def _column(values: Array) -> Any:
    """Return a list, unless that would lose the dtype, and so make it another graph."""
    return values.tolist() if values.dtype.name in ("int64", "float64") else values


def _seeds(graph: Graph, settings: Settings) -> str:
    with suppress(WorkbenchError):
        return _literal(typed_seeds(graph, settings))
    seeds = settings["seeds"]
    flat = [i for ids in seeds.values() for i in ids] if isinstance(seeds, Mapping) else seeds
    cast = f"wb.Pipeline.from_seeds({_literal(flat)}).cast({_literal(settings['seed_dtype'])})"
    return f"list({cast})  # refused: a cast must be exact"


def _call(function: str, *arguments: str, **keywords: Any) -> str:
    parts = [*arguments, *(f"{name}={_literal(value)}" for name, value in keywords.items())]
    if len(line := f"{function}({', '.join(parts)})") <= 90:
        return line
    return f"{function}(\n" + textwrap.indent(",\n".join(parts), "    ") + ",\n)"


def _literal(value: Any) -> str:
    """Spell a value as Python. Text always goes through ``repr``, so it stays text."""
    if isinstance(value, np.ndarray):
        return f'np.array({_literal(plain(value))}, dtype="{value.dtype}")'
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str | Path):
        text = repr(str(value))
        return text if '"' in text or "\\'" in text else f'"{text[1:-1]}"'
    return repr(value)
