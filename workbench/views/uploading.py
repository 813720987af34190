"""The Upload button. Files come in pieces, since a websocket message holds only 10 MiB."""

import re
import shutil
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import anywidget

from workbench._files import replacing
from workbench.findings import Fix, Report, WorkbenchError, refusal
from workbench.findings.words import byte_size
from workbench.views.places import FILES, free_path, full_path

MOST_BYTES = 2**31
PIECE = 2**22


class Uploader(anywidget.AnyWidget):  # type: ignore[misc]
    """The browser lists the files, and then sends each piece that the kernel asks for."""

    _esm = (Path(__file__).with_name("static") / "upload.js").read_text(encoding="utf-8")

    def __init__(
        self, on_files: Callable[[list[Path]], object], on_error: Callable[[Report], object]
    ) -> None:
        super().__init__()
        self._on_files, self._on_error = on_files, on_error
        self._receiver: Generator[None, Any, list[Path]] | None = None
        self._number = None
        self.on_msg(lambda _, message, buffers: self._handle(message, buffers))

    def close(self) -> None:
        self._stop()
        super().close()

    def _handle(self, message: dict[str, Any], buffers: list[Any]) -> None:
        if "files" in message:
            self._stop()
            self._number, self._receiver = message["upload"], self._receive(message["files"])
        if self._receiver is None or message["upload"] != self._number:
            return  # a piece of an upload that was given up
        try:
            if "error" in message:
                raise refusal(
                    "unreadable-file", f"The browser could not read the file: {message['error']}"
                )
            self._receiver.send(buffers[0] if buffers else None)
            return
        except StopIteration as end:
            self._on_files(end.value)
        except WorkbenchError as error:
            self._on_error(error.report)
        except OSError as error:
            text = f"The upload cannot be kept in {full_path(FILES)}: {error.strerror}."
            self._on_error(refusal("save-failed", text).report)
        self._stop()
        self.send({"upload": self._number, "done": True})

    def _stop(self) -> None:
        if self._receiver is not None:
            self._receiver.close()
        self._receiver = None

    def _receive(self, files: list[dict[str, Any]]) -> Generator[None, Any, list[Path]]:
        """Write the pieces into a new folder, which stays only if they all arrive."""
        total, done = sum(file["size"] for file in files), 0
        _require_room(total)
        names = [_safe_name(file["name"]) for file in files]
        folder = free_path(full_path(FILES) / names[0].partition(".")[0])
        folder.mkdir(parents=True)
        try:
            for number, (name, file) in enumerate(zip(names, files, strict=True)):
                with replacing(folder / name, "new", lambda _: False) as written:
                    for start in range(0, file["size"], PIECE):
                        piece = {"file": number, "start": start, "stop": start + PIECE}
                        self.send({"upload": self._number, "piece": piece, "share": done / total})
                        done += written.write((yield))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()
            raise
        self.send({"upload": self._number, "share": 1})
        return [folder / name for name in names]


def _require_room(size: int) -> None:
    free = shutil.disk_usage(".").free
    if size > min(MOST_BYTES, free):
        limit = (
            f"the limit of {byte_size(MOST_BYTES)}"
            if size > MOST_BYTES
            else f"the {byte_size(free)} free on the disk"
        )
        raise refusal(
            "too-large",
            f"The upload is {byte_size(size)}, past {limit}.",
            fixes=[Fix("Compress it, or copy it to this machine and use Open")],
        )


def _safe_name(name: str) -> str:
    """Return the last part of an uploaded file's name, as any file system takes it."""
    base = re.split(r"[/\\]", name)[-1]
    return re.sub(r'[<>:"|?*\x00-\x1f]', "_", base).strip(". ")[-100:] or "upload"
