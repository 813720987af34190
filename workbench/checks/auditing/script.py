"""``report.script()``: a program that replays a bad batch without the job that drew it."""

import base64
import hashlib
import io
import tempfile
import textwrap
import zipfile
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench._writing import begins_with, replacing
from workbench.findings import Report
from workbench.findings.words import listing
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType
from workbench.sampling import Sample

MOST_INLINE_BYTES = 2**20
MOST_WHOLE_EDGES = 50_000
"""Of a larger graph, only the edges that touch the batch are kept."""

_TITLE = '"""Replays a batch that failed its audit'
_PROGRAM = """\
{title}: {codes}. It needs only the workbench.\"\"\"

{imports}import tempfile
import zipfile
from pathlib import Path

import numpy as np

import workbench as wb


def replay(folder):
    graph = wb.load(folder / "graph.wbg")  # {kept}
    batch = wb.load_sample(folder / "batch.npz", graph=graph)
    rows = np.load(folder / "rows.npz")  # some faulty rows of the batch's tensors, if it has any
    for number, name in {tensors!r}.items():
        print(f"Some columns of {{name}}, for the ids", rows[f"{{number}} ids"])
        for side in ("batch", "graph"):
            if f"{{number}} {{side}}" in rows:
                print(f"in the {{side}}:", rows[f"{{number}} {{side}}"], sep="\\n")
    report = wb.audit(graph, batch)
    print(report)
    if any(found.severity != "note" for found in report):
        raise SystemExit(1)


np.set_printoptions(precision=3, linewidth=120)
DATA = {data}
with tempfile.TemporaryDirectory() as folder:
    zipfile.ZipFile(DATA).extractall(folder)
    replay(Path(folder))
"""


def write_script(
    sample: Sample, examine: Callable[[Sample], Report], path: str | PathLike[str] | None
) -> str:
    codes, kept = sample.report.codes, "its edges, without features"
    copy = _on_edges(sample, examine, cut=sample.graph.num_edges > MOST_WHOLE_EDGES)
    if copy.graph.num_edges < sample.graph.num_edges:
        if copy.report.codes == codes:
            kept = "the edges that touch the batch, numbered anew"
        else:
            copy = _on_edges(sample, examine, cut=False)
    data = _packed(copy)
    if path is None and len(data) > MOST_INLINE_BYTES:
        path = f"bad_batch_{hashlib.sha256(data).hexdigest()[:8]}.py"
    if path is None:
        lines = "".join(
            f'    "{line}"\n' for line in textwrap.wrap(base64.b64encode(data).decode(), 92)
        )
        imports, source = "import base64\nimport io\n", f"io.BytesIO(base64.b64decode(\n{lines}))"
    else:
        beside = Path(path).with_suffix(".data.zip").name
        imports, source = "", f"Path(__file__).with_name({beside!r})"
    faulty = {n: tensor.name for n, tensor in enumerate(sample.batch.tensors) if tensor.excerpt}
    text = _PROGRAM.format(
        title=_TITLE,
        codes=listing(sorted(codes)),
        imports=imports,
        kept=kept,
        tensors=faulty,
        data=source,
    )
    if path is not None:
        _write(Path(path).expanduser(), text, data)
    return text


def _on_edges(sample: Sample, examine: Callable[[Sample], Report], *, cut: bool) -> Sample:
    """Return the sample on a graph of nothing but edges. Node ids stay as they are."""
    graph, batch = sample.graph, sample.batch
    kept: dict[EdgeType, Array] = {}
    for edge_type, edges in graph.edge_sets.items():
        keep = np.ones(edges.count, bool)
        if cut:
            keep = np.isin(edges.src, batch.nodes[edge_type.src].ids)
            keep |= np.isin(edges.dst, batch.nodes[edge_type.dst].ids)
            for rows in (hop[edge_type] for hop in batch.hops if edge_type in hop):
                if (ids := rows.edge_ids) is not None:
                    keep[ids[(ids >= 0) & (ids < edges.count)]] = True
        kept[edge_type] = np.flatnonzero(keep)

    def renumbered(edge_type: EdgeType, ids: Array | None) -> Array | None:
        if ids is None:
            return None
        inside = (ids >= 0) & (ids < graph.edge_sets[edge_type].count)
        return np.where(inside, kept[edge_type].searchsorted(ids), ids)

    def column(name: str) -> dict[EdgeType, Array]:
        whole = {t: getattr(edges, name) for t, edges in graph.edge_sets.items()}
        return {t: values[kept[t]] for t, values in whole.items() if values is not None}

    src, dst = column("src"), column("dst")
    small = Graph.from_edges(
        {t: (src[t], dst[t]) for t in kept},
        num_nodes={t: nodes.count for t, nodes in graph.node_sets.items()},
        weights=column("weights"),
        times=column("times"),
        id_dtype=graph.id_dtype,
    )
    hops = tuple(
        {t: replace(rows, edge_ids=renumbered(t, rows.edge_ids)) for t, rows in hop.items()}
        for hop in batch.hops
    )
    return Sample(small, sample.request, replace(batch, hops=hops), examine)


def _packed(sample: Sample) -> bytes:
    tensors = enumerate(sample.batch.tensors)
    rows: dict[str, Any] = {f"{n} {part}": a for n, t in tensors for part, a in t.excerpt.items()}
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sample.graph.save(folder / "graph.wbg")
        sample.save(folder / "batch.npz")
        np.savez(folder / "rows.npz", **rows)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(folder.iterdir()):
                archive.write(file, file.name)
    return packed.getvalue()


def _write(path: Path, text: str, data: bytes) -> None:
    """The data beside a script is replaced only along with that script."""
    path, is_own = path.expanduser(), begins_with(_TITLE.encode())
    with (
        replacing(path, "a script from report.script()", is_own) as script,
        replacing(
            path.with_suffix(".data.zip"),
            "the data of an earlier script",
            lambda _: path.is_file() and is_own(path),
        ) as beside,
    ):
        beside.write(data)
        script.write(text.encode())
        script.flush()
