"""``explain``: from a framework's error to its cause, and a fix in the user's own code.

A rule is an error's text and a function that explains it. A clue is what that function gets: the
match, the user's code, and the graphs and batches in the frames, against which a cause is checked.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

from workbench.errors.tracebacks import failures_in, failures_of
from workbench.findings import Diagnostic, Fix, Report, SourceLine, WorkbenchError, finding, refusal
from workbench.findings.words import listing
from workbench.registry import frameworks, packages, parts
from workbench.usercode.program import Program, Traceback
from workbench.usercode.syntax import Script, Spot, read_scripts

ID, SIZE = r"(?P<id>-?\d+)", r"(?P<size>\d+)"
RAGGED_CAUSE = (
    "A batch stacks its rows into one array. Nodes differ in degree, so lists of neighbors "
    "must be padded or kept apart."
)

_MOST_ITEMS = 16
"""A longer list is not searched for a batch."""


def explain(error: BaseException | str, *, script: str | PathLike[str] | None = None) -> Report:
    """Return the cause of a framework's error, and fixes written for the code that raised it.

    None of that code is run, and none of its objects is changed. An error that is not
    recognized gives a report with no findings, which says so.

    Args:
        error: An exception, or the text of a traceback or of a whole log.
        script: The code that raised it: a path to a script or a notebook, or its text. An
            exception needs none, as long as Python can show its source.

    >>> report = explain('''Traceback (most recent call last):
    ...   File "train.py", line 9, in <module>
    ...     block = adj[2:5]
    ... NotImplementedError: Could not run 'aten::as_strided' with arguments from the
    ... 'SparseCPU' backend.''')
    >>> print(report["sparse-indexing"].fixes[0].code)
    block = adj.index_select(0, torch.arange(adj.size(0))[2:5])
    >>> explain("KeyError: 'label'").codes
    set()
    """
    if isinstance(error, WorkbenchError):
        return error.report
    if not isinstance(error, BaseException | str):
        message = f"error is a {type(error).__name__}, but must be an exception or its text."
        raise refusal("invalid-argument", message, argument="error")
    scripts = [] if script is None else read_scripts(script)
    failures = failures_in(error) if isinstance(error, str) else failures_of(error)
    found = {
        (diagnostic.message, diagnostic.evidence.source): diagnostic
        for failure in failures
        for diagnostic in _diagnose(failure, scripts)
    }
    # A log line or an inner exception often repeats the error, without the user's frames.
    placed = {diagnostic.code for diagnostic in found.values() if diagnostic.evidence.source}
    kept = [d for d in found.values() if d.evidence.source or d.code not in placed]
    unchecked = {script.name: script.problem for script in scripts if script.problem}
    return (Report if kept else Unrecognized)(kept, unchecked=unchecked)


def _diagnose(failure: Traceback, scripts: list[Script]) -> list[Diagnostic]:
    """The first rule that recognizes an error explains it."""
    program = Program(failure, scripts)
    for framework in frameworks():
        for rule in (rule for known in framework.each(Errors) for rule in known.rules):
            for match in rule.matches(failure):
                if found := list(rule.explain(Clue(framework.title, match, failure, program))):
                    return found
    return []


class Unrecognized(Report):
    """The answer to an error that no rule knows. It has no findings."""

    def _summary(self) -> str:
        return "This error is not recognized"

    def _scope(self) -> list[str]:
        titles = listing([f.title for f in frameworks() if f.each(Errors)], most=9)
        known = f"Known are errors of {titles} about ids, datasets, batches and sparse tensors."
        return [known, *super()._scope()]

    def __repr__(self) -> str:
        return "\n".join([f"{self._summary()}.", *self._scope()])


class RowCounts(NamedTuple):
    """How many nodes of one type a batch has at each step, from its inputs in to its seeds."""

    levels: tuple[int, ...]
    node_type: str = ""
    """Empty where the graph has only one."""
    is_layered: bool = False
    is_batch: bool = True
    """False for a whole graph, which has one level."""
    seed_count: str = ""
    """The code that follows a batch's name to give its number of seeds."""
    name: str = ""
    """The variable of the user's last frame that holds it, if one does."""

    def describe(self, count: int) -> str:
        kind, level = f"{self.node_type} " if self.node_type else "", self.levels.index(count)
        if not self.is_batch:
            return f"the whole graph's {kind}nodes"
        if level == len(self.levels) - 1 > 0:
            return f"the batch's {kind}seeds"
        if not self.is_layered:
            return f"the batch's {kind}nodes"
        return f"the {kind}sources of " + ("the first block" if level == 0 else f"blocks[{level}]")


@dataclass(frozen=True)
class Clue:
    framework: str
    match: re.Match[str]
    failure: Traceback
    program: Program

    def get(self, group: str) -> str:
        """Return what the rule's pattern captured under a name; empty if it has no such part."""
        return self.match.groupdict().get(group) or ""

    def number(self, group: str) -> int | None:
        return int(self.get(group)) if self.get(group) else None

    def last(self, kind: Any = ast.expr) -> list[Spot]:
        """Return the expressions of a kind in the user's last statement, outermost first."""
        return self.program.innermost.within(kind) if self.program.innermost else []

    @property
    def spots(self) -> list[Spot]:
        """All of the user's code."""
        return [spot for script in self.program.scripts for spot in script.spots]

    @property
    def is_live(self) -> bool:
        """Whether the exception itself is at hand, and not only its text."""
        return any(frame.variables for frame in self.failure.frames)

    @property
    def variables(self) -> Mapping[str, Any]:
        """Those of the user's last frame."""
        return self.failure.user_frames[-1].variables if self.failure.user_frames else {}

    def live_objects(self) -> list[Any]:
        """Return each value that the frames hold once, the innermost frame's first."""
        found: dict[int, Any] = {}
        for frame in self.failure.frames[::-1]:
            queue = [*frame.variables.values()]
            for value in queue:
                is_short_list = type(value) in (list, tuple) and len(value) <= _MOST_ITEMS
                if is_short_list and id(value) not in found:
                    queue += value
                found[id(value)] = value
        return [*found.values()]

    def live_counts(self) -> list[RowCounts]:
        """Return the sizes of the graphs and batches among those."""
        names = {id(v): name for name, v in self.variables.items() if not name.startswith("_")}
        return [
            counts._replace(name=names.get(id(value), ""))
            for value in self.live_objects()
            for known in parts(Errors)
            for counts in known.row_counts(value) or ()
        ]

    def finding(
        self,
        code: str,
        message: str,
        cause: str,
        fixes: Iterable[Fix] = (),
        *,
        at: Spot | None = None,
        **evidence: Any,
    ) -> Diagnostic:
        """Make an error that points at a statement: by default, the user's last."""
        source = None
        if at := at or self.program.innermost:
            source = at.source
        elif frames := self.failure.user_frames:
            source = SourceLine(frames[-1].file, frames[-1].line, frames[-1].text)
        quote = self.framework, " ".join(self.match[0].split())
        evidence |= {"source": source, "quote": quote}
        return finding(code, message, cause=cause, fixes=fixes, severity="error", **evidence)

    def module(self, spot: Spot | None, name: str) -> str:
        """Return the name under which the user's code knows a module, as ``th`` for torch."""
        imports = self.program.names(spot.script).imports if spot else {}
        return next((alias for alias, full in imports.items() if full == name), name)

    def rewrite(
        self, label: str, at: Spot, changes: Mapping[Spot, str], before: Iterable[str] = ()
    ) -> Fix:
        """Make a fix whose code takes the place of the statement ``at``."""
        code = "\n".join([*before, at.statement.edited(changes)])
        if imports := self.program.names(at.script).imports:
            used = set(re.findall(r"(?<![\w.])(\w+)\.", code)) & packages() - set(imports)
            code = "".join(f"import {module}\n" for module in sorted(used)) + code
        return Fix(f"{label}: replace line {at.statement.line}", code)

    def substitute(self, label: str, spot: Spot, code: str) -> Fix:
        return self.rewrite(label, spot, {spot: code})

    def recast(
        self,
        label: str,
        casts: Mapping[Spot, str],
        changes: Mapping[Spot, str] | None = None,
        before: Iterable[str] = (),
    ) -> Fix:
        """Make a fix that gives operands new values: by assignment, where that is possible."""
        named = {spot: new for spot, new in casts.items() if self.program.can_assign(spot)}
        inline = {spot: new for spot, new in casts.items() if spot not in named}
        lines = [*(f"{spot.text} = {new}" for spot, new in named.items()), *before]
        return self.rewrite(label, next(iter(casts)), {**inline, **(changes or {})}, lines)


class Rule(NamedTuple):
    patterns: str | Sequence[str]
    """One, or several to try in turn. A space stands for any white space, line breaks too."""
    explain: Callable[[Clue], Iterable[Diagnostic]]
    """Yields nothing where the code shows that this is another error with the same words."""
    through: str = ""
    """For common words, a library's folder that the frames must pass through, if any are shown."""

    def matches(self, failure: Traceback) -> Iterator[re.Match[str]]:
        if self.through and failure.frames and not failure.passes_through(self.through):
            return
        for pattern in [self.patterns] if isinstance(self.patterns, str) else self.patterns:
            if match := re.search(pattern.replace(" ", r"\s*"), failure.message):
                yield match


class Errors(NamedTuple):
    """What ``explain`` knows of one framework."""

    rules: Sequence[Rule]
    """The first that fits is taken."""
    row_counts: Callable[[Any], list[RowCounts] | None] = lambda _: None
    """The sizes of one of its batches or graphs. Nothing in it is changed."""


def quoted(name: Spot | str | None, otherwise: str = "") -> str:
    """Spell a variable or a short expression in a message."""
    text = name.text if isinstance(name, Spot) else name
    return f"`{text}`" if text and len(text) <= 48 and "\n" not in text else otherwise
