"""Where the screen keeps files: beside the notebook, so that they move and are shared with it."""

import os
from pathlib import Path

FILES = "workbench-files"
"""Uploads, and the copies of graphs and batches that a script loads."""
RECENT = ".workbench"
"""The settings as they were last left on the screen."""


def full_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def near_path(path: str | os.PathLike[str]) -> str:
    """Spell a path from the working folder, if it lies there."""
    here, given = Path.cwd(), Path(path)
    return str(given.relative_to(here) if given.is_relative_to(here) else path)


def free_path(path: Path) -> Path:
    """Return ``path``, or the first of ``name-2``, ``name-3`` and so on that is not taken."""
    found, number = path, 1
    while os.path.lexists(found):
        found = path.with_stem(f"{path.stem}-{(number := number + 1)}")
    return found
