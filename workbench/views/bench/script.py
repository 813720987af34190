"""Copy as code: a script that gives the same sample, or the same error."""

import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from workbench._files import save_copy
from workbench.checks.batch.audit import as_sample
from workbench.engine.parsing import keywords_of
from workbench.engine.request import WALKS
from workbench.engine.samples import Hop, Sample
from workbench.exports import is_plain
from workbench.findings import WorkbenchError
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.store import store_of
from workbench.views.bench.settings import Settings, options, plain, same_sample, typed_seeds
from workbench.views.bench.source import (
    FILES,
    Source,
    full_path,
)

_MAX_INLINE_EDGES = 5000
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
    numpy = "import numpy as np\n" if "np.array(" in body else ""
    return f"{numpy}import workbench as wb\n\n{body}\n"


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

    if batch.num_edges <= _MAX_INLINE_EDGES and batch.walks is None:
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
    if graph.num_edges > _MAX_INLINE_EDGES or any(isinstance(name, tuple) for name in names):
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
