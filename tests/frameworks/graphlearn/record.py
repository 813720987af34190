"""Record what the real GraphLearn returns, for tests/engine/test_graphlearn.py to compare with.

    python record.py [--check]

It runs on Python 3.8 in local mode, without the workbench. GraphLearn has no random seed, so only
topk and full are recorded value for value. With --check, a difference from the recording fails.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import graphlearn as gl
import numpy as np

RECORDING = Path(__file__).resolve().parents[2] / "engine" / "graphlearn.json"

# Node 0 is real and has neighbors, 1 is a hub, 4 and 5 have no out-edge. There is a self-loop and
# a parallel edge. No two weights are equal, since GraphLearn's sort does not promise an order.
EDGES = [
    (1, 2, 0.5),
    (0, 3, 1.0),
    (1, 4, 4.0),
    (2, 2, 2.5),
    (1, 0, 1.5),
    (3, 5, 0.25),
    (1, 3, 3.0),
    (0, 1, 2.0),
    (2, 1, 0.75),
    (1, 2, 3.5),
]
NUM_NODES = 6
CASES = [
    ("topk", [1, 3, 4], [3, 2]),
    ("topk", [2, 2], [5]),
    ("full", [1, 4, 2], [0, 0]),
    ("full", [1, 5, 0], [2, 1]),
]
ATTRIBUTES = ["weights", "labels", "int_attrs", "float_attrs", "string_attrs"]
SPARSE = ["offsets", "indices", "dense_shape"]


def columns(count, weights, prefix):
    return {
        "weight": weights,
        "label": [number % 3 for number in range(count)],
        "age": [10 + number for number in range(count)],
        "score": [0.5 + number for number in range(count)],
        "name": [prefix + str(number) for number in range(count)],
    }


def write_table(path, ids, data):
    heading = [name + ":int64" for name in ids] + ["weight:float", "label:int32", "attrs:string"]
    rows = zip(*ids.values(), *data.values())  # noqa: B905
    lines = [[*map(str, row[:-3]), ":".join(map(str, row[-3:]))] for row in rows]
    path.write_text("".join("\t".join(line) + "\n" for line in [heading, *lines]))
    return str(path)


def open_graph(folder, graph):
    def decoder():
        return gl.Decoder(weighted=True, labeled=True, attr_types=["int", "float", "string"])

    gl.set_inter_threadnum(1)  # or edge ids do not follow the file's order
    nodes = write_table(folder / "nodes", {"id": range(NUM_NODES)}, graph["node_data"])
    ends = {"src_id": graph["src"], "dst_id": graph["dst"]}
    edges = write_table(folder / "edges", ends, graph["edge_data"])
    real = gl.Graph().node(nodes, "node", decoder())
    return real.edge(edges, ("node", "node", "edge"), decoder(), directed=True).init()


def members(elements, names):
    arrays = {name: np.asarray(getattr(elements, name)) for name in names}
    return {name: [array.dtype.name, array.tolist()] for name, array in arrays.items()}


def draw(real, strategy, seeds, fanouts):
    sampler = real.neighbor_sampler(["edge"] * len(fanouts), fanouts, strategy=strategy)
    return sampler.get(seeds)


def record_case(real, strategy, seeds, fanouts):
    layers = draw(real, strategy, np.array(seeds), fanouts)
    shared = ATTRIBUTES + (SPARSE if strategy == "full" else [])
    hops = []
    for hop in range(1, len(fanouts) + 1):
        nodes, edges = layers.layer_nodes(hop), layers.layer_edges(hop)
        hops.append(
            {
                "nodes": members(nodes, ["ids", *shared]),
                "edges": members(edges, ["src_ids", "dst_ids", "edge_ids", *shared]),
            }
        )
        if strategy == "full":
            hops[-1]["rows"] = [row.ids.tolist() for row in nodes]
    return {"strategy": strategy, "seeds": seeds, "fanouts": fanouts, "hops": hops}


def ever_drawn(real, strategy):
    """Return the edges that each node draws at least once in 2,000 tries."""
    seeds = np.arange(NUM_NODES).repeat(1000)
    edge_ids = draw(real, strategy, seeds, [2]).layer_edges(1).edge_ids.reshape(NUM_NODES, -1)
    return [np.unique(row).tolist() for row in edge_ids]


def record(folder):
    src, dst, weights = map(list, zip(*EDGES))  # noqa: B905
    graph = {
        "src": src,
        "dst": dst,
        "node_data": columns(NUM_NODES, [1.0 + node for node in range(NUM_NODES)], "n"),
        "edge_data": columns(len(EDGES), weights, "e"),
    }
    real = open_graph(folder, graph)
    try:
        strategies = ["random", "random_without_replacement", "edge_weight", "in_degree"]
        return {
            "graph": graph,
            "cases": [record_case(real, *case) for case in CASES],
            "ever_drawn": {strategy: ever_drawn(real, strategy) for strategy in strategies},
            "int32_seeds": draw_narrow(real),
        }
    finally:
        real.close()


def draw_narrow(real):
    """Pass two int32 seeds. Their bytes spell one int64, and the second row is garbage."""
    first_row = draw(real, "topk", np.array([1, 2], np.int32), [2]).layer_nodes(1).ids[0]
    return {"seeds": [1, 2], "first_row": first_row.tolist()}


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # GraphLearn writes its logs to the working directory
        recorded = record(Path(folder))
    if "--check" not in sys.argv:
        parts = [f" {json.dumps(key)}: {lines(value)}" for key, value in recorded.items()]
        RECORDING.write_text("{\n" + ",\n".join(parts) + "\n}\n")
    elif recorded != json.loads(RECORDING.read_text()):
        sys.exit(f"GraphLearn no longer returns what {RECORDING.name} holds.")
    print(f"{RECORDING.name} is what GraphLearn returns.")


def lines(value):
    if not isinstance(value, list):
        return json.dumps(value)
    return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"


if __name__ == "__main__":
    main()
