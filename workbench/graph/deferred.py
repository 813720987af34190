"""An array that is read on first use, as a store's are. Its dtype and shape are known before."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.graph.arrays import Array


@dataclass(frozen=True, eq=False)
class Deferred:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)


Outline = Array | Deferred
"""Good for its ``dtype``, ``shape`` and ``ndim`` alone, so that asking for those reads nothing."""


def read_in(holder: dict[str, Any], name: str) -> Any:
    """Return ``holder[name]``, which from now on is no longer deferred."""
    if isinstance(value := holder[name], Deferred):
        value = holder[name] = value.read()
    return value


def outline_of(owner: object, field: str) -> Outline | None:
    """Return a field of a node set or an edge set without reading it; None if it has none."""
    held = vars(owner).get(field)
    return held if isinstance(held, Deferred) else getattr(owner, field, None)


class OnFirstUse:
    """A field of a dataclass that may be given as ``Deferred``. Its default is None."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Array | None:
        return None if instance is None else read_in(vars(instance), self.name)

    def __set__(self, instance: object, value: Outline | None) -> None:
        vars(instance)[self.name] = value
