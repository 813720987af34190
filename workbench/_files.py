"""Our own files: stores, samples and settings.

Every save goes through ``replacing``, which writes beside the file and then takes its place. Their
readers share ``parse_json`` and ``MALFORMED``.
"""

import hashlib
import json
import os
import shutil
import socket
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from workbench.findings import Fix, WorkbenchError, refusal

MOST_DEPTH = 64
"""Our files nest far less, and what reads them calls itself for each level."""

MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""What Python raises where a file holds one kind of value in place of another."""


class SaveError(WorkbenchError, OSError):
    """The system refused a save. It is an ``OSError`` too, for programs that catch those."""


@contextmanager
def replacing(
    path: str | os.PathLike[str], kind: str, is_own: Callable[[Path], bool]
) -> Iterator[BinaryIO]:
    """Yield a new file, which becomes ``path`` only once it is complete.

    It replaces nothing but an empty file or one that ``is_own``; ``kind`` names those.
    """
    target = Path(os.path.realpath(os.path.expanduser(path)))
    unfinished = _unfinished(target.parent)
    try:
        _require_replaceable(target, kind, is_own)
        _remove_leftovers(target.parent)
        with unfinished.open("xb") as file:
            if target.exists():
                shutil.copymode(target, unfinished)
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    except SaveError:
        raise
    except OSError as error:
        raise _failure(target, error.strerror or str(error), error.errno) from error
    finally:
        with suppress(OSError):
            unfinished.unlink()


def require_savable(target: Path, kind: str, is_own: Callable[[Path], bool]) -> None:
    """Refuse now what ``replacing`` would refuse after long work. It leaves no file."""
    try:
        _require_replaceable(target, kind, is_own)
        (trial := _unfinished(target.parent)).touch(exist_ok=False)
        trial.unlink()
    except SaveError:
        raise
    except OSError as error:
        raise _failure(target, error.strerror or str(error), error.errno) from error


def save_copy(save: Callable[[Path], object], near: Path) -> Path:
    """Save as ``near`` with a digest of the contents in the name, so that no other file is lost."""
    unfinished = _unfinished(near.parent)
    try:
        near.parent.mkdir(exist_ok=True)
        save(unfinished)
        with unfinished.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
        return unfinished.replace(near.with_stem(f"{near.stem}-{digest}"))
    except OSError as error:
        raise _failure(near, os.strerror(error.errno or 0), error.errno) from error


def begins_with(*openings: bytes) -> Callable[[Path], bool]:
    """Return an ``is_own`` for files that are known by their first bytes."""

    def is_own(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(1000).replace(b"\r\n", b"\n").startswith(openings)

    return is_own


def _require_replaceable(target: Path, kind: str, is_own: Callable[[Path], bool]) -> None:
    if not target.parent.is_dir():
        message = f"Cannot save to {target}: there is no folder {target.parent}."
        raise SaveError(refusal("invalid-argument", message, argument="path").report)
    if not target.exists():
        return
    if not target.is_file() or (target.stat().st_size and not is_own(target)):
        what = "a folder" if target.is_dir() else f"not {kind}"
        raise refusal(
            "invalid-argument",
            f"Cannot save to {target}: it is {what}.",
            cause="A save replaces only a file of its own kind, or an empty one.",
            fixes=[Fix("Save under a new name")],
            argument="path",
        )
    if not os.access(target, os.W_OK):  # renaming onto it would succeed
        raise _failure(target, "it is read-only")


def _failure(target: Path, reason: str, errno: int | None = None) -> SaveError:
    cause = "The file that was there is unchanged." if os.path.isfile(target) else ""
    message = f"Cannot save to {target}: {reason[:1].lower()}{reason[1:]}."
    failure = SaveError(refusal("save-failed", message, cause=cause, argument="path").report)
    failure.errno = errno
    return failure


def _unfinished(folder: Path) -> Path:
    return folder / f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex}.unfinished"


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove_leftovers(folder: Path) -> None:
    """Delete what killed saves left. Another machine's may be in use, so those stay."""
    for leftover in folder.glob(f".{_machine()}-*-*.unfinished"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(leftover.name.split("-")[1])):
                leftover.unlink()


def parse_json(text: bytes) -> Any:
    """As ``json.loads``, but text that is nested too deeply is a ``ValueError`` as well.

    >>> parse_json(b"[" * 99 + b"]" * 99)
    Traceback (most recent call last):
    ValueError: it is nested more than 64 levels deep
    """
    too_deep = ValueError(f"it is nested more than {MOST_DEPTH} levels deep")
    try:
        level = [parsed := json.loads(text)]
    except RecursionError:
        raise too_deep from None
    for _ in range(MOST_DEPTH):
        nests = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := [item for nest in nests for item in nest]):
            return parsed
    raise too_deep
