"""The memory limit: work that would pass it is refused before anything is allocated."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from workbench.findings.report import Fix, refusal
from workbench.findings.words import byte_size

SETTING = "WORKBENCH_MEMORY_GB"
"""An environment variable, so that worker processes inherit it."""

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


@cache
def _host_bytes() -> int:
    """Return the machine's memory, or the part that a container or a batch job is allowed."""
    sizes = [int(psutil.virtual_memory().total)]
    for file in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # a group with no limit has no file, or says "max"
            sizes.append(int(file.read_text()))
    return min(sizes)


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield where the limit would stand for this process's cgroup, and for each one above it.

    A container may be told its group's path on the host, yet have that group mounted as the top.
    """
    with suppress(OSError):  # only Linux has cgroups
        for line in os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                if not controllers:  # version 2
                    yield _CGROUP_MOUNT / group / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _CGROUP_MOUNT / "memory" / group / "memory.limit_in_bytes"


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
