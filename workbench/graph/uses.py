"""What a tensor on nodes or edges is for, going by the names that people give it."""

import re
from functools import lru_cache
from typing import Literal

Use = Literal["features", "labels", "masks", "times", "ids"]

_NAMES: dict[Use, str] = {
    "masks": r"(.*_)?masks?(_.*)?|is_(train|val|valid|test)|split",
    "labels": r"y|y_.*|.*_y|(.*_)?(labels?|targets?)|class(es)?",
    "times": r"t|ts|(.*_)?(times?|timestamps?|dates?|year)",
    "ids": r"n_id|e_id|_id|_type",
}


@lru_cache
def use_of(name: str) -> Use:
    """
    >>> [use_of(name) for name in ("x", "age", "y", "train_mask", "edge_time")]
    ['features', 'features', 'labels', 'masks', 'times']
    """
    uses = (use for use, names in _NAMES.items() if re.fullmatch(names, name.lower()))
    return next(uses, "features")
