"""A whole framework in one file, and its registration. The workbench has never heard of it.

Toy keeps each node's out-neighbors in a list, and gives the seeds the last fanout.
"""

import random
from typing import NamedTuple

import numpy as np

from workbench.checks.sampler.libraries import Library
from workbench.engine.conventions import Convention
from workbench.engine.known_bugs import KnownBug, Releases
from workbench.engine.parsing import read_request
from workbench.errors.rules import Errors, Rule
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE
from workbench.io.frameworks import GraphReader, Stores, converted
from workbench.job.batch.formats import BatchFormat
from workbench.job.batch.plain import read_plain
from workbench.job.loader import Epoch, GraphLoader, LoaderSeeds
from workbench.registry import Framework, register

__version__ = "1.0"


class Net(NamedTuple):
    friends: list[list[int]]


class Bundle(NamedTuple):
    seeds: list[int]
    layers: list[dict[int, list[int]]]


class Feeder:
    def __init__(self, net, seeds, sizes, random_state=0):
        self.net, self.seeds, self.sizes, self.rng = net, seeds, sizes, random.Random(random_state)

    def draw(self, seeds):
        nodes, layers = list(seeds), []
        for size in self.sizes[::-1]:
            size = size + (size == 3)  # the known bug
            rows = {node: self.net.friends[node] for node in nodes}
            layers.append(
                {
                    n: r if not 0 <= size < len(r) else self.rng.sample(r, size)
                    for n, r in rows.items()
                }
            )
            nodes += [friend for row in layers[-1].values() for friend in row]
        return Bundle(list(seeds), layers)

    def __iter__(self):
        return (self.draw(self.seeds[start : start + 2]) for start in range(0, len(self.seeds), 2))


# What the workbench needs to know


class Nets(GraphReader):
    def read_graph(self, net):
        if not isinstance(net, Net):
            return None
        edges = [(node, friend) for node, row in enumerate(net.friends) for friend in row]
        ends = {PLAIN_EDGE: tuple(np.array(edges, int).reshape(-1, 2).T)}
        return Stores({PLAIN_NODE: len(net.friends)}, ends)


class Bundles(BatchFormat):
    framework = "toy"

    def owns(self, batch):
        return isinstance(batch, Bundle)

    def read(self, bundle, graph, request, source):
        return read_plain(bundle.layers, graph, read_request(graph, bundle.seeds, known=request))


class Feeders(GraphLoader):
    framework = "toy"

    @classmethod
    def recognizes(cls, own):
        return isinstance(own, Feeder)

    def read_settings(self):
        self.source, self.graph, self.sampler = self.own.net, converted(self.own.net), "Feeder"
        self.request = read_request(self.graph, fanouts=self.own.sizes, like="toy")
        self.epoch = Epoch(
            {PLAIN_NODE: np.array(self.own.seeds)}, lambda bundle: {PLAIN_NODE: bundle.seeds}
        )
        self.check_seeds(self.own.seeds)

    @property
    def seeds(self):
        return LoaderSeeds(self.request, [*self.epoch.items.items()], 2, is_layered=True)

    def draw(self, items, fanouts=None):
        sizes = self.own.sizes if fanouts is None else fanouts[::-1]
        return Feeder(self.own.net, [], sizes).draw(self.seeds.ends[0][1][items].tolist())


def toy_sampler(src, dst, weights, num_nodes, fanouts, replace, random_state):
    from tests.extending.toy import Feeder, Net

    net = Net([dst[src == node].tolist() for node in range(num_nodes)])
    feeder = Feeder(net, [], fanouts, random_state)
    return lambda seeds: feeder.draw(seeds.tolist())


def toy_edges(bundle, hop):
    return [(node, friend) for node, row in bundle.layers[hop].items() for friend in row]


def no_such_node(clue):
    yield clue.finding("id-out-of-range", f"Toy has no node {clue.get('id')}.", "Ids start at 0.")


FRAMEWORK = Framework(
    "toy",
    "Toy",
    __name__,
    parts=[
        Nets(),
        Bundles(),
        Feeders,
        Errors([Rule(r"Toy lost node (?P<id>\d+)", no_such_node)]),
        Convention("toy", "Toy", outermost_first=True, direction="out"),
        Library("toy", "toy", (__name__,), toy_sampler, toy_edges),
        KnownBug(
            Releases("Toy", __name__, "0.9", "1.0"),
            lambda graph, request: 3 in request.fanouts,
            "Toy draws 4 neighbors for a fanout of 3.",
            "It cannot count to 3.",
            (),
        ),
    ],
)
register(FRAMEWORK)
