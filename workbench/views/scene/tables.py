"""The dense and the sparse table of the hop in view. Only the window's cells are looked up."""

from typing import Any

import numpy as np

from workbench.engine.samples import shown_ids
from workbench.findings.words import byte_size, plural
from workbench.graph.arrays import Array
from workbench.views.scene.candidates import degree
from workbench.views.scene.marks import Marks
from workbench.views.scene.types import DenseTable, SparseTable, TableRows
from workbench.views.scene.values import column_of
from workbench.views.scene.window import Window


def table_rows(window: Window, marks: Marks) -> TableRows:
    hop, rows, center_type = window.hop, window.rows, window.ends[0]
    return {
        "start": window.paging.lines["start"],
        "lines": window.lines,
        "nodes": column_of(marks.labels(center_type, hop.frontier[rows], hop.rows.frontier[rows])),
        "marks": [
            {**marks.row(hop, row), "hop": marks.hop_met(center_type, hop.rows.frontier[row])}
            for row in rows
        ],
        "shape": hop.graph.node_types.index(center_type),
        "degrees": [degree(hop, row) for row in rows],
        "columns": list(window.columns),
        "cells": [
            [
                (marks.draw if column < window.counts[row] else marks.padding)(hop, row, column)
                for column in window.columns
            ]
            for row in rows
        ],
    }


def tables(window: Window, marks: Marks) -> tuple[DenseTable, SparseTable]:
    hop, shown, other = window.hop, window.shown, marks.other
    values, real, dtype = _cells(window, marks)
    shape, total = (len(window.counts), hop.width), hop.num_edges
    size, offsets = shape[0] * shape[1], shown_ids(window.counts, hop.graph)
    verb = "is" if size - total == 1 else "are"
    stored = f"{byte_size(total * dtype.itemsize + offsets.nbytes)} with offsets; "
    dense: DenseTable = {
        "hop": hop.number + 1,
        "name": f"{shown.owner}.{shown.member}",
        "shape": str(shape),
        "dtype": dtype.name if dtype.kind in "ifM" else "str",
        "dtypeDiffers": other is not None
        and shown.column is None
        and other.graph.id_dtype != hop.graph.id_dtype,
        "aside": _aside(window),
        "values": column_of(values.ravel()),
        "footer": f"{size - total:,} of {plural(size, 'cell')} {verb} padding",
    }
    return dense, {
        **dense,
        "name": f"Sparse{dense['name']}",
        "member": shown.member.split("[")[0],
        "shape": str((total,)),
        "offsets": offsets[window.rows],
        "offsetsType": f"{offsets.shape} {offsets.dtype}",
        "indicesType": f"{(total, 2)} int64",
        "values": column_of(values[real]),
        "denseShape": str((shape[0], int(window.counts.max(initial=0)))),
        "footer": f"{plural(total, 'value')}: {stored}{byte_size(size * dtype.itemsize)} dense",
    }


def _cells(window: Window, marks: Marks) -> tuple[Array, Array, np.dtype[Any]]:
    """Return the window's dense values, which of them are real, and the table's true dtype."""
    hop, shown, node_type = window.hop, window.shown, window.ends[1]
    rows, columns = np.array(window.rows, int), np.array(window.columns, int)
    counts, starts = window.counts[rows, None], hop.rows.indptr[rows, None]
    real = columns < counts
    filled = (counts > 0) & (real | hop.cycles)
    positions = (starts + columns % np.maximum(counts, 1))[filled]

    def table(values: Array, default: int) -> Array:
        cells = np.full(real.shape, default, dtype=np.int64)
        cells[filled] = values
        return shown_ids(cells, hop.graph)

    if shown.owner == "Edges":
        values = shown.values(table(np.asarray(hop.rows.edge_ids)[positions], -1))
        return values, real, values.dtype
    local_ids = hop.rows.neighbors[positions]
    ids = table(hop.batch.nodes[node_type].ids[local_ids], hop.default_id)
    if shown.column is not None:
        values = shown.values(ids)
        return values, real, values.dtype
    labels = marks.labels(node_type, ids.ravel(), table(local_ids, -1).ravel())
    return labels.reshape(real.shape), real, ids.dtype


def _aside(window: Window) -> str:
    """Say so when the cells are not the array's own values."""
    named = window.sample.graph.node_sets[window.ends[1]].names is not None
    asides = {"name": "shown as names" if named else "", "local": "shown as local ids"}
    return asides.get(window.view.ids_as, "") if window.shown.key == "ids" else ""
