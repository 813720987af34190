"""One row of the catalogue."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Entry(NamedTuple):
    """A code, its usual severity, and the two paragraphs of its reference entry."""

    code: str
    severity: Severity
    meaning: str
    remedy: str
