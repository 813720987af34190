"""LADIES (Zou et al., 2019): a budget of nodes for each layer, drawn by importance.

A node's importance is the squared norm of its column in the rows' mean-aggregation matrix. Nodes
are drawn without replacement, and the hop takes every edge to them.

The authors' code also adds self-loops, puts the seeds in every layer, expands only the last layer,
and makes each row's scales sum to 1. Here edges are the graph's own, and the scales are unbiased.
"""

from typing import NamedTuple

import numpy as np

from workbench.engine.backends.choosing import race_keys
from workbench.engine.chances import EXACT_UP_TO, race_chances
from workbench.engine.fanouts import ALL
from workbench.engine.hop import Hop
from workbench.engine.schemes.thinning import Odds, Offer, offer_of
from workbench.graph.arrays import Array, pair_keys


class LayerRace(NamedTuple):
    """The race among the nodes that a hop's rows can reach."""

    node_of: Array
    """For each edge on offer, its node's place in the arrays below."""
    shares: Array
    ranks: Array
    budget: int
    cut_off: float
    """The time of the first node that came too late."""


def run_race(offer: Offer) -> LayerRace:
    nodes, node_of = np.unique(offer.neighbors, return_inverse=True)
    keys = pair_keys(offer.rows, node_of, len(nodes))
    _, firsts, parallel = np.unique(keys, return_index=True, return_counts=True)
    entries = parallel / offer.counts[offer.rows[firsts]]
    importance = np.bincount(node_of[firsts], entries**2, minlength=len(nodes))
    shares = importance / (importance.sum() or 1)

    times = race_keys(shares, offer.rolls(nodes))
    order = np.argsort(times, kind="stable")
    budget = len(nodes) if offer.fanout == ALL else min(offer.fanout, len(nodes))
    cut_off = times[order[budget]] if budget < len(nodes) else np.inf
    return LayerRace(node_of, shares, np.argsort(order), budget, cut_off)


def keep(offer: Offer) -> Array:
    layer = run_race(offer)
    return layer.ranks[layer.node_of] < layer.budget


def edge_scales(hop: Hop) -> Array | None:
    """Divide by a node's chance to beat the cut-off, given the others' times. That is unbiased.

    The race is run again, so a layer that the engine did not draw has no scales.
    """
    layer = run_race(offer := offer_of(hop))
    kept = layer.ranks[layer.node_of] < layer.budget
    if hop.edge_ids is None or not np.array_equal(offer.edge_ids[kept], hop.edge_ids):
        return None
    chances = -np.expm1(-layer.shares[layer.node_of[kept]] * layer.cut_off)
    return 1 / (offer.counts[offer.rows[kept]] * chances)


def odds(hop: Hop, row: int) -> Odds:
    layer = run_race(offer := offer_of(hop))
    count = len(layer.shares)

    def chance(edge_id: int) -> float | None:
        if (place := offer.place_of(row, edge_id)) is None:
            return None
        if layer.budget in (0, count):
            return float(layer.budget > 0)
        found = race_chances(layer.shares, layer.node_of[[place]], layer.budget)
        return float(found.clip(1e-12, 1 - 1e-12)[0])

    def why_not(edge_id: int) -> str:
        node = layer.node_of[offer.edge_ids == edge_id][0]
        return (
            f"Its node has {100 * layer.shares[node]:.2g}% of the layer's importance, and came "
            f"{layer.ranks[node] + 1:,} of {count:,}; the cut-off is {layer.budget:,}."
        )

    summary = f"since the layer takes {layer.budget:,} of {count:,} nodes by importance"
    return Odds(summary, chance, why_not, layer.budget > EXACT_UP_TO)
