"""Rows that differ from the graph's: were they transformed, or do they belong to others?

A transform may do anything to the values, so a difference alone proves nothing. A tensor is called
misaligned only on evidence that a transform would not give by chance:

- its rows equal those that some other list of ids selects, such as the local ids;
- its rows are exact copies of other rows, and rows are seldom equal in this tensor;
- some rows are copies of others, in too many rare values for that to be an accident;
- it holds a few classes, which agree with the true ones no more often than guesses would.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.graph.arrays import Array, places_in
from workbench.job.batch.tensors import Lookup, as_matrix

MOST_EXAMINED = 2048
"""How many rows of a batch are searched for."""
MOST_SCANNED = 2**24
"""How many values of the graph's tensor are searched through."""
NEARLY_ALL = 0.9
FEW = 0.05
ENOUGH_BITS = 20
"""Evidence that would arise by chance once in 2**20 times."""


class Misalignment(NamedTuple):
    rows: Array
    """Positions in the batch's tensor."""
    owners: Array
    """The id whose values each of them holds, or -1 if that cannot be told."""
    pattern: str = ""
    """The name of the ids that the tensor was gathered by, or ``shuffled``."""
    is_partial: bool = False
    """The other rows that differ were not shown to be anyone's."""


def are_few(count: int, total: int) -> bool:
    """Whether so few rows differ that even a light random transform would have changed more.

    >>> are_few(4, 2100), are_few(400, 2100), are_few(1, 20)
    (True, False, False)
    """
    return count + 2 <= FEW * total  # the margin is for the luck of a small batch


def find_misalignment(
    values: Array,
    ids: Array,
    stored: Lookup,
    differs: Array,
    seeds: int,
    mistaken_ids: Mapping[str, Array],
) -> Misalignment | None:
    """``differs`` marks the rows of ``values`` that are not the ``stored`` rows of ``ids``."""
    first = np.arange(min(len(ids), MOST_EXAMINED))
    rows = np.union1d(first, np.flatnonzero(differs)[: MOST_EXAMINED // 2])
    mistakes = {
        "local ids": np.arange(len(ids)),
        "sorted ids": np.sort(ids),
        **mistaken_ids,
        "ids + 1": ids + 1,
        "ids - 1": ids - 1,
    }
    is_rare, partial = are_few(int(differs.sum()), len(ids)), None
    for view in (np.asarray, _directions) if values.shape[1] > 2 else (np.asarray,):
        search = _Search(values[rows], rows, ids, stored, view, is_rare)
        if search.keeps_order or not search.wrong.any():
            break
        found = search.by_other_ids(mistakes) or search.as_copies() or search.as_guesses(seeds)
        if found and not found.is_partial:
            return found
        partial = partial or found
    return partial


@dataclass(eq=False)
class _Search:
    """Some rows of a batch's tensor. Rows are compared by a hash of their ``view``."""

    values: Array
    rows: Array
    ids: Array
    stored: Lookup
    view: Callable[[Array], Array]
    is_rare: bool
    """Only a few of the tensor's rows differ."""

    def __post_init__(self) -> None:
        self.true_values = self._read(self.ids[self.rows])
        self.got, self.true = self._hashes(self.values), self._hashes(self.true_values)
        spread = np.linspace(0, self.stored.length - 1, min(self.stored.length, 512), dtype=int)
        self.typical = self._read(spread)
        self.repeat_chance = _repeat_chance(self._hashes(self.typical))
        """The chance that two random rows of the graph are equal."""
        self.are_classes = self.repeat_chance > 2 / len(spread) + 0.005
        is_plain = self.values.shape[1] < 8 or np.count_nonzero(self.typical) < 4 * len(spread)
        self.are_whole = is_plain and bool((self.true_values % 1 == 0).all())
        """A row is a few whole numbers, as a count or a one-hot category is."""
        self.are_unique = not (self.are_classes or self.are_whole)
        """No transform could make one row out of another by accident."""
        self.bits = ENOUGH_BITS if self.are_unique else -np.log2(self.repeat_chance)

    def _read(self, ids: Array) -> Array:
        rows = as_matrix(self.stored.read(ids))[:, : self.values.shape[1]]
        return rows.astype(self.values.dtype, copy=False)

    def _hashes(self, rows: Array) -> Array:
        rows = np.ascontiguousarray(self.view(rows) + 0)  # which turns -0.0 into 0.0
        words = rows.view(f"u{rows.itemsize}").astype(np.uint64)
        keys = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64)
        return (words ^ words >> np.uint64(32)) @ (keys | np.uint64(1))

    @cached_property
    def wrong(self) -> Array:
        """The rows that differ, but for those that were masked out."""
        wrong = self.got != self.true
        if self.are_unique:
            fill = self.values[:, :1] if self.values.shape[1] > 1 else 0
            return wrong & (self.values != fill).any(axis=1)
        return wrong & (len(np.unique(self.got[wrong])) > 1)

    @property
    def keeps_order(self) -> bool:
        """Whether each column was scaled, shifted, clipped or cast, which keeps its order."""
        order = np.argsort(self.true_values[:, :64], axis=0, kind="stable")
        before, after = (
            np.diff(np.take_along_axis(rows[:, :64], order, axis=0).astype(float), axis=0)
            for rows in (self.true_values, self.values)
        )
        monotone = not ((after < 0).any() and (after > 0).any()) and not after[before == 0].any()
        changed = (self.values[:, :64] != self.true_values[:, :64]).any()
        return bool(monotone and changed and (len(self.rows) > 2 or not self.are_unique))

    def by_other_ids(self, mistakes: Mapping[str, Array]) -> Misalignment | None:
        for name, other in mistakes.items():
            other = other[self.rows] % self.stored.length
            moved = other != self.ids[self.rows]
            enough = moved.sum() * self.bits >= (ENOUGH_BITS if self.are_classes else 8)
            if enough and not (self.wrong & ~moved).any():
                fits = self._hashes(self._read(other)) == self.got
                if fits.all() or (self.are_unique and fits[moved].mean() >= NEARLY_ALL):
                    return Misalignment(self.rows[self.wrong], other[self.wrong], name)
        return None

    def as_copies(self) -> Misalignment | None:
        if self.are_classes or self.wrong.sum() * self.bits < 5:
            return None
        wanted, owners = self.got[self.wrong], np.full(int(self.wrong.sum()), -1)
        searched = 0
        for ids in self._candidates():
            hashes = self._hashes(self._read(ids))
            places = places_in(hashes, wanted)
            owners = np.where((owners < 0) & (hashes[places] == wanted), ids[places], owners)
            searched += len(ids)
            if (owners >= 0).all() or (self._follows_true_values and not self.is_rare):
                break
        found, shuffled = owners >= 0, bool(np.isin(owners, self.ids).all())
        if self.are_unique:
            cut_short = searched < self.stored.length and not self._follows_true_values
            proved = found.mean() >= NEARLY_ALL or (cut_short and found.sum() >= 3)
        else:  # whole numbers may be equal by chance, so they must be shuffled or unrelated
            unrelated = self.wrong.sum() >= 8 and not (self.is_rare or self._follows_true_values)
            as_varied = _repeat_chance(self.got) <= 2 * _repeat_chance(self.true)
            repeat = 2 * len(np.unique(self.true)) <= len(self.true)
            renumbered = repeat and _is_remapped(self.got, self.true)
            is_foreign = found.all() and unrelated and as_varied and not renumbered
            proved = self._is_permutation or is_foreign
        rows = self.rows[self.wrong]
        if proved:
            return Misalignment(rows[found], owners[found], "shuffled" if shuffled else "")
        if not found.any():
            return None
        # Each pair of a wrong row and a searched one was a chance to be equal by accident.
        tries = len(rows) * min(searched, self.stored.length)
        bits = self._surprise(np.flatnonzero(self.wrong)[found]) - np.log2(tries)
        sure = np.flatnonzero(found)[bits > 0]
        distinct = np.unique(owners[sure], return_index=True)[1]
        if bits[bits > 0][distinct].sum() < ENOUGH_BITS:
            return None
        return Misalignment(rows[sure], owners[sure], is_partial=True)

    def _surprise(self, positions: Array) -> Array:
        """Return how rare each row's new values are, in bits. A zero may be due to dropout."""
        got, true = (self.view(rows[positions]) for rows in (self.values, self.true_values))
        is_new, typical = (got != true) & (got != 0), self.view(self.typical)
        bits = np.zeros(len(positions))
        for column in np.flatnonzero(is_new.any(axis=0))[:256]:
            usual, values = np.sort(typical[:, column]), got[:, column]
            counts = usual.searchsorted(values, "right") - usual.searchsorted(values)
            chances = counts.clip(1) / len(usual)
            if (usual[1:] != usual[:-1]).all():  # no pair of them is equal
                chances = np.minimum(chances, 2 / len(usual) ** 2)
            bits -= np.log2(chances) * is_new[:, column]
        return bits

    def _candidates(self) -> Iterator[Array]:
        """Yield ids to search: the rows at hand, the rest of the batch, and then the graph."""
        yield self.ids[self.rows]
        most = MOST_SCANNED // max(self.values.shape[1], 1)
        for ids in (self.ids[:most], np.arange(min(most, self.stored.length))):
            yield from np.array_split(ids, 1 + 16 * len(ids) // most)

    @cached_property
    def _follows_true_values(self) -> bool:
        """Whether the wrong rows are correlated with the true ones, as after noise or dropout."""
        a, b = (rows[self.wrong].astype(float) for rows in (self.values, self.true_values))
        a, b = np.nan_to_num(a - a.mean(axis=0)), np.nan_to_num(b - b.mean(axis=0))
        return len(a) >= 8 and abs((a * b).sum()) > 0.5 * np.linalg.norm(a) * np.linalg.norm(b)

    @property
    def _is_permutation(self) -> bool:
        return np.array_equal(np.sort(self.got), np.sort(self.true))

    def as_guesses(self, seeds: int) -> Misalignment | None:
        """Classes with noise still agree more often than chance; those of other nodes do not."""
        for count in (min(len(self.rows), MOST_EXAMINED), min(seeds, MOST_EXAMINED)):
            got, true = self.got[:count], self.true[:count]
            if not (self.are_classes and self.wrong[:count].any()) or _is_remapped(got, true):
                continue
            same_classes = np.isin(got, self.true).mean() >= NEARLY_ALL
            chance = float(np.mean([np.mean(true == value) for value in got[:256]]))
            with_noise = (1 + chance) / 2
            deviation = np.sqrt(with_noise * (1 - with_noise) / count)
            shortfall = (with_noise - np.mean(got == true)) / deviation
            shuffled = np.array_equal(np.sort(got), np.sort(true))
            if same_classes and shortfall >= (2.5 if shuffled else 4):
                rows = self.rows[self.wrong]
                return Misalignment(rows, np.full(len(rows), -1), "shuffled" if shuffled else "")
        return None


def _repeat_chance(hashes: Array) -> float:
    return float(((np.unique(hashes, return_counts=True)[1] / len(hashes)) ** 2).sum())


def _is_remapped(got: Array, true: Array) -> bool:
    """Whether each true class becomes one value, leaving aside one value that may be a mask."""
    values, counts = np.unique(got, return_counts=True)
    for kept in (np.ones(len(got), bool), got != values[counts.argmax()]):
        pairs = np.unique(np.c_[true[kept], got[kept]], axis=0)
        if len(pairs) == len(np.unique(true[kept])) and len(np.unique(got[kept])) > 1:
            return True
    return len(values) == 1


def _directions(rows: Array) -> Array:
    """Return rows in a form that scaling each of them, as by normalizing, does not change."""
    rows = np.nan_to_num(rows.astype(np.float64))
    return np.nan_to_num(rows / np.abs(rows).max(axis=1, keepdims=True)).round(3)
