"""Which format a path holds. Its contents decide, since many graph files have no usual name."""

import os
import re
import zipfile
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.graph.container import is_store
from workbench.io.examples import EXAMPLES
from workbench.io.files import (
    encoding_refusal,
    open_bytes,
    open_text,
    pickle_refusal,
    unreadable,
)

_MAGIC = {b"PAR1": "parquet", b"ARROW1": "feather", b"\x93NUMPY": "npy"}
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib"}
_OTHER_BINARIES = {
    b"\x3f\xa1\xb4\x05\x62\xe9\x4f\xdd": ("DGL's own format", "dgl.load_graphs(path)[0][0]"),
    b"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "pd.read_excel(path)"),
    b"MATLAB": ("a MATLAB file", "scipy.io.loadmat(path)[name]"),
}
_SUFFIXES = {".mtx": "Matrix Market", ".json": "JSON", ".graphml": "GraphML", ".gml": "GML"}
"""A file that is named so, but does not begin so, is damaged: its parser will say where."""
_BINARY = ("a store", "npy", "npz", "parquet", "feather")
_SKIPPED = r"(?:\s*+(?:[#%].*+)?\n)*+\s*"
OPENINGS = {
    "Matrix Market": r"(?i)\s*%+ ?MatrixMarket",
    "GraphML": r"(?s)\s*<.*<(\w+:)?graphml\b|\s*<graphml\b",
    "GEXF": r"(?s)\s*<.*<(\w+:)?gexf\b|\s*<gexf\b",
    "markup": r"(?i)\s*<(\?xml|!doctype|!--|html)",
    "JSON": r'\s*(\{\s*["}]|\[\s*[\[{\]])',
    "Pajek": rf"(?i){_SKIPPED}\*(vertices|network)\b",
    "GML": rf"{_SKIPPED}(?:\w+[ \t]+(?:\"[^\"]*\"|[\d.]++){_SKIPPED})*graph\s*\[",
    "networkx": rf"{_SKIPPED}[^\s,;]+[ \t,;][^\s,;]+[ \t,;]\{{('.*)?\}}[ \t]*(\n|$)",
    "a Git LFS pointer": r"version https://git-lfs",
    "DOT": r"\s*(strict\s+)?(di)?graph\b[^\n]*\{",
}


def existing(source: str | os.PathLike[str]) -> Path:
    """Return the path, or refuse it with the name that may be meant."""
    path = Path(os.path.expanduser(source))
    if os.path.exists(path) and os.fspath(source):
        return path
    text, beside = os.fspath(source), path.parent.glob("*") if os.path.isdir(path.parent) else ()
    siblings = [sibling.name for sibling in islice(beside, 2000)]
    near = [str(path.with_name(name)) for name in get_close_matches(path.name, siblings, 1, 0.8)]
    fixes = [Fix(f"Open {name}", f"wb.load({name!r})") for name in near]
    if text in EXAMPLES:
        fixes.append(Fix("Use the built-in graph", f"wb.example({text!r})"))
    cause = "" if path.is_absolute() else f"A str is a path, from {Path.cwd()}."
    raise refusal(
        "unreadable-file",
        f"There is no file {text[:200]!r}.",
        cause="Nothing is downloaded: save the file first." if "://" in text else cause,
        fixes=fixes,
    )


def format_of(path: Path, encoding: str | None = None) -> str:
    """Name the format of a file or a folder, or refuse one that is known not to be read."""
    if path.is_dir():
        return "parquet" if parquet_parts(path) else "a folder"
    if not path.is_file():
        raise unreadable(path, "is not a regular file.")
    if os.access(path, os.R_OK) and is_store(path):
        return "a store"
    if "xl/workbook.xml" in (members := _members(path)):
        return "xlsx"
    if members and all(name.endswith(".npy") for name in members):
        return "npz"
    with open_bytes(path) as stream:
        start = stream.read(512)
    if name := next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None):
        return name
    if re.match(rb"\x80[\x02-\x05]", start) or _PICKLE_SUFFIXES & set(path.suffixes[-2:]):
        raise pickle_refusal(path)
    for magic, (what, call) in _OTHER_BINARIES.items():
        if start.startswith(magic):
            fix = Fix("Open it with its own library", f"wb.load({call})")
            raise unreadable(path, f"is {what}, which is not read here.", fixes=[fix])
    if start[257:262] == b"ustar":
        raise unreadable(path, "is a tar archive: unpack it, and open a file in it.")
    with open_text(path, encoding, "replace") as stream:  # XML may name an encoding of its own
        text = stream.read(2**16)
    if re.search("[\0-\x08]", text):
        raise encoding_refusal(path, f"is binary, or is not {encoding or 'UTF-8'} text.", encoding)
    name = next((name for name, opening in OPENINGS.items() if re.match(opening, text)), None)
    if name in ("markup", "a Git LFS pointer", "DOT"):
        what = "XML or HTML, but neither GraphML nor GEXF" if name == "markup" else name
        raise unreadable(path, f"is {what}, and holds no graph that can be read.")
    promised = (_SUFFIXES[suffix] for suffix in path.suffixes[-2:] if suffix in _SUFFIXES)
    return name or next(promised, "delimited")


def _members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (OSError, zipfile.BadZipFile):  # opening it as any other file will say why
        return []


def parquet_parts(folder: Path) -> list[Path]:
    """Return the parts of one table, as Spark and Dask write them."""
    return sorted(folder.glob("part[-.]*.parquet"), key=lambda part: (len(part.name), part.name))


def no_graph_in(folder: Path) -> Exception:
    """Make the error for a folder in no known layout."""
    names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    return refusal(
        "unreadable-file",
        f"{folder.resolve().name} is a folder, but not of OGB, GraphLearn, KONECT or Parquet.",
        cause=f"Open one of its files: {listing(names, 'or', most=8)}."
        if names
        else "It is empty.",
    )


def file_options_of(format_name: str) -> tuple[str, ...]:
    """Return those of ``FILE_OPTIONS`` that a format takes."""
    if format_name in ("delimited", "a folder"):
        return "encoding", "sep", "comment", "decimal"
    if format_name == "xlsx":
        return "sheet", "comment"
    return () if format_name in _BINARY else ("encoding",)
