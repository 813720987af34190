"""What the readers of our own files share: stores, samples and settings."""

import json
from typing import Any

MOST_DEPTH = 64
"""Our files nest far less, and what reads them calls itself for each level."""

MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)
"""What Python raises where a file holds one kind of value in place of another."""


def parse_json(text: bytes) -> Any:
    """As ``json.loads``, but text that is nested too deeply is a ``ValueError`` as well.

    >>> parse_json(b"[" * 99 + b"]" * 99)
    Traceback (most recent call last):
    ValueError: it is nested more than 64 levels deep
    """
    too_deep = ValueError(f"it is nested more than {MOST_DEPTH} levels deep")
    try:
        level = [parsed := json.loads(text)]
    except RecursionError:
        raise too_deep from None
    for _ in range(MOST_DEPTH):
        nests = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := [item for nest in nests for item in nest]):
            return parsed
    raise too_deep
