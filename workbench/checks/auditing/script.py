"""``report.script()``: a program that replays a bad batch without the job that drew it."""

import base64
import hashlib
import io
import tempfile
import textwrap
import zipfile
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench._files import begins_with, replacing
from workbench.checks.auditing.reduction import reduced
from workbench.engine import Sample
from workbench.findings import Report
from workbench.findings.words import listing, plural

MOST_INLINE_BYTES = 2**20

_TITLE = '"""Replays a batch that failed its audit'
_PROGRAM = """\
{title}: {codes}. It needs only the workbench.

Its data is the part that gives the fault, numbered anew and without names:
{nodes} and {edges} of the graph, and {drawn} of the batch.
\"\"\"

{imports}import tempfile
import zipfile
from pathlib import Path

import numpy as np

import workbench as wb


def replay(folder):
    graph = wb.load(folder / "graph.wbg")
    batch = wb.load_sample(folder / "batch.npz", graph=graph)
    rows = np.load(folder / "rows.npz")  # some faulty rows of the batch's tensors, if it has any
    for number, name in {tensors!r}.items():
        print(f"Some faulty rows and columns of {{name}}")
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
    small = reduced(sample, examine)
    data = _packed(small)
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
    faulty = {n: tensor.name for n, tensor in enumerate(small.batch.tensors) if tensor.excerpt}
    text = _PROGRAM.format(
        title=_TITLE,
        codes=listing(sorted(small.report.codes)),
        imports=imports,
        nodes=plural(small.graph.num_nodes, "node"),
        edges=plural(small.graph.num_edges, "edge"),
        drawn=plural(small.num_edges, "edge"),
        tensors=faulty,
        data=source,
    )
    if path is not None:
        _write(Path(path).expanduser(), text, data)
    return text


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
