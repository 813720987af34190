"""From a source's own node ids to ``0..n-1``.

Ids that are exactly ``0..n-1`` stay. Otherwise the nodes that the source lists come first, in its
order, and the rest follow in ascending order, so the order of the edges never matters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.graph.arrays import Array, compact_dtype
from workbench.io.spellings import one_spelling
from workbench.io.table import Cells
from workbench.io.values import as_integers, joined, to_numpy


class NumberedNodes(NamedTuple):
    count: int  # type: ignore[assignment]
    names: Array | None
    """Each node's id in the source; None where that is its number."""
    ends: list[Array]
    """The columns that were given, in the new ids."""
    order: Array
    """Each node's row in the source's list. A row past its end is an id that only edges use."""


def number(columns: Sequence[Cells], listed: Cells | None = None) -> NumberedNodes:
    """Number the nodes of one type, from its columns of edge ends and its list of nodes."""
    listed = joined([]) if listed is None else listed
    everything = joined([listed, *columns])
    listed, ends = everything[: len(listed)], everything[len(listed) :]
    names, codes = _distinct(ends)
    if (respelled := one_spelling(names, listed)) is not names:
        names, merged = _distinct(respelled)
        codes = merged[codes]
    renumber: Array | None = None
    if len(listed):
        used = names
        names = joined([listed, used.filter(pc.invert(pc.is_in(used, listed)))])
        renumber = to_numpy(pc.index_in(used, names))

    order, own_ids = np.arange(len(names)), _own_ids(names)
    if own_ids is not None and not np.array_equal(own_ids, order):
        order, renumber = np.argsort(own_ids), own_ids if renumber is None else own_ids[renumber]
    if renumber is not None:
        codes = renumber.astype(compact_dtype(len(names)))[codes]
    parts = np.split(codes, np.cumsum([len(column) for column in columns])[:-1].astype(int))
    return NumberedNodes(len(names), to_numpy(names) if own_ids is None else None, parts, order)


def _distinct(keys: Cells) -> tuple[Cells, Array]:
    """Return the distinct keys in ascending order, and each key's position among them."""
    if keys.type == pa.int64() and len(keys):
        low, high = pc.min_max(keys).as_py().values()
        if high - low < 4 * len(keys):  # a table of the whole range is much faster than hashing
            chunks = [chunk.to_numpy() for chunk in keys.chunks]
            present = np.zeros(high - low + 1, dtype=bool)
            for chunk in chunks:
                present[chunk - low] = True
            ranks = np.cumsum(present, dtype=compact_dtype(len(present))) - 1
            codes, start = np.empty(len(keys), ranks.dtype), 0
            for chunk in chunks:
                codes[start : (start := start + len(chunk))] = ranks[chunk - low]
            return pa.chunked_array([np.flatnonzero(present) + low]), codes
    if not len(keys):
        return keys, np.empty(0, np.int32)
    encoded = keys.dictionary_encode().chunks  # they share one dictionary
    order = to_numpy(pc.sort_indices(encoded[0].dictionary))
    ranks = np.argsort(order).astype(np.int32)
    codes = np.concatenate([ranks[chunk.indices.to_numpy()] for chunk in encoded])
    return pa.chunked_array([encoded[0].dictionary.take(order)]), codes


def _own_ids(names: Cells) -> Array | None:
    """Return distinct names as numbers, if they are ``0..n-1`` in some order."""
    integers = names if names.type == pa.int64() else as_integers(names)
    if integers is None:
        return None
    ids = to_numpy(integers)
    return ids if not len(ids) or (ids.min() == 0 and ids.max() == len(ids) - 1) else None
