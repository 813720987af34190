"""Judges an answer. Whatever the answer does, the lesson runs on."""

from dataclasses import dataclass
from html import escape
from typing import Any

from workbench.course.exercises import EXERCISES, Unsolved
from workbench.findings import WorkbenchError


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
        return Verdict(False, f"{error.report[0].message} ({error.report[0].code})")
    except Exception as error:
        return Verdict(False, f"Trying your answer raised {type(error).__name__}: {error}")
