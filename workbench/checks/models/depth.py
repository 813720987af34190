"""How far from a seed does the model read? Change the nodes at a distance, and see what moves."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.models.neighborhoods import FAR, distances
from workbench.checks.models.probing import (
    THIN,
    USUAL_EDGES,
    ModelError,
    Probe,
    Prober,
    UntestableError,
)
from workbench.checks.models.tolerance import FLOAT32
from workbench.engine.request import LADIES
from workbench.findings import WorkbenchError
from workbench.graph.arrays import Array
from workbench.io.frameworks import dense_numpy
from workbench.job.batch.redrawing import Edit, with_rows

MOST_HOPS = 10
MOST_SETTLING_HOPS = 16
SEEDS, SMALL_BATCH, FEW_GROUPS = 64, 2_000, 16
CLEAR = 30
"""Below so many times the tolerance, the next hop's influence may be too small to see."""
MOST_GAIN = 64
"""Scrambled features grow with the tolerance, up to so many times, to stand out from the noise."""


class MixesRowsError(UntestableError):
    """Every node of a batch counts, however far it is."""


class ReadsBackwardsError(MixesRowsError):
    """A seed hears from the nodes that drew it."""


class ReadsNothingError(UntestableError):
    """No node of a batch counts, as where only those past its last hop would."""


class Depth(NamedTuple):
    hops: int
    is_exact: bool
    """False where it may read further still."""
    probe: Probe
    """A batch on which it read that far."""


def find_depth(prober: Prober) -> Depth:
    """In a small graph every node is near one of many seeds, so a few seeds are tried next."""
    found = _deepen(prober, prober.items[:SEEDS])
    if found.probe.sample.num_edges > SMALL_BATCH:
        return found
    is_tiny = found.probe.sample.num_nodes < SEEDS  # one edge that counts for nothing may mislead
    for items in (prober.items[:8], *prober.item_batches(FEW_GROUPS, size=2)):
        if found.is_exact and not is_tiny:
            break
        with suppress(UntestableError):
            found = max(found, _deepen(prober, items), key=lambda one: (one.hops, one.is_exact))
    return found


def _deepen(prober: Prober, items: Array) -> Depth:
    """Deepen the batch until it has nodes that the model does not read."""
    found = None
    for depth in range(max(prober.hops, 1), max(MOST_HOPS, prober.hops + 1) + 1):
        probe = thin_probe(prober, items, depth)
        try:
            deeper, farthest = _depth_on(prober, probe)
        except ReadsNothingError:
            if found or depth > prober.hops + 2:
                raise
            continue
        except (ModelError, WorkbenchError):  # it takes only so many blocks
            if found is None:
                raise
            return found._replace(is_exact=True)
        farthest = min(farthest, depth)  # a path through another seed may go further
        if found and deeper.hops <= found.hops < farthest:
            return found._replace(is_exact=deeper.is_exact)
        found = deeper
        if found.hops < farthest:
            return found
        if farthest < depth or probe.sample.num_edges > USUAL_EDGES:
            break
    assert found
    if prober.redraw.is_layered and found.hops == depth >= MOST_HOPS:
        raise UntestableError("it reads as many blocks as it is given")
    return found._replace(is_exact=False)


def thin_probe(prober: Prober, items: Array, depth: int) -> Probe:
    rows = len(items) if prober.redraw.request.scheme == LADIES else 1  # they share one budget
    sizes = [rows * (THIN if hop < 4 else 1) for hop in range(depth)]
    return prober.draw(items, prober.fanouts(*sizes))


def _depth_on(prober: Prober, probe: Probe) -> tuple[Depth, int]:
    """Return how far it reads on one batch, and how far that batch goes.

    Half of the seeds are followed. The others bring nodes that no edge joins to those.
    """
    count = max(len(probe.ends[0][1]) // 2, 1)
    starts: dict[str, Array] = {}
    for node_type, ids in probe.ends:
        starts[node_type] = np.concatenate([starts.get(node_type, ids[:0]), ids[:count]])
    found, before = distances(probe.sample, starts), prober.outputs(probe).first(count)

    def change_from(distance: int, levels: dict[str, Array] = found) -> float:
        gain = min(prober.tolerance.share / FLOAT32, MOST_GAIN)
        edit = _scrambling({t: level >= distance for t, level in levels.items()}, gain)
        return prober.outputs(probe, edit).first(count).change(before)

    if change_from(FAR) > 1:
        for along in (False, True):
            back = distances(probe.sample, starts, along=along, against=True)
            if any(FAR in level for level in back.values()) and change_from(FAR, back) <= 1:
                raise ReadsBackwardsError("it passes messages against the batch's edges")
        raise MixesRowsError("it mixes the rows of a batch, whether or not edges join them")
    farthest = max(int(level[level < FAR].max(initial=0)) for level in found.values())
    for distance in range(farthest, -1, -1):
        if (change := change_from(distance)) > 1:
            return Depth(distance, change > CLEAR, probe), farthest
    raise ReadsNothingError("its outputs do not change with the features or the ids of a batch")


def _scrambling(masks: dict[str, Array], gain: float) -> Edit:
    """Give some nodes the ids and the features of others. At a gain of 1, all stay in range."""

    def change(node_type: str, tensor: Any) -> Any:
        rng = np.random.default_rng(0)
        rows = np.flatnonzero(masks[node_type][: tensor.shape[0]])
        if not len(rows):
            return tensor
        count = tensor.shape[0]
        others = (rows + rng.integers(1, max(count, 2), size=len(rows))) % count
        values = dense_numpy(tensor)[others]
        if values.dtype.kind == "f":  # they may be the same for all nodes
            values = values * gain * rng.uniform(0.25, 1, (len(rows),) + (1,) * (values.ndim - 1))
        return with_rows(tensor, rows, values)

    return Edit(("features", "ids"), change)


class Settled(NamedTuple):
    depth: int
    items: Array


def settle(prober: Prober, start: int, stop: int = MOST_SETTLING_HOPS) -> Settled | None:
    """Return the least depth at which, with every neighbor drawn, more hops change nothing."""
    for depth in range(start, stop + 1):
        items = prober.seeds_that_fit(depth, thin=2)
        shallow, deep = _with_more_hops(prober, items, depth)
        if not prober.outputs(deep).differs_from(prober.outputs(shallow)):
            return Settled(depth, items)
    return None


def _with_more_hops(prober: Prober, items: Array, depth: int) -> tuple[Probe, Probe]:
    """Return a batch of every neighbor, and the same with two hops more.

    Seeds that are each other's neighbors may leave those nothing to add, so fewer are tried next.
    """
    for size in (len(items), *(size for size in (64, 8, 1) if size < len(items))):
        for group in prober.item_batches(FEW_GROUPS, size, among=items):
            shallow, deep = (prober.draw(group, prober.whole(depth, more)) for more in (0, 2))
            if deep.sample.num_edges > shallow.sample.num_edges:
                return shallow, deep
            if deep.sample.num_edges > SMALL_BATCH:  # they reach all that there is
                break
    return shallow, deep
