"""The one way for a lower layer to reach a higher one.

``sample.plot()``, ``graph.to_dgl()`` and the rich reprs are conveniences that point against the
layering. They name their target here, and it is imported when they are called.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def late(target: str) -> Callable[..., Any]:
    """Return the function ``"module:name"`` of this package."""
    return resolve_name(f"workbench.{target}")
