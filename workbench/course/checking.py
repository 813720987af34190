"""Judges an answer. Whatever the answer does, the lesson runs on."""

import traceback
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from workbench.course.exercises import EXERCISES, Unsolved
from workbench.findings import SourceLine, WorkbenchError

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether an exercise is solved, and what it showed or what is missing."""

    solved: bool
    message: str

    @property
    def _heading(self) -> str:
        return "Solved." if self.solved else "Not solved yet."

    def __repr__(self) -> str:
        return f"{self._heading} {self.message}"

    def _repr_html_(self) -> str:
        color = "#009e73" if self.solved else "#e69f00"
        return (
            '<div class="mathjax_ignore" style="max-width:790px;margin:4px 0;padding:8px 14px;'
            f'border-left:3px solid {color};border-radius:4px;background:{color}1a">'
            f"<b>{self._heading}</b> {escape(self.message)}</div>"
        )


def check(lesson: int, *answer: Any) -> Verdict:
    """Try the answer to a lesson's exercise on cases of its own.

    >>> check(2, lambda batch_size, fanouts: None)
    Not solved yet. The function returns nothing: replace the ... with your code.
    """
    exercise = EXERCISES[lesson]
    try:
        return Verdict(True, exercise(*answer))
    except Unsolved as missing:
        return Verdict(False, str(missing))
    except WorkbenchError as error:
        found = error.report[0]
        where = _at(found.evidence.source) or _at(_own_line(error))
        return Verdict(
            False, f"{found.message} {found.cause} ({found.code}{where})".replace("  ", " ")
        )
    except Exception as error:
        where = _at(_own_line(error))
        return Verdict(False, f"Trying your answer raised {type(error).__name__}: {error}{where}")


def _own_line(error: Exception) -> SourceLine | None:
    """Return the innermost line in the file of the answer, which is the first that is not ours."""
    frames = traceback.extract_tb(error.__traceback__)
    others = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    own = [frame for frame in others if frame.filename == others[0].filename]
    return SourceLine(own[-1].filename, own[-1].lineno or 0, own[-1].line or "") if own else None


def _at(line: SourceLine | None) -> str:
    return f", at line {line.line}: {line.text}".removesuffix(": ") if line else ""
