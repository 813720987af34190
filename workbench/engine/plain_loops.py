"""Neighbor sampling in plain loops. Start here: the engine gives these very draws, only faster."""

import numpy as np

from workbench.graph.randomness import Purpose, below, stream

Edge = tuple[int, int]


def sample_in_loops(
    edges: list[Edge], seeds: list[int], fanouts: list[int], random_state: int = 0
) -> tuple[list[int], list[list[Edge]]]:
    """Return the batch's nodes, the seeds first, and the ``(src, dst)`` edges of each hop.

    >>> sample_in_loops([(1, 0), (2, 0), (3, 1)], seeds=[0], fanouts=[2, 2])
    ([0, 1, 2, 3], [[(1, 0), (2, 0)], [(1, 0), (2, 0), (3, 1)]])
    """
    nodes, hops = list(seeds), []
    for hop, fanout in enumerate(fanouts):
        key = stream(random_state, Purpose.NEIGHBORS, hop, 0)  # each hop has its own random numbers
        drawn = []
        for row, node in enumerate(list(nodes)):  # every node met so far gets a row
            neighbors = [src for src, dst in edges if dst == node]
            for position in choose(len(neighbors), fanout, key, row):
                drawn.append((neighbors[position], node))
                if neighbors[position] not in nodes:
                    nodes.append(neighbors[position])  # its place in this list is its local id
        hops.append(drawn)
    return nodes, hops


def choose(degree: int, fanout: int, key: int, row: int) -> list[int]:
    """Choose ``fanout`` of a node's ``degree`` edges, so that every subset is equally likely."""
    if fanout == -1 or fanout >= degree:
        return list(range(degree))
    # Floyd's method: roll a position from 0 to last. If it is taken already, take last itself,
    # which no earlier step could have rolled. So there is one roll for each edge drawn.
    chosen: list[int] = []
    for step, last in enumerate(range(degree - fanout, degree)):
        roll = int(below(last + 1, key, np.array([row]), np.array([step]))[0])
        chosen.append(last if roll in chosen else roll)
    return chosen
