"""Inputs that a real framework gets silently wrong. The engine draws them right, and warns."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.findings import Diagnostic, Fix, finding
from workbench.graph import Graph
from workbench.registry import named
from workbench.sampling.conventions import DEFAULT
from workbench.sampling.request import Request


class KnownBug(NamedTuple):
    version: str
    applies: Callable[[Graph, Request], bool]
    message: str
    cause: str
    fixes: tuple[Fix, ...]

    def finding(self, like: str) -> Diagnostic:
        return finding(
            "known-framework-bug",
            self.message,
            cause=f"{self.cause} Seen in {self.version}.",
            fixes=self.fixes,
            details={"like": like, "version": self.version},
        )


def known_bugs(graph: Graph, request: Request) -> list[Diagnostic]:
    """Return a warning for each bug that this request would meet in its framework."""
    like = request.convention.name
    bugs = () if like == DEFAULT.name else named(like).bugs
    return [bug.finding(like) for bug in bugs if bug.applies(graph, request)]
