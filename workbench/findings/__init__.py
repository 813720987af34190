"""What the workbench has to say, as plain data."""

from workbench.findings.catalogue.entry import Severity
from workbench.findings.diagnostic import Diagnostic, Evidence, Fix, SourceLine, finding
from workbench.findings.report import Report, WorkbenchError, one_of, refusal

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
