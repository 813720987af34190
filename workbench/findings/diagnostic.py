"""One finding. It holds no closure, array or graph, so it prints, pickles and travels as JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from workbench.findings.catalogue import CATALOGUE
from workbench.findings.catalogue.entry import Severity

__all__ = ["Diagnostic", "Evidence", "Fix", "Severity", "SourceLine", "finding"]

MAX_EVIDENCE = 200
"""The most rows, cells, nodes or edges that a finding lists; ``Evidence.count`` has the total."""


class SourceLine(NamedTuple):
    """A line of the user's code or of a file."""

    file: str
    line: int
    text: str = ""


@dataclass(frozen=True)
class Fix:
    """A remedy: a button's label, a line of code, and the ``Workbench`` settings it changes."""

    label: str
    code: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Evidence:
    """Where a finding points. Ids are global, and ``hop`` indexes ``sample.hops``."""

    argument: str | None = None
    hop: int | None = None
    node_type: str | None = None
    edge_type: tuple[str, str, str] | None = None
    rows: tuple[int, ...] = ()
    cells: tuple[tuple[int, int], ...] = ()
    nodes: tuple[int, ...] = ()
    edges: tuple[tuple[int, int], ...] = ()
    edge_ids: tuple[int, ...] = ()
    count: int | None = None
    source: SourceLine | None = None
    quote: tuple[str, str] | None = None
    """A framework's name, and the error it prints for this input."""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, **parts: Any) -> Self:
        """Build evidence from arrays or lists, keeping the first ``MAX_EVIDENCE`` of each."""
        for name in ("rows", "cells", "nodes", "edges", "edge_ids"):
            if name in parts:
                if parts.get("count") is None:
                    parts["count"] = len(parts[name])
                items = np.asarray(parts[name][:MAX_EVIDENCE], dtype=object).tolist()
                parts[name] = tuple(
                    tuple(map(int, item)) if isinstance(item, list) else int(item) for item in items
                )
        for name, kind in (("edge_type", tuple), ("quote", tuple), ("source", SourceLine._make)):
            if parts.get(name) is not None:
                parts[name] = kind(parts[name])
        return cls(**parts)


@dataclass(frozen=True, repr=False)
class Diagnostic:
    """A finding. Its code and fields are stable; its wording is not."""

    code: str
    severity: Severity
    message: str
    cause: str = ""
    evidence: Evidence = Evidence()
    fixes: tuple[Fix, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as plain values that ``json.dumps`` accepts."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild a finding from ``to_dict``."""
        evidence = {key: value for key, value in data["evidence"].items() if value not in ((), [])}
        fixes = tuple(Fix(**fix) for fix in data["fixes"])
        return cls(**{**data, "evidence": Evidence.of(**evidence), "fixes": fixes})

    def __repr__(self) -> str:
        lines = [f"{self.severity} {self.code}: {self.message}"]
        if source := self.evidence.source:
            lines.append(f"  at  {source.file}, line {source.line}")
            lines += [f"         {line}" for line in source.text.splitlines()]
        if self.cause:
            lines.append(f"  cause  {self.cause}")
        if quote := self.evidence.quote:
            lines.append(f"  {quote[0]} says  {quote[1]}")
        for number, fix in enumerate(self.fixes, 1):
            lines.append(f"  fix {number}  {fix.label}")
            lines += [f"         {line}" for line in fix.code.splitlines()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from workbench.findings.html import findings_html

        return findings_html([self])


def finding(
    code: str,
    message: str,
    *,
    cause: str = "",
    fixes: Iterable[Fix] = (),
    severity: Severity | None = None,
    **evidence: Any,
) -> Diagnostic:
    """Make a finding with the catalogue's severity. Other keywords are fields of ``Evidence``."""
    usual = CATALOGUE[code].severity
    return Diagnostic(
        code, severity or usual, message, cause, Evidence.of(**evidence), tuple(fixes)
    )
