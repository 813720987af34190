"""Static HTML for ``Nodes``, ``Edges`` and a hop: a corner of the table, padding hatched."""

from html import escape
from itertools import islice
from typing import Any

import numpy as np

from workbench.engine.hop import Hop
from workbench.findings.words import plural
from workbench.graph.elements import Edges, Nodes, SparseEdges, SparseNodes
from workbench.views.scene.paging import type_label

MAX_ROWS, MAX_COLUMNS = 10, 12

_CELL = "padding:2px 8px;text-align:right;font-family:var(--jp-code-font-family,monospace);border:0"
_REAL = f"{_CELL};background:rgba(0,114,178,.14)"
_PADDING = (
    f"{_CELL};opacity:.65;"
    "background:repeating-linear-gradient(135deg,rgba(128,128,128,.3) 0 1px,transparent 1px 5px)"
)


def elements_html(elements: Nodes | Edges, headings: list[str] | None = None) -> str:
    """Return the ids of nodes, or ``src → dst`` of edges, a row of the table to a line."""
    ids = elements.ids if isinstance(elements, Nodes) else elements.src_ids
    if isinstance(elements, SparseNodes | SparseEdges):
        size = elements.dense_shape
        first: list[Any] = [*islice(elements, MAX_ROWS)]
        rows = [_cells(row, ()) for row in first]
    elif ids.ndim == 1:
        size, rows = (1, len(ids)), [_cells(elements, ())]
    else:
        size = ids.shape[:2]
        rows = [_cells(elements, (row,)) for row in range(min(len(ids), MAX_ROWS))]
    lines = [
        f'<tr style="background:none"><td style="{_CELL};opacity:.65">{escape(name)}</td>{row}</tr>'
        for name, row in zip(headings or map(str, range(len(rows))), rows, strict=False)
    ]
    hidden = [(size[0] - MAX_ROWS, "more row"), (size[1] - MAX_COLUMNS, "more column")]
    rest = ", ".join(plural(count, noun) for count, noun in hidden if count > 0)
    return (
        f"<div><b>{type(elements).__name__}</b> <code>{elements.shape} {ids.dtype}</code>"
        f'<table style="margin:4px 0;border-collapse:separate;border-spacing:2px">{"".join(lines)}'
        f'</table><div style="opacity:.65;font-size:12px">{rest}</div></div>'
    )


def _cells(elements: Nodes | Edges, row: tuple[int, ...]) -> str:
    arrays = [elements.ids] if isinstance(elements, Nodes) else [elements.src_ids, elements.dst_ids]
    values = np.stack([array[row][:MAX_COLUMNS] for array in arrays], axis=-1).tolist()
    return "".join(
        f'<td style="{_REAL if real else _PADDING}">{" → ".join(map(str, ids))}</td>'
        for ids, real in zip(values, elements.mask[row], strict=False)
    )


def hop_html(hop: Hop) -> str:
    """Return each edge type's dense table, with a row's own node before it."""
    parts = []
    for edge_type in hop:
        part = hop[edge_type]
        title = f"{part}" + (f" · {type_label(edge_type)}" if len(hop.edge_types) > 1 else "")
        small = len(part.frontier) * part.width < 10**7
        nodes = [f"node {node}" for node in part.frontier[:MAX_ROWS]]
        table = elements_html(part.nodes if small else part.sparse_nodes, nodes)
        parts.append(f'<div><div style="opacity:.72">{escape(title)}</div>{table}</div>')
    return f'<div style="display:flex;flex-wrap:wrap;gap:8px 32px">{"".join(parts)}</div>'
