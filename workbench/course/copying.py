"""Hands out the lessons."""

import os
import shutil
from pathlib import Path

_IN_THE_WHEEL = Path(__file__).with_name("notebooks")
NOTEBOOKS = _IN_THE_WHEEL if _IN_THE_WHEEL.is_dir() else Path(__file__).parents[2] / "notebooks"


def copy_lessons(
    folder: str | os.PathLike[str], *, solutions: bool = True
) -> tuple[list[str], list[str]]:
    """Copy the files that ``folder`` lacks. Return their names, and the names of those it had."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    copied, kept = [], []
    answers = [NOTEBOOKS / "solutions.md"] if solutions else []
    for source in [*sorted(NOTEBOOKS.glob("[0-9]*.ipynb")), *answers]:
        target = Path(folder, source.name)
        if os.path.lexists(target):
            kept.append(source.name)
        else:
            shutil.copyfile(source, target)
            copied.append(source.name)
    return copied, kept
