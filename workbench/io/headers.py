"""The words that people put at the top of a column, and what they mean by them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

_SOURCES = ("source", "src", "from", "sender", "origin")
_TARGETS = ("target", "dst", "tgt", "trg", "dest", "destination", "to", "receiver", "recipient")

# Words for the two ends, from the surest down. A pair may share a stem: from_id and to_id.
_SURE = [
    *product(_SOURCES, _TARGETS),
    *[("head", "tail"), ("subject", "object"), ("citing", "cited"), ("source", "sink")],
    *[("follower", "followee"), ("follower", "followed"), ("parent", "child")],
]
_LIKELY = [("start", "end"), ("row", "col"), ("row", "column"), ("left", "right"), ("u", "v")]
_NUMBERED = [("1", "2"), ("0", "1"), ("a", "b"), ("i", "j"), ("h", "t"), ("s", "t"), ("s", "o")]
_THIRDS = {"2": ("0", "3"), "1": ("2",), "b": ("c",)}

_ID_STEM = re.compile(r"(node|vertex|entity)?(id|idx|index|key)?")
_NO_END_STEM = re.compile(r".*(type|time|date|label|year|weight)|port|lat|lon|lng")

_LEFT_KINDS = ("user", "customer", "reviewer", "member", "author", "actor", "student", "visitor")
_RIGHT_KINDS = (
    *("item", "product", "movie", "book", "song", "track", "artist", "business", "article"),
    *("paper", "course", "game", "video", "anime", "recipe", "asin", "isbn"),
)

_SIDES = frozenset(_LEFT_KINDS), frozenset(_RIGHT_KINDS)

ROLE_WORDS = {
    "weight": ("weight", "weights", "edgeweight", "wt", "w"),
    "time": ("timestamp", "time", "edgetime", "unixts", "unixtime", "ts", "datetime", "date"),
    "edge_type": ("edgetype", "etype"),
    "src_type": ("srctype", "sourcetype", "headtype"),
    "dst_type": ("dsttype", "targettype", "tailtype"),
}
RELATION_WORDS = ("relation", "predicate", "rel", "r", "p")
"""They name the edge type only in a triple, between a head and a tail."""
TRIPLE_HEADS = ("head", "subject", "h", "s")
KEY_WORDS = ("id", "nodeid", "node", "nid", "key", "vertex", "nodeidx", "name", "index")
VALUE_WORDS = (
    *("label", "class", "category", "group", "community", "cluster", "type", "split", "name"),
    *("value", "score", "count", "degree", "age", "year", "price", "rating", "color"),
)


def flat(name: str) -> str:
    """
    >>> flat(" Source ID"), flat(":START_ID")
    ('sourceid', 'startid')
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold()))


def is_index(name: str) -> bool:
    """Whether this is what pandas or R calls the row numbers that it writes first."""
    return flat(name) in ("", "unnamed0", "indexlevel0")


def kind_of(name: str) -> str | None:
    """Return the node type that a name such as ``userId`` stands for."""
    stem = re.sub(r"(id|idx|index)$", "", flat(name))
    return stem if stem in _LEFT_KINDS + _RIGHT_KINDS else None


def two_kinds(first: str, second: str) -> bool:
    """Whether two columns hold nodes of two types, as users and items are."""
    kinds = kind_of(first), kind_of(second)
    return None not in kinds and (kinds[0] in _LEFT_KINDS) != (kinds[1] in _LEFT_KINDS)


def lone_end(names: Sequence[str], role: str) -> list[int]:
    """Return the columns whose own name says that they are ``src``, or ``dst``."""
    words = _SOURCES if role == "src" else _TARGETS
    pattern = re.compile(f"({'|'.join(words)}){_ID_STEM.pattern}")
    return [position for position, name in enumerate(names) if pattern.fullmatch(flat(name))]


def named_ends(header: Sequence[str], *, sure: bool = False) -> list[tuple[int, int]]:
    """Return the best reading of a header as ``(src, dst)``, or all that are equally good.

    >>> named_ends(["To_ID", "when", "From_ID"]), named_ends(["id", "age"])
    ([(2, 0)], [])
    """
    names = [flat(name) for name in header]
    found = list(_pairs(names, _SURE))
    kinds = [*map(kind_of, names)]
    left, right = ([p for p, k in enumerate(kinds) if k in side] for side in _SIDES)
    tiers = [
        [pair for pair, stem in found if _ID_STEM.fullmatch(stem)],
        _some_pairs(lone_end(names, "src"), lone_end(names, "dst")),
        [pair for pair, stem in found if not _NO_END_STEM.fullmatch(stem)],
        _some_pairs(left, right),
    ]
    if not sure:
        first = int(bool(names) and is_index(names[0]))
        for words in (_LIKELY, _NUMBERED):
            found = list(_pairs(names, words))
            tiers.append([pair for pair, stem in found if _ID_STEM.fullmatch(stem)])
            tiers.append([pair for pair, _ in found if sorted(pair) == [first, first + 1]])
    return next((sorted(set(tier)) for tier in tiers if tier), [])


def _some_pairs(sources: list[int], targets: list[int]) -> list[tuple[int, int]]:
    """A few pairs show that there is a choice. Thousands of like names would make millions."""
    return list(product(sources[:8], targets[:8]))


def _pairs(
    names: list[str], words: Sequence[tuple[str, str]]
) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the columns whose names differ only by a pair of words, and the stem they share."""
    positions = {name: position for position, name in enumerate(names)}
    firsts = tuple({first for first, _ in words})
    marked = [(p, n) for p, n in enumerate(names) if n.startswith(firsts) or n.endswith(firsts)]
    for (position, name), (first, second) in product(marked, words):
        if first not in name:
            continue
        for before, after in (("", name.removeprefix(first)), (name.removesuffix(first), "")):
            siblings = (before + third + after for third in _THIRDS.get(second, ()))
            other = positions.get(before + second + after)
            is_pair = before + first + after == name and positions.keys().isdisjoint(siblings)
            if is_pair and other is not None:
                yield (position, other), before + after
