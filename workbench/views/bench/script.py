"""Copy as code: a script that gives the same sample, or the same error."""

import tempfile
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from workbench.exports.columns import is_plain
from workbench.findings import WorkbenchError
from workbench.graph import Graph
from workbench.graph.fingerprint import fingerprint
from workbench.views.bench.settings import Settings, plain
from workbench.views.bench.source import Source

MAX_INLINE_EDGES = 5000
"""A larger graph that came from memory is written to a store, which the script loads."""


def script(source: Source, settings: Settings) -> str:
    lines = [f"graph = {_graph(source)}"]
    if settings.id_dtype != source.graph.id_dtype.name:
        lines.append(f"graph = graph.astype({_literal(settings.id_dtype)})")
    if settings.targets is None:
        function, first = "wb.sample", "seeds"
        if any(nodes.names is not None for nodes in source.graph.node_sets.values()):
            lines.append("# Seeds are ids. The screen shows names: graph.ids_of(names) converts.")
        lines.append(f"seeds = {_seeds(source.graph, settings)}")
    else:
        function, first = "wb.sample_links", "targets"
        lines.append(f"targets = {_literal(settings.targets)}")
    call = _call(function, "graph", first, _literal(settings.fanouts), **settings.options())
    body = "\n".join([*lines, f"sample = {call}", "print(sample)"])
    return "import numpy as np\n" * ("np.array(" in body) + f"import workbench as wb\n\n{body}\n"


def _graph(source: Source) -> str:
    graph = source.graph
    if source.example:
        return _call("wb.example", _literal(source.example))
    if source.path:
        return _call("wb.load", _literal(source.path), **source.options)
    if graph.num_edges > MAX_INLINE_EDGES:
        path = Path(tempfile.mkdtemp(prefix="workbench-")) / f"{fingerprint(graph)[:8]}.wbg"
        graph.save(path)
        return f"wb.load({_literal(path)})  # a temporary copy of the graph in memory"
    sets = graph.edge_sets
    ends = {t: [edges.src.tolist(), edges.dst.tolist()] for t, edges in sets.items()}
    options: dict[str, dict[Any, Any]] = {
        "num_nodes": {t: nodes.count for t, nodes in graph.node_sets.items()},
        "weights": {t: e.weights.tolist() for t, e in sets.items() if e.weights is not None},
        "times": {t: plain(e.times) for t, e in sets.items() if e.times is not None},
    }
    typed = not is_plain(graph)
    given = {k: v if typed else next(iter(v.values())) for k, v in options.items() if v}
    arrays = [ends] if typed else next(iter(ends.values()))
    return _call(
        "wb.Graph.from_edges", *map(_literal, arrays), **given, id_dtype=graph.id_dtype.name
    )


def _seeds(graph: Graph, settings: Settings) -> str:
    with suppress(WorkbenchError):
        return _literal(settings.typed_seeds(graph))
    seeds = settings.seeds
    flat = [i for ids in seeds.values() for i in ids] if isinstance(seeds, Mapping) else seeds
    cast = f"wb.Pipeline.from_seeds({_literal(flat)}).cast({_literal(settings.seed_dtype)})"
    return f"list({cast})  # refused: a cast must be exact"


def _call(function: str, *arguments: str, **options: Any) -> str:
    parts = [*arguments, *(f"{name}={_literal(value)}" for name, value in options.items())]
    if len(line := f"{function}({', '.join(parts)})") <= 90:
        return line
    return f"{function}(\n" + textwrap.indent(",\n".join(parts), "    ") + ",\n)"


def _literal(value: Any) -> str:
    """Spell a value as Python. Text always goes through ``repr``, so it stays text."""
    if isinstance(value, np.ndarray):
        return f'np.array({_literal(value.tolist())}, dtype="{value.dtype}")'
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
