"""What the workbench has to say, as plain data."""

from workbench.findings.catalogue import Severity
from workbench.findings.report import (
    Diagnostic,
    Evidence,
    Fix,
    Report,
    SourceLine,
    WorkbenchError,
    finding,
    one_of,
    refusal,
)

__all__ = [
    "Diagnostic",
    "Evidence",
    "Fix",
    "Report",
    "Severity",
    "SourceLine",
    "WorkbenchError",
    "finding",
    "one_of",
    "refusal",
]
