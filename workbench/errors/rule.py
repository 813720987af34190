"""A rule is an error's text and a function that explains it. A clue is what that function gets."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.findings import Diagnostic, Fix, SourceLine, finding
from workbench.registry import packages
from workbench.usercode.program import Program, Traceback
from workbench.usercode.syntax import Spot


@dataclass(frozen=True)
class Clue:
    framework: str
    match: re.Match[str]
    failure: Traceback
    program: Program

    def get(self, group: str) -> str:
        """Return what the rule's pattern captured under a name; empty if it has no such part."""
        return self.match.groupdict().get(group) or ""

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
    pattern: str
    """A space stands for any white space, line breaks too."""
    explain: Callable[[Clue], Iterable[Diagnostic]]
    """Yields nothing where the code shows that this is another error with the same words."""
    through: str = ""
    """For common words, a library's folder that the frames must pass through, if any are shown."""

    def match(self, failure: Traceback) -> re.Match[str] | None:
        if self.through and failure.frames and not failure.passes_through(self.through):
            return None
        return re.search(self.pattern.replace(" ", r"\s*"), failure.message)


def quoted(name: Spot | str | None, otherwise: str = "") -> str:
    """Spell a variable or a short expression in a message."""
    text = name.text if isinstance(name, Spot) else name
    return f"`{text}`" if text and len(text) <= 48 and "\n" not in text else otherwise


ID, SIZE = r"(?P<id>-?\d+)", r"(?P<size>\d+)"
RAGGED_CAUSE = (
    "A batch stacks its rows into one array. Nodes differ in degree, so lists of neighbors "
    "must be padded or kept apart."
)
