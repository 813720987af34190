"""Record many draws of the real GraphLearn, for tests/checks/sampler/test_graphlearn_draws.py.

    python record_draws.py

It runs on Python 3.8 in local mode, without the workbench. GraphLearn has no random seed, so every
recording differs.
"""

import json
import os
import tempfile
from pathlib import Path

import graphlearn as gl
import numpy as np

RECORDING = Path(__file__).resolve().parents[2] / "checks" / "sampler" / "graphlearn_draws.json"

# Node 1 has two neighbors of equal weight, and node 2 has four of unequal weight.
EDGES = [(1, 3, 1.0), (1, 4, 1.0), (2, 5, 1.0), (2, 6, 2.0), (2, 7, 1.5), (2, 8, 3.0)]
NUM_NODES, SEEDS, FANOUT, CALLS = 9, [1, 2], 2, 300


def open_graph(folder):
    nodes, edges = folder / "nodes", folder / "edges"
    nodes.write_text("id:int64\n" + "".join(f"{node}\n" for node in range(NUM_NODES)))
    rows = "".join(f"{src}\t{dst}\t{weight}\n" for src, dst, weight in EDGES)
    edges.write_text("src_id:int64\tdst_id:int64\tweight:float\n" + rows)
    gl.set_inter_threadnum(1)  # or the edges do not keep the file's order
    graph = gl.Graph().node(str(nodes), "node", gl.Decoder())
    return graph.edge(str(edges), ("node", "node", "edge"), gl.Decoder(weighted=True)).init()


def draws(graph, strategy):
    """Return every cell of every call's table as one digit."""
    sampler = graph.neighbor_sampler(["edge"], [FANOUT], strategy=strategy)
    tables = [sampler.get(np.array(SEEDS)).layer_nodes(1).ids for _ in range(CALLS)]
    return "".join(map(str, np.ravel(tables)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # GraphLearn writes its logs where it runs
        graph = open_graph(Path(folder))
        drawn = {name: draws(graph, name) for name in ("random", "edge_weight", "in_degree")}
        graph.close()
    recording = {"edges": EDGES, "num_nodes": NUM_NODES, "seeds": SEEDS, "fanout": FANOUT}
    lines = [f'"{key}": {json.dumps(value)}' for key, value in {**recording, **drawn}.items()]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
