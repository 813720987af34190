"""Files: which format a path holds, and its bytes or text whatever the compression.

The contents decide the format, since many graph files have no usual name. Whatever goes wrong on
the way, a parser's complaint included, becomes a finding about the file.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from workbench._progress import meter
from workbench.findings import Fix, SourceLine, WorkbenchError, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.graph.store import is_store
from workbench.io.examples import EXAMPLES
from workbench.io.options import option_fix

# Formats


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
        raise _encoding_refusal(path, f"is binary, or is not {encoding or 'UTF-8'} text.", encoding)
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


def file_options_of(format_name: str) -> tuple[str, ...]:
    """Return those of ``FILE_OPTIONS`` that a format takes."""
    if format_name in ("delimited", "a folder"):
        return "encoding", "sep", "comment", "decimal"
    if format_name == "xlsx":
        return "sheet", "comment"
    return () if format_name in _BINARY else ("encoding",)


# Bytes and text


_ZIP = b"PK\x03\x04"
ENCODINGS = {"utf-8": "UTF-8", "cp1252": "Windows-1252", "utf-16": "UTF-16"}
"""The usual ones, which a refusal and the preview offer."""

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 9)},
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: io.BufferedReader(pa.CompressedInputStream(raw, "zstd")),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_CHUNK = 2**22


class _MeteredFile(io.FileIO):
    advance: Callable[[int], None]

    def readinto(self, buffer: Any) -> int | None:
        self.advance(self.tell())
        return super().readinto(buffer)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Yield the file's bytes, decompressed. Its first bytes tell how, not its name."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_MeteredFile(path))
            file.advance = stack.enter_context(meter(path.name, path.stat().st_size))
            raw = io.BufferedReader(file, 2**16)
            start = raw.peek(8)
            if start.startswith(_ZIP):
                archive = stack.enter_context(zipfile.ZipFile(raw))
                yield stack.enter_context(archive.open(_only_member(path, archive)))
            else:
                found = (o for magic, o in _DECOMPRESSORS.items() if start.startswith(magic))
                yield stack.enter_context(next(found, lambda plain: plain)(raw))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise unreadable(path, f"cannot be opened: {error.strerror}.") from error
        raise unreadable(path, f"is cut off or damaged: {str(error).rstrip('.')}.") from error


def _only_member(path: Path, archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if any(name.endswith("data.pkl") for name in names):
        raise pickle_refusal(path, "was written by torch.save, which pickles")
    if "[Content_Types].xml" in names or "content.xml" in names:
        fix = Fix("Save it as .xlsx or CSV, or read it with pandas", "wb.load(pd.read_excel(path))")
        raise unreadable(path, "is an office document, but no .xlsx workbook.", fixes=[fix])
    if len(names) != 1:
        raise unreadable(path, f"is an archive of {listing(names)}: unpack it, and open one.")
    return names[0]


@contextmanager
def open_text(path: Path, encoding: str | None = None, errors: str = "strict") -> Iterator[IO[str]]:
    """Yield the file's text, with plain newlines."""
    is_utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
    with open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, errors)
        except UnicodeError as error:
            near = getattr(error, "object", b"")[max(getattr(error, "start", 0) - 20, 0) :][:30]
            shown = " ".join(near.decode(errors="replace").split())
            place = f", near {shown!r}" if near else ""
            problem = f"is not {encoding or 'UTF-8'} text{place}."
            raise _encoding_refusal(path, problem, encoding) from error


def read_whole(path: Path, stream: IO[Any], swell: int) -> Any:
    """Read all of a stream that parsing will make ``swell`` times larger, if that fits."""
    require_memory(swell * path.stat().st_size, f"Reading {path.name}")
    chunks, size = [stream.read(0)], 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        require_memory(swell * (size := size + len(chunk)), f"Reading {path.name}")
    return chunks[0][:0].join(chunks)


def read_lines(
    path: Path, encoding: str | None, *, swell: int, comments: str
) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, but for blank ones and those that begin with a mark."""
    with open_text(path, encoding) as stream:
        text = read_whole(path, stream, swell)
    number, done = 1, 0
    with meter(path.name, len(text)) as advance:
        for line in re.finditer(rf"(?m)^[^\S\n]*+[^\s{re.escape(comments)}].*", text):
            number += text.count("\n", done, line.start())
            advance(done := line.start())
            yield number, line[0]


# Refusals


def unreadable(
    path: Path, problem: str, *, line: int | None = None, text: str = "", **parts: Any
) -> WorkbenchError:
    """Make the error for a file; ``problem`` follows its name, and its line if there is one."""
    where = path.name if line is None else f"Line {line:,} of {path.name}"
    source = None if line is None else SourceLine(str(path), line, text[:200])
    return refusal("unreadable-file", f"{where} {problem}", source=source, **parts)


@contextmanager
def parsing(path: Path, format_name: str) -> Iterator[None]:
    """Blame the file for whatever a library raises on it: parsers raise every kind of error."""
    try:
        yield
    except (WorkbenchError, MemoryError):
        raise
    except Exception as error:
        line = getattr(error, "lineno", None) or getattr(error, "position", [None])[0]
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise unreadable(path, f"is not valid {format_name}: {detail[:300]}.", line=line) from error


def pickle_refusal(path: Path, problem: str = "is a pickle") -> WorkbenchError:
    """Make the error for a file that only unpickling would read."""
    return unreadable(
        path,
        f"{problem}, and pickles are never loaded.",
        cause="Unpickling runs whatever code the file's author put in it.",
        fixes=[Fix("If you trust it, open it yourself and pass the object", "wb.load(obj)")],
    )


def _encoding_refusal(path: Path, problem: str, tried: str | None) -> WorkbenchError:
    fixes = [
        option_fix(f"Read it as {label}", encoding=name)
        for name, label in ENCODINGS.items()
        if name != codecs.lookup(tried or "utf-8").name
    ]
    cause = "Excel writes plain CSV as Windows-1252, and Unicode text as UTF-16."
    return unreadable(path, problem, cause=cause, fixes=fixes, argument="encoding")
