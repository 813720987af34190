"""A copy that went through ``pickle`` is read-only, and holds nothing it can derive."""

from dataclasses import fields
from typing import Any

import numpy as np

from workbench.graph.arrays import frozen


class ReadOnlyFields:
    """For a frozen dataclass. What it computed on first use is left behind."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(read_only(state))


def read_only(value: Any) -> Any:
    """Freeze an array, or those in a dict or a tuple. NumPy unpickles them writable."""
    if type(value) is dict:
        return {key: read_only(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(read_only, value))
    return frozen(value) if isinstance(value, np.ndarray) else value
