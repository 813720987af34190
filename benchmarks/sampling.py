"""The CPU back end beside DGL, GraphBolt and pyg-lib, in their own environments.

Contenders alternate call by call in one process, with the same threads and seeds, so each finds the
caches as other work left them. Ours is ``wb.sample`` with every hop's block and edge ids. DGL's is
``sample_blocks`` on a CSC graph; GraphBolt's samples and compacts each hop; pyg-lib's is
``neighbor_sample`` without a loader. The floor is as many random reads as edges drawn.
"""

import os
import subprocess
import sys
from importlib.metadata import version

from benchmarks import contenders, workload
from benchmarks.timing import beside, milliseconds, print_table, race

OURS, MAPPED, FLOOR = "Workbench", "From a store", "Floor"
PACKAGES = {"dgl": ["dgl", "torch"], "pyg": ["pyg-lib", "torch"]}


def compare(like):
    """Run in the framework's environment, where both samplers share one process."""
    import torch

    from workbench.engine.backends.cpu.threads import Threads

    torch.set_num_threads(Threads().count())
    rivals, rows, loaded = contenders.RIVALS[like], [], None
    for scale, size, strategy in workload.CASES:
        if scale != loaded:
            stored, loaded = workload.stored_graph(scale), scale
            graph, csc = workload.in_memory(stored), contenders.columns(stored)
        draws = {name: make(graph, csc, strategy) for name, make in rivals.items()}
        draws[OURS] = contenders.workbench(graph, like, strategy)
        edges = same_work(draws, workload.seed_batch(graph.num_nodes, size, 0))
        draws[MAPPED] = contenders.workbench(stored, like, strategy)
        draws[FLOOR] = contenders.floor(graph, edges, Threads().count())
        rounds = 8 if strategy == "weighted" else 25 if size > 32 else 200
        times = race(draws, graph.num_nodes, size, rounds=rounds)
        ours = [milliseconds(times[name]) for name in (OURS, MAPPED, FLOOR)]
        theirs = [beside(times, rival, OURS) for rival in rivals]
        rows.append([workload.describe(scale, size, strategy), f"{edges:,}", *ours, *theirs])
    versions = ", ".join(f"{name} {version(name)}" for name in [*PACKAGES[like], "numba"])
    title = f'A batch under like="{like}", on {Threads().count()} threads ({versions})'
    print_table(title, ["Workload", "Edges drawn", OURS, MAPPED, FLOOR, *rivals], rows)


def same_work(draws, seeds):
    """Return how many edges we draw, having seen that every rival draws about as many."""
    edges = {name: draw(seeds, 0) for name, draw in draws.items()}
    if max(edges.values()) > 1.1 * min(edges.values()):
        sys.exit(f"The contenders do not draw the same batch: {edges}")
    return edges[OURS]


def main():
    from tests.frameworks.run import ROOT, environment

    for scale in dict.fromkeys(case[0] for case in workload.CASES):
        workload.stored_graph(scale)
    env = {**os.environ, "PYTHONPATH": str(ROOT), "DGLBACKEND": "pytorch"}
    for like in contenders.RIVALS:
        subprocess.run([environment(like), "-m", __spec__.name, like], env=env, check=True)


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else main()
