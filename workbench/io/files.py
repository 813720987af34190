"""Open a file whatever its compression, and turn a parser's complaint into a finding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from workbench.findings import Fix, SourceLine, WorkbenchError, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.io.options import option_fix
from workbench.io.progress import meter

ZIP = b"PK\x03\x04"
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


def unreadable(
    path: Path, problem: str, *, line: int | None = None, text: str = "", **parts: Any
) -> WorkbenchError:
    """Make the error for a file; ``problem`` follows its name, and its line if there is one."""
    where = path.name if line is None else f"Line {line:,} of {path.name}"
    source = None if line is None else SourceLine(str(path), line, text[:200])
    return refusal("unreadable-file", f"{where} {problem}", source=source, **parts)


def pickle_refusal(path: Path, problem: str = "is a pickle") -> WorkbenchError:
    """Make the error for a file that only unpickling would read."""
    return unreadable(
        path,
        f"{problem}, and pickles are never loaded.",
        cause="Unpickling runs whatever code the file's author put in it.",
        fixes=[Fix("If you trust it, open it yourself and pass the object", "wb.load(obj)")],
    )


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


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Yield the file's bytes, decompressed. Its first bytes tell how, not its name."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_MeteredFile(path))
            file.advance = stack.enter_context(meter(path.name, path.stat().st_size))
            raw = io.BufferedReader(file, 2**16)
            start = raw.peek(8)
            if start.startswith(ZIP):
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
            problem = f"is not {encoding or 'UTF-8'} text{f', near {shown!r}' * bool(near)}."
            raise encoding_refusal(path, problem, encoding) from error


def encoding_refusal(path: Path, problem: str, tried: str | None) -> WorkbenchError:
    fixes = [
        option_fix(f"Read it as {label}", encoding=name)
        for name, label in ENCODINGS.items()
        if name != codecs.lookup(tried or "utf-8").name
    ]
    cause = "Excel writes plain CSV as Windows-1252, and Unicode text as UTF-16."
    return unreadable(path, problem, cause=cause, fixes=fixes, argument="encoding")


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
