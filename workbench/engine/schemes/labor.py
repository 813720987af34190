"""LABOR-0 (Balin and Çatalyürek, 2023): rows share one random number for each neighbor.

A row with ``d`` eligible edges takes those whose neighbor rolled at most ``fanout / d``. It gets
its fanout on average, and since rows favor the same neighbors, the layer has fewer nodes.
"""

import numpy as np

from workbench.engine.fanouts import ALL
from workbench.engine.hop import Hop
from workbench.engine.schemes.thinning import Odds, Offer, offer_of
from workbench.graph.arrays import Array


def row_chances(counts: Array, fanout: int) -> Array:
    """Return the chance that a row with so many eligible edges takes any one of them."""
    return np.ones(len(counts)) if fanout == ALL else (fanout / counts.clip(1)).clip(max=1)


def keep(offer: Offer) -> Array:
    return offer.rolls(offer.neighbors) <= row_chances(offer.counts, offer.fanout)[offer.rows]


def edge_scales(hop: Hop) -> Array | None:
    offer, taken = offer_of(hop), np.diff(hop.rows.indptr)
    expected = np.repeat(offer.counts * row_chances(offer.counts, offer.fanout), taken)
    return 1 / expected if expected.all() else None


def odds(hop: Hop, row: int) -> Odds:
    offer = offer_of(hop)
    chance = float(row_chances(offer.counts, offer.fanout)[row])
    limit = f"{offer.fanout}/{offer.counts[row]}" if chance < 1 else "1"

    def why_not(edge_id: int) -> str:
        roll = offer.rolls(offer.neighbors[offer.edge_ids == edge_id][:1])[0]
        return f"Its node rolled {roll:.3f} for the whole hop; this row's cut-off is {chance:.3f}."

    return Odds(
        f"each with chance {limit}, by a roll that all rows share",
        lambda edge_id: None if offer.place_of(row, edge_id) is None else chance,
        why_not,
    )
