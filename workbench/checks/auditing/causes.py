"""Give a symptom the fix of its cause. A cause lists the codes that it ``explains``."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from workbench.findings import Diagnostic


def explained_codes(found: Diagnostic) -> Sequence[str]:
    return found.evidence.details.get("explains", ())


def with_causes(
    symptoms: Iterable[Diagnostic], causes: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """A symptom that has its cause's own code would say the same thing twice, and is left out."""
    for found in symptoms:
        cause = next((cause for cause in causes if found.code in explained_codes(cause)), None)
        if cause is None:
            yield found
        elif cause.code != found.code:
            yield replace(found, cause=cause.message, fixes=cause.fixes)
