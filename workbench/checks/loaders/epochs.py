"""What one pass over a loader held, and whether the passes of several ranks fit together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.job.batch.plan import Epoch, Items
from workbench.job.batch.reading import NO_IDS
from workbench.pipeline.trace import check_coverage

_SHARE_OUT = Fix(
    "Let the framework share out the seeds",
    "sampler=DistributedSampler(seeds)  # DGL: use_ddp=True; GraphBolt: DistributedItemSampler",
)
_CUT_EVENLY = Fix(
    "Give every rank equally many seeds",
    "seeds = seeds[: len(seeds) // world_size * world_size][rank::world_size]",
)
_DROP_UNEVEN = Fix(
    "Use one batch size, and drop the batches that only some ranks have",
    "DistributedItemSampler(..., drop_uneven_inputs=True)  # in GraphBolt",
)


@dataclass(eq=False)
class Pass:
    """The batches of one epoch so far, and their seeds."""

    epoch: Epoch
    batches: int = 0
    is_whole: bool = False
    shows_seeds: bool = True
    _seen: dict[Any, list[Array]] = field(default_factory=lambda: defaultdict(list))
    _aside: list[Any] = field(default_factory=list)
    """Seeds are read when they are asked for, since each read from a GPU would stall a step."""

    def add(self, batch: Any, audited_seeds: Items | None) -> None:
        """A loader with no list of seeds shows them only in the batches that are audited."""
        self.batches += 1
        try:
            if self.epoch.items and self.epoch.set_aside:
                self._aside.append(self.epoch.set_aside(batch))
            else:
                self._note(self.epoch.items_in(batch) if self.epoch.items else audited_seeds)
        except Exception:
            self.shows_seeds = False

    def _note(self, items: Items | None) -> None:
        self.shows_seeds &= items is not None
        for name, ids in items.items() if items and self.shows_seeds else ():
            self._seen[name].append(np.array(ids))

    def _read_aside(self) -> None:
        aside, self._aside = self._aside, []
        try:
            for seeds in aside:
                self._note(self.epoch.items_in(seeds))
        except Exception:
            self.shows_seeds = False

    @property
    def seen(self) -> Items:
        self._read_aside()
        return {
            n: np.concatenate([NO_IDS, *self._seen.get(n, ())])
            for n in {**self.epoch.items, **self._seen}
        }

    @property
    def obstacle(self) -> str:
        """Why it cannot be told whether the pass held each seed once."""
        self._read_aside()
        return self.epoch.partial or ("" if self.shows_seeds else "a batch did not show its seeds")


def check_pass(done: Pass) -> Iterator[Diagnostic]:
    epoch, seen = done.epoch, done.seen
    if faults := [*_coverage(epoch, seen, "An epoch")]:
        yield from faults
    elif epoch.shuffled is False and epoch.noun != "node":
        for name, got in seen.items():
            given = epoch.items.get(name, NO_IDS)
            for place in np.flatnonzero(got != given[: len(got)])[:1]:
                yield finding(
                    "seed-order",
                    f"The loader does not shuffle, yet place {place:,} of an epoch holds the "
                    f"{epoch.noun} {got[place]}, where it was given {given[place]}.",
                    cause="Workers may each take a stretch of the seeds, and deliver in turn. "
                    "So outputs that are concatenated do not line up with the seeds.",
                    fixes=[Fix("Store each output under its id", "result[output_nodes] = output")],
                )
                return


def _coverage(epoch: Epoch, seen: Items, span: str) -> Iterator[Diagnostic]:
    bags = {name: (epoch.items.get(name, NO_IDS), got) for name, got in seen.items()}
    dropped = sum(len(given) - len(got) for given, got in bags.values())
    for name, (given, got) in bags.items():
        yield from check_coverage(
            given,
            got,
            cause="The batches of one pass do not add up to what the loader was given.",
            fixes=[Fix("Check the loader's sampler=, and how its workers share the seeds")],
            may_drop=max(len(given) - len(got), 0) if dropped <= epoch.may_drop else 0,
            noun=epoch.noun,
            span=span if len(bags) == 1 else f"{span} of {name}",
        )


def uneven_ranks(batches: Sequence[int], epoch: Epoch) -> Iterator[Diagnostic]:
    if len(set(batches)) > 1:
        yield finding(
            "uneven-ranks",
            f"The ranks have {listing(batches, most=16)} batches.",
            cause="Each step of DistributedDataParallel waits for every rank, so the job hangs "
            "once the first runs out.",
            fixes=[_DROP_UNEVEN] if epoch.ranks else [_CUT_EVENLY, _SHARE_OUT],
            details={"batches": list(batches)},
        )


def check_shares(passes: Sequence[Pass]) -> Iterator[Diagnostic]:
    """No seed is in two ranks, but for the few that a distributed sampler pads the shares with."""
    epoch, seen = passes[0].epoch, [done.seen for done in passes]
    padding = max(epoch.ranks - 1, 0)
    for name in dict.fromkeys(name for items in seen for name in items):
        shares = [
            np.unique(done.epoch.identities(name, items[name]))
            if len(items.get(name, ()))
            else NO_IDS
            for done, items in zip(passes, seen, strict=True)
        ]
        ids, holders = np.unique(np.concatenate(shares), return_counts=True)
        twice = 0  # the same seed may have been listed several times, as a pair that meets again is
        if epoch.ranks and name in epoch.items:
            twice = len(epoch.items[name]) - len(
                np.unique(epoch.identities(name, epoch.items[name]))
            )
        if (holders - 1).sum() > padding + twice:
            shared, are_nodes = ids[holders > 1], epoch.noun != "seed edge"
            yield finding(
                "epoch-coverage",
                f"{len(shared):,} of {plural(len(ids), epoch.noun)} are in more than one rank"
                f"{f': {listing(shared)}' if are_nodes else ''}.",
                cause="The ranks repeat each other's work, and those seeds count more often.",
                fixes=[
                    _SHARE_OUT
                    if not epoch.ranks
                    else Fix("Give each rank its own number, and all the same seed and epoch")
                ],
                nodes=shared if are_nodes else (),
                count=len(shared),
            )
            return
    if epoch.ranks == len(passes):
        together = {
            name: np.concatenate([items.get(name, NO_IDS) for items in seen])
            for name in epoch.items
        }
        once = replace(epoch, items={name: np.unique(ids) for name, ids in epoch.items.items()})
        yield from _coverage(
            once, {n: np.unique(ids) for n, ids in together.items()}, "An epoch of all ranks"
        )
