"""The smallest input on which a sampler was seen to fail."""

from html import escape
from typing import Any

import numpy as np

from workbench.checks.sampler.trials import Failure
from workbench.engine import Sample
from workbench.engine.request import WALKS, Request
from workbench.findings import Report
from workbench.findings.words import listing, plural
from workbench.graph.arrays import frozen

_MOST_SHOWN = 12


class Counterexample:
    """A graph, and the calls on one sampler that show a finding. ``Workbench`` opens it.

    Attributes:
        graph: The graph. Whatever is odd about it, such as int32 ids, the failure needs.
        seeds: The seeds of the call that fails, which is the last.
        calls: The seeds of every call, in order.
        repeats: How often those calls are made, where a finding needs many draws to show.
        fanouts, random_state: As they were passed to ``make_sampler``.
        scheme, like, strategy, replace, direction, p, q, q_direction, restart: What the sampler
            was held to.
        sample: The batch that failed the audit; None for other findings, or if it is unreadable.
    """

    def __init__(self, failure: Failure, request: Request, script: str) -> None:
        case = failure.case
        self.graph = case.graph(request)
        self.calls = [frozen(np.array(seeds, dtype=case.id_dtype)) for seeds in case.calls]
        self.seeds, self.repeats = self.calls[-1], case.repeats
        self.fanouts, self.random_state = case.listed_fanouts(request), case.random_state
        self.like, self.direction = request.convention.name, request.direction
        self.strategy, self.replace = request.strategy, request.replace
        self.scheme, self.length = request.scheme, len(case.fanouts)
        self.p, self.q, self.restart = request.p, request.q, request.restart
        self.q_direction = request.q_direction
        self.sample = None
        if failure.parts:
            self.sample = Sample(self.graph, *failure.parts, Report([failure.finding]))
        self._code, self._fresh, self._script = failure.finding.code, case.fresh, script

    def script(self) -> str:
        """Return a program that fails until the fault is fixed, ready for a bug report.

        It holds the sampler's own source. For a built-in adapter it needs only the framework.
        """
        return self._script

    def _facts(self) -> dict[str, str]:
        graph = self.graph
        src, dst = (ids.tolist() for ids in graph.edges())
        edges = [f"{u}→{v}" for u, v in zip(src, dst, strict=True)]
        size = f"{plural(graph.num_nodes, 'node')}, {plural(graph.num_edges, 'edge')}"
        facts = {"graph": f"{size}, {graph.id_dtype} ids", "edges": _some(edges)}
        for name, column in ("weights", graph.weights), ("times", graph.times):
            facts[name] = "" if column is None else _some([f"{value:g}" for value in column])
        calls = [f"[{_some(seeds.tolist())}]" for seeds in self.calls]
        facts["seeds"] = ", then ".join(calls) if len(calls) < 6 else listing(calls, most=4)
        if self.repeats > 1:
            facts["seeds"] += f", {self.repeats:,} times"
        if self.repeats > 1 or len(calls) > 1:
            facts["seeds"] += ", each on a new sampler" if self._fresh else ", on one sampler"
        facts["fanouts"] = f"{self.fanouts}, like {self.like}, random state {self.random_state}"
        if self.scheme == WALKS:
            facts |= {"fanouts": "", "length": f"{self.length}, random state {self.random_state}"}
        return {name: text for name, text in facts.items() if text}

    def __repr__(self) -> str:
        lines = [f"  {name:<8} {text}" for name, text in self._facts().items()]
        return "\n".join([f"Counterexample for {self._code}", *lines])

    def _repr_html_(self) -> str:
        facts = "".join(
            f'<span style="opacity:.72">{name}</span>'
            f'<span style="font-family:monospace;font-size:12px">{escape(text)}</span>'
            for name, text in self._facts().items()
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:790px;margin:10px 0;'
            "padding:8px 14px;border-radius:6px;background:rgba(128,128,128,.1);font-size:13px;"
            f'line-height:1.5"><div style="font-weight:600">Counterexample for {self._code}</div>'
            '<div style="display:grid;grid-template-columns:max-content 1fr;gap:1px 14px;'
            f'align-items:baseline;margin:4px 0">{facts}</div>'
            '<details><summary style="cursor:pointer;opacity:.72">Script for a bug report</summary>'
            '<pre style="margin:6px 0;font-size:12px;white-space:pre-wrap;background:none">'
            f"{escape(self.script())}</pre></details></div>"
        )


def _some(items: list[Any]) -> str:
    more = f", … {len(items) - _MOST_SHOWN:,} more" if len(items) > _MOST_SHOWN else ""
    return ", ".join(map(str, items[:_MOST_SHOWN])) + more
