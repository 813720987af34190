"""The rules by which ``explain`` names a cause. Each adapter lists its own.

A rule is an error's text and a function that explains it. A clue is what that function gets: the
match, the user's code, and the graphs and batches in the frames, against which a cause is checked.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from workbench.errors.crash import failing_line, operands
from workbench.findings import Diagnostic, Fix, finding
from workbench.registry import packages, parts
from workbench.usercode.program import Program, Traceback
from workbench.usercode.syntax import Spot

ID, SIZE = r"(?P<id>-?\d+)", r"(?P<size>\d+)"
ANY_ERROR = r"\b\w*(Error|Exception)\b[^\n]{0,200}"
"""The pattern of a rule that goes by the values alone."""
RAGGED_CAUSE = (
    "A batch stacks its rows into one array. Nodes differ in degree, so lists of neighbors "
    "must be padded or kept apart."
)

_MOST_ITEMS = 16
"""A longer list is not searched for a batch."""
_FEWEST_WORDS = 4
"""A message that is cut before so many could be anything."""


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

    def failing(self, kind: Any) -> list[Spot]:
        """Return the operation that failed, or where that is unknown all that may have."""
        if spot := self.program.failing:
            return [spot] if spot.is_a(kind) else []
        return self.last(kind)

    def operand(self, fits: Callable[[Any], object]) -> Spot | None:
        """Return the one operand of the failing operation whose value fits."""
        fitting = [spot for spot in self.program.operands if fits(self.program.value(spot))]
        return fitting[0] if len(fitting) == 1 else None

    def received(self, *names: str) -> Any:
        """Return what the library's outermost function with such a variable holds in it."""
        frames = [*takewhile(lambda frame: not frame.is_users, self.failure.frames[::-1])][::-1]
        held = (frame.entry.tb_frame.f_locals for frame in frames if frame.entry)
        return next((own[name] for own in held for name in names if name in own), None)

    def passed_as(self, *names: str) -> Spot | None:
        """Return the operand that the library knows by such a name."""
        value = self.received(*names)
        return None if value is None else self.operand(lambda own: own is value)

    @property
    def values(self) -> dict[str, Any]:
        """Those that are shown under the failing line, by name."""
        return operands(self.failure)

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
        source = at.source if at else failing_line(self.failure, self.program)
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

    def is_cut_short(self, failure: Traceback) -> bool:
        """Whether the message holds the first words of a pattern, and ends soon after them."""
        for pattern in [self.patterns] if isinstance(self.patterns, str) else self.patterns:
            words = pattern.split(" ")
            for count in range(_FEWEST_WORDS, len(words)):
                with suppress(re.error):  # the cut fell inside a group
                    if re.search(r"\s*".join(words[:count]) + r"\s*\S*\s*\Z", failure.message):
                        return True
        return False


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
