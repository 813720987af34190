"""A table: columns as their source holds them, before anything is decided about their meaning.

With it come the words that people put at the top of a column, and the limits that keep the cost of
reading a table in proportion to its source.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from workbench._forking import cached_property
from workbench.findings import Diagnostic, Fix, SourceLine, WorkbenchError, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.io.options import option_fix

Cells = Any
"""One column's values: a ``pyarrow.ChunkedArray``."""

SKIP_BAD_ROWS = option_fix("Skip such rows", skip_bad_rows=True)


class BadRows(WorkbenchError):
    """A refusal that dropping some rows would end."""

    flags: Array


class Header(tuple[str, ...]):
    """The names of a table's columns, which need not be distinct."""

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, name in enumerate(self):
            found.setdefault(name, []).append(position)
        return found


@dataclass
class Table:
    """Columns, and what the source says about them."""

    origin: str
    """What messages call the source: a file's name, or "the DataFrame"."""
    columns: list[Cells]
    header: Header | None = None
    from_text: bool = False
    """The cells were text, so a string among them may yet be a number."""
    locate: Callable[[int], SourceLine | None] = lambda row: None
    notes: list[Diagnostic] = field(default_factory=list)
    ends_first: bool = False
    """The format puts the source and the destination first, whatever they are called."""
    undirected: bool | Array = False
    bipartite: bool = False
    sizes: tuple[int, ...] = ()
    """The stated node counts of the two ends, whose ids then start at 1."""
    read_with: dict[str, Any] = field(default_factory=dict)
    """The separator or the sheet that was taken, by its keyword of ``load``."""
    decimal: str | None = None
    """The decimal mark, if it was given."""
    _kept: Array | None = None

    @property
    def num_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def name(self, position: int) -> str:
        """Return the name that a column has as an attribute."""
        name = self.header[position] if self.header else ""
        repeated = self.header and self.header.positions[name][0] < position
        return f"{name or 'column'}_{position}" if repeated or not name else name

    def pick(self, position: int) -> str | int:
        """Return what a caller would pass to pick a column."""
        name = self.name(position)
        return name if self.header and self.header.positions.get(name) == [position] else position

    def called(self, position: int) -> str:
        return f"column {self.pick(position)!r}"

    def find(self, given: str | int, argument: str) -> int:
        """Return the position of the column that an option names, in any letter case."""
        width, header = len(self.columns), self.header or ()
        if not isinstance(given, str):
            matches = [int(given) % width] if -width <= given < width else []
        else:
            matches = [i for i, name in enumerate(header) if name == given]
            matches = matches or [i for i in range(width) if flat(self.name(i)) == flat(given)]
        if len(matches) == 1:
            return matches[0]
        has = f"{plural(width, 'column')}, counted from 0"
        if isinstance(given, str):
            has = f"the columns {listing(map(repr, header), most=12)}" if header else "no header"
        message = f"{argument} is {given!r}, but {self.origin} has {has}."
        raise refusal("invalid-argument", message, argument=argument)

    def keep(self, flags: Array) -> None:
        """Drop the other rows. Those that stay are still reported by their first numbers."""
        rows, locate = np.flatnonzero(flags), self.locate
        self.columns = [column.filter(flags) for column in self.columns]
        self.locate = lambda row: locate(int(rows[row])) if row < len(rows) else None
        self._kept = rows if self._kept is None else self._kept[rows]
        if isinstance(self.undirected, np.ndarray):
            self.undirected = self.undirected[rows]

    def first_rows(self, rows: Any) -> list[int]:
        """Return the numbers that rows had before any were dropped."""
        return [int(row if self._kept is None else self._kept[row]) for row in rows]

    def refuse(
        self, code: str, row: int, problem: str, *, bad: Any = None, **parts: Any
    ) -> WorkbenchError:
        """Make the error for one row; ``problem`` follows "Line 7 of edges.csv".

        ``bad`` flags every row with that problem, where the others can be read without them.
        """
        source, rows = self.locate(row), self.first_rows([row])
        where = f"Line {source.line:,}" if source else f"Row {rows[0]:,}"
        message = f"{where} of {self.origin} {problem}"
        if bad is None or (flags := np.asarray(bad, dtype=bool)).all():
            return refusal(code, message, source=source, rows=rows, **parts)
        parts["fixes"] = [SKIP_BAD_ROWS, *parts.get("fixes", ())]
        error = BadRows(refusal(code, message, source=source, rows=rows, **parts).report)
        error.flags = flags
        return error


def table_of(origin: str, named: Iterable[tuple[Any, Any]]) -> Table:
    """Return the table of ``(name, values)`` pairs. Names that count from 0 are no header."""
    pairs = list(named)
    names, columns = [name for name, _ in pairs], [cells_of(values) for _, values in pairs]
    if len(lengths := {len(column) for column in columns}) > 1:
        message = f"The columns of {origin} differ in length: {listing(sorted(lengths))}."
        raise refusal("invalid-argument", message, argument="source")
    unnamed = names == list(range(len(names)))
    return Table(
        origin, columns, None if unnamed else Header(_text(name).strip() for name in names)
    )


def table_of_records(origin: str, leading: dict[str, Any], records: Sequence[Any]) -> Table:
    """Return the ``leading`` columns, then one for each key that any of the dicts has."""
    keys = dict.fromkeys(key for record in records for key in record)
    cause = (
        f"Each of {plural(len(keys), 'key')} becomes a column, of {plural(len(records), 'row')}."
    )
    require_cells(origin, len(keys) * len(records), len(records) + sum(map(len, records)), cause)
    rest = ((str(key), [record.get(key) for record in records]) for key in keys)
    return table_of(origin, [*leading.items(), *rest])


def cells_of(values: Any) -> Cells:
    """Return any column as Arrow. Values of no one type become text, so no digit is lost."""
    if hasattr(values, "detach"):
        values = as_array(values)
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1]:
        values = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            values = _from_mixed([as_array(v) if hasattr(v, "detach") else v for v in values])
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_timestamp(values.type) and values.type.tz:  # its zone may be unknown here
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    if str(values.type) in ("large_string", "string_view", "null"):
        values = values.cast(pa.string())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _from_mixed(values: list[Any]) -> Any:
    if all(isinstance(v, np.ndarray) and v.dtype.kind in "biuf" for v in values):
        return pa.array([v.ravel() if v.ndim else v.item() for v in values])
    missing = (v is None or (isinstance(v, float) and v != v) for v in values)
    return pa.array([None if gone else _text(v) for v, gone in zip(values, missing, strict=True)])


def _text(value: object) -> str:
    """JSON and Python can hold half of a character, which can be neither stored nor printed."""
    return str(value).encode(errors="backslashreplace").decode()


# The words in a header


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


# Limits


MOST_COLUMNS = 100_000
MOST_LINES_WITHOUT_A_ROW = 2**20
"""A spreadsheet may write out all of its rows, filled or not."""

_COLUMN_BYTES = 10_000
_CELL_BYTES = 32
_FEW_CELLS = 2**22
_MOST_CELLS_PER_VALUE = 250
"""Bag-of-words features, the sparsest tables in common use, fill about one cell in 150."""


def require_columns(origin: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise refusal(
            "too-large",
            f"{origin} has {count:,} columns, past the limit of {MOST_COLUMNS:,}.",
            fixes=[Fix("Keep so many features as one array, beside edge_index in an .npz file")],
        )
    require_memory(_COLUMN_BYTES * count, f"The {plural(count, 'column')} of {origin}")


def require_mostly_rows(origin: str, lines: int, rows: int) -> None:
    """Lines that hold no row take time but no memory, so the memory limit would never end them."""
    if lines - 5 * rows > MOST_LINES_WITHOUT_A_ROW:
        raise refusal(
            "too-large",
            f"{origin} has only {plural(rows, 'row')} in its first {lines:,} lines.",
            fixes=[Fix("Remove the blank lines and the comments")],
        )


def require_cells(origin: str, cells: int, values: int, cause: str) -> None:
    """Refuse a table that would be far larger than the ``values`` that its source spells out."""
    if cells > max(_FEW_CELLS, _MOST_CELLS_PER_VALUE * values):
        message = f"The values in {origin} would spread over {cells:,} cells, nearly all unset."
        raise refusal("too-large", message, cause=cause)
    require_memory(_CELL_BYTES * cells, f"The {cells:,} cells of {origin}", cause=cause)


def require_defaults(origin: str, defaults: Collection[Any], elements: Collection[Any]) -> None:
    """Refuse defaults that are too many or too long to copy to each of the XML ``elements``."""
    each = sum(1 + len(str(default)) // _CELL_BYTES for default in defaults)
    values = sum(1 + len(element) for element in elements)
    cause = "Every node or edge gets its own copy of each attribute's default."
    require_cells(origin, each * len(elements), values, cause)
