"""The memory limit: work that would pass it is refused before anything is allocated."""

import math
import os
from collections.abc import Iterable
from functools import cache

import psutil

from workbench.findings.diagnostic import Fix
from workbench.findings.report import refusal
from workbench.findings.words import byte_size

SETTING = "WORKBENCH_MEMORY_GB"
"""An environment variable, so that worker processes inherit it."""


@cache
def _host_bytes() -> int:
    return int(psutil.virtual_memory().total)


def memory_limit(gpu_bytes: int | None = None) -> float:
    """Return the most bytes one step may take: three quarters of all there is, unless set."""
    if SETTING not in os.environ:
        return 0.75 * (gpu_bytes or _host_bytes())
    try:
        return float(os.environ[SETTING]) * 2**30
    except ValueError:
        message = f"{SETTING} is {os.environ[SETTING]!r}, but must be a number of gigabytes."
        raise refusal("invalid-argument", message, argument=SETTING) from None


def require_memory(
    size: int,
    what: str,
    *,
    argument: str | None = None,
    cause: str = "",
    fixes: Iterable[Fix] = (),
    gpu_bytes: int | None = None,
) -> None:
    """Refuse ``what``, the subject of a sentence, if its ``size`` in bytes is past the limit.

    For work on a GPU, ``gpu_bytes`` is all the memory that it has.
    """
    if size > (limit := memory_limit(gpu_bytes)):
        size = min(size, 2**100)  # keeps the estimate within a float
        setting = f'os.environ["{SETTING}"] = "{math.ceil(size / 2**30)}"'
        amount = byte_size(size) + (" on the GPU" if gpu_bytes else "")
        raise refusal(
            "too-large",
            f"{what} would take about {amount}, past the limit of {byte_size(limit)}.",
            cause=cause,
            fixes=[*fixes, Fix("Raise the limit", setting)],
            argument=argument,
            details={"bytes": size, "limit": int(limit)},
        )
