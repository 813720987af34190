"""The notebook that ``workbench [FILE]`` opens."""

import json
import os
import re
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import nbformat

_nbformat: Any = nbformat  # which has no annotations


class Starter(NamedTuple):
    """A notebook, and the code of the one cell in it that the plugin may run unasked."""

    path: Path
    code: str | None = None


def starter_in(folder: Path, source: Path | str | None) -> Starter:
    """Return a notebook that shows a graph file or an example: an earlier one, or else a new one.

    An existing file is never written to.
    """
    argument = _spelled_from(folder, source) if isinstance(source, Path) else source
    call = f"wb.Workbench({'' if argument is None else _literal(argument)})"
    code = f"import workbench as wb\n\nbench = {call}\nbench"
    words = re.findall(r"\w+", Path(source or "").name.partition(".")[0], re.ASCII)
    stem = "-".join(["workbench", *words])[:60]
    names = (f"{stem}-{number}.ipynb" if number > 1 else f"{stem}.ipynb" for number in count(1))
    paths = (folder / name for name in names)
    path = next(path for path in paths if not os.path.lexists(path) or _has_cell(path, code))
    if not path.exists():
        with path.open("x", encoding="utf-8") as file:
            _nbformat.write(_notebook(code), file)
    return Starter(path, code)


def _spelled_from(folder: Path, path: Path) -> str:
    """The leading ./ keeps a name from being read as an example's, or as a home folder."""
    if path.is_relative_to(folder):
        return f"./{path.relative_to(folder).as_posix()}"
    return path.as_posix()


def _literal(text: str) -> str:
    """Quote as the plugin does, so that a notebook which it made is reopened too."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def _has_cell(path: Path, code: str) -> bool:
    try:
        cells = _nbformat.read(path, as_version=4).cells
        return any(cell.cell_type == "code" and cell.source == code for cell in cells)
    except Exception:  # whatever it is, it is not ours
        return False


def _notebook(code: str) -> Any:
    kernel = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
    cell = _nbformat.v4.new_code_cell(code, id="workbench")
    return _nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel})
