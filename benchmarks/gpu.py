"""The CUDA kernels beside the plain CuPy array path and the CPU back end. Needs a GPU."""

import sys

import numpy as np

import workbench as wb
from benchmarks import workload
from benchmarks.timing import beside, milliseconds, print_table, race
from workbench.sampling.backends import pick_backend
from workbench.sampling.backends.arrays import ArrayBackend
from workbench.sampling.engine import draw
from workbench.sampling.parsing import read_request

KERNELS, ARRAYS, CPU = "Kernels", "CuPy arrays", "Numba"


def contender(graph, backend, strategy, cupy):
    """From seeds on the host to relabeled blocks where they were drawn, with the device idle."""

    def call(seeds, state):
        options = {"strategy": strategy, "random_state": state}
        batch = draw(graph, read_request(graph, seeds, workload.HOP_FANOUTS, **options), backend)
        cupy.cuda.runtime.deviceSynchronize()
        return batch

    return call


def drawn_edges(batch):
    ids = [rows.edge_ids for hop in batch.hops for rows in hop.values()]
    return np.concatenate([part.get() if hasattr(part, "get") else part for part in ids])


def main():
    try:
        cupy = pick_backend("cupy", wb.Graph.from_edges([0], [0])).xp
    except wb.WorkbenchError as error:
        sys.exit(error.report[0].message)
    rows = []
    for scale, size, strategy in workload.CASES:
        graph = workload.stored_graph(scale)
        backends = {KERNELS: pick_backend("cupy", graph), ARRAYS: ArrayBackend("cupy", cupy)}
        backends[CPU] = pick_backend("numba", graph)
        draws = {name: contender(graph, b, strategy, cupy) for name, b in backends.items()}
        seeds = workload.seed_batch(graph.num_nodes, size, 0)
        first, *others = (drawn_edges(call(seeds, 0)) for call in draws.values())
        if not all(np.array_equal(first, other) for other in others):
            sys.exit("The back ends do not draw the same edges.")
        times = race(draws, graph.num_nodes, size, rounds=50)
        cells = [milliseconds(times[KERNELS]), *(beside(times, n, KERNELS) for n in (ARRAYS, CPU))]
        rows.append([workload.describe(scale, size, strategy), *cells])
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    title = f"A batch on {device} (CuPy {cupy.__version__})"
    print_table(title, ["Workload", KERNELS, ARRAYS, CPU], rows)


if __name__ == "__main__":
    main()
