"""A script that fails in a real framework, and what `explain` must say of it."""

import re
import textwrap
from typing import NamedTuple


class Case(NamedTuple):
    environment: str
    script: str
    code: str | None
    """None for an error that must not be recognized."""
    names: str = ""
    """What the message must say, given the script."""
    fix: str = ""
    """What the first fix must hold, given the exception."""


def applied(script, diagnostic, fix):
    """Return the script with a fix in place of its statement, or None if the fix is advice."""
    if not (match := re.search(r"replace line (\d+)$", fix.label)):
        return None
    lines, first = script.split("\n"), int(match[1]) - 1
    indent = re.match(" *", lines[first])[0]
    replaced = slice(first, first + len(diagnostic.evidence.source.text.split("\n")))
    lines[replaced] = [textwrap.indent(fix.code, indent)]
    return "\n".join(lines)


def family(environment, head):
    def case(body, *expected):
        return Case(environment, (head + textwrap.dedent(body)).strip() + "\n", *expected)

    return case
